"""The statistics that the server itself asks for, whatever the method."""

from collections.abc import Iterable

import torch

from fedgraph.data.schema import Schema, agree, describe
from fedgraph.errors import FedGraphError
from fedgraph.protocol.messages import Broadcast, Tensors, json_to_tensor, tensor_to_json
from fedgraph.protocol.statistic import Shapes, Statistic
from fedgraph.site import Site


class Columns(Statistic):
    """The names and kinds of the site's feature columns, so that all sites use the same."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        return {"schema": json_to_tensor(describe(site.data, int(request["hash_width"])).to_json())}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"schema": (None,)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        schemas = {}
        for site, reply in replies.items():
            try:
                schemas[site] = Schema.from_json(tensor_to_json(reply["schema"]))
            except (ValueError, TypeError) as error:
                raise FedGraphError(f"Site '{site}' sent a malformed list of columns.") from error
        return {"schema": json_to_tensor(agree(schemas).to_json())}


def is_open(names: Iterable[str]) -> bool:
    """Whether these statistics go unmasked under secure aggregation. Only column names do."""
    return set(names) <= {Columns().name}


class LossTotals(Statistic):
    """The mean of each loss over the round's steps, times the number of nodes, for the logs."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def compute(self, site: Site, request: Tensors) -> Tensors:
        means = torch.tensor([float(site.losses.get(name, 0.0)) for name in self.names])
        return {"sums": means * site.num_nodes, "nodes": torch.tensor(site.num_nodes)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (len(self.names),), "nodes": ()}
