"""Groups of nodes and the edge weight between them, for steps that judge by links alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fedgraph.nn.kmeans import group_sums

# Added to the edge weight inside each group, so that a group with none has a finite link ratio.
PRIOR_WEIGHT = 2.0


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


def merges(groups: Groups, affinity: Callable[[Groups], Tensor]) -> Iterator[tuple[float, Groups]]:
    """Join the pair with the highest affinity, again and again. Yields both."""
    while len(groups) > 1:
        scores = affinity(groups).fill_diagonal_(-torch.inf)
        groups = groups.joined(*sorted(divmod(int(scores.argmax()), len(groups))))
        yield float(scores.max()), groups
