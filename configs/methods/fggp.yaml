# FGGP on pseudo-labels, with the schedule and the optimiser of its yardstick.
base: fedavg-gcn
model:
  encoder:
    class_path: fedgraph.methods.fggp.PrototypeClassifier
  losses:
    - class_path: fedgraph.methods.fggp.TwoViewLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.methods.fggp.PrototypeClustering
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
