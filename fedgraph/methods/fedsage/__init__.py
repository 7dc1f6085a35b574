"""FedSage+ (Zhang et al., NeurIPS 2021)."""

from fedgraph.methods.fedsage.network import MendingSage
from fedgraph.methods.fedsage.training import MendedLoss, MendingLoss, NeighbourExchange

__all__ = ["MendedLoss", "MendingLoss", "MendingSage", "NeighbourExchange"]
