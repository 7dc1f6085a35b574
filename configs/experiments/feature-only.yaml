# The paper's Table 6.
methods: [default-0.1, fedavg, fedprox, fedper, scaffold, moon, feddc]
