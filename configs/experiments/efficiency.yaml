# Parameters, and the median time of a round. Run it on an otherwise idle machine.
methods: [default, paper, fedncn, fedavg]
seeds: 1
rounds: 3
