# AdaFGC as printed, on Cora: ten anchors for each of its 7 classes.
# The paper gives no alpha, loss weights, share, step or merge_threshold; see docs/method.md.
base: default-0.1
data:
  source: Cora
model:
  encoder:
    class_path: fedgraph.nn.FilterEncoder
  losses:
    - class_path: fedgraph.losses.PaperCommunityLoss
    - class_path: fedgraph.losses.PaperNodeLoss
    - class_path: fedgraph.losses.PaperTopologyLoss
  server:
    - class_path: fedgraph.server.AnchorStart
      init_args: {num_anchors: 70}
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.server.AnchorEvolution
    - class_path: fedgraph.server.AnchorMerging
  optimizer:
    class_path: torch.optim.Adam
    init_args: {lr: 0.001, fused: true}
  local_steps: 10
  batch_size: null
