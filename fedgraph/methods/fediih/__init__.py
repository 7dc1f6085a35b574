"""FedIIH (Yu et al., AAAI 2025)."""

from fedgraph.methods.fediih.routing import FactorClassifier
from fedgraph.methods.fediih.variational import FactorAveraging, VariationalLoss

__all__ = ["FactorAveraging", "FactorClassifier", "VariationalLoss"]
