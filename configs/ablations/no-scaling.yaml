# The default on the features as given.
model:
  server:
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.EvidenceMerging
    - class_path: fedgraph.server.LloydStep
    - class_path: fedgraph.server.EmbeddingMoments
