"""The base of aggregation rules that look at each site's own weights."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fedgraph.errors import require
from fedgraph.protocol.messages import Tensors, Totals, json_to_tensor, tensor_to_json
from fedgraph.server.aggregation.fedavg import NODES, FedAvg, WeightSums
from fedgraph.server.server import Server
from fedgraph.site import Site

SITES = "(sites)"


@dataclass(frozen=True)
class Uploads:
    """The weights that arrived in a round.

    Attributes:
        sites: Who sent them.
        nodes: Each sender's number of nodes, shape (K,).
        weights: Each parameter of all senders, stacked along a new first dimension.
    """

    sites: list[str]
    nodes: Tensor
    weights: Tensors

    def mean(self, shares: Tensor) -> Tensors:
        """All parameters, averaged in proportion to `shares`, shape (K,)."""
        shares = shares / shares.sum()
        return {name: torch.tensordot(shares, own, 1) for name, own in self.weights.items()}


class SiteWeights(WeightSums):
    """The trained parameters and the number of nodes, for a rule that compares the sites."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        weights = self.upload(site)
        shared = {name: weights[name] for name in site.broadcast.weights}
        return shared | {NODES: torch.tensor(site.num_nodes)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        names = next(iter(replies.values()))
        stacked = {k: torch.stack([own[k].float() for own in replies.values()]) for k in names}
        return stacked | {SITES: json_to_tensor(list(replies))}


class SingleUploadAggregation(FedAvg):
    """Takes the place of `FedAvg`. Subclass it and write `aggregate`.

    The server must see each site's weights, so secure aggregation is refused.
    """

    each_round = (SiteWeights(),)

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        """Set `server.state.weights` and, to personalise, `server.state.site_weights`."""
        raise NotImplementedError

    def on_round_end(self, server: Server, totals: Totals) -> None:
        stacked = dict(totals["SiteWeights"])
        sites, nodes = tensor_to_json(stacked.pop(SITES)), stacked.pop(NODES)
        self.aggregate(server, Uploads(sites, nodes, stacked))

    def parameter(self, server: Server, ending: str, owner: str) -> str:
        """The name of the shared parameter that `owner`, a class in the config, brings."""
        names = [name for name in server.state.weights if name.endswith(f".{ending}")]
        require(len(names) == 1, f"{type(self).__name__} needs one {owner} in the model.")
        return names[0]
