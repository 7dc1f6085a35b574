"""Small groups of nodes, the edges between them, and merging that does not depend on size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.nn.kmeans import chunk_rows, group_sums
from fedgraph.nn.sparse import link_table

# Added to each group's own edge weight, so that a group with none has a finite link ratio.
PRIOR_WEIGHT = 2.0
# A group needs this much edge weight inside it to count as a community, each edge counted twice.
MIN_INSIDE = 20.0
# Link ratios: from which two groups are one community, and up to which they are clearly two.
ONE_COMMUNITY, CLEARLY_APART, MIN_SPLIT_RATIO = 0.5, 0.3, 0.05
# Clear communities keep this share of their edges inside, and together hold this share of all.
MIN_INSIDE_SHARE, MIN_COVERED = 0.3, 0.7
MIN_INSIDE_DEGREE = 4.0
# Two parts of one cloud have centres up to this far apart, squared and in units of their scatter.
# The second term is for parts of few nodes, which k-means can set further apart.
ONE_CLOUD, FEW_NODES = 0.5, 10.0


class CellLinks(Statistic):
    """The edge weight between small groups of nodes, and their sizes, to merge them.

    Nodes are assigned by their unfiltered view: the filter would make any neighbours agree.
    """

    def compute(self, site: Site, request: Tensors) -> Tensors:
        anchors, count = normalize(request["cells"]), len(request["cells"])
        z = site.encoder.unfiltered(site.graph)
        cells = torch.cat([(chunk @ anchors.T).max(1).indices for chunk in z.split(chunk_rows(z))])
        links = link_table(cells, site.graph.adjacency, count)
        allowed = site.large_enough(cells, count)
        return {
            "links": links * allowed * allowed.unsqueeze(1),
            "sizes": cells.bincount(minlength=count) * allowed,
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count = len(request["cells"])
        return {"links": (count, count), "sizes": (count,)}


@dataclass(frozen=True)
class Groups:
    """Cells in groups.

    Attributes:
        of_cell: Each cell's group, numbered from 0, shape (m,).
        cell_links: The edge weight between cells, shape (m, m).
    """

    of_cell: Tensor
    cell_links: Tensor

    @classmethod
    def apart(cls, links: Tensor) -> Self:
        return cls(torch.arange(len(links)), links)

    def __len__(self) -> int:
        return int(self.of_cell.max()) + 1

    def total(self, values: Tensor) -> Tensor:
        """The sum of each group's rows."""
        return group_sums(values, self.of_cell, len(self))

    @property
    def links(self) -> Tensor:
        return self.total(self.total(self.cell_links).T)

    def link_ratios(self) -> Tensor:
        """`E_ab / sqrt(E_aa E_bb)`: 1 for two parts of one community, whatever their sizes."""
        links = self.links
        inside = (links.diag() + PRIOR_WEIGHT).sqrt()
        return (links / inside / inside.unsqueeze(1)).fill_diagonal_(0)

    def lifts(self) -> Tensor:
        """The edge weight between two groups, over what their volumes would give by chance."""
        links = self.links
        volumes = links.sum(1).clamp(min=1e-12)
        return links * links.sum() / volumes / volumes.unsqueeze(1)

    def modularity(self) -> float:
        shares = self.links / self.cell_links.sum().clamp(min=1e-12)
        return float(shares.trace() - shares.sum(1).square().sum())

    def joined(self, first: int, second: int) -> Self:
        merged = self.of_cell.masked_fill(self.of_cell == second, first)
        return type(self)(merged.unique(return_inverse=True)[1], self.cell_links)


def merges(
    groups: Groups, affinity: Callable[[Groups], Tensor], parents: Tensor | None = None
) -> Iterator[tuple[float, Groups]]:
    """Join the pair with the highest affinity, again and again. Yields that value and the result.

    If each cell has one of `parents`, only groups with the same one are joined.
    """
    while True:
        scores = affinity(groups).fill_diagonal_(-torch.inf)
        if parents is not None:
            own = parents.new_zeros(len(groups)).scatter(0, groups.of_cell, parents)
            scores[own != own.unsqueeze(1)] = -torch.inf
        if scores.max() == -torch.inf:
            return
        groups = groups.joined(*sorted(divmod(int(scores.argmax()), len(groups))))
        yield float(scores.max()), groups


