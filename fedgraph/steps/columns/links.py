"""Test whether a column has anything to do with the edges, from sums."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import ndtr, ndtri

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import Matrix, to_matrix, to_tensor
from fedgraph.nn.filter import BLOCK_COLUMNS
from fedgraph.nn.sparse import matmul, squared
from fedgraph.steps.columns.edge_weights import CappedWeights
from fedgraph.steps.columns.repair import Repair
from fedgraph.steps.columns.scaling import PARTS

# In standard errors.
SIGNIFICANT = 4.0
# How often, at most, edges that follow none of the columns seem to follow one beyond doubt.
FALSE_ALARMS = 1e-4
# The expected share of noise among the columns that are given the benefit of the doubt.
FALSE_DISCOVERIES = 0.05
PROBES, EDGE_SAMPLE_SIZE = 16, 5000
# In units of the column's bulk. It keeps fourth powers in the range of secure aggregation.
LARGEST = 1e3
HOPS = 2


class Links:
    """The pairs of distinct nodes one and two hops apart, as S = D^-1/2 A D^-1/2 and S^2.

    Attributes:
        totals: The weight of all pairs, for each number of hops.
    """

    def __init__(self, adjacency: Matrix) -> None:
        self._adjacency, degree = to_tensor(adjacency), adjacency @ np.ones(adjacency.shape[0], "f")
        shares = (1 / np.where(degree > 0, degree, 1)).astype(np.float32)[:, None]
        self._scale = np.sqrt(shares)
        self._returns = shares * matmul(squared(self._adjacency), torch.from_numpy(shares)).numpy()
        self.totals = self._hops(np.ones_like(shares)).sum((1, 2), np.float64)

    def excess(self, centred: np.ndarray) -> np.ndarray:
        """Each node's products with its partners, less their mean under shuffling.

        For c columns of shape (n, c), the result has shape (2, n, c).
        """
        hops = self._centred_hops(centred)
        hops *= centred
        return hops

    def null_variance(self, draw: Callable[[int], np.ndarray]) -> np.ndarray:
        """The variance of the sum of `excess`, for shuffled values of variance 1.

        It is twice the form's squared Frobenius norm. Probes estimate that without forming S^2.
        """
        probes = np.stack([draw(len(self._returns)) for _ in range(PROBES)], 1, dtype=np.float32)
        return 2 * _node_sums(self._centred_hops(probes - probes.mean(0)) ** 2).mean(1)

    def _step(self, values: np.ndarray) -> np.ndarray:
        return matmul(self._adjacency, torch.from_numpy(values * self._scale)).numpy() * self._scale

    def _hops(self, values: np.ndarray) -> np.ndarray:
        once = self._step(values)
        return np.stack([once, self._step(once) - self._returns * values])

    def _centred_hops(self, centred: np.ndarray) -> np.ndarray:
        nodes, hops = len(centred), self._hops(centred)
        # Centring alone gives two of n values a correlation of -1 / (n - 1).
        biases = (self.totals / max(nodes * (nodes - 1), 1)).tolist()
        for hop, mean, bias in zip(hops, _node_sums(hops) / nodes, biases, strict=True):
            hop += bias * centred - mean.astype(np.float32)
        return hops


def _node_sums(values: np.ndarray) -> np.ndarray:
    """Shape (2, n, c) to (2, c). Torch adds in a tree, so float32 loses next to nothing."""
    return torch.from_numpy(values).sum(1).double().numpy()


def word_products(site: Site, columns: np.ndarray) -> np.ndarray:
    """The sum and sum of squares of neighbours' centred products, over which words they have."""
    if not len(columns):
        return np.zeros(2)
    edges = site.raw.sample_edges(EDGE_SAMPLE_SIZE, site.generator)
    sources, targets = (ends.cpu().numpy() for ends in edges[:2])
    x = sp.csr_array(to_matrix(site.raw.x)[:, columns] != 0).astype(np.float32)
    mean = x.sum(0, dtype=np.float64) / site.num_nodes
    along = x @ mean
    products = (x[sources] * x[targets]).sum(1) - along[sources] - along[targets] + mean @ mean
    products += (mean @ (1 - mean)) / max(site.num_nodes - 1, 1)
    return np.array([products.sum(), products @ products])


