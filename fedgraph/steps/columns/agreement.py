"""The first step of every run: agree on the feature columns."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, json_to_tensor, tensor_to_json
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.codes import SLOTS, common_slots, value_counts
from fedgraph.data.columns.category import Category
from fedgraph.data.features import measures
from fedgraph.data.schema import GIVE_FEATURES, Schema, agree, describe
from fedgraph.errors import FedGraphError, require
from fedgraph.protocol.needs import BARE_GRAPHS


class Columns(Statistic):
    """The names, kinds and units of the site's feature columns, so that all sites use the same."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        data = site.data if site.tells_neighbours else replace(site.data, remote=None)
        return {"schema": json_to_tensor(describe(data, int(request["hash_width"])).to_json())}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"schema": (None,)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        schemas = {}
        for site, reply in replies.items():
            try:
                sent = Schema.from_json(tensor_to_json(reply["schema"]))
                checked = Schema.of(sent.matrix_width, sent.kinds, sent.long_form, sent.hash_width)
                log, remote = list(map(str, sent.log)), bool(sent.remote_edges)
                schemas[site] = replace(checked, log=log, remote_edges=remote)
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise FedGraphError(f"Site '{site}' sent a malformed list of columns.") from error
        return {"schema": json_to_tensor(agree(schemas).to_json())}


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


class ValueHolders(Statistic):
    """Which hashed categories the site's nodes commonly have, to notice other codes."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        counts = value_counts(site.data, Schema.from_json(tensor_to_json(request["schema"])))
        held = torch.zeros(len(counts), SLOTS, dtype=torch.int16)
        for row, values in zip(held, counts.values(), strict=True):
            row[list(common_slots(values, site.min_group_size))] = 1
        return {"sites": held}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        schema = Schema.from_json(tensor_to_json(request["schema"]))
        return {"sites": (len(schema.of_kind(Category)), SLOTS)}


def is_open(names: Iterable[str]) -> bool:
    """Whether these statistics go unmasked under secure aggregation. Only column names do."""
    return set(names) <= {Columns().name}


class ColumnAgreement(ServerCallback):
    """Agree on the columns' names and kinds, and on what stands in for an empty column.

    Attributes:
        hash_width: The number of features that words and categories are hashed into.
    """

    on_demand: tuple[Statistic, ...] = (Columns(), MeasureSums(), ValueHolders())
    hash_width = 2**14
    needs_features = False

    def on_prepare(self, server: Server) -> None:
        columns = server.exchange(Columns(), hash_width=torch.tensor(self.hash_width))
        schema = Schema.from_json(tensor_to_json(columns["schema"]))
        require(
            schema.width or any(BARE_GRAPHS in step.provides for step in server.callbacks),
            f"The data has no features, and this method needs some. Use the default, or give "
            f"{GIVE_FEATURES}",
        )
        server.state.schema = self.with_totals(server, schema).to_json()

    def with_totals(self, server: Server, schema: Schema) -> Schema:
        """The schema with the numeric columns' means, and the holders of each category."""
        categorical = schema.of_kind(Category)
        needed = {MeasureSums(): schema.measured_width, ValueHolders(): len(categorical)}
        request = {"schema": json_to_tensor(schema.to_json())}
        requests = {statistic: request for statistic, columns in needed.items() if columns}
        totals = server.exchange_all(requests) if requests else {}
        if sums := totals.get(MeasureSums().name):
            schema = replace(schema, means=(sums["sums"] / sums["counts"].clamp(min=1)).tolist())
        if held := totals.get(ValueHolders().name):
            rows = zip(categorical, held["sites"].tolist(), strict=True)
            holders = {name: [[k, int(n)] for k, n in enumerate(row) if n] for name, row in rows}
            schema = replace(schema, holders=holders)
        return schema
