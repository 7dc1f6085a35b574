"""Learn from totals what the training nodes look like, and where novelty begins."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.describe.columns import cells_of, number_columns
from fedgraph.describe.numbers import means_and_deviations
from fedgraph.protocol.messages import Broadcast, Tensors
from fedgraph.protocol.statistic import Shapes, Statistic
from fedgraph.server.closing.totals import NUMBER_SAMPLE_SIZE
from fedgraph.server.features.findings import ColumnFindings
from fedgraph.server.features.weighing import CONSTANT_PER_SITE, ROW_NUMBER
from fedgraph.server.server import Server
from fedgraph.site import Site
from fedgraph.trust.novelty import BIN_ENDS, FAR, Usual, histogram, log_lengths, surprise_of

# Where all nodes have equally many words, one more or less is still nothing new.
MIN_LENGTH_DEVIATION = 0.25


class WordCounts(Statistic):
    """How many nodes have each feature, and how many words nodes have, to tell what is new."""

    reads_columns = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        counts = (to_matrix(site.raw.x) != 0).sum(0)
        lengths = log_lengths(cells_of(site.prepared))
        moments = [len(lengths), lengths.sum(), lengths @ lengths]
        return {"nonzero": torch.from_numpy(counts), "lengths": torch.tensor(moments)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"nonzero": (Schema.from_json(broadcast.schema).width,), "lengths": (3,)}


class NoveltyCounts(Statistic):
    """A histogram of each part of the nodes' novelty, to set its threshold."""

    reads_columns = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        usual, nodes = Usual.of(site.broadcast.shared), site.sample_nodes(NUMBER_SAMPLE_SIZE)
        assert usual
        counts = np.stack(
            [histogram(own) for own in usual.measure(site.prepared, nodes.cpu().numpy())]
        )
        return {"bins": torch.from_numpy(counts * (site.num_nodes / len(nodes))).float()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"bins": (int(request["parts"]), len(BIN_ENDS))}


def usual_of(server: Server, number_sums: Tensor, words: Tensors | None) -> Usual:
    """From the totals of `NumberSums` and, if the features have words, of `WordCounts`."""
    surprise, length, site_size = torch.zeros(0), torch.zeros(0), torch.zeros(())
    if words:
        nodes, total, squares = words["lengths"]
        deviation = (
            (squares / nodes - (total / nodes) ** 2).clamp(min=MIN_LENGTH_DEVIATION**2).sqrt()
        )
        surprise = surprise_of(words["nonzero"], float(nodes))
        length, site_size = torch.stack([total / nodes, deviation]), nodes / len(server.sites)

    # New rows go on counting, and a new site has its own constants. Neither is news.
    found = (ColumnFindings.read(server.state) or ColumnFindings()).found
    ignored = [*found.get(ROW_NUMBER, []), *found.get(CONSTANT_PER_SITE, [])]
    means, deviations = map(torch.from_numpy, means_and_deviations(number_sums.numpy()))
    counted = ~np.isin(number_columns(server.schema, server.state.space), ignored)
    numbers = (torch.from_numpy(counted) & (deviations > 0)).nonzero().flatten()
    means, deviations, (counts, sums, _) = (
        means[numbers],
        deviations[numbers],
        number_sums[..., numbers],
    )
    centres = ((sums / counts - means) / deviations).nan_to_num(0.0).clamp(-FAR, FAR).float()
    per_site = torch.tensor(server.settings.center_per_site)
    return Usual(surprise, length, numbers, means, deviations, centres, per_site, site_size)
