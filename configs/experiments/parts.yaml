# What the default chooses from the data, switched off in turn.
methods: [ablations/no-own-features]
seeds: 3
