# FedAux's encoder and server rule, trained by the default's three losses.
base: default-0.1
trainer:
  max_epochs: 30
model:
  encoder:
    class_path: fedgraph.methods.fedaux.AuxEncoder
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.methods.fedaux.PersonalisedAveraging
    - class_path: fedgraph.server.EvidenceMerging
      init_args: {reselect_at: [5, 15]}
    - class_path: fedgraph.server.LloydStep
    - class_path: fedgraph.server.EmbeddingMoments
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.003}
  local_steps: 2
  batch_size: null
