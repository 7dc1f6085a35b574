"""Read the columns of amounts from a site's graph, and find the groups in a sample of its rows."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch

from fedgraph.data.far import CODES, without_far
from fedgraph.data.graph import Graph, to_matrix
from fedgraph.steps.align.groups import leading_directions, local_deviations, separate_groups
from fedgraph.steps.align.pattern import Pattern, weighted_mean

SAMPLE_SIZE = 2000
BLOCK_VALUES = 2**22
# Groups are sought in this mix of a node's row and its neighbours', which have less noise.
NEIGHBOURS_SHARE = 0.7
# So that one wild value neither makes a group nor moves one.
TRIMMED = 0.005
# Nor do this many, if they lie far beyond all others.
MOST_FAR = 0.05

# Set-up asks several times. An entry lasts as long as its graph.
_SAMPLES: WeakKeyDictionary[Graph, dict[tuple[bytes, int], "Sample"]] = WeakKeyDictionary()


def sampled_nodes(graph: Graph) -> np.ndarray:
    """The same nodes in any order of the rows, and in any run."""
    positions = torch.randperm(graph.num_nodes, generator=torch.Generator().manual_seed(0))
    return graph.in_order(positions[:SAMPLE_SIZE]).cpu().numpy()


def read_rows(graph: Graph, nodes: np.ndarray, columns: np.ndarray, measured: slice) -> np.ndarray:
    """Those rows and columns, with NaN for an empty cell. `measured` are the table's columns."""
    rows = to_matrix(graph.x)[nodes][:, columns]
    values = (rows.toarray() if sp.issparse(rows) else rows).astype(np.float64)
    if graph.gaps is not None:
        in_table = np.flatnonzero(columns >= measured.start)
        empty = graph.gaps.cpu().numpy()[nodes][:, columns[in_table] - measured.start]
        values[:, in_table] = np.where(empty, np.nan, values[:, in_table])
    return values


def blocks(nodes: np.ndarray, width: int) -> list[np.ndarray]:
    return np.array_split(nodes, len(nodes) * width // BLOCK_VALUES + 1)


def is_sentinel(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """A mask of codes such as -999 that lie outside a column's other values."""
    outside = (values < limits[0]) | (values > limits[1])
    outside[outside] = np.isin(values[outside], CODES)
    return outside


@dataclass(frozen=True)
class Sample:
    """Some of a site's rows.

    Attributes:
        values: The rows, trimmed, with NaN for an empty cell or a sentinel.
        limits: Each column's lowest and highest value after trimming, shape (2, d).
        groups: Each row's group.
        pattern: The groups' means.
    """

    values: np.ndarray
    limits: np.ndarray
    groups: np.ndarray
    pattern: Pattern


def sample_of(graph: Graph, columns: np.ndarray, measured: slice, least: int) -> Sample:
    known = _SAMPLES.setdefault(graph, {})
    if (key := (columns.tobytes(), least)) not in known:
        known[key] = _sample(graph, columns, measured, least)
    return known[key]


def _sample(graph: Graph, columns: np.ndarray, measured: slice, least: int) -> Sample:
    nodes = sampled_nodes(graph)
    read = read_rows(graph, nodes, columns, measured)
    near = without_far(read, int(MOST_FAR * len(nodes)))
    ordered = np.sort(np.where(np.isin(near, CODES), np.nan, near), axis=0)
    last = (~np.isnan(ordered)).sum(0).clip(1) - 1
    cut = (TRIMMED * last).astype(int)
    limits = np.take_along_axis(ordered, np.stack([cut, last - cut]), 0)

    def trimmed(rows: np.ndarray) -> np.ndarray:
        return np.where(is_sentinel(rows, limits), np.nan, rows.clip(*limits))

    values = trimmed(read)
    centre, deviation = weighted_mean(values, np.ones(len(nodes))), local_deviations(values)
    standardised = np.nan_to_num((values - centre) / deviation)
    directions = leading_directions(standardised)
    points = standardised @ directions

    links = sp.csr_array(to_matrix(graph.adjacency))[nodes]
    if links.nnz:
        links, neighbours = links.sign(), np.unique(links.indices)
        theirs = [
            np.nan_to_num(
                (trimmed(read_rows(graph, block, columns, measured)) - centre) / deviation
            )
            @ directions
            for block in blocks(neighbours, len(columns))
        ]
        degrees = links.sum(1)[:, None]
        around = links[:, neighbours] @ np.vstack(theirs) / degrees.clip(1)
        points += NEIGHBOURS_SHARE * (degrees > 0) * (around - points)
    groups = separate_groups(points, least)
    return Sample(values, limits, groups, Pattern.of(values, groups, min(least, 3)))
