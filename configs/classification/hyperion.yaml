# HYPERION as a node classifier, reconstructed, on principal components.
base: default-0.1
trainer:
  max_epochs: 50
model:
  encoder:
    class_path: fedgraph.methods.networks.GCNEncoder
    init_args: {widths: [384, 384, 384, 32], unit_length: false, dropout: 0.2, he_start: true}
  losses:
    - class_path: fedgraph.methods.hyperion.PrototypeLoss
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.methods.hyperion.Purification
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.005}
  local_steps: 3
  batch_size: null
