# The default against its own untrained start.
methods: [default, untrained]
seeds: 5
