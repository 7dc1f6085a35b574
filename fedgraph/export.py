"""A run's results, joined onto the user's own tables and graph."""

from fedgraph.results.export.in_memory import to_networkx, to_tables

__all__ = ["to_networkx", "to_tables"]
