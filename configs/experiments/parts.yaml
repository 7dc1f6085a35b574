# What the default chooses from the data, switched off in turn.
methods: [ablations/no-own-features, ablations/modularity-count]
seeds: 3
