# What `fedgraph fit` runs with no config.
base: default-0.1
