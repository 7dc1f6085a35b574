"""Turn a site's columns into one feature matrix, laid out as the schema says.

Categories, words and long-form features are hashed, so sites share a space without ever
exchanging a vocabulary.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Self

import mmh3
import numpy as np
import scipy.sparse as sp

from fedgraph.data.blur import blurred, blurred_values
from fedgraph.data.columns import infer
from fedgraph.data.columns.column import Coder, Column
from fedgraph.data.columns.kind import Hashed, Measured
from fedgraph.data.columns.text import Embedded
from fedgraph.data.doubts import for_each_column
from fedgraph.data.far import without_far
from fedgraph.data.matrices import Matrix
from fedgraph.data.names import across_sites, column_key
from fedgraph.data.node_order import node_order
from fedgraph.data.rare import without_rare
from fedgraph.data.remote import RemoteEdges
from fedgraph.data.schema import Schema, agree, agreed_kind, check_fits, describe
from fedgraph.data.site_data import SiteData
from fedgraph.data.type_weights import with_type_weights
from fedgraph.errors import FedGraphError, require

if TYPE_CHECKING:
    from fedgraph.data.graph import Graph


@dataclass(frozen=True)
class Tokens:
    """Which rows have which tokens.

    Attributes:
        rows: A column for each name in `vocabulary`.
        vocabulary: The tokens.
        hashes: Each token's hash.
    """

    rows: sp.csr_array
    vocabulary: list[str]
    hashes: np.ndarray

    @classmethod
    def of(cls, rows: sp.csr_array, terms: list[str], column: str = "", joiner: str = "") -> Self:
        """The tokens of a column's terms. The letter case of a name changes no hash."""
        prefix = column_key(column) + joiner
        # MurmurHash3, as in scikit-learn, whose import would triple the time of `fedgraph check`.
        folded = (prefix + term for term in terms) if column else map(column_key, terms)
        hashes = (mmh3.hash(token.encode(errors="surrogatepass")) for token in folded)
        return cls(rows, [column + joiner + term for term in terms], np.fromiter(hashes, np.int32))

    def columns(self, schema: Schema) -> np.ndarray:
        """The feature column that each token hashes to."""
        return schema.matrix_width + schema.measured_width + _slots(self.hashes, schema.hash_width)

    def hashed(self, width: int) -> sp.csr_array:
        """The rows in `width` columns. Tokens that share a column add up."""
        offsets = np.arange(len(self.hashes) + 1, dtype=np.int32)
        cells = np.ones(len(self.hashes), np.float32), _slots(self.hashes, width), offsets
        return self.rows @ sp.csr_array(cells, (len(self.hashes), width))


def build_graph(
    site: SiteData, schema: Schema, remote: RemoteEdges | None = None, unit: float = 0
) -> "Graph":
    """The graph that training receives, with those of its edges to other sites that are used."""
    import torch  # The rest of this module needs no torch.

    from fedgraph.data.graph import Border, Graph, to_tensor

    x, adjacency, across = build_matrices(replace(site, remote=remote), schema, unit)
    gaps = empty_cells(site, schema)
    return Graph(
        to_tensor(x),
        to_tensor(adjacency),
        order=torch.from_numpy(node_order(x, adjacency)),
        gaps=torch.from_numpy(gaps) if gaps.any() else None,
        border=Border(to_tensor(across)) if remote else None,
    )


def empty_cells(site: SiteData, schema: Schema) -> np.ndarray:
    """A mask of what the nodes lack: each measured feature, and then each hashed column."""
    hashed = site_tokens(site, schema)[: len(schema.of_kind(Hashed))]
    wordless = [np.diff(tokens.rows.indptr) == 0 for tokens in hashed]
    return np.column_stack([np.isnan(measures(site, schema)), *wordless])


