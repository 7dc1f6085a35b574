# What `fedgraph fit` runs with no config. Every other config lies on top of it.
trainer:
  max_epochs: 15
model:
  encoder:
    class_path: fedgraph.nn.MixingEncoder
  losses:
    - class_path: fedgraph.losses.CommunityLoss
      init_args: {weight: 0.2, temperature: 1.3}
    - class_path: fedgraph.losses.NodeLoss
      init_args: {temperature: 1.3}
    - class_path: fedgraph.losses.TopologyLoss
      init_args: {weight: 2.0, temperature: 1.3}
  server:
    - class_path: fedgraph.server.BetweenSites
    - class_path: fedgraph.server.EdgeCommunities
    - class_path: fedgraph.server.EdgeTypeWeighing
    - class_path: fedgraph.server.SiteAlignment
    - class_path: fedgraph.server.ColumnWeighing
    - class_path: fedgraph.server.NearestNeighbours
    - class_path: fedgraph.server.FilterChoice
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.CommunityMerging
    - class_path: fedgraph.server.GapFilling
    - class_path: fedgraph.server.LloydStep
      init_args: {setup_steps: 0, final_steps: 2}
    - class_path: fedgraph.server.Settling
    - class_path: fedgraph.server.EmbeddingMoments
    - class_path: fedgraph.server.Hierarchy
  optimizer:
    class_path: torch.optim.SGD
    init_args:
      lr: 2.2
  local_steps: 2
  batch_size: 256
  min_clusters: 1
