# The default of release 0.1 with Eq. 8 and 9 as printed, whose negatives are the site's own nodes.
# Those are sums over a batch of 128, so the weights bring them to the default's scale.
base: default-0.1
model:
  losses:
    - class_path: fedgraph.losses.CommunityLoss
    - class_path: fedgraph.losses.PaperNodeLoss
      init_args: {weight: 0.0156}
    - class_path: fedgraph.losses.PaperTopologyLoss
      init_args: {weight: 0.0078}