class LinkSums(Statistic):
    """Each numeric column's sums, and its products over linked nodes, to choose how to use it."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        request = {key: value.cpu() for key, value in request.items()}
        repair = Repair(**{field.name: request[field.name] for field in fields(Repair)})
        links, nodes = Links(to_matrix(CappedWeights().apply(site.raw).adjacency)), site.num_nodes
        ranks = site.raw.ranks.cpu()
        null = links.null_variance(
            lambda n: torch.randn(n, generator=site.generator)[ranks].numpy()
        )
        columns, blocks = repair.values(to_matrix(site.raw.x)), []
        for grids in request["grids"].split(BLOCK_COLUMNS):
            rows, centred = [], np.empty((len(grids), nodes), np.float32)
            for row, (centre, unit), values in zip(centred, grids.tolist(), columns, strict=False):
                tested = ((values - centre) / unit).clip(-LARGEST, LARGEST)
                mean = tested.mean()
                tested -= mean
                row[:] = tested
                rows.append(
                    {
                        "nonzero": np.count_nonzero(values),
                        "sums": values.sum(),
                        "magnitudes": np.abs(values).sum(),
                        "squares": values @ values,
                        "spread": values.var() * nodes,
                        "levels": [nodes * mean, nodes * mean**2, tested @ tested],
                    }
                )
            block = {key: np.array([row[key] for row in rows], np.float64) for key in rows[0]}
            variance = block["levels"][:, 2:] / max(nodes - 1, 1)
            excess = links.excess(torch.from_numpy(centred).T.contiguous().numpy())
            sums, observed = _node_sums(excess).T, 2 * _node_sums(np.square(excess, out=excess)).T
            parts = [sums, null * variance**2, observed, links.totals * variance]
            blocks.append(block | {"links": np.stack(parts, axis=1)})
        reply = {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
        reply["words"] = word_products(site, request["words"].numpy())
        reply["nodes"], reply["sites"] = np.array(nodes), np.array(1)
        return {key: torch.from_numpy(value) for key, value in reply.items()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        rows = len(request["repaired"])
        shapes: Shapes = dict.fromkeys([*PARTS, "spread"], (rows,))
        return shapes | {
            "levels": (rows, 3),
            "links": (rows, 4, HOPS),
            "words": (2,),
            "nodes": (),
            "sites": (),
        }


@dataclass(frozen=True, eq=False)
class LinkEvidence:
    """What the totals of `LinkSums` say about each of r readings.

    Attributes:
        deviations: How much more alike than chance the nodes one and two hops apart are, in
            standard errors and within sites. Shape (r, 2).
        certain: Whether that holds after allowing for the number of readings, and rests on many
            nodes. Two far values that happen to be linked are significant, but not certain.
        by_site: Whether the sites' means differ by more than chance.
        site_share: The share of the variance that lies between the sites.
        explained: That share, plus the rest times the stronger correlation across links.
        words_linked: Whether the untested occurrence columns, together, follow the edges.
    """

    deviations: np.ndarray
    certain: np.ndarray
    by_site: np.ndarray
    site_share: np.ndarray
    explained: np.ndarray
    words_linked: bool

    @classmethod
    def from_totals(cls, totals: Tensors, per_site: bool) -> Self:
        excess, null, observed, weight = totals["links"].numpy().transpose(1, 0, 2)
        sums, squares, within = totals["levels"].numpy().T
        nodes, sites = float(totals["nodes"]), float(totals["sites"])
        words, word_squares = totals["words"].tolist()
        between = (squares - sums**2 / nodes).clip(min=0) * (not per_site)
        # A chi-squared variable passes this bound as rarely as a normal one passes SIGNIFICANT.
        chance = sites - 1 + SIGNIFICANT * np.sqrt(2 * (sites - 1)) + SIGNIFICANT**2
        by_site = (between * (nodes - sites) > chance * within) & (sites > 1)
        share = _ratio(between * by_site, between + within)
        correlation = np.abs(_ratio(excess, weight)).max(1)
        # In a complete graph, both the excess and its variance are rounding errors.
        deviations = _ratio(excess, np.sqrt(null.clip(min=0)) + 1e-6 * weight)
        words_linked = abs(words) > SIGNIFICANT * np.sqrt(word_squares)
        cautious = _ratio(excess, np.sqrt(np.maximum(null, observed).clip(min=0)) + 1e-6 * weight)
        certain = _stronger(cautious) > -ndtri(FALSE_ALARMS / len(excess))
        explained = share + (1 - share) * correlation
        return cls(deviations, certain, by_site, share, explained, words_linked)

    @property
    def linked(self) -> np.ndarray:
        return _stronger(self.deviations) > SIGNIFICANT

    def likely_linked(self, rows: np.ndarray) -> np.ndarray:
        """Benjamini and Hochberg's test, which asks less of each reading if most are linked."""
        chances = 3 * ndtr(-_stronger(self.deviations[rows]))  # Three tails are tested.
        ordered = np.sort(chances)
        passed = ordered <= FALSE_DISCOVERIES * np.arange(1, len(rows) + 1) / len(rows)
        return chances <= ordered[passed].max(initial=-1)

    def jointly_linked(self, rows: np.ndarray) -> bool:
        """Whether readings that are too weak one by one are significant together."""
        together = self.deviations[rows].sum(0) / np.sqrt(max(len(rows), 1))
        return bool(_stronger(together) > SIGNIFICANT)


def _stronger(deviations: np.ndarray) -> np.ndarray:
    """Neighbours may be alike or unlike; nodes that share a neighbour can only be alike."""
    return np.maximum(np.abs(deviations[..., 0]), deviations[..., 1])


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
