# Parameters, and the median time of a round. Run it on an otherwise idle machine.
methods: [default-0.1, paper, fedncn, fedavg]
seeds: 1
rounds: 3
