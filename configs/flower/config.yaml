# Any config that `fedgraph fit` takes. As it stands, the default method.
model:
  secure_aggregation: false
  quorum: 0.5
