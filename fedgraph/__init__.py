"""Federated graph clustering: shared communities across private graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedgraph import _moved

if TYPE_CHECKING:
    from fedgraph.data.graph import Graph
    from fedgraph.errors import FedGraphError
    from fedgraph.estimator import FederatedClustering
    from fedgraph.losses import ContrastiveLoss
    from fedgraph.protocol.messages import Broadcast, Tensors, Totals
    from fedgraph.protocol.needs import Need
    from fedgraph.protocol.statistic import Shapes, Statistic
    from fedgraph.run.federation import Federation
    from fedgraph.site import Client, Site

__all__ = [
    "Broadcast",
    "Client",
    "ContrastiveLoss",
    "FedGraphError",
    "FederatedClustering",
    "Federation",
    "Graph",
    "Need",
    "Shapes",
    "Site",
    "Statistic",
    "Tensors",
    "Totals",
]

_EXPORTS = {
    "data.graph": ("Graph",),
    "errors": ("FedGraphError",),
    "estimator": ("FederatedClustering",),
    "losses": ("ContrastiveLoss",),
    "protocol.messages": ("Broadcast", "Tensors", "Totals"),
    "protocol.needs": ("Need",),
    "protocol.statistic": ("Shapes", "Statistic"),
    "run.federation": ("Federation",),
    "site": ("Client", "Site"),
}

_moved.install()


def __getattr__(name: str) -> Any:
    # Imported on first use: torch takes seconds to load, and `fedgraph --help` does not need it.
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"fedgraph.{module}"), name)
    raise AttributeError(f"module 'fedgraph' has no attribute '{name}'")