def merge_down_to(groups: Groups, ratio: float, parents: Tensor | None = None) -> Groups:
    """The groups once no two, under one parent, have a link ratio of `ratio` or more."""
    for highest, merged in merges(groups, Groups.link_ratios, parents):
        if highest < ratio:
            break
        groups = merged
    return groups


def group_means(cells: Tensor, sizes: Tensor, groups: Tensor) -> Tensor:
    """The mean of each group's cells, weighted by their sizes."""
    count = int(groups.max()) + 1
    totals = group_sums(sizes, groups, count).clamp(min=1e-12).unsqueeze(1)
    return group_sums(cells * sizes.unsqueeze(1), groups, count) / totals


def overlaps(centres: Tensor, sizes: Tensor) -> Tensor:
    """For means of unit vectors: at least 1 for each pair that may be parts of one cloud."""
    scatter = (1 - centres.square().sum(1)).clamp(min=0)
    reach = (scatter + scatter.unsqueeze(1)) / 2
    reach *= ONE_CLOUD + FEW_NODES * (1 / sizes + 1 / sizes.unsqueeze(1))
    return reach / torch.cdist(centres, centres).square().clamp(min=1e-12)


def join_clouds(
    groups: Groups, cells: Tensor, sizes: Tensor, parents: Tensor | None = None
) -> Groups:
    """Join the groups that overlap. Parts of one community at different sites have no links."""

    def overlap(own: Groups) -> Tensor:
        found = overlaps(group_means(cells, sizes, own.of_cell), own.total(sizes))
        # Overlapping groups that do link have shown how separate they are.
        return found if parents is None else found * (own.link_ratios() < CLEARLY_APART)

    for highest, merged in merges(groups, overlap, parents):
        if highest < 1:
            break
        groups = merged
    return groups


def clear_communities(links: Tensor, cells: Tensor, sizes: Tensor) -> Tensor | None:
    """Each cell's community, if each is uniform within and all are well apart."""
    groups = join_clouds(merge_down_to(Groups.apart(links), ONE_COMMUNITY), cells, sizes)
    table = groups.links
    inside, volumes = table.diag(), table.sum(1)
    # A scrap of a large community has few of its edges inside.
    real = (inside >= MIN_INSIDE) & (inside >= MIN_INSIDE_SHARE * volumes)
    if (
        not 1 < real.sum() <= len(links) / 2
        or groups.link_ratios()[real][:, real].max() > CLEARLY_APART
        or volumes[real].sum() < MIN_COVERED * volumes.sum()
    ):
        return None
    # A scrap goes where its edges lead or, if it has none, to the nearest community.
    centres = group_means(cells, sizes, groups.of_cell)
    nearness = -torch.cdist(centres, centres[real]).double()
    owners = (table[:, real] + 1e-3 * nearness).argmax(1)
    owners[real] = torch.arange(int(real.sum()))
    return owners[groups.of_cell]


def parts_that_stand_apart(
    totals: Tensors, cells: Tensor, sizes: Tensor, parents: Tensor
) -> Tensor:
    """For each cell, the number of the part in which it should leave its cluster, or else -1.

    A part must be more separate than the clusters are. The bar is strict where those are well
    apart, and lenient where every cluster links to the others.
    """
    closest = float(Groups(parents, totals["links"]).link_ratios().max())
    ratio = min(max(3 * closest**2, MIN_SPLIT_RATIO), ONE_COMMUNITY)
    groups = merge_down_to(Groups.apart(totals["links"]), ratio, parents)
    groups = join_clouds(groups, cells, sizes, parents)
    inside, nodes = groups.links.diag(), groups.total(totals["sizes"])
    # In a sparse graph, any small clump of nodes seems to keep to itself.
    leaving = (inside >= MIN_INSIDE) & (inside >= MIN_INSIDE_DEGREE * nodes)
    for parent in parents.unique():
        own = groups.of_cell[parents == parent]
        leaving[own[nodes[own].argmax()]] = False
    return torch.where(leaving, leaving.cumsum(0) - 1, -1)[groups.of_cell]
