"""Decide which earlier clusters go on, and which of a fresh fit's clusters are new.

Two fits of the same data differ too. So the earlier clusters stand, and the fresh fit has its way
only where the data has changed. Below, o counts the earlier clusters and f the fresh ones.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from fedgraph.steps.levels.links import Groups

# Link ratios: from which two clusters are one community, and up to which they are clearly two.
ONE_COMMUNITY, CLEARLY_APART = 0.5, 0.3
# How far a cluster's mean has moved, as a share of the way to the next anchor: if its data has
# changed, and if it holds other nodes altogether. Either must also be well above the usual move.
MOVED, REPLACED, ABOVE_USUAL = 0.1, 0.6, 3.0
# A fresh cluster was added if this share of its nodes was. Up to this growth, none were.
ADDED, SAME_NODES = 0.6, 1.25
# Two clusterings are nested if this share of all nodes lies in a cluster that lies in another.
NESTED, WHOLLY = 0.95, 0.9
# A cluster that no fresh one continues ends when less than this share of it is left.
REMNANT = 0.2
# A mean lies in a cluster's span if the span is nearer than this share of the way to the anchor.
INSIDE = 0.6


def hull_distance(point: Tensor, corners: Tensor) -> float:
    """The distance from a point to the nearest weighted mean of the corners, shape (m, d)."""
    offsets = (corners - point).numpy().T
    # The last row makes the weights add up to a constant, whose size is then divided out.
    weights = nnls(np.vstack([offsets, np.ones(len(corners))]), np.r_[0 * offsets[:, 0], 1])[0]
    return float(np.linalg.norm(offsets @ weights) / weights.sum())


@dataclass(frozen=True)
class Crossing:
    """Today's nodes under the earlier model and under the fresh one.

    Attributes:
        before: The earlier clusters' sizes in the earlier data, shape (o,).
        anchors: Their anchors, shape (o, d).
        table: The nodes in each pair of an earlier and a fresh cluster, shape (o, f).
        pair_sums: Their sums of the earlier embedding, shape (o, f, d).
        old_sizes: The earlier clusters' sizes today, shape (o,).
        old_sums: Their sums of the earlier embedding, shape (o, d).
        old_links: The edge weight between them, shape (o, o).
        new_sizes: The fresh clusters' sizes, shape (f,).
        new_sums: Their sums of the *earlier* embedding, shape (f, d).
        new_links: The edge weight between them, shape (f, f).
    """

    before: Tensor
    anchors: Tensor
    table: Tensor
    pair_sums: Tensor
    old_sizes: Tensor
    old_sums: Tensor
    old_links: Tensor
    new_sizes: Tensor
    new_sums: Tensor
    new_links: Tensor

    @property
    def hosts(self) -> Tensor:
        """For each fresh cluster, the earlier one that has most of its nodes."""
        return (self.table + 1e-3 / (1 + self.distances)).argmax(0)

    @property
    def distances(self) -> Tensor:
        """From each earlier anchor to each fresh cluster's mean, shape (o, f)."""
        return torch.cdist(self.anchors, self.new_sums / self.new_sizes.clamp(min=1).unsqueeze(1))

    @property
    def gaps(self) -> Tensor:
        """From each earlier anchor to the next."""
        return torch.cdist(self.anchors, self.anchors).fill_diagonal_(torch.inf).amin(1)

    def expected(self, sizes: Tensor) -> Tensor:
        """The earlier clusters' sizes, had each grown as the typical one of `sizes` has."""
        growth = (sizes / self.before.clamp(min=1))[sizes > 0]
        return self.before * (growth.quantile(0.5) if len(growth) else 1)

    def moved(self, share: float) -> Tensor:
        """A mask of the earlier clusters whose mean has gone this share of the way to the next."""
        present, means = self.old_sizes > 0, self.old_sums / self.old_sizes.clamp(min=1)[:, None]
        moves = (means - self.anchors).norm(dim=1) / self.gaps * present
        usual = moves[present].median() if present.any() else 0
        return (moves > share) & (moves > ABOVE_USUAL * usual)

    def nested(self) -> bool:
        """Whether the two differ by whole clusters only. Chance would blur the borders too."""
        rows, columns = self.old_sizes.unsqueeze(1), self.new_sizes
        whole = self.table >= WHOLLY * torch.minimum(rows, columns)
        return bool(self.table[whole].sum() >= NESTED * self.new_sizes.sum())

    def added(self) -> Tensor:
        """A mask of the fresh clusters whose nodes were mostly not in the earlier data.

        Their hosts must have grown by that many. And since each anchor was its cluster's mean,
        added nodes pull today's mean their way, while those that were there before do not.
        """
        growth = (self.old_sizes - self.before).clamp(min=0).unsqueeze(1)
        supplied = self.table.minimum(growth).sum(0) / self.table.sum(0).clamp(min=1)
        whole = self.old_sums - self.old_sizes.unsqueeze(1) * self.anchors
        parts = self.pair_sums - self.table.unsqueeze(2) * self.anchors.unsqueeze(1)
        pulled = torch.einsum("od,ofd->f", whole, parts) / parts.square().sum((0, 2))
        return (supplied >= ADDED) & (pulled >= ADDED)

    def within(self, spans: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
        """Masks of the earlier clusters that have a span, and of the fresh ones that lie in it.

        A merged cluster's anchor lies between its parts, so its distance to one says nothing.
        """
        fixed = torch.tensor([position in spans for position in range(len(self.before))])
        means, distances = self.new_sums / self.new_sizes.clamp(min=1)[:, None], self.distances
        inside = [
            host in spans and hull_distance(means[k], spans[host]) < INSIDE * distances[host, k]
            for k, host in enumerate(self.hosts.tolist())
        ]
        return fixed, torch.tensor(inside)

    def apart(self) -> Tensor:
        """A mask of the fresh clusters that keep their edges to themselves."""
        links = self.new_links
        separate = Groups.apart(links).link_ratios().amax(1) < CLEARLY_APART
        return separate & (links.diag() >= links.sum(1) / 2)


@dataclass(frozen=True)
class Succession:
    """Who goes on as what. Earlier clusters keep their positions, and new ones follow them.

    Attributes:
        becomes: The cluster that each fresh one stands for, shape (f,).
        redrawn: Whether the nodes in a pair go by the fresh fit and not the earlier, shape (o, f).
        merged: For each earlier cluster, the one that took it in, or -1.
        parents: For each new cluster, the earlier one that it split from, or -1.
    """

    becomes: Tensor
    redrawn: Tensor
    merged: Tensor
    parents: Tensor


def succeed(
    crossing: Crossing, by_edges: bool, anew: bool = False, drawn: dict[int, Tensor] | None = None
) -> Succession:
    """Match a fresh fit to the earlier one.

    Args:
        crossing: How the two overlap.
        by_edges: Whether communities keep their edges to themselves in this data.
        anew: Whether to take the fresh fit's clusters as they are, and only match the ids.
        drawn: The points that span each cluster that a person merged or split, by its position.
            It never merges, and gives up only nodes that were added and are unlike its own.
    """
    table, hosts, count = crossing.table, crossing.hosts, len(crossing.before)
    earlier, fresh = torch.arange(count), torch.arange(len(hosts))
    fixed, familiar = crossing.within(drawn or {})
    added = crossing.added() & ~familiar
    guests = (hosts == earlier.unsqueeze(1)) & (crossing.new_sizes > 0) & ~(added & fixed[hosts])
    # Of the fresh clusters inside an earlier one, the heir is the one most like it.
    nearest, heirs = crossing.distances.masked_fill(~guests, torch.inf).min(1)
    replaced = crossing.moved(REPLACED) & (nearest > REPLACED * crossing.gaps) & ~fixed
    has_heir = guests.any(1) & ~replaced
    is_heir = has_heir[hosts] & (heirs[hosts] == fresh)

    # A cluster that has moved without growing holds nodes that have changed.
    changed = crossing.moved(MOVED) & (crossing.old_sizes <= SAME_NODES * crossing.before)
    changed |= anew or count == 1 or crossing.nested()
    changed &= ~fixed
    distinct = crossing.apart() if by_edges and not anew else torch.ones_like(is_heir)
    new = ~is_heir & distinct & (changed[hosts] | added)

    takers = hosts[table.argmax(1)]
    linked = Groups.apart(crossing.old_links).link_ratios()[earlier, takers] >= ONE_COMMUNITY
    left = crossing.old_sizes - table[:, new].sum(1)
    expected = crossing.expected(left)
    dwindled = left < REMNANT * expected
    merges = ~has_heir & has_heir[takers] & ~dwindled & ~replaced & (anew or linked & by_edges)
    merges &= ~fixed & ~fixed[takers]
    gone = ~has_heir & (dwindled | replaced | merges | anew)
    new = (new | (~is_heir & gone[hosts])) & (crossing.new_sizes > 0)

    redrawn = new | gone.unsqueeze(1) | ((changed & has_heir).unsqueeze(1) & is_heir)
    becomes = torch.where(new, count + new.cumsum(0) - 1, hosts)

    # A new cluster split from its host if the host is short of about that many nodes.
    shortfall, sizes = expected - left * ~gone, crossing.new_sizes
    inside = (shortfall[hosts] >= sizes / 2) & (table.amax(0) >= sizes / 2)
    alone = replaced[hosts] & (guests.sum(1)[hosts] == 1)
    # The earlier model cannot follow nodes whose features have changed, but the sizes may tell.
    parents = torch.where(inside & ~alone, hosts, _same_amount(sizes, shortfall * ~gone))
    swallowed = torch.where(
        gone & dwindled, _same_amount(expected - crossing.old_sizes, -shortfall), -1
    )
    return Succession(becomes, redrawn, torch.where(merges, takers, swallowed), parents[new])


def _same_amount(amounts: Tensor, candidates: Tensor) -> Tensor:
    """For each amount, the position of the candidate that is about equal to it, or -1."""
    misfit, closest = (candidates - amounts.unsqueeze(1)).abs().min(1)
    return torch.where(misfit < REMNANT * amounts, closest, -1)
