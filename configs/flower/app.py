"""The Flower app. The method is whatever `config.yaml`, beside this file, says."""

from pathlib import Path

from fedgraph.deploy import client_app, server_app

CONFIG = Path(__file__).with_name("config.yaml")

server = server_app(CONFIG)
client = client_app(CONFIG)
