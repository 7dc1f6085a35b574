"""What sites upload about the final clusters."""

from typing import Any

import numpy as np
import torch

from fedgraph.core.messages import Broadcast, Tensors, json_to_tensor, tensor_to_json
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.schema import Schema
from fedgraph.errors import FedGraphError
from fedgraph.metrics.functional import modularity
from fedgraph.nn.embedding import require_anchors
from fedgraph.nn.sparse import transposed_matmul
from fedgraph.results.closing.diagnostics import entropy
from fedgraph.results.describe.columns import number_columns, numbers_of, readable_cells
from fedgraph.results.describe.numbers import number_sums
from fedgraph.results.describe.profile import MIN_NODES, count_nodes
from fedgraph.results.describe.words import Tally, count_cells, describe_words, tallies
from fedgraph.steps.between.links import remote_links
from fedgraph.steps.between.telling import CLUSTERS

NUMBER_SAMPLE_SIZE = 20_000
# Of each column, so that a reply stays under a deployment's limit on its size.
MAX_SHARED_WORDS = 200


def _clusters(site: Site) -> tuple[np.ndarray, int]:
    return site.received.clusters.cpu().numpy(), len(site.received.anchors)


class ClusterTotals(Statistic):
    """Each cluster's size and edge weights, and how mixed the site is, for scores and warnings."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        counts = count_nodes(site.prepared, *_clusters(site))
        allowed = counts["sizes"] >= site.min_group_size
        across = remote_links(
            site.raw, site.received.clusters, site.heard.get(CLUSTERS), len(allowed)
        ).cpu()
        sizes, links = counts["sizes"] * allowed, counts["links"] + across[:, :-1]
        volume = (links.sum(1) + across[:, -1]) * allowed
        links = (links + links.T) / 2 * allowed.unsqueeze(1)
        internal = links.diag()
        left_over = {
            key: counts[key] * (counts[key] >= site.min_group_size) for key in ("isolated", "empty")
        }
        return left_over | {
            "sizes": sizes,
            "links": links * allowed,
            "volume": volume,
            "own_modularity": modularity(internal, volume) * volume.sum(),
            "own_entropy": entropy(sizes) * sizes.sum(),
            "size_entropy": torch.special.entr(sizes.sum()),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count = len(require_anchors(broadcast.anchors))
        shapes: Shapes = {"links": (count, count)}
        shapes |= dict.fromkeys(["sizes", "isolated", "empty", "volume"], (count,))
        return shapes | dict.fromkeys(["own_modularity", "own_entropy", "size_entropy"], ())


class FeatureSums(Statistic):
    """Each cluster's sum of scaled features, to name what sets it apart."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters, len(site.received.anchors)
        allowed = site.large_enough(clusters, count)
        members = torch.eye(count, device=site.device)[clusters] * allowed
        return {"sums": transposed_matmul(site.scaled.x, members).T}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (len(require_anchors(broadcast.anchors)), int(request["width"]))}


class NumberSums(Statistic):
    """By cluster, each numeric column's count, sum and sum of squares, to describe the cluster."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        nodes = site.sample_nodes(NUMBER_SAMPLE_SIZE).cpu().numpy()
        clusters, count = _clusters(site)
        sums = number_sums(numbers_of(site.prepared)[nodes], clusters[nodes], count)
        sums *= (sums[0] >= site.min_group_size) * (site.num_nodes / len(nodes))
        return {"sums": torch.from_numpy(sums)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        assert broadcast.space is not None
        columns = number_columns(Schema.from_json(broadcast.schema), broadcast.space)
        return {"sums": (3, len(require_anchors(broadcast.anchors)), len(columns))}


class SiteSizes(Statistic):
    """The site's own cluster sizes, for the report's table of clusters by site."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        clusters, count = site.received.clusters, len(site.received.anchors)
        return {"sizes": clusters.bincount(minlength=count) * site.large_enough(clusters, count)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sizes": (len(require_anchors(broadcast.anchors)),)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        return {site: reply["sizes"] for site, reply in replies.items()}


class SharedWords(Statistic):
    """If the site has agreed to share them, its clusters' marked words and their counts."""

    additive = False

    def compute(self, site: Site, request: Tensors) -> Tensors:
        columns = readable_cells(site.prepared) if site.shares_words else ()
        counted = (count_cells(cells, *_clusters(site)) for cells in columns)
        marked = [_marked(tally, site.min_group_size) for tally in tallies(counted)]
        return {"words": json_to_tensor(marked)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"words": (None,)}

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        return {site: reply["words"] for site, reply in replies.items()}


def _marked(tally: Tally, least: int) -> dict[str, Any]:
    """As `count_cells`, for the words that mark a cluster and the counts that may be uploaded."""
    described = describe_words([tally], tally.filled, max(least, MIN_NODES))
    ranked = sorted((rank, word["value"]) for words in described for rank, word in enumerate(words))
    values = list(dict.fromkeys(value for _, value in ranked))[:MAX_SHARED_WORDS]
    counts = tally.counts[:, [tally.values.index(value) for value in values]]
    groups, places = np.nonzero(counts >= least)
    return {
        "column": tally.column,
        "kind": tally.kind,
        "values": values,
        "counts": [groups.tolist(), places.tolist(), counts[groups, places].tolist()],
        "filled": (tally.filled * (tally.filled >= least)).tolist(),
        "lengths": (tally.lengths * (tally.filled >= least)).tolist(),
    }


def shared_cells(replies: Tensors, count: int) -> dict[str, list[dict[str, Any]]]:
    """The `count_cells` in the `SharedWords` of each site that shares any."""
    found = {}
    for site, reply in replies.items():
        try:
            found[site] = [
                {key: str(sent[key]) for key in ("column", "kind")}
                | {"values": [str(value) for value in sent["values"]]}
                | {"counts": torch.tensor(sent["counts"]).long().view(3, -1)}
                | {key: torch.tensor(sent[key]).long().view(count) for key in ("filled", "lengths")}
                for sent in tensor_to_json(reply)
            ]
            tallies(found[site])
        except (ValueError, TypeError, KeyError, IndexError, RuntimeError) as error:
            raise FedGraphError(f"Site '{site}' sent a malformed list of words.") from error
    return {site: cells for site, cells in found.items() if cells}
