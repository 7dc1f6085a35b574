"""The server step that gives a fresh fit the ids and the borders of an earlier one."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, packed
from fedgraph.core.server import Server
from fedgraph.core.shared import ClusterIds
from fedgraph.core.space import FeatureSpace
from fedgraph.core.state import Record
from fedgraph.data.columns.kind import Hashed, Measured
from fedgraph.data.schema import Schema
from fedgraph.errors import require
from fedgraph.nn.embedding import require_anchors
from fedgraph.nn.levels import Tree
from fedgraph.results.edit_log import EditLog
from fedgraph.results.refresh.lineage import Crossing, Succession, succeed
from fedgraph.results.refresh.retelling import retell
from fedgraph.results.refresh.statistics import BorderPulls, CarriedSums, CrossTotals, unpacked
from fedgraph.steps.align.stage import EARLIER_ALIGNMENT, Alignment
from fedgraph.steps.between.meeting import are_linked
from fedgraph.steps.filter.choice import links_of
from fedgraph.steps.levels.hierarchy import LeafSizes, Levels, regrow

BORDER_STEPS, BORDER_RATE = 4, 1.5
# The width of a border, as a share of the squared distance from a node to its cluster's mean.
SOFTNESS = 0.1


@dataclass(frozen=True)
class Earlier(Record):
    """The run that this one starts from. A resumed run finds it here, and needs no other file.

    Attributes:
        model: Its final model, as the bytes of a broadcast.
        sizes: Its clusters' sizes, as sites uploaded them.
        clusters: The `name` and `size` that its report gave each.
    """

    key = "earlier"

    model: Tensor
    sizes: list[int]
    clusters: list[dict[str, Any]]


@dataclass(frozen=True)
class Lineage(Record):
    """What a warm start made of the earlier clusters, by their ids.

    Attributes:
        earlier: The `id`, `name` and `size` of each.
        merged: Pairs of a cluster that has ended, and the one that took it in.
        split: Pairs of a new cluster, and the one that it split from.
    """

    key = "lineage"

    earlier: list[dict[str, Any]]
    merged: list[list[int]]
    split: list[list[int]]


class CarryOver(ServerCallback):
    """If the run has an `Earlier`, keep its clusters wherever the data has not changed."""

    on_demand = (CrossTotals(), CarriedSums(), BorderPulls(), LeafSizes())
    needs_features = False

    def on_prepare(self, server: Server) -> None:
        if earlier := Earlier.read(server.state):
            _check_columns(Schema.from_json(unpacked(earlier.model).schema), server.schema)

    def on_finish(self, server: Server) -> None:
        state = server.state
        if not (earlier := Earlier.read(state)):
            return
        model = unpacked(earlier.model)
        anchors = require_anchors(model.anchors)
        if model.space and (are_linked(server) or not server.schema.width):
            retell(server, model.schema, model.space)
        totals = server.exchange(
            CrossTotals(), model=earlier.model, shape=torch.tensor(anchors.shape)
        )
        crossing = Crossing(torch.tensor(earlier.sizes).double(), anchors.double(), **totals)
        old, log = ClusterIds.of_model(anchors, model.shared), EditLog.of(model.shared)
        drawn = _drawn_by_hand(model, [number in log.reshaped for number in old.ids.tolist()])
        succession = _decide(server, crossing, drawn, log.added)
        state.shared = state.shared | log.to_shared()

        old_parents = _leaf_parents(anchors, model.shared)
        new_parents = succession.becomes[_leaf_parents(server.anchors, state.shared)]
        request = {
            "model": earlier.model,
            "redrawn": succession.redrawn,
            "first_fresh": torch.tensor(len(old_parents)),
            "owners": torch.cat([old_parents, new_parents]),
        }
        kept = _draw_borders(server, request)

        # Only a new cluster that has nodes takes an id.
        added = torch.isin(torch.arange(len(succession.parents)) + len(anchors), kept)
        ids = torch.cat([old.ids, old.unused + added.cumsum(0) - 1])
        state.shared = state.shared | ClusterIds(ids[kept], old.unused + added.sum()).to_shared()
        merged = (succession.merged >= 0) & torch.isin(succession.merged, kept)
        split = added & (succession.parents >= 0)
        Lineage(
            [
                cluster | {"id": int(number)}
                for cluster, number in zip(earlier.clusters, old.ids, strict=True)
            ],
            torch.stack([old.ids, ids[succession.merged]], 1)[merged].tolist(),
            torch.stack([ids[len(anchors) :], ids[succession.parents]], 1)[split].tolist(),
        ).write(state)
        del state.memory[Earlier.key]
        if model.space and (alignment := model.space.find(Alignment)):
            # So that each site can tell its user of a unit that has changed since then.
            before = Broadcast(schema=model.schema, space=FeatureSpace((alignment,)))
            state.shared = state.shared | {EARLIER_ALIGNMENT: packed(before.to_plain())}


def _check_columns(earlier: Schema, today: Schema) -> None:
    needed = [*earlier.of_kind(Measured), *earlier.of_kind(Hashed)]
    missing = ", ".join(f"'{name}'" for name in needed if name not in today.kinds)
    advice = "A warm start applies the earlier model to the new data, so it needs its features."
    require(not missing, f"The data has no column {missing}. {advice}")
    require(
        bool(earlier.width) == bool(today.width),
        "One of the two runs has features and the other has none, so they cannot be matched.",
    )
    require(
        (earlier.matrix_width, earlier.long_form) == (today.matrix_width, today.long_form),
        f"The feature matrix or the features file is not of the earlier form. {advice}",
    )


def _drawn_by_hand(model: Broadcast, reshaped: list[bool]) -> dict[int, Tensor]:
    """For the position of each cluster that a person merged or split, its anchor and leaves."""
    if not (tree := Tree.of(model.anchors, model.shared)):
        return {}
    return {
        position: torch.cat([anchor[None], tree.leaves[tree.parents == position]]).double()
        for position, anchor in enumerate(tree.anchors)
        if reshaped[position]
    }


def _decide(server: Server, crossing: Crossing, drawn: dict[int, Tensor], added: int) -> Succession:
    """`drawn` are the clusters that edits made, and `added` is what those did to the count."""
    by_edges, given = links_of(server.state) == "alike", server.settings.num_clusters
    succession = succeed(crossing, by_edges, drawn=drawn)
    carried = (~succession.redrawn.all(1)).nonzero().flatten()
    count = len(torch.cat([carried, succession.becomes]).unique())
    most = given or server.settings.max_clusters
    allowed = any(n == given if given else n <= most for n in (count, count - added * bool(drawn)))
    if drawn and not allowed:
        flag = "num_clusters" if given else "max_clusters"
        server.state.warnings["edits"] = (
            f"There are {count} clusters, though --model.{flag} is {most}: a refresh keeps the "
            "clusters that were merged or split. To let them go, refresh the run before the edit."
        )
    return succession if allowed or drawn else succeed(crossing, by_edges, anew=True)


def _leaf_parents(anchors: Tensor, shared: Tensors) -> Tensor:
    tree = Tree.of(anchors, shared)
    return tree.parents if tree else torch.arange(len(anchors))


def _draw_borders(server: Server, request: Tensors) -> Tensor:
    """Give the model the clusters of a `request`, and return those of them that have nodes."""
    totals, owners = server.exchange(CarriedSums(), **request), request["owners"]
    kept, sizes = (totals["sizes"] > 0).nonzero().flatten(), totals["sizes"]
    require(len(kept), "No site has enough nodes in any one cluster to carry the clusters over.")
    means = totals["whole"] / sizes.clamp(min=1).unsqueeze(1)
    # A cluster whose parts are all too small to be uploaded is its own leaf.
    used = totals["counts"] > 0
    bare = kept[~torch.isin(kept, owners[used])]
    leaves = torch.cat([totals["sums"][used] / totals["counts"][used, None], means[bare]]).float()
    parents = torch.cat([owners[used], bare])

    scatter = (totals["squares"] - sizes @ means.square().sum(1)) / sizes.sum()
    border = {"parents": parents, "softness": SOFTNESS * scatter.clamp(min=1e-6)}
    for _ in range(BORDER_STEPS):
        step = server.exchange(BorderPulls(), leaves=leaves, **border, **request)
        leaves = (
            leaves + BORDER_RATE * (step["pulls"] / step["masses"].clamp(min=1)[:, None]).float()
        )

    state, parents = server.state, torch.searchsorted(kept, parents)
    state.anchors = means[kept].float()
    flat = Tree(state.anchors, leaves, parents, parents.unsqueeze(1), torch.tensor(True))
    state.shared = state.shared | flat.to_shared()
    if Levels.read(state):
        regrow(server, leaves, parents)
    return kept
