# FedGTA, on pseudo-labels.
base: default-0.1
trainer:
  max_epochs: 30
  gradient_clip_val: 2.0
model:
  encoder:
    class_path: fedgraph.methods.supervised.GCNClassifier
  losses:
    - class_path: fedgraph.methods.supervised.SupervisedLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.methods.fedgta.TopologyAwareAveraging
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
  optimizer:
    class_path: torch.optim.SGD
    init_args: {lr: 0.1, momentum: 0.9, weight_decay: 0.0005}
  local_steps: 3
  batch_size: null
