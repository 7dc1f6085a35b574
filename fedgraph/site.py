"""What runs at a site: its prepared graph, its client, and the object that answers the server."""

from fedgraph.core.client import Client
from fedgraph.core.site import Site

__all__ = ["Client", "Site"]
