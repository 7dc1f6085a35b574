"""The words and categories that set each cluster apart."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch

from fedgraph.data.columns.text import Text
from fedgraph.results.describe.columns import UNNAMED, Cells, members_matrix

WORDS_SHOWN, MAX_VOCABULARY = 12, 50_000
# How many times as frequent as elsewhere, and by how many standard errors.
MIN_WORD_RATIO, MIN_CATEGORY_RATIO, MIN_DEVIATIONS = 1.8, 1.2, 3.0


def count_cells(cells: Cells, groups: np.ndarray, count: int) -> dict[str, Any]:
    """One site's part of a `Tally`, as plain data."""
    members, lengths = members_matrix(groups, count), np.diff(cells.rows.indptr)
    counts = (members @ cells.rows).tocoo()
    tokens, places = np.unique(counts.col, return_inverse=True)
    arrays = {
        "counts": np.stack([counts.row, places, counts.data]),
        "filled": members @ (lengths > 0),
        "lengths": members @ lengths,
    }
    tensors = {key: torch.from_numpy(value.astype(np.int64)) for key, value in arrays.items()}
    values = [cells.value(token) for token in tokens.tolist()]
    return {"column": cells.column, "kind": cells.kind, "values": values} | tensors


@dataclass(frozen=True)
class Tally:
    """One column's values, counted in k groups of nodes.

    Attributes:
        counts: How many of a group's nodes have each value, shape (k, len(values)).
        filled: How many have any, shape (k,).
        lengths: How many values they have together, shape (k,).
    """

    column: str
    kind: str
    values: list[str]
    counts: np.ndarray
    filled: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, parts: list[dict[str, Any]]) -> Self:
        """The sum of the sites' parts, for the commonest values."""
        values = sorted({value for part in parts for value in part["values"]})
        position = {value: index for index, value in enumerate(values)}
        entries = []
        for part in parts:
            groups, listed, counts = part["counts"].numpy()
            places = np.array([position[value] for value in part["values"]], np.int64)
            entries.append([groups, places[listed], counts])
        groups, places, counts = np.hstack(entries)
        filled, lengths = (
            np.sum([p[key].numpy() for p in parts], 0) for key in ("filled", "lengths")
        )
        table = sp.csc_array((counts, (groups, places)), (len(filled), len(values)))
        kept = np.sort(np.argsort(-table.sum(0), kind="stable")[:MAX_VOCABULARY])
        names = [values[index] for index in kept]
        column, kind = parts[0]["column"], parts[0]["kind"]
        return cls(column, kind, names, table[:, kept].toarray(), filled, lengths)

    @cached_property
    def everywhere(self) -> np.ndarray:
        """How many nodes of all groups have each value."""
        return self.counts.sum(0)

    def joined(self, members: sp.csr_array) -> Self:
        """The tally of larger groups, each a row of `members`."""
        parts = {key: members @ getattr(self, key) for key in ("counts", "filled", "lengths")}
        return replace(self, **parts)


def tallies(parts: Iterable[dict[str, Any]]) -> list[Tally]:
    """A tally for each column, from all sites' `count_cells`."""
    by_column: dict[str, list[dict[str, Any]]] = {}
    for part in parts:
        by_column.setdefault(part["column"], []).append(part)
    return [Tally.of(by_column[column]) for column in sorted(by_column, key=str.casefold)]


def effects(tally: Tally, group: int, least: int) -> np.ndarray:
    """How well each value marks a group: its share there, times the log of its ratio to the rest.

    A group of long texts has more of every word for each node, and one of short texts has more of
    the commonest words for each word. So the ratio is the smaller of those by node and by word.
    Values that fewer than `least` nodes have, or that differ little, get 0.
    """
    inside, everywhere = tally.counts[group], tally.everywhere
    nodes, others = tally.filled[group], tally.filled.sum() - tally.filled[group]
    if not (nodes and others):
        return np.zeros(len(inside))
    share, elsewhere = inside / nodes, (everywhere - inside + 0.5) / (others + 1)
    length, other_length = tally.lengths[group], tally.lengths.sum() - tally.lengths[group]
    ratio = share / elsewhere * min(1, (other_length / others) / (length / nodes))
    overall = everywhere / (nodes + others)
    error = np.sqrt(overall * (1 - overall) * (1 / nodes + 1 / others))
    min_ratio = MIN_WORD_RATIO if tally.kind == Text.name else MIN_CATEGORY_RATIO
    marked = (inside >= least) & (ratio >= min_ratio) & (share - elsewhere > MIN_DEVIATIONS * error)
    return np.where(marked, share * np.log(ratio.clip(min=1)), 0)


def describe_words(
    columns: list[Tally], sizes: np.ndarray, least: int
) -> list[list[dict[str, Any]]]:
    """For each group, the best values of each column, ordered by their `effect`."""
    described = []
    for group, size in enumerate(sizes):
        found = []
        for tally in columns:
            # A column that most of the group leaves empty says little about it.
            scores = effects(tally, group, least) * (tally.filled[group] / max(size, 1)) ** 0.5
            marked = np.flatnonzero(scores)
            found += [
                {
                    "column": tally.column,
                    "value": tally.values[index],
                    "kind": tally.kind,
                    "share": float(tally.counts[group, index] / max(size, 1)),
                    "overall": float(tally.everywhere[index] / max(sizes.sum(), 1)),
                    "effect": float(scores[index]),
                }
                for index in marked[np.argsort(-scores[marked], kind="stable")][:WORDS_SHOWN]
            ]
        described.append(sorted(found, key=lambda word: -word["effect"]))
    return described


def shown_words(words: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first few, each value once, with its kind as `word` or `category`."""
    shown: dict[tuple[str, str], dict[str, Any]] = {}
    for word in words:
        kind = "word" if word["kind"] in (Text.name, UNNAMED) else "category"
        column = "" if kind == "word" else word["column"]
        shown.setdefault((column, word["value"]), word | {"kind": kind})
    return list(shown.values())[:WORDS_SHOWN]
