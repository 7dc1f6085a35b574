# The default of release 0.1 with no spectral start: a random linear layer, filtered at every step.
base: default-0.1
model:
  encoder:
    class_path: fedgraph.nn.FilterEncoder
    init_args: {width: 32, unit_length: true}
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.EvidenceMerging
    - class_path: fedgraph.server.LloydStep
    - class_path: fedgraph.server.EmbeddingMoments
  # The paper's optimiser: at the default's SGD rate, a random start collapses to one point.
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.001}
