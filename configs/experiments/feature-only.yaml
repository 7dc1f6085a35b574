# The paper's Table 6.
methods: [default, fedavg, fedprox, fedper, scaffold, moon, feddc]
