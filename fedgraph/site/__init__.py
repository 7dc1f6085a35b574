"""What runs at a site: its prepared graph, its client, and the object that answers the server."""

from fedgraph.site.client import Client
from fedgraph.site.site import Site

__all__ = ["Client", "Site"]
