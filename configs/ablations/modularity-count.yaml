# The default with the count that modularity chooses, and no correction for unequal sizes.
base: default
model:
  server:
    - class_path: fedgraph.server.ColumnWeighing
    - class_path: fedgraph.server.FilterChoice
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.CommunityMerging
      init_args: {clear: false, split: false}
    - class_path: fedgraph.server.LloydStep
      init_args: {setup_steps: 0, final_steps: 3}
    - class_path: fedgraph.server.Settling
    - class_path: fedgraph.server.EmbeddingMoments
    - class_path: fedgraph.server.Hierarchy
