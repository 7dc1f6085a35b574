# k-FED on principal components after two hops. It has no training rounds.
base: default-0.1
trainer:
  max_epochs: 0
model:
  encoder:
    class_path: fedgraph.methods.kfed.SmoothedFeatures
  losses: []
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.methods.kfed.KFed
