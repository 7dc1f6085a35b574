# FedGTA as a node classifier: the clustering config, on given labels.
base: methods/fedgta
trainer:
  max_epochs: 50
model:
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.methods.fedgta.TopologyAwareAveraging
