"""Novelty: how unlike the training nodes a node's own features are.

Each *part* measures one way to be unlike them. A node's novelty is that of its worst part, on a
scale where the training nodes' median is 0 and the threshold is 1.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.shared import Shared
from fedgraph.core.space import FeatureSpace
from fedgraph.data.columns.category import Category
from fedgraph.data.schema import Schema
from fedgraph.nn.kmeans import nearest
from fedgraph.results.describe.columns import Cells, cells_of, numbers_of, word_columns

THRESHOLD, SHARE_ABOVE = 1.0, 0.01
# In standard deviations: nothing nearer the mean is out of range, and the most that one column
# adds to a distance.
IN_RANGE, FAR = 3.0, 10.0
# With fewer columns, the range says all that the distance would.
MIN_DISTANCE_COLUMNS = 3
CHUNK_ROWS = 2**13
# The upper ends of the histograms' bins, each 0.2 % above the one before.
BIN_ENDS = np.geomspace(0.01, 100, 4096)


@dataclass(frozen=True)
class Usual(Shared):
    """What the training nodes look like.

    Attributes:
        surprise: For each raw feature, the log of all nodes over those that have it.
        length: The mean and deviation of the log of a node's number of words.
        numbers: The positions, among the `number_columns`, of the c that count.
        means: Their means, shape (c,).
        deviations: Their standard deviations, shape (c,).
        centres: Each cluster's means, in standard deviations, shape (k, c).
        per_site: Whether a site measures from its own means.
        site_size: The mean number of nodes at a site.
    """

    prefix = "usual"

    surprise: Tensor
    length: Tensor
    numbers: Tensor
    means: Tensor
    deviations: Tensor
    centres: Tensor
    per_site: Tensor
    site_size: Tensor = field(default_factory=lambda: torch.zeros(()))

    def parts(self, schema: Schema, space: FeatureSpace) -> list[tuple[str, float]]:
        """Each part's cause in words, and the lowest threshold that it may get."""
        parts = []
        for name, kind in word_columns(schema, space):
            where = f"in '{name}'" if name else "among the features"
            if kind == Category.name:  # The rarest of several well-known values is no news.
                parts.append((f"unseen values {where}", 0.9 * float(self.surprise.max())))
            else:
                parts.append((f"rare or unseen words {where}", 0.0))
        has_words = bool(parts)
        if has_words:
            parts.append(("far more or fewer words than usual", IN_RANGE))
        if len(self.numbers):
            parts.append(("numbers out of range", IN_RANGE))
        if len(self.numbers) >= (MIN_DISTANCE_COLUMNS if has_words else 1):
            parts.append(("numbers unlike those of any cluster", 0.0))
        return parts

    def measure(
        self, site: PreparedGraph, nodes: np.ndarray | slice = slice(None), withheld_below: int = 0
    ) -> np.ndarray:
        """The value of each of the `parts` for some or all nodes, shape (parts, n).

        Give `withheld_below` if `site` has all its words, and the training sites withheld theirs.
        """
        schema, columns = Schema.from_json(site.schema), cells_of(site)
        if withheld_below:
            columns = [self._as_in_training(cells, withheld_below) for cells in columns]
        values = [self._mean_surprise(cells)[nodes] for cells in columns]
        if columns:
            mean, deviation = self.length.tolist()
            values.append(np.abs(log_lengths(columns)[nodes] - mean) / deviation)
        if len(self.numbers):
            values.extend(self._deviations(numbers_of(site), nodes))
        return np.stack(values[: len(self.parts(schema, site.space))])

    def _as_in_training(self, cells: Cells, least: int) -> Cells:
        """Without the words that this site would withhold if it had a training site's size.

        Otherwise a handful of new nodes would seem to have no words, and a large site unseen ones.
        """
        nodes, usual_size = cells.rows.shape[0], float(self.site_size)
        holders = cells.rows.sum(0) * min(1, usual_size / nodes)
        holders += max(0, usual_size - nodes) * np.exp(-self.surprise.numpy()[cells.features])
        rows = cells.rows.copy()
        rows.data[holders[rows.indices] < least] = 0
        rows.eliminate_zeros()
        return replace(cells, rows=rows)

    def _mean_surprise(self, cells: Cells) -> np.ndarray:
        surprise = self.surprise.numpy()[cells.features]
        return cells.rows @ surprise / np.diff(cells.rows.indptr).clip(min=1)

    def _deviations(self, values: np.ndarray, nodes: np.ndarray | slice) -> np.ndarray:
        """Each node's largest deviation, and its root mean square one from the nearest cluster."""
        means, chosen, found = self.means, torch.from_numpy(values[nodes]), []
        if self.per_site:
            means = torch.from_numpy(values).nanmean(0)[self.numbers]
        for rows in chosen.split(CHUNK_ROWS):
            z = ((rows[:, self.numbers] - means) / self.deviations).float().nan_to_num_(0.0)
            squares = nearest(z.clamp(-FAR, FAR), self.centres)[1]
            found.append(torch.stack([z.abs().amax(1), (squares / z.shape[1]).sqrt()]))
        return torch.cat(found, dim=1).numpy()


def log_lengths(columns: list[Cells]) -> np.ndarray:
    return np.log1p(np.sum([np.diff(cells.rows.indptr) for cells in columns], 0))


def surprise_of(counts: Tensor, nodes: float) -> Tensor:
    """A word that one training node has is, to that node, as unseen words are to new ones."""
    return (nodes / (counts.clamp(min=1) + 1)).log().clamp(min=0).float()


def histogram(values: np.ndarray) -> np.ndarray:
    bins = np.searchsorted(BIN_ENDS, values).clip(max=len(BIN_ENDS) - 1)
    return np.bincount(bins, minlength=len(BIN_ENDS))


@dataclass(frozen=True)
class Calibration(Shared):
    """Each part's median and threshold, and about what share of training nodes exceeds one."""

    prefix = "novelty"

    medians: Tensor
    thresholds: Tensor
    share: Tensor

    @classmethod
    def fit(cls, histograms: np.ndarray, floors: np.ndarray) -> Self:
        """Give all parts the same tail, as large as `SHARE_ABOVE` allows for all together."""
        above = 1 - histograms.cumsum(1) / histograms.sum(1, keepdims=True)
        middle, parts = (above > 0.5).sum(1), np.arange(len(above))
        lowest = np.maximum(np.searchsorted(BIN_ENDS, floors), middle + 1)
        for tail in SHARE_ABOVE * np.linspace(1, 0, 201):
            bins = np.maximum((above > tail + 1e-9).sum(1), lowest).clip(max=len(BIN_ENDS) - 1)
            if (share := above[parts, bins].sum()) <= SHARE_ABOVE:
                break
        medians = BIN_ENDS[middle.clip(max=bins - 1)]
        return cls(torch.from_numpy(medians), torch.from_numpy(BIN_ENDS[bins]), torch.tensor(share))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """The values of `Usual.measure` as each part's novelty."""
        medians, thresholds = self.medians.numpy()[:, None], self.thresholds.numpy()[:, None]
        return ((values - medians) / (thresholds - medians)).clip(0, 1e6).astype(np.float32)


def too_many(novel: int, nodes: int) -> bool:
    """Whether more nodes are novel than in data of the same kind, by a wide margin."""
    allowed = 5 * SHARE_ABOVE
    return novel >= 3 and novel / nodes > allowed + 3 * math.sqrt(allowed * (1 - allowed) / nodes)
