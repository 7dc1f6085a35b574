# The default of release 0.1 with the printed anchors: Eq. 2, 3 and 12 to 14, from 64 anchors.
base: default-0.1
model:
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.AnchorStart
    - class_path: fedgraph.server.AnchorEvolution
      init_args: {step: 0.5}
    - class_path: fedgraph.server.AnchorMerging
    - class_path: fedgraph.server.EmbeddingMoments
