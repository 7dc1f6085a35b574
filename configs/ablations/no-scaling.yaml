# The default of release 0.1 on the features as given.
base: default-0.1
model:
  server:
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.EvidenceMerging
    - class_path: fedgraph.server.LloydStep
    - class_path: fedgraph.server.EmbeddingMoments
