# S2FGL on pseudo-labels, with the schedule and the optimiser of its yardstick.
base: fedavg-gcn
model:
  encoder:
    class_path: fedgraph.methods.acm.ACMClassifier
  losses:
    - class_path: fedgraph.methods.s2fgl.AlignmentLoss
  server:
    - class_path: fedgraph.server.FeatureScaling
    - class_path: fedgraph.server.SpectralStart
    - class_path: fedgraph.server.FedAvg
    - class_path: fedgraph.methods.s2fgl.PrototypeBank
    - class_path: fedgraph.methods.pseudo_labels.PseudoLabels
