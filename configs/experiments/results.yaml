# The default's scores.
data: {between_sites: keep}
methods: [default]
seeds: 5
