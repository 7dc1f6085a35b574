# FedPAM with SimCLR, on principal components. Anchors then cluster its embeddings.
base: default-0.1
trainer:
  max_epochs: 10
model:
  encoder:
    class_path: fedgraph.methods.networks.GCNEncoder
    init_args: {widths: [64, 64]}
  losses:
    - class_path: fedgraph.methods.fedpam.AnchorAlignmentLoss
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.methods.fedpam.LowRankAggregation
    - class_path: fedgraph.server.EvidenceMerging
      init_args: {reselect_at: [5]}
    - class_path: fedgraph.server.LloydStep
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.001}
  local_steps: 5
  batch_size: 512
