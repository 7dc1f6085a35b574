"""Over-complete anchors that stand in for remote nodes, and how sites make them from sums."""

import math
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes
from fedgraph.data.graph import UNKNOWN
from fedgraph.nn.bundles import bundles_of
from fedgraph.nn.kmeans import nearest
from fedgraph.seeding import derive_seed, make_generator

# All sites together make about this many groups, which fall into so many slots.
GROUPS, SLOTS = 1024, 3072
MOST_GROUPS_AT_A_SITE, SAMPLED_PER_GROUP = 128, 32
# A bundle is on average this much larger than is asked.
OVERSIZE = 1.4
# Rows are compared in this many directions. The others hold mostly noise.
DIRECTIONS = 32
MOST_STRETCH = 2.0


@dataclass(frozen=True)
class StandIns:
    """Anchors, each the mean of the rows of several nodes.

    Attributes:
        means: Shape (k, d).
        lengths: The root mean square of the lengths of each one's rows.
        sizes: How many nodes each was made from.
        directions: Those in which they differ most, as columns. Distances are taken in these.
        token: A number that tells them from any other anchors.
        centre: The mean of all their rows.
        stretch: How many times as far from it those rows lie as the anchors do.
    """

    means: Tensor
    lengths: Tensor
    sizes: Tensor
    directions: Tensor
    token: Tensor
    centre: Tensor
    stretch: Tensor

    @classmethod
    def from_totals(cls, totals: Tensors) -> Self:
        """From the sum of the sites' `slot_sums`."""
        used = totals["sizes"] > 0
        sizes = totals["sizes"][used]
        means = (totals["sums"][used] / sizes.unsqueeze(1)).float()
        offsets = means[:, :-1] - means[:, :-1].mean(0).nan_to_num()
        directions = torch.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -DIRECTIONS:].clone()
        token = torch.tensor(derive_seed(means.sum(0).numpy().tobytes().hex()))
        means, squares = means[:, :-1], means[:, -1].clamp(min=0)
        shrinkage = _shrinkage(means.double(), squares.double(), (sizes / sizes.sum()).double())
        return cls(means, squares.sqrt(), sizes.round().long(), directions, token, *shrinkage)

    @classmethod
    def each_of(cls, tensors: Tensors) -> list[Self]:
        """The inverse of `as_tensors`."""
        count = sum(key.startswith("token ") for key in tensors)
        keys = [item.name for item in fields(cls)]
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
        return allowed[nearest(rows @ self.directions, (self.means @ self.directions)[allowed])[0]]


def _shrinkage(means: Tensor, squares: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The `centre` and the `stretch`, from each anchor's mean squared length and share of nodes."""
    centre = shares @ means
    of_rows = shares @ squares - centre @ centre
    of_anchors = shares @ (means - centre).square().sum(1)
    ratio = (of_rows / of_anchors.clamp(min=1e-12)).clamp(1, MOST_STRETCH**2)
    return centre.float(), ratio.sqrt().float()


def as_tensors(hops: list[StandIns]) -> Tensors:
    """The anchors of each hop, for a request or a stage."""
    return {f"{key} {k}": value for k, hop in enumerate(hops) for key, value in vars(hop).items()}


def slot_request(server: Server, directions: Tensor) -> Tensors:
    """The arguments of `slot_sums`, for groups that are alike in the given directions."""
    groups = min(math.ceil(GROUPS / len(server.sites)), MOST_GROUPS_AT_A_SITE)
    return {"groups": torch.tensor(groups), "compared": directions}


def slot_sums(site: Site, rows: Tensor, request: Tensors) -> Tensors:
    """Tie the rows into groups of at least the minimum size, and add each to a random slot.

    Most slots get one group. One that gets two has a mean that few nodes will be near.
    """
    count, least = int(request["groups"]), site.min_group_size
    reply = {"sums": rows.new_zeros(SLOTS, rows.shape[1] + 1), "sizes": rows.new_zeros(SLOTS)}
    # A node with no edge has the same row at every hop, so two sums could differ by just that.
    nodes = site.raw.in_order(torch.arange(site.num_nodes))
    nodes = nodes[site.raw.whole_degree[nodes] > 0]
    if len(nodes) < least:
        return reply
    sampled = min(max(SAMPLED_PER_GROUP, 2 * least) * count, len(nodes))
    rows = rows[nodes[torch.arange(sampled) * len(nodes) // sampled]]
    groups = bundles_of(rows @ request["compared"], max(least, int(sampled / count / OVERSIZE)))
    # Sites of one size must not draw the same slots, and a site's name must not matter.
    degrees = site.data.degrees.astype(np.int64)
    generator = make_generator(site.broadcast.seed, site.num_nodes, int(degrees @ (degrees + 1)))
    slots = torch.randperm(SLOTS, generator=generator).to(site.device)[groups]
    reply["sums"].index_add_(0, slots, torch.cat([rows, rows.square().sum(1, keepdim=True)], 1))
    reply["sizes"] += slots.bincount(minlength=SLOTS)
    return reply


def slot_shapes(request: Tensors) -> Shapes:
    return {"sums": (SLOTS, len(request["compared"]) + 1), "sizes": (SLOTS,)}
