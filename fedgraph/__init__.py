"""Federated graph clustering: shared communities across private graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedgraph.core.client import Client
    from fedgraph.core.loss import ContrastiveLoss, Loss
    from fedgraph.core.messages import Broadcast, Tensors, Totals
    from fedgraph.core.site import Site
    from fedgraph.core.statistic import Shapes, Statistic
    from fedgraph.data.graph import Graph
    from fedgraph.errors import FedGraphError
    from fedgraph.estimator import FederatedClustering
    from fedgraph.protocol.needs import Need
    from fedgraph.run.federation import Federation

__all__ = [
    "Broadcast",
    "Client",
    "ContrastiveLoss",
    "FedGraphError",
    "FederatedClustering",
    "Federation",
    "Graph",
    "Loss",
    "Need",
    "Shapes",
    "Site",
    "Statistic",
    "Tensors",
    "Totals",
    "__version__",
]

__version__ = "0.3.0"

_EXPORTS = {
    "core.client": ("Client",),
    "core.loss": ("ContrastiveLoss", "Loss"),
    "core.messages": ("Broadcast", "Tensors", "Totals"),
    "core.site": ("Site",),
    "core.statistic": ("Shapes", "Statistic"),
    "data.graph": ("Graph",),
    "errors": ("FedGraphError",),
    "estimator": ("FederatedClustering",),
    "protocol.needs": ("Need",),
    "run.federation": ("Federation",),
}


def __getattr__(name: str) -> Any:
    # Imported on first use: torch takes seconds to load, and `fedgraph --help` does not need it.
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"fedgraph.{module}"), name)
    raise AttributeError(f"module 'fedgraph' has no attribute '{name}'")
