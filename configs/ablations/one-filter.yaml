# The default with one filter for every graph.
base: default
model:
  server:
    - class_path: fedgraph.server.BetweenSites
    - class_path: fedgraph.server.SiteAlignment
    - class_path: fedgraph.server.ColumnWeighing
    - class_path: fedgraph.server.NearestNeighbours
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.CommunityMerging
    - class_path: fedgraph.server.LloydStep
      init_args: {setup_steps: 0, final_steps: 2}
    - class_path: fedgraph.server.Settling
    - class_path: fedgraph.server.EmbeddingMoments
    - class_path: fedgraph.server.Hierarchy
