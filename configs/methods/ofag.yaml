# OFAG, reconstructed: a frozen network embeds each site, so there are no training rounds.
base: default-0.1
trainer:
  max_epochs: 0
model:
  encoder:
    class_path: fedgraph.methods.ofag.FrozenFilterEncoder
  losses: []
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {rank: 32, depth: 0}
    - class_path: fedgraph.server.EvidenceMerging
    - class_path: fedgraph.server.LloydStep
