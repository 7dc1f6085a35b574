"""Coarser and finer levels around the final clusters."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Record
from fedgraph.core.statistic import Shapes
from fedgraph.nn.kmeans import nearest
from fedgraph.nn.levels import Tree, nearest_leaves
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.count.cells import (
    MIN_INSIDE,
    ONE_COMMUNITY,
    CellLinks,
    Groups,
    group_means,
    join_clouds,
    merge_down_to,
    merges,
)
from fedgraph.steps.count.communities import ChosenCount
from fedgraph.steps.filter.choice import ChosenFilter

# One anchor cannot stand for a community that is this many times the size of another.
UNEQUAL = 4
# Each level has at least this many times the clusters of the one above it.
STEP = 1.8


@dataclass(frozen=True)
class Levels(Record):
    """The evidence for each level, from coarse to fine, as `summary.json` lists it."""

    key = "levels"

    levels: list[dict[str, Any]]


class LeafLinks(CellLinks):
    """The edge weight between the parts of the final clusters, and their sizes, to nest them."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        count, nodes = len(request["cells"]), site.received
        leaves = nearest_leaves(nodes.h, nodes.clusters, request["cells"], request["parents"])
        return super().compute(site, request) | {
            "counts": leaves.bincount(minlength=count) * site.large_enough(leaves, count),
            "used": site.large_enough(nodes.clusters, len(nodes.anchors)).long(),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        clusters = int(request["parents"].max()) + 1
        own: Shapes = {"counts": (len(request["cells"]),), "used": (clusters,)}
        return super().shapes(broadcast, request) | own


def spaced(chain: list[Groups], start: int) -> list[Groups]:
    """Of groupings whose counts move away from `start`, those that are a `STEP` apart."""
    chosen: list[Groups] = []
    for groups in chain:
        last = len(chosen[-1]) if chosen else start
        if max(len(groups), last) >= STEP * min(len(groups), last):
            chosen.append(groups)
    return chosen


def nest(
    leaves: Tensor, parents: Tensor, totals: Tensors, by_edges: bool, divides: bool
) -> tuple[list[Groups], int]:
    """Each level's groups of leaves, from coarse to fine, and which level is that of `parents`."""
    main, weights = Groups(parents, totals["links"]), totals["counts"].float().clamp(min=1)

    def affinity(groups: Groups) -> Tensor:
        centres = normalize(groups.total(leaves * weights.unsqueeze(1)))
        cosines = (centres @ centres.T).double()
        # Clusters of different sites share no edge, and then their likeness decides.
        return groups.lifts() + 1e-3 * cosines if by_edges else cosines

    coarser = spaced([groups for _, groups in merges(main, affinity) if len(groups) > 1], len(main))
    finer: list[Groups] = []
    if divides:
        finest = merge_down_to(Groups.apart(totals["links"]), ONE_COMMUNITY, parents)
        finest = join_clouds(finest, leaves, weights, parents)
        chain = [finest, *(groups for _, groups in merges(finest, Groups.link_ratios, parents))]
        finer = spaced(chain[::-1], len(main))
        if len(finest) >= 1.25 * len([main, *finer][-1]):
            finer.append(finest)
    return [*coarser[::-1], main, *finer], len(coarser)


class Hierarchy(ServerCallback):
    """Join the final clusters into coarser levels, and divide them into finer ones.

    It goes after every callback that moves the anchors.
    """

    on_demand = (LeafLinks(),)
    needs = after = (ANCHORS,)

    def on_finish(self, server: Server) -> None:
        state = server.state
        count = ChosenCount.read(state)
        assigns = False
        if count and count.owners is not None:
            sizes = count.owners.bincount(count.sizes)
            assigns = bool(sizes.max() >= UNEQUAL * sizes.min())
            leaves, parents = count.cells, count.owners
        if assigns and count:
            state.anchors = group_means(leaves, count.sizes, parents)
            totals = server.exchange(LeafLinks(), cells=leaves, parents=parents)
        else:
            leaves, parents, totals = _divide(server, count.cells if count else server.anchors)
        _write_tree(server, leaves, parents, _nested(server, leaves, parents, totals), assigns)


def regrow(server: Server, leaves: Tensor, parents: Tensor) -> None:
    """Give levels to a model whose leaves assign the nodes, so that every leaf must stay."""
    totals = server.exchange(LeafLinks(), cells=leaves, parents=parents)
    kept, heirs, joined = _strong_leaves(leaves, parents, totals)
    paths = _nested(server, leaves[kept], parents[kept], joined)
    _write_tree(server, leaves, parents, paths[heirs], assigns=True)


def join_into_levels(server: Server, sizes: Tensor, links: Tensor) -> None:
    """Give the clusters coarser levels, from totals that are at hand, with no exchange."""
    parents, totals = torch.arange(len(sizes)), {"links": links, "counts": sizes}
    paths = _nested(server, server.anchors, parents, totals)
    _write_tree(server, server.anchors, parents, paths, assigns=False)


def _nested(server: Server, leaves: Tensor, parents: Tensor, totals: Tensors) -> Tensor:
    """Each leaf's group at every level. It records the `Levels`."""
    count, chosen = ChosenCount.read(server.state), ChosenFilter.read(server.state)
    by_edges = not chosen or chosen.links == "alike"
    # A clear community has no parts.
    divides = by_edges and not (count and count.owners is not None)
    levels, main = nest(leaves, parents, totals, by_edges, divides)
    evidence = [
        {
            "level": index + 1,
            "clusters": len(groups),
            "main": index == main,
            "agreement": groups.modularity(),
            "link_ratio": float(groups.link_ratios().max()),
        }
        for index, groups in enumerate(levels)
    ]
    Levels(evidence).write(server.state)
    return torch.stack([groups.of_cell for groups in levels], dim=1)


def _write_tree(
    server: Server, leaves: Tensor, parents: Tensor, paths: Tensor, assigns: bool
) -> None:
    state = server.state
    state.anchors = server.anchors.clone()  # New anchors tell a site to assign anew.
    tree = Tree(state.anchors, leaves, parents, paths, torch.tensor(assigns))
    state.shared = state.shared | tree.to_shared()


def _divide(server: Server, cells: Tensor) -> tuple[Tensor, Tensor, Tensors]:
    """The leaves of the final clusters, each one's cluster, and their `LeafLinks`."""
    for _ in range(2):  # The second time without the anchors that nobody chose.
        parents = nearest(cells, server.anchors)[0]
        bare = parents.bincount(minlength=len(server.anchors)).eq(0).nonzero().flatten()
        leaves, parents = torch.cat([cells, server.anchors[bare]]), torch.cat([parents, bare])
        totals = server.exchange(LeafLinks(), cells=leaves, parents=parents)
        used = totals["used"] > 0
        if used.all() or not used.any():
            break
        server.state.anchors = server.anchors[used]
    kept, _, joined = _strong_leaves(leaves, parents, totals)
    return leaves[kept], parents[kept], joined


def _strong_leaves(
    leaves: Tensor, parents: Tensor, totals: Tensors
) -> tuple[Tensor, Tensor, Tensors]:
    """A mask of the leaves large enough to judge, each leaf's nearest such, and their totals."""
    kept = (totals["counts"] > 0) & (totals["links"].diag() >= MIN_INSIDE)
    for parent in parents.unique():
        kept[(totals["counts"] + 1).mul(parents == parent).argmax()] = True
    heirs = Groups(nearest_leaves(leaves, parents, leaves[kept], parents[kept]), totals["links"])
    joined = {"links": heirs.links, "counts": heirs.total(totals["counts"])}
    return kept, heirs.of_cell, joined
