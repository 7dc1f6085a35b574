# A plainer variant, with one filter for every graph. The baselines take their settings from it.
trainer:
  max_epochs: 50
data:
  between_sites: drop
model:
  encoder:
    class_path: fedgraph.nn.SpectralEncoder
  losses:
    - class_path: fedgraph.losses.CommunityLoss
    - class_path: fedgraph.losses.NodeLoss
    - class_path: fedgraph.losses.TopologyLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.EvidenceMerging
    - class_path: fedgraph.server.LloydStep
    - class_path: fedgraph.server.EmbeddingMoments
  optimizer:
    class_path: torch.optim.SGD
    init_args:
      lr: 0.25
  local_steps: 4
  batch_size: 128
  min_clusters: 2
