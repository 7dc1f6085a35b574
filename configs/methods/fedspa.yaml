# FedSPA on pseudo-labels, with the schedule and the optimiser of its yardstick.
base: fedavg-gcn
model:
  encoder:
    class_path: fedgraph.methods.fedspa.EdgeKindClassifier
  losses:
    - class_path: fedgraph.methods.supervised.SupervisedLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.methods.fedspa.HomophilyAveraging
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
