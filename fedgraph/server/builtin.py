"""The statistics that the server itself asks for, whatever the method."""

from collections.abc import Iterable

import numpy as np
import torch

from fedgraph.data.declared import Bounds, declared_schema
from fedgraph.data.features import measures
from fedgraph.data.schema import Schema, agree, describe
from fedgraph.errors import FedGraphError
from fedgraph.protocol.messages import Broadcast, Tensors, json_to_tensor, tensor_to_json
from fedgraph.protocol.statistic import Shapes, Statistic
from fedgraph.site import Site


class Columns(Statistic):
    """The names, kinds and units of the site's feature columns, so that all sites use the same."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        return {"schema": json_to_tensor(describe(site.data, int(request["hash_width"])).to_json())}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"schema": (None,)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        schemas = {}
        for site, reply in replies.items():
            try:
                own = Schema.from_json(tensor_to_json(reply["schema"]))
                schemas[site] = Schema.of(
                    own.matrix_width, own.kinds, own.long_form, own.hash_width
                )
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise FedGraphError(f"Site '{site}' sent a malformed list of columns.") from error
        return {"schema": json_to_tensor(agree(schemas).to_json())}


class DeclaredColumns(Columns):
    """The names, declared kinds and widths of the site's feature columns. They count as public."""

    reads_columns = True

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds

    @property
    def name(self) -> str:
        return Columns().name

    def compute(self, site: Site, request: Tensors) -> Tensors:
        schema = declared_schema(site.data, self.bounds, int(request["hash_width"]))
        measures(site.data, schema)  # A bad cell must stop the site before any site has paid.
        return {"schema": json_to_tensor(schema.to_json())}


class MeasureSums(Statistic):
    """Each measured column's sum and number of values, for a site where it is empty."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        values = measures(site.data, Schema.from_json(tensor_to_json(request["schema"])))
        counts = (~np.isnan(values)).sum(0)
        allowed = counts >= site.min_group_size
        sums = np.nansum(values, 0, np.float64) * allowed
        return {"sums": torch.from_numpy(sums), "counts": torch.from_numpy(counts * allowed)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        width = Schema.from_json(tensor_to_json(request["schema"])).measured_width
        return {"sums": (width,), "counts": (width,)}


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
