# The paper's Table 3: each loss switched off in turn.
methods: [default-0.1]
sweep:
  CommunityLoss.weight: [0, 1]
  NodeLoss.weight: [0, 1]
  TopologyLoss.weight: [0, 1]
