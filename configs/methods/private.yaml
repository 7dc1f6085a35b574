# Differential privacy for each node. It needs --model.epsilon, and has no training rounds.
base: default-0.1
trainer:
  max_epochs: 0
model:
  encoder:
    class_path: fedgraph.methods.private.FilteredMemberships
  losses: []
  server:
    - class_path: fedgraph.methods.private.PrivateClustering
  column_bounds: {}
