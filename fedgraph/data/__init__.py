"""Graphs: readers, public data sets, splits and the LightningDataModule."""

from fedgraph.data.graph import Graph
from fedgraph.data.module import FederatedGraphs

__all__ = ["FederatedGraphs", "Graph"]
