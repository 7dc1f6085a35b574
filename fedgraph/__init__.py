"""Federated graph clustering: shared communities across private graphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedgraph.errors import FedGraphError
    from fedgraph.estimator import FederatedClustering
    from fedgraph.federation import Federation
    from fedgraph.site import Site
    from fedgraph.statistic import Statistic

__all__ = ["FedGraphError", "FederatedClustering", "Federation", "Site", "Statistic"]

_MODULES = {
    "FedGraphError": "errors",
    "FederatedClustering": "estimator",
    "Federation": "federation",
    "Site": "site",
    "Statistic": "statistic",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: torch takes seconds to load, and `fedgraph --help` does not need it.
    if name not in _MODULES:
        raise AttributeError(f"module 'fedgraph' has no attribute '{name}'")
    return getattr(import_module(f"fedgraph.{_MODULES[name]}"), name)
