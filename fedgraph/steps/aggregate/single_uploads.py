"""The base of aggregation rules that look at each site's own weights."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors, Totals, json_to_tensor, tensor_to_json
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Statistic
from fedgraph.errors import require
from fedgraph.steps.aggregate.fedavg import NODES, FedAvg, WeightSums

SITES, WEIGHTS = "(sites)", "SiteWeights"


@dataclass(frozen=True)
class Uploads:
    """The weights that arrived in a round.

    Attributes:
        sites: Who sent them.
        nodes: Each sender's number of nodes, shape (K,).
        weights: Each parameter of all senders, stacked along a new first dimension.
        extras: The tensors of the rule's other `SingleUpload`s, stacked in the same order.
    """

    sites: list[str]
    nodes: Tensor
    weights: Tensors
    extras: Tensors = field(default_factory=dict)

    def mean(self, shares: Tensor) -> Tensors:
        """All parameters, averaged in proportion to `shares`, shape (K,)."""
        shares = shares / shares.sum()
        return {name: torch.tensordot(shares, stacked, 1) for name, stacked in self.weights.items()}


class SingleUpload(Statistic):
    """Base class of replies that the server stacks by site. `senders` gives their order."""

    additive = False
    usable_late = True

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        names = next(iter(replies.values()))
        stacked = {k: torch.stack([reply[k].float() for reply in replies.values()]) for k in names}
        return stacked | {SITES: json_to_tensor(list(replies))}

    @staticmethod
    def senders(stacked: Tensors) -> list[str]:
        """The site of each row of the combined replies."""
        return tensor_to_json(stacked[SITES])


class SiteWeights(SingleUpload, WeightSums):
    """The trained parameters and the number of nodes, for a rule that compares the sites."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        weights = self.upload(site)
        shared = {name: weights[name] for name in site.broadcast.weights}
        return shared | {NODES: torch.tensor(site.num_nodes)}


class SingleUploadAggregation(FedAvg):
    """Takes the place of `FedAvg`. Subclass it and write `aggregate`.

    The server must see each site's weights, so secure aggregation is refused. For more from each
    site, list further `SingleUpload`s in `each_round`: they arrive in `uploads.extras`.
    """

    each_round: tuple[Statistic, ...] = (SiteWeights(),)

    def aggregate(self, server: Server, uploads: Uploads) -> None:
        """Set `server.state.weights` and, to personalise, `server.state.site_weights`."""
        raise NotImplementedError

    def on_round_end(self, server: Server, totals: Totals) -> None:
        stacked = dict(totals[WEIGHTS])
        sites, nodes = tensor_to_json(stacked.pop(SITES)), stacked.pop(NODES)
        others = (s for s in self.each_round if isinstance(s, SingleUpload) and s.name != WEIGHTS)
        extras = {k: v for s in others for k, v in totals.get(s.name, {}).items() if k != SITES}
        self.aggregate(server, Uploads(sites, nodes, stacked, extras))

    def personalise(self, server: Server, uploads: Uploads, mixes: Iterable[Tensors]) -> None:
        """Give each sender its mix of the models, and any site that never sent the plain mean."""
        state = server.state
        state.site_weights = state.site_weights | dict(zip(uploads.sites, mixes, strict=True))
        state.weights = uploads.mean(torch.ones_like(uploads.nodes))

    def parameter(self, server: Server, ending: str, owner: str) -> str:
        """The name of the shared parameter that `owner`, a class in the config, brings."""
        names = [name for name in server.state.weights if name.endswith(f".{ending}")]
        require(len(names) == 1, f"{type(self).__name__} needs one {owner} in the model.")
        return names[0]
