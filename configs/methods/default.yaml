# What `fedgraph fit` runs with no config.
base: default-0.1
model:
  encoder:
    class_path: fedgraph.nn.MixingEncoder
  server:
    - class_path: fedgraph.server.ColumnWeighing
    - class_path: fedgraph.server.FilterChoice
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.CommunityMerging
    - class_path: fedgraph.server.LloydStep
      init_args: {setup_steps: 2, final_steps: 8}
    - class_path: fedgraph.server.EmbeddingMoments
    - class_path: fedgraph.server.Hierarchy
  min_clusters: 1
