# The default, clustering on the filtered view alone.
base: default
model:
  encoder:
    class_path: fedgraph.nn.SpectralEncoder
