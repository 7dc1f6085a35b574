"""Run across separate sites on Flower. It needs the `flower` extra; see docs/deployment.md."""

from fedgraph.deploy.apps import client_app, server_app

__all__ = ["client_app", "server_app"]
