"""A site's features as a reader knows them: numbers in their own units, and words."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.space import FeatureSpace
from fedgraph.data.columns.kind import Hashed
from fedgraph.data.columns.text import Embedded, Text
from fedgraph.data.features import site_tokens
from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.steps.columns.repair import Repair
from fedgraph.steps.columns.scaled import Scaling

T = TypeVar("T")

# Without a `Scaling` to tell, a wider matrix is taken for a bag of words.
MAX_UNSCALED_NUMBERS = 512
# The kind of a matrix's or a features file's words, which belong to no column.
UNNAMED = "features"


def remembered(work: Callable[[PreparedGraph], T]) -> Callable[[PreparedGraph], T]:
    """Keep a function's result for as long as the graph lives. The end of a run asks many times."""
    results: WeakKeyDictionary[PreparedGraph, T] = WeakKeyDictionary()

    @wraps(work)
    def once(site: PreparedGraph) -> T:
        if site not in results:
            results[site] = work(site)
        return results[site]

    return once


def number_columns(schema: Schema, space: FeatureSpace) -> np.ndarray:
    """The raw feature columns that measure something. All others count words."""
    width, scaling = schema.matrix_width, space.find(Scaling)
    in_matrix = np.arange(width if width <= MAX_UNSCALED_NUMBERS else 0)
    if scaling:
        standardised = scaling.columns[: scaling.standardised].numpy()
        in_matrix = standardised[standardised < width]
    return np.concatenate([in_matrix, width + np.arange(schema.measured_width)])


def numbers_of(site: PreparedGraph) -> np.ndarray:
    """The `number_columns`, shape (n, c). Empty cells, and codes for "missing", are NaN."""
    schema, x = Schema.from_json(site.schema), to_matrix(site.raw.x)
    columns, repair = number_columns(schema, site.space), site.space.find(Repair)
    if not len(columns):
        return np.zeros((x.shape[0], 0), np.float32)
    block = x if len(columns) == x.shape[1] else x[:, columns]
    values = block if isinstance(block, np.ndarray) else block.toarray()
    if values is x and (repair or site.raw.gaps is not None):
        values = values.copy()
    if site.raw.gaps is not None and schema.measured_width:
        empty = site.raw.gaps[:, : schema.measured_width].cpu().numpy()
        values[:, -schema.measured_width :][empty] = np.nan
    if repair:
        for column, sentinels in zip(repair.repaired.tolist(), repair.sentinels, strict=True):
            for position in np.flatnonzero(columns == column):
                cells = values[:, position]
                cells[np.isin(cells, repair.codes[sentinels].numpy())] = np.nan
    return values


@dataclass(frozen=True)
class Cells:
    """Which nodes have which words or categories of one column.

    Attributes:
        column: The column's name, or "" for features that belong to none.
        kind: The name of its kind.
        rows: A row for each node, with a 1 for each token that it has.
        vocabulary: The tokens. A matrix has none: its columns are those of `rows`.
        features: The feature column of each token.
    """

    column: str
    kind: str
    rows: sp.csr_array
    vocabulary: list[str] | None
    features: np.ndarray | slice

    def value(self, token: int) -> str:
        """A token as the user wrote it."""
        if self.vocabulary is None:
            return f"feature {token}"
        prefix = self.column + (Text if self.kind == Text.name else Hashed).joiner
        return self.vocabulary[token].removeprefix(prefix if self.column else "")


def word_columns(schema: Schema, space: FeatureSpace) -> list[tuple[str, str]]:
    """The name and kind of each column of words or categories, as `cells_of` orders them."""
    in_matrix = (number_columns(schema, space) < schema.matrix_width).sum() < schema.matrix_width
    named = [(name, kind.name) for name, kind in schema.of_kind(Hashed).items()]
    return named + [("", UNNAMED)] * (schema.long_form + bool(in_matrix))


@remembered
def cells_of(site: PreparedGraph) -> list[Cells]:
    """Each column of text, tags or categories, and then any features without a column."""
    return list(_cells(site, Schema.from_json(site.schema)))


def readable_cells(site: PreparedGraph) -> list[Cells]:
    """The same, and the words of any text that the model reads through a language model."""
    schema = Schema.from_json(site.schema)
    if not (embedded := schema.of_kind(Embedded)):
        return cells_of(site)
    kinds = schema.kinds | dict.fromkeys(embedded, Text())
    return list(
        _cells(site, Schema.of(schema.matrix_width, kinds, schema.long_form, schema.hash_width))
    )


def _cells(site: PreparedGraph, schema: Schema) -> Iterator[Cells]:
    columns, tokens = word_columns(schema, site.space), site_tokens(site.data, schema)
    item_names = list(site.data.events.item_names) if site.data.events else []
    for (name, kind), counted in zip(columns, tokens, strict=False):
        rows = counted.rows if name else _ones(counted.rows)
        shown = item_names if item_names and not name else counted.vocabulary
        yield Cells(name, kind, rows, shown, counted.columns(schema))
    if len(columns) > len(tokens):
        x, numbers = sp.csr_array(to_matrix(site.raw.x)), number_columns(schema, site.space)
        is_word = np.arange(x.shape[1]) < schema.matrix_width
        is_word[numbers] = False
        yield Cells("", UNNAMED, _ones(x, is_word), None, slice(None))


def _ones(rows: sp.csr_array, columns: np.ndarray | None = None) -> sp.csr_array:
    """A 1 wherever `rows` has a value, in any column or in those of a mask."""
    present = rows.data != 0 if columns is None else (rows.data != 0) & columns[rows.indices]
    entries = (present.astype(np.float32), rows.indices, rows.indptr)
    ones = sp.csr_array(entries, rows.shape, copy=not present.all())
    if not present.all():
        ones.eliminate_zeros()
    return ones


def members_matrix(groups: np.ndarray, count: int) -> sp.csr_array:
    """A row for each group, with a 1 for each of its nodes."""
    nodes = np.arange(len(groups))
    return sp.csr_array((np.ones(len(groups), np.float32), (groups, nodes)), (count, len(groups)))
