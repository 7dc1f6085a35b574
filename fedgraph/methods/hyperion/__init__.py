"""HYPERION (Wan, Shang et al., NeurIPS 2025), from its outline: every formula is reconstructed."""

from fedgraph.methods.hyperion.prototypes import PrototypeLoss
from fedgraph.methods.hyperion.purification import Purification

__all__ = ["PrototypeLoss", "Purification"]
