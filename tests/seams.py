"""A made-up method whose results show each seam that the supervised baselines stand on."""

import torch
from torch import nn

from fedgraph.losses import Loss
from fedgraph.nn import Encoder
from fedgraph.server import SingleUpload, SingleUploadAggregation, SiteWeights

CONFIG = {
    "model": {
        "encoder": {"class_path": "tests.seams.NormedEncoder"},
        "losses": ["tests.seams.SecondRoundLoss"],
        "server": ["tests.seams.Postman"],
        "local_steps": 1,
    }
}


class NormedEncoder(Encoder):
    shares_buffers = True

    def build(self, in_channels):
        self.width, self.norm = in_channels, nn.BatchNorm1d(in_channels, momentum=1.0)

    def forward(self, graph, nodes=None):
        return self.norm(graph.x)


class SecondRoundLoss(Loss):
    def runs_in(self, round):
        return round == 2

    def on_round_start(self, batch):
        self.memory["letters"] = self.memory.get("letters", 0) + batch.shared["letter"]

    def forward(self, batch):
        return batch.h.square().mean()


class Echo(SingleUpload):
    """The sum of the letters that the site's loss has read."""

    def runs_in(self, round):
        return round > 1

    def compute(self, site, request):
        return {"letters": site.client.terms[0].memory.get("letters", torch.tensor(0.0))}

    def shapes(self, broadcast, request):
        return {"letters": ()}


class Postman(SingleUploadAggregation):
    each_round = (SiteWeights(), Echo())

    def on_setup(self, server):
        state = server.state
        state.anchors, state.shared = torch.eye(2, state.width), {"letter": torch.tensor(1.0)}
        state.site_shared = {"site1": {"letter": torch.tensor(7.0)}}

    def aggregate(self, server, uploads):
        state = server.state
        state.weights = uploads.mean(uploads.nodes)
        state.memory[f"round {state.round}"] = {k: v.tolist() for k, v in uploads.extras.items()}
        state.memory["mean"] = server.model().encoder.norm.running_mean


def check(memory, sites):
    """What three rounds must leave at the server."""
    echoes = [memory[f"round {number}"] for number in (1, 2, 3)]
    assert echoes == [{}, {"letters": [1, 7, 1]}, {"letters": [1, 7, 1]}]
    everyone = torch.cat([torch.tensor(site.matrix) for site in sites]).float()
    torch.testing.assert_close(memory["mean"], everyone.mean(0))