def build_matrices(
    site: SiteData, schema: Schema, unit: float = 0
) -> tuple[Matrix, sp.csr_array, sp.csr_array]:
    """That graph's features, its edge weights, and those of its edges to other sites.

    The weights get a mean of 1. Sites that share edges all divide by one `unit` instead.
    """
    unit = unit if site.remote and not schema.type_weights else 0
    site = with_type_weights(site, schema.type_weights)
    x, adjacency = build_features(site, schema), site.adjacency
    if site.corrupt:
        x, adjacency = site.corrupt(x, adjacency)
    across = site.remote.weights if site.remote else sp.csr_array((site.num_nodes, 0))
    if unit not in (0, 1) or (adjacency.data != 1).any() or (across.data != 1).any():
        weights = np.concatenate([adjacency.data, across.data], dtype=np.float32)
        if site.blur_below:  # An edge within the site is stored twice.
            weights = blurred_values(weights, 2 * site.blur_below)
        # The filter adds self-loops of weight 1, so the unit of the weights must not matter.
        parts, mean = np.split(weights, [adjacency.nnz]), unit or weights.mean(dtype=np.float64)
        adjacency, across = (
            sp.csr_array((values, edges.indices, edges.indptr), edges.shape) / mean
            for values, edges in zip(parts, (adjacency, across), strict=True)
        )
    return x, adjacency, across


def build_features(site: SiteData, schema: Schema) -> Matrix:
    """The feature matrix, shape (n, schema.width). It is sparse if any part of it is."""
    check_fits(site, schema)
    blocks = _matrix(site, schema)
    if schema.measured_width:
        blocks.append(_filled(site, schema))
    if schema.hashed:
        parts = [tokens.hashed(schema.hash_width) for tokens in site_tokens(site, schema)]
        blocks.append(sp.csr_array(sum(parts[1:], parts[0])))
    if len(blocks) <= 1:
        return blocks[0] if blocks else np.zeros((site.num_nodes, 0), np.float32)
    if all(isinstance(block, np.ndarray) for block in blocks):
        return np.hstack(blocks)
    return sp.hstack([sp.csr_array(block) for block in blocks], format="csr")


def measures(site: SiteData, schema: Schema) -> np.ndarray:
    """The measured features in the user's units, with NaN for an empty cell."""
    blocks = [np.zeros((site.num_nodes, 0), np.float32)]
    for name, kind in schema.of_kind(Measured).items():
        require(
            site.withhold_below <= 1 or not isinstance(kind, Embedded),
            f"Column '{name}' goes through a language model, which reads its rare words too. To "
            "withhold them (--model.withhold_rare_words), leave out --data.text_model.",
        )
        blocks.append(_numbers(site.columns[name], kind))
    return _shareable(np.hstack(blocks), site, schema)


def site_tokens(site: SiteData, schema: Schema) -> list[Tokens]:
    """The tokens of each hashed column, and then the long-form features."""
    kinds = schema.of_kind(Hashed)
    found = [_tokens(name, site.columns[name], kind) for name, kind in kinds.items()]
    if site.entries is not None:
        found.append(Tokens.of(site.entries, list(site.vocabulary)))
    # Before hashing, or a rare word would pass in the column of a common one.
    return [replace(part, rows=_shareable(part.rows, site, schema)) for part in found]


def count_values(site: SiteData, schema: Schema) -> int:
    """How many non-zero features the nodes have together. A node's word counts once."""
    tokens = [part.rows for part in site_tokens(site, schema)]
    blocks = [*_matrix(site, schema), np.nan_to_num(measures(site, schema)), *tokens]
    return sum(int((block != 0).sum()) for block in blocks)


def far_numbers(site: SiteData, schema: Schema) -> dict[int, int]:
    """For each feature column that has any, how many far numbers the site's uploads lack."""
    check_fits(site, schema)
    exact, found = replace(site, withhold_below=0, blur_below=0, far_below=0), dict[int, int]()
    for start, x in [(0, site.matrix), (schema.matrix_width, measures(exact, schema))]:
        if isinstance(x, np.ndarray) and (capped := without_far(x, site.far_below)) is not x:
            counts = (np.abs(capped - x) > 0).sum(0)
            found |= {start + int(k): int(counts[k]) for k in np.flatnonzero(counts)}
    return found


def feature_names(
    schema: Schema, columns: Iterable[int], sites: Iterable[SiteData]
) -> dict[int, str]:
    """Names for feature columns. A hashed column takes its commonest token at the given sites."""
    wanted = set(columns)
    counts: Counter[tuple[int, str]] = Counter()
    for tokens in (part for site in sites for part in site_tokens(site, schema)):
        uses = np.bincount(tokens.rows.indices, minlength=len(tokens.vocabulary))
        slots = tokens.columns(schema)
        for index in np.flatnonzero(np.isin(slots, list(wanted)) & (uses > 0)):
            counts[int(slots[index]), tokens.vocabulary[index]] += int(uses[index])
    known = dict(sorted(counts, key=lambda pair: (counts[pair], pair)))
    known |= dict(enumerate(schema.unhashed_names(), schema.matrix_width))
    known |= {column: f"feature {column}" for column in wanted if column < schema.matrix_width}
    return {column: known[column] for column in wanted if column in known}


