# Four kinds of damage to each site's data.
methods: [default-0.1, kfed]
sweep:
  data.perturb.feature_noise: [0, 0.25, 0.5]
  data.perturb.edge_noise: [0, 0.25, 0.5]
  data.perturb.feature_sparsity: [0, 0.25, 0.5]
  data.perturb.edge_sparsity: [0, 0.25, 0.5]
