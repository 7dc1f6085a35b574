# FedAux as a node classifier, on principal components.
base: default-0.1
trainer:
  max_epochs: 100
model:
  encoder:
    class_path: fedgraph.methods.fedaux.AuxEncoder
    init_args: {widths: [256, 256], unit_length: false, dropout: 0.5, window: null}
  losses:
    - class_path: fedgraph.methods.classifier.ClassifierLoss
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.methods.fedaux.PersonalisedAveraging
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.002, weight_decay: 0.0005}
  local_steps: 1
  batch_size: null
