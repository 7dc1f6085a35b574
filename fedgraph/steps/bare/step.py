"""Find communities by modularity, where no party holds the whole graph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.shared import ClusterIds
from fedgraph.core.state import Record
from fedgraph.core.statistic import Statistic
from fedgraph.data.schema import NO_FEATURES
from fedgraph.errors import require
from fedgraph.protocol.needs import BARE_GRAPHS
from fedgraph.seeding import derive_seed
from fedgraph.steps.bare.membership import KeptCommunities
from fedgraph.steps.bare.rule import merge_groups, modularity
from fedgraph.steps.bare.statistics import Degrees, GroupLinks, Moves, Regrouping, unfolded
from fedgraph.steps.between.meeting import are_linked

# For each pass, the exchanges in which nodes move between small groups, and between communities.
PASSES, LAST_STEPS = ((10, 4), (8, 4), (7, 3)), 3
MOST_GROUPS, MOST_PLACING_STEPS, MOST_WIDTH = 1024, 4, 64
# The share of the nodes that move at once, among small groups and among communities.
EAGER, CAREFUL = 0.7, 0.6
# Among k small groups the resolution is this times k, so that a few do not swallow the others.
BALANCE = 0.05
# A random graph's modularity is about this times the mean root of its degrees over their mean.
BY_CHANCE = 1.07


@dataclass(frozen=True)
class ByEdgesAlone(Record):
    """The modularity that was reached, and that which a random graph of such degrees reaches."""

    key = "bare"

    modularity: float
    by_chance: float


class Groups:
    """The server's side of the nodes' groups. It knows their volumes, and none of their nodes."""

    def __init__(self, server: Server, token: int, volumes: Tensor, whole: float) -> None:
        self.server, self.token, self.volumes, self.whole = server, token, volumes, whole
        self.any_unplaced = self.any_waiting = True

    def regroup(self, first: Tensor, parts: Tensor) -> None:
        """See `Regrouping`."""
        earlier, self.token = self.token, derive_seed(self.token, *first.tolist())
        numbers: dict[str, float] = {"earlier": earlier, "count": int((first + parts).max())}
        self._ask(Regrouping(), numbers, first=first, parts=parts)

    def divide(self, count: int) -> None:
        """Deal each group's nodes out to small groups, of which there are about `count`."""
        unplaced = (self.whole - self.volumes.sum()).clamp(min=0)
        shares = torch.cat([self.volumes, unplaced[None]]).double() / self.whole
        parts = (shares * count + 1e-6).long().maximum(pad(self.volumes > 0, (0, 1)))
        self.regroup(parts.cumsum(0) - parts, parts)

    def merge(self, communities: Tensor) -> None:
        """Give the groups that have a volume these numbers."""
        kept = pad(self.volumes > 0, (0, 1))
        self.regroup(
            torch.zeros_like(kept).long().masked_scatter(kept, communities.long()), kept.long()
        )

    def move(self, steps: int, share: float, resolution: float) -> np.ndarray:
        """Let nodes move. Returns the links between the groups that then have a volume."""
        for step in range(steps - 1):
            self._step(step, share, resolution)
        links = _rounded(self._step(steps - 1, share, resolution, GroupLinks())["links"])
        kept = (self.volumes > 0).numpy()
        table = unfolded(links, len(kept))[kept][:, kept]
        require(
            table.any(),
            "The edges join no group of --model.min_group_size nodes. Lower that setting.",
        )
        return table

    def place(self) -> None:
        """Let the nodes that are in no group join their neighbours'. No other node moves."""
        volumes = self.volumes = (self.volumes > 0).double()
        for _ in range(MOST_PLACING_STEPS):
            if self.any_waiting:
                self._step(0, share=0, resolution=0)
                self.volumes = volumes

    def _step(self, step: int, share: float, resolution: float, *others: Statistic) -> Tensors:
        numbers = {"share": share, "unit": resolution / self.whole, "mirrored": step % 2}
        numbers |= {"draw": derive_seed(self.token, step // 2), "count": len(self.volumes)}
        return self._ask(Moves(), numbers, *others, volumes=self.volumes)

    def _ask(
        self, statistic: Statistic, numbers: dict[str, float], *others: Statistic, **request: Tensor
    ) -> Tensors:
        request |= {key: torch.tensor(n) for key, n in (numbers | {"token": self.token}).items()}
        totals = self.server.exchange_all(dict.fromkeys([statistic, *others], request))
        self.volumes = _rounded(totals[statistic.name]["volumes"])
        self.any_unplaced, self.any_waiting = (totals[statistic.name]["sites"] > 0.5).tolist()
        return totals.get(GroupLinks().name, {})


def place_nodes(server: Server, stage: KeptCommunities) -> None:
    """Have sites recall their nodes' communities, and place new nodes among those."""
    Groups(server, stage.token, torch.ones(len(stage.anchors)), 1).place()


class EdgeCommunities(ServerCallback):
    """If the data has no features, cluster it by its edges. The steps that need features rest.

    Each pass deals the nodes of every community out to small groups, lets nodes move to the groups
    of their neighbours, merges the groups by the links between them, and lets nodes move again.
    """

    on_demand = (Degrees(), Regrouping(), Moves(), GroupLinks())
    provides = (BARE_GRAPHS,)
    needs_features = False

    def on_prepare(self, server: Server) -> None:
        if server.schema.width:
            return
        state, settings = server.state, server.settings
        require(
            are_linked(server) or len(server.runtime.site_names()) == 1,
            f"No edge between two sites is listed and allowed at both, with {settings.min_group_size} "
            f"or more nodes at each (--model.min_group_size). {NO_FEATURES}",
        )
        nodes, whole, spread = _rounded(server.exchange(Degrees())["sums"]).tolist()
        require(whole, "The data has neither features nor edges.")
        count = int(min(max(round(nodes) // (settings.min_group_size + 1), 1), MOST_GROUPS))
        groups = Groups(
            server, derive_seed(settings.seed, round(nodes)), torch.zeros(0).double(), whole
        )
        (fewest, most), seed = _bounds(server), derive_seed(settings.seed)
        for among_small, among_large in PASSES:
            groups.divide(count)
            table = groups.move(among_small, EAGER, max(BALANCE * len(groups.volumes), 1))
            communities, resolution = merge_groups(table, fewest, len(table), seed, cautious=True)
            groups.merge(torch.from_numpy(communities))
            table = groups.move(among_large, CAREFUL, resolution)
        communities, resolution = merge_groups(table, fewest, most, seed)
        groups.merge(torch.from_numpy(communities))
        table = groups.move(LAST_STEPS, CAREFUL, resolution)
        _finish(server, groups)
        by_chance = BY_CHANCE * spread / whole * (1 - 2 / nodes**0.5)
        ByEdgesAlone(modularity(table, np.arange(len(table))), by_chance).write(state)

    def on_setup(self, server: Server) -> None:
        if stage := server.state.space.find(KeptCommunities):
            server.state.width, server.state.settled = stage.anchors.shape[1], True


def _rounded(total: Tensor) -> Tensor:
    """So that the last digits, in which a secure sum differs from a plain one, break no tie."""
    return (total * 1021).round() / 1021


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
