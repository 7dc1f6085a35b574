# FedPAM on principal components. It trains without labels, and a linear probe then uses them.
base: default-0.1
trainer:
  max_epochs: 20
model:
  encoder:
    class_path: fedgraph.methods.networks.GCNEncoder
    init_args: {widths: [128, 128], unit_length: false}
  losses:
    - class_path: fedgraph.methods.fedpam.AnchorAlignmentLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {depth: 0}
    - class_path: fedgraph.methods.fedpam.LowRankAggregation
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.005}
  local_steps: 5
  batch_size: null
