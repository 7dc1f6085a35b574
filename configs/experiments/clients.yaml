# The paper's Tables 2, 4 and 5.
methods: [default-0.1, paper, fedncn, kfed, one-cluster]
sweep:
  data.num_clients: [5, 10, 20]
