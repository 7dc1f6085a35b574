"""Graphs: readers, public data sets, splits and the LightningDataModule."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedgraph.data.graph import Graph
    from fedgraph.data.module import FederatedGraphs

__all__ = ["FederatedGraphs", "Graph"]

_HOMES = {"FederatedGraphs": "module", "Graph": "graph"}


def __getattr__(name: str) -> Any:
    # These two need torch, which takes seconds to load. Reading files does not.
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
