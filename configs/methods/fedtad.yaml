# FedTAD on pseudo-labels, with the schedule and the optimiser of its yardstick.
base: fedavg-gcn
model:
  encoder:
    class_path: fedgraph.methods.supervised.GCNClassifier
  losses:
    - class_path: fedgraph.methods.supervised.SupervisedLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.methods.fedtad.Distillation
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
