# FedIIH, on pseudo-labels, with narrow factors and one routing layer.
base: default-0.1
trainer:
  max_epochs: 30
model:
  encoder:
    class_path: fedgraph.methods.fediih.FactorClassifier
    init_args: {factor_width: 16, layers: 1}
  losses:
    - class_path: fedgraph.methods.fediih.VariationalLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.methods.fediih.FactorAveraging
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
  optimizer:
    class_path: torch.optim.SGD
    init_args: {lr: 0.5, momentum: 0.9, weight_decay: 0.0005}
  local_steps: 1
  batch_size: null