def pooled_schema(sites: list[SiteData], hash_width: int) -> Schema:
    """The schema that a federation's first exchanges give, for one process that holds all sites."""
    refuse_doubts(sites)
    schema = agree({site.name: describe(site, hash_width) for site in sites})
    values = np.vstack([measures(site, schema) for site in sites])
    counts = (~np.isnan(values)).sum(0).clip(min=1)
    return replace(schema, means=(np.nansum(values, 0, np.float64) / counts).tolist())


def refuse_doubts(sites: list[SiteData]) -> None:
    """Read every column at these sites, and refuse all that are in doubt at once."""
    found = across_sites(
        {site.name: {column.name: column for column in site.columns.values()} for site in sites}
    )

    def read(name: str) -> None:
        kinds = {site: infer(column) for site, column in found[name].items()}
        kind = agreed_kind(name, kinds, [site.name for site in sites])
        if isinstance(kind, Measured) and not isinstance(kind, Embedded):
            for column in found[name].values():
                _numbers(column, kind)

    given = {name: column.declared for name in found for column in found[name].values()}
    for_each_column(found, read, {name: kind for name, kind in given.items() if kind})


def _matrix(site: SiteData, schema: Schema) -> list[Matrix]:
    """The features that align by position, if there are any."""
    if site.matrix is None:
        return []
    if site.num_nodes < site.withhold_below:  # All are rare, and a matrix has no empty cells.
        return [site.matrix * 0]
    return [_shareable(site.matrix, site, schema)]


def _shareable(x: Matrix, site: SiteData, schema: Schema) -> Matrix:
    """Features without what the site keeps out of its uploads."""
    # Rounding caps far numbers anyway, and a model of release 0.2 was made with them.
    if isinstance(x, np.ndarray) and not (site.blur_below or schema.site_medians):
        x = without_far(x, site.far_below)
    return blurred(without_rare(x, site.withhold_below), site.blur_below)


def _numbers(column: Column, kind: Measured) -> np.ndarray:
    return column.remember(kind, lambda: kind.numbers(column))[column.codes]


def _filled(site: SiteData, schema: Schema) -> np.ndarray:
    values = measures(site, schema)
    gaps = np.isnan(values)
    for position in np.flatnonzero(gaps.any(0)):
        known = values[~gaps[:, position], position]
        if not (len(known) or schema.means):
            raise FedGraphError(
                f"Site '{site.name}' has no value in column '{schema.unhashed_names()[position]}', "
                "and the checkpoint has none to stand in."
            )
        by_site = len(known) and (schema.site_medians or not schema.means)
        typical = np.median(known) if by_site else (schema.means or [])[position]
        values[gaps[:, position], position] = typical
    return values.astype(np.float32, copy=False)


def _tokens(name: str, column: Column, kind: Hashed) -> Tokens:
    """The column's tokens, under the name that the sites agreed on."""
    whole = column.remember((name, kind), lambda: _tokens_of_values(name, column, kind))
    return replace(whole, rows=whole.rows[column.codes])


def _tokens_of_values(name: str, column: Column, kind: Hashed) -> Tokens:
    """A row for each of the column's values, with a 1 for each token that it has."""
    coder, lengths = Coder(), [0]

    def counted() -> Iterator[list[str]]:
        for terms in kind.terms(column):
            lengths.append(len(terms))
            yield terms

    indices = coder(chain.from_iterable(counted()))
    terms = coder.values
    cells = np.ones(len(indices), bool), indices, np.cumsum(lengths, dtype=np.int32)
    rows = sp.csr_array(cells, (len(column.values), len(terms)))
    rows.sum_duplicates()
    return Tokens.of(rows.astype(np.float32), terms, name, kind.joiner)


def _slots(hashes: np.ndarray, width: int) -> np.ndarray:
    """Each hash's column among `width`, as scikit-learn's `FeatureHasher` chooses it."""
    return (np.abs(hashes.astype(np.int64)) % width).astype(np.int32)
