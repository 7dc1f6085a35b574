"""Clustering with differential privacy for each node. docs/private.md has the proof."""

from fedgraph.methods.private.server import PrivateClustering
from fedgraph.methods.private.stages import FilteredMemberships

__all__ = ["FilteredMemberships", "PrivateClustering"]
