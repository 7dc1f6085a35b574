"""Turn a site's columns into one feature matrix, laid out as the schema says.

Categories, words and long-form features are hashed, so sites share a space without ever
exchanging a vocabulary.
"""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from fedgraph.data.columns.column import Column
from fedgraph.data.columns.kind import Hashed, Measured
from fedgraph.data.matrices import Matrix
from fedgraph.data.schema import Schema, agree, check_fits, describe
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

if TYPE_CHECKING:
    from fedgraph.data.graph import Graph


@dataclass(frozen=True)
class Tokens:
    """Which rows have which tokens: a column of `rows` for each name in `vocabulary`."""

    rows: sp.csr_array
    vocabulary: list[str]


def build_graph(site: SiteData, schema: Schema) -> "Graph":
    """The graph that training receives."""
    from fedgraph.data.graph import Graph, to_tensor  # The rest of this module needs no torch.

    x, adjacency = build_matrices(site, schema)
    return Graph(to_tensor(x), to_tensor(adjacency))


def build_matrices(site: SiteData, schema: Schema) -> tuple[Matrix, sp.csr_array]:
    """That graph's features and edge weights."""
    x, adjacency = build_features(site, schema), site.adjacency
    if site.corrupt:
        x, adjacency = site.corrupt(x, adjacency)
    if adjacency.nnz and (adjacency.data != 1).any():
        # The filter adds self-loops of weight 1, so the unit of the weights must not matter.
        adjacency = adjacency / adjacency.data.mean(dtype=np.float64)
    return x, adjacency


def build_features(site: SiteData, schema: Schema) -> Matrix:
    """The feature matrix, shape (n, schema.width). It is sparse if any part of it is."""
    check_fits(site, schema)
    blocks: list[Matrix] = [] if site.matrix is None else [site.matrix]
    if schema.measured_width:
        blocks.append(_filled(site, schema))
    if schema.hashed:
        parts = [
            own.rows @ _slots(own.vocabulary, schema.hash_width)
            for own in site_tokens(site, schema)
        ]
        blocks.append(sp.csr_array(sum(parts[1:], parts[0])))
    if len(blocks) == 1:
        return blocks[0]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack(blocks)
    return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")


def measures(site: SiteData, schema: Schema) -> np.ndarray:
    """The measured features in the user's units, with NaN for an empty cell."""
    blocks = [np.zeros((site.num_nodes, 0), np.float32)]
    for name, kind in schema.of_kind(Measured).items():
        blocks.append(_numbers(site.columns[name], kind))
    return np.hstack(blocks)


def site_tokens(site: SiteData, schema: Schema) -> list[Tokens]:
    """The tokens of each hashed column, and then the long-form features."""
    found = [_tokens(site.columns[name], kind) for name, kind in schema.of_kind(Hashed).items()]
    return found + ([] if site.entries is None else [Tokens(site.entries, list(site.vocabulary))])


def token_columns(vocabulary: list[str], schema: Schema) -> np.ndarray:
    """The feature column that each token hashes to."""
    first_hashed = schema.matrix_width + schema.measured_width
    return first_hashed + _slots(vocabulary, schema.hash_width).indices


def feature_names(
    schema: Schema, columns: Iterable[int], sites: Iterable[SiteData]
) -> dict[int, str]:
    """Names for feature columns. A hashed column takes its commonest token at the given sites."""
    wanted = set(columns)
    counts: Counter[tuple[int, str]] = Counter()
    for own in (tokens for site in sites for tokens in site_tokens(site, schema)):
        uses = np.bincount(own.rows.indices, minlength=len(own.vocabulary))
        slots = token_columns(own.vocabulary, schema)
        for index in np.flatnonzero(np.isin(slots, list(wanted)) & (uses > 0)):
            counts[int(slots[index]), own.vocabulary[index]] += int(uses[index])
    known = dict(sorted(counts, key=lambda pair: (counts[pair], pair)))
    known |= dict(enumerate(schema.unhashed_names(), schema.matrix_width))
    known |= {column: f"feature {column}" for column in wanted if column < schema.matrix_width}
    return {column: known[column] for column in wanted if column in known}


def pooled_schema(sites: list[SiteData], hash_width: int) -> Schema:
    """The schema that a federation's first exchanges give, for one process that holds all sites."""
    schema = agree({site.name: describe(site, hash_width) for site in sites})
    values = np.vstack([measures(site, schema) for site in sites])
    counts = (~np.isnan(values)).sum(0).clip(min=1)
    return replace(schema, means=(np.nansum(values, 0, np.float64) / counts).tolist())


def _numbers(column: Column, kind: Measured) -> np.ndarray:
    return column.remember(kind, lambda: kind.numbers(column))[column.codes]


def _filled(site: SiteData, schema: Schema) -> np.ndarray:
    values = measures(site, schema)
    gaps = np.isnan(values)
    for position in np.flatnonzero(gaps.any(0)):
        known = values[~gaps[:, position], position]
        require(
            len(known) or schema.means,
            f"Site '{site.name}' has no value in column '{schema.unhashed_names()[position]}', "
            "and the checkpoint has none to stand in.",
        )
        typical = np.median(known) if len(known) else (schema.means or [])[position]
        values[gaps[:, position], position] = typical
    return values.astype(np.float32, copy=False)


def _tokens(column: Column, kind: Hashed) -> Tokens:
    def of_each_value() -> Tokens:
        positions: dict[str, int] = {}
        indices, offsets = array("i"), array("i", [0])
        for tokens in kind.tokens(column):
            indices.extend([positions.setdefault(token, len(positions)) for token in tokens])
            offsets.append(len(indices))
        cells = (np.ones(len(indices), np.float32), np.asarray(indices), np.asarray(offsets))
        return Tokens(sp.csr_array(cells, (len(column.values), len(positions))), list(positions))

    whole = column.remember(kind, of_each_value)
    return Tokens(whole.rows[column.codes], whole.vocabulary)


def _slots(vocabulary: list[str], width: int) -> sp.csr_array:
    """A row for each token, with a 1 in the column that it hashes to."""
    from sklearn.feature_extraction import FeatureHasher

    hasher = FeatureHasher(width, input_type="string", alternate_sign=False, dtype=np.float32)
    return sp.csr_array(hasher.transform([token] for token in [*vocabulary, ""]))[:-1]
