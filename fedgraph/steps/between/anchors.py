"""Over-complete anchors that stand in for remote nodes, and how sites make them from sums."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.data.graph import UNKNOWN
from fedgraph.nn.bundles import bundles_of
from fedgraph.nn.kmeans import group_sums, nearest
from fedgraph.seeding import derive_seed

# All sites together make about this many groups, which fall into so many slots.
GROUPS, SLOTS = 384, 1024
MOST_GROUPS_AT_A_SITE, SAMPLED_PER_GROUP = 128, 32


@dataclass(frozen=True)
class StandIns:
    """Anchors, each the mean of the rows of several nodes.

    Attributes:
        means: Shape (k, d).
        lengths: The mean length of each one's rows.
        sizes: How many nodes each was made from.
        token: A number that tells them from any other anchors.
    """

    means: Tensor
    lengths: Tensor
    sizes: Tensor
    token: Tensor

    @classmethod
    def from_totals(cls, totals: Tensors) -> Self:
        """From the sum of the sites' `slot_sums`."""
        used = totals["sizes"] > 0
        sizes = totals["sizes"][used]
        means = (totals["sums"][used] / sizes.unsqueeze(1)).float()
        token = torch.tensor(derive_seed(means.sum(0).numpy().tobytes().hex()))
        return cls(means[:, :-1], means[:, -1], sizes.round().long(), token)

    @classmethod
    def each_of(cls, tensors: Tensors) -> list[Self]:
        """The inverse of `as_tensors`."""
        count = sum(key.startswith("token ") for key in tensors)
        keys = ("means", "lengths", "sizes", "token")
        return [cls(*(tensors[f"{key} {hop}"] for key in keys)) for hop in range(count)]

    @property
    def name(self) -> str:
        """Under which a site keeps the anchors of its remote neighbours."""
        return f"anchors {int(self.token)}"

    def nearest(self, rows: Tensor, least: int) -> Tensor:
        """Each row's nearest anchor among those that cover at least `least` nodes."""
        allowed = (self.sizes >= least).nonzero().flatten()
        if not len(allowed):
            return torch.full((len(rows),), UNKNOWN)
        return allowed[nearest(rows, self.means[allowed])[0]]


def as_tensors(hops: list[StandIns]) -> Tensors:
    """The anchors of each hop, for a request or a stage."""
    return {f"{key} {k}": value for k, hop in enumerate(hops) for key, value in vars(hop).items()}


def slot_request(server: Server, width: int, centre: Tensor | None = None) -> Tensors:
    """The arguments of `slot_sums`, for rows of a width that lie around a centre."""
    groups = min(-(-GROUPS // len(server.sites)), MOST_GROUPS_AT_A_SITE)
    centre = torch.zeros(width) if centre is None else centre
    return {"groups": torch.tensor(groups), "centre": centre}


def slot_sums(site: Site, rows: Tensor, request: Tensors) -> Tensors:
    """Tie the rows into groups of at least the minimum size, and add each group to a slot.

    A group's slot is the nearest of many random directions, so groups that share one are alike.
    The server has no say in the groups, so no request can tell a node from the rest of its group.
    """
    count = int(request["groups"])
    sampled = min(max(SAMPLED_PER_GROUP, 2 * site.min_group_size) * count, site.num_nodes)
    rows = rows[site.raw.in_order(torch.arange(sampled) * site.num_nodes // sampled)]
    # Bundles are between one and two times as large as is asked.
    groups = bundles_of(rows, max(site.min_group_size, int(sampled / count / 1.4)))
    sizes = groups.bincount()
    sums = group_sums(torch.cat([rows, rows.norm(dim=1, keepdim=True)], 1), groups, len(sizes))
    generator = torch.Generator().manual_seed(site.broadcast.seed)
    directions = normalize(torch.randn(SLOTS, rows.shape[1], generator=generator)).to(rows.device)
    slots = ((sums[:, :-1] / sizes.unsqueeze(1) - request["centre"]) @ directions.T).argmax(1)
    return {"sums": group_sums(sums, slots, SLOTS), "sizes": group_sums(sizes, slots, SLOTS)}


def slot_shapes(request: Tensors) -> dict[str, tuple[int | None, ...]]:
    return {"sums": (SLOTS, len(request["centre"]) + 1), "sizes": (SLOTS,)}
