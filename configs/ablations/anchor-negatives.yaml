# The default of release 0.1 with Eq. 7 as printed, whose negatives compare anchors with anchors.
# It is a sum over a batch of 128, so the weight brings it to the default's scale.
base: default-0.1
model:
  losses:
    - class_path: fedgraph.losses.PaperCommunityLoss
      init_args: {weight: 0.0078}
    - class_path: fedgraph.losses.NodeLoss
    - class_path: fedgraph.losses.TopologyLoss
