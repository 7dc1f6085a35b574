# Sensitivity to the weight of each loss.
methods: [default-0.1]
sweep:
  CommunityLoss.weight: [0.1, 1, 10]
  NodeLoss.weight: [0.1, 1, 10]
  TopologyLoss.weight: [0.1, 1, 10]
