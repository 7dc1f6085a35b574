# FedNCN, partly reconstructed, and narrower than published: see docs/baselines.md.
# Its upload can reveal feature rows, which is why it needs a minimum group size of 1.
base: default-0.1
trainer:
  max_epochs: 20
model:
  encoder:
    class_path: fedgraph.methods.networks.GCNEncoder
    init_args: {widths: [256, 256, 10], unit_length: false}
  losses:
    - class_path: fedgraph.methods.fedncn.AutoencoderLoss
  server:
    - class_path: fedgraph.methods.count.DefaultCount
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {depth: 0}
    - class_path: fedgraph.methods.fedncn.LinkMending
      init_args: {widths: [256, 256, 10]}
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.001}
  local_steps: 10
  batch_size: null
  min_group_size: 1
