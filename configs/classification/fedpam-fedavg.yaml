# The reference for FedPAM: its network and settings, with the self-supervised loss and FedAvg.
base: default-0.1
trainer:
  max_epochs: 20
model:
  encoder:
    class_path: fedgraph.methods.networks.GCNEncoder
    init_args: {widths: [128, 128], unit_length: false}
  losses:
    - class_path: fedgraph.methods.fedpam.SelfSupervisedLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
      init_args: {depth: 0}
    - class_path: fedgraph.server.FedAvg
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.005}
  local_steps: 5
  batch_size: null
