# FedAvg.
# Feature-only: an autoencoder on principal components. Edges serve only to estimate a count.
base: default-0.1
model:
  encoder:
    class_path: fedgraph.methods.networks.MLPEncoder
  losses:
    - class_path: fedgraph.methods.networks.ReconstructionLoss
    - class_path: fedgraph.losses.CommunityLoss
      init_args: {weight: 0.1}
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.EvidenceMerging
      init_args: {reselect_at: [5, 25]}
    - class_path: fedgraph.server.LloydStep
  optimizer:
    class_path: torch.optim.SGD
    init_args: {lr: 0.25}
  local_steps: 10
