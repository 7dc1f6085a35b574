"""FedPAM (Unsupervised Federated Graph Learning, NeurIPS 2025), with re-derived formulas."""

from fedgraph.methods.fedpam.alignment import AnchorAlignmentLoss
from fedgraph.methods.fedpam.low_rank import LowRankAggregation
from fedgraph.methods.fedpam.self_supervised import SelfSupervisedLoss

__all__ = ["AnchorAlignmentLoss", "LowRankAggregation", "SelfSupervisedLoss"]
