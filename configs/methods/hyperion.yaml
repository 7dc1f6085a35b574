# HYPERION, reconstructed. Its noisy labels are the current clusters.
base: default-0.1
trainer:
  max_epochs: 20
model:
  encoder:
    class_path: fedgraph.methods.networks.GCNEncoder
    init_args: {widths: [384, 384, 384, 32], dropout: 0.2, he_start: true}
  losses:
    - class_path: fedgraph.methods.hyperion.PrototypeLoss
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.server.EvidenceMerging
      init_args: {reselect_at: []}
    - class_path: fedgraph.server.LloydStep
    - class_path: fedgraph.methods.hyperion.Purification
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.0005}
  local_steps: 3
  batch_size: null
