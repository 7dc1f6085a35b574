# FedSage+, on pseudo-labels, with a narrow generator.
# Its sites upload the features of single nodes.
base: default-0.1
trainer:
  max_epochs: 30
model:
  encoder:
    class_path: fedgraph.methods.fedsage.MendingSage
    init_args: {generator_widths: [32, 64, 64]}
  losses:
    - class_path: fedgraph.methods.fedsage.MendingLoss
    - class_path: fedgraph.methods.fedsage.MendedLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.methods.fedsage.NeighbourExchange
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.01, weight_decay: 0.0005}
  local_steps: 3
  batch_size: null
  min_group_size: 1
