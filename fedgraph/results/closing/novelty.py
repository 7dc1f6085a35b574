"""Learn from totals what the training nodes look like, and where novelty begins."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.site import Site
from fedgraph.core.state import ServerState
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.blur import blurred
from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.results.closing.totals import NUMBER_SAMPLE_SIZE
from fedgraph.results.describe.columns import cells_of, number_columns, numbers_of
from fedgraph.results.describe.numbers import means_and_deviations, number_sums
from fedgraph.results.novelty import (
    BIN_ENDS,
    FAR,
    Calibration,
    Usual,
    histogram,
    log_lengths,
    surprise_of,
)
from fedgraph.steps.columns.findings import ColumnFindings

# Where all nodes have equally many words, one more or less is still nothing new.
MIN_LENGTH_DEVIATION = 0.25


class WordCounts(Statistic):
    """How many nodes have each feature, and how many words nodes have, to tell what is new."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        return _word_counts(site.prepared)

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"nonzero": (Schema.from_json(broadcast.schema).width,), "lengths": (3,)}


class NoveltyCounts(Statistic):
    """A histogram of each part of the nodes' novelty, to set its threshold."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        usual, nodes = Usual.of(site.broadcast.shared), site.sample_nodes(NUMBER_SAMPLE_SIZE)
        assert usual
        parts = usual.measure(site.prepared, nodes.cpu().numpy())
        counts = np.stack([histogram(part) for part in blurred(parts.T, site.data.blur_below).T])
        return {"bins": torch.from_numpy(counts * (site.num_nodes / len(nodes))).float()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"bins": (int(request["parts"]), len(BIN_ENDS))}


def _word_counts(site: PreparedGraph) -> Tensors:
    counts, lengths = (to_matrix(site.raw.x) != 0).sum(0), log_lengths(cells_of(site))
    moments = [len(lengths), lengths.sum(), lengths @ lengths]
    return {"nonzero": torch.from_numpy(counts), "lengths": torch.tensor(moments)}


def local_novelty(
    site: PreparedGraph, clusters: np.ndarray, count: int
) -> tuple[Usual, Calibration | None]:
    """The same measures from one site's nodes alone, where no total of theirs may leave it."""
    state, schema = ServerState(schema=site.schema, space=site.space), Schema.from_json(site.schema)
    sums = torch.from_numpy(number_sums(numbers_of(site), clusters, count))
    usual = usual_of(state, sums, _word_counts(site) if cells_of(site) else None)
    if not (floors := [floor for _, floor in usual.parts(schema, site.space)]):
        return usual, None
    histograms = np.stack([histogram(part) for part in usual.measure(site)])
    return usual, Calibration.fit(histograms, np.array(floors))


def usual_of(
    state: ServerState, sums: Tensor, words: Tensors | None, sites: int = 1, per_site: bool = False
) -> Usual:
    """From the totals of `NumberSums` and, if the features have words, of `WordCounts`."""
    surprise, length, site_size = torch.zeros(0), torch.zeros(0), torch.zeros(())
    if words:
        nodes, total, squares = words["lengths"]
        deviation = (
            (squares / nodes - (total / nodes) ** 2).clamp(min=MIN_LENGTH_DEVIATION**2).sqrt()
        )
        surprise = surprise_of(words["nonzero"], float(nodes))
        length, site_size = torch.stack([total / nodes, deviation]), nodes / sites

    # New rows go on counting, and a new site has its own constants. Neither is news.
    found = (ColumnFindings.read(state) or ColumnFindings()).found
    ignored = [*found.get("row_number", []), *found.get("constant_per_site", [])]
    means, deviations = map(torch.from_numpy, means_and_deviations(sums.numpy()))
    counted = ~np.isin(number_columns(Schema.from_json(state.schema), state.space), ignored)
    numbers = (torch.from_numpy(counted) & (deviations > 0)).nonzero().flatten()
    means, deviations, (counts, sums, _) = (
        means[numbers],
        deviations[numbers],
        sums[..., numbers],
    )
    centres = ((sums / counts - means) / deviations).nan_to_num(0.0).clamp(-FAR, FAR).float()
    return Usual(
        surprise, length, numbers, means, deviations, centres, torch.tensor(per_site), site_size
    )
