"""Find communities by modularity, where no party holds the whole graph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize

from fedgraph.core.callback import ServerCallback
from fedgraph.core.server import Server
from fedgraph.core.shared import ClusterIds
from fedgraph.core.state import Record
from fedgraph.data.schema import NO_FEATURES
from fedgraph.data.votes import VOTES
from fedgraph.errors import require
from fedgraph.protocol.needs import BARE_GRAPHS
from fedgraph.seeding import derive_seed
from fedgraph.steps.bare.groups import Groups, rounded
from fedgraph.steps.bare.membership import KeptCommunities
from fedgraph.steps.bare.rule import merge_groups, modularity
from fedgraph.steps.bare.statistics import Degrees, GroupLinks, Moves, Regrouping, Votes
from fedgraph.steps.between.meeting import are_linked

# The exchanges of a pass in which nodes move between small groups, and between communities.
AMONG_SMALL, AMONG_LARGE = 4, 3
PASSES, CAUTIOUS_PASSES = 4, 2
MOST_GROUPS, MOST_WIDTH = 1024, 64
# The share of the nodes that move at once, among small groups and among communities.
EAGER, CAREFUL = 0.7, 0.6
# Among k small groups the resolution is this times k, so that a few do not swallow the others.
BALANCE = 0.05
# A random graph's modularity is about this times the mean root of its degrees over their mean.
BY_CHANCE = 1.07


class EdgeCommunities(ServerCallback):
    """If the data has no features, cluster it by its edges. The steps that need features rest.

    Each pass lets nodes move between small groups, merges the groups by the links between them,
    and lets nodes move again. The first small groups come from votes, and the later ones from
    dividing the communities.
    """

    on_demand = (Degrees(), Regrouping(), Votes(), Moves(), GroupLinks())
    provides = (BARE_GRAPHS,)
    needs_features = False

    def on_prepare(self, server: Server) -> None:
        if server.schema.width:
            return
        state, settings = server.state, server.settings
        require(
            are_linked(server) or len(server.runtime.site_names()) == 1,
            "No edge is listed and allowed at two sites that each have --model.min_group_size "
            f"nodes. {NO_FEATURES}",
        )
        nodes, whole, spread = rounded(server.exchange(Degrees())["sums"]).tolist()
        require(whole, "The data has neither features nor edges.")
        count = int(min(max(round(nodes) // (settings.min_group_size + 1), 1), MOST_GROUPS))
        groups = Groups(
            server, derive_seed(settings.seed, round(nodes)), torch.zeros(0).double(), whole
        )
        (fewest, most), seed = _bounds(server), derive_seed(settings.seed)
        groups.divide(1 << (count.bit_length() - 1))
        groups.vote(VOTES)
        for number in range(PASSES):
            if number:
                groups.divide(count)
            balance = max(BALANCE * len(groups.volumes), 1) if number else 1
            table = groups.move(AMONG_SMALL, EAGER, balance)
            cautious = number < CAUTIOUS_PASSES
            bound = most if number == PASSES - 1 else len(table)
            communities, resolution = merge_groups(table, fewest, bound, seed, cautious)
            groups.merge(torch.from_numpy(communities))
            table = groups.move(AMONG_LARGE, CAREFUL, resolution)
        _finish(server, groups)
        by_chance = BY_CHANCE * spread / whole * (1 - 2 / nodes**0.5)
        ByEdgesAlone(modularity(table, np.arange(len(table))), by_chance).write(state)

    def on_setup(self, server: Server) -> None:
        if stage := server.state.space.find(KeptCommunities):
            server.state.width, server.state.settled = stage.anchors.shape[1], True


@dataclass(frozen=True)
class ByEdgesAlone(Record):
    """The modularity that was reached, and that which a random graph of such degrees reaches."""

    key = "bare"

    modularity: float
    by_chance: float


def _bounds(server: Server) -> tuple[int, int]:
    given = server.settings.num_clusters
    return given or server.settings.min_clusters, given or server.settings.max_clusters


def _finish(server: Server, groups: Groups) -> None:
    """Number the communities from the largest, and make the model."""
    volumes = groups.volumes[groups.volumes > 0]
    groups.merge(volumes.argsort(descending=True, stable=True).argsort())
    groups.place()
    count = len(volumes)
    # The nodes that no edge ties to a community get a cluster of their own, if there is room.
    any_unplaced = groups.any_unplaced or bool(server.state.too_small)
    total = count + (any_unplaced and count < _bounds(server)[1])
    anchors = torch.eye(total)
    if total > MOST_WIDTH:
        anchors = normalize(torch.randn(total, MOST_WIDTH, generator=server.generator("anchors")))
    unplaced = anchors[-1] if total > count else 1e-4 * anchors[0]
    state = server.state
    state.space = state.space.with_stage(KeptCommunities(groups.token, anchors[:count], unplaced))
    state.anchors = anchors
    # With ids, a community stays even if no one site has enough of its nodes to upload its size.
    state.shared = state.shared | ClusterIds.of_model(anchors, {}).to_shared()
