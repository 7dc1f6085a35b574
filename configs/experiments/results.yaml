# The default's scores.
methods: [default]
seeds: 5
