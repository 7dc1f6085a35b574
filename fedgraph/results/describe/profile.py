"""Counts and sums by group of nodes, and the description of each group that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from fedgraph.core.messages import Tensors
from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.space import FeatureSpace
from fedgraph.data.schema import Schema
from fedgraph.nn.sparse import link_table
from fedgraph.results.describe.columns import (
    members_matrix,
    number_columns,
    numbers_of,
    readable_cells,
)
from fedgraph.results.describe.filler import Prose, mere_prose
from fedgraph.results.describe.members import cluster_kinds, empty_nodes
from fedgraph.results.describe.names import Parts, cluster_names, name_parts
from fedgraph.results.describe.numbers import describe_numbers, number_sums
from fedgraph.results.describe.words import Tally, count_cells, describe_words, shown_words, tallies
from fedgraph.results.result import Cluster, Row

# A word marks a group only if this many of its nodes have it.
MIN_NODES = 3
# The weight of a word that marks a group only among its siblings.
ALONE = 0.25
COUNTS = ("sizes", "isolated", "empty", "links")


def count_nodes(site: PreparedGraph, groups: np.ndarray, count: int) -> Tensors:
    """Each group's nodes, those without an edge, those without features, and its edge weights."""
    adjacency = site.raw.adjacency
    isolated = (site.raw.whole_degree == 0).cpu().numpy()
    masks = {"sizes": None, "isolated": isolated, "empty": empty_nodes(site)}
    counts = {
        key: torch.from_numpy(np.bincount(groups, mask, count)) for key, mask in masks.items()
    }
    counts["links"] = link_table(torch.from_numpy(groups).to(site.device), adjacency, count)
    return {key: value.double().cpu() for key, value in counts.items()}


def site_profile(site: PreparedGraph, groups: np.ndarray, count: int) -> dict[str, Any]:
    """One site's part of a `Profile`, as plain data."""
    cells = [count_cells(column, groups, count) for column in readable_cells(site)]
    numbers = torch.from_numpy(number_sums(numbers_of(site), groups, count))
    return count_nodes(site, groups, count) | {"numbers": numbers, "cells": cells}


def _both(among_some: list[Row], among_all: list[Row]) -> list[Row]:
    """The words that mark a group among some others, first those that do so among all too.

    Alone, the former are often common words that the others happen to lack. The latter come last,
    where they can still lend a word the tag that contains it.
    """
    some, everyone = (
        {(word["column"], word["value"]): word for word in words}
        for words in (among_some, among_all)
    )
    found = [
        word
        | {
            "effect": word["effect"] + everyone[key]["effect"]
            if key in everyone
            else ALONE * word["effect"]
        }
        for key, word in some.items()
    ]
    found.sort(key=lambda word: -word["effect"])
    return found + [word | {"effect": 0.0} for key, word in everyone.items() if key not in some]


@dataclass(frozen=True)
class Profile:
    """What is known of k groups. The first four are the results of `count_nodes`.

    Attributes:
        numbers: Their `number_sums`.
        words: A tally of each column of words or categories.
    """

    sizes: np.ndarray
    isolated: np.ndarray
    empty: np.ndarray
    links: np.ndarray
    numbers: np.ndarray
    words: list[Tally]

    @classmethod
    def of(cls, parts: Sequence[dict[str, Any]]) -> Self:
        """The sum of the sites' parts."""
        keys = (*COUNTS, "numbers")
        sums = {key: np.sum([part[key].numpy() for part in parts], 0) for key in keys}
        return cls(**sums, words=tallies(cells for part in parts for cells in part["cells"]))

    def joined(self, larger: np.ndarray, count: int) -> Self:
        """The profile of `count` larger groups, given the one that each of these belongs to."""
        members = members_matrix(larger, count).astype(np.int64)
        return type(self)(
            members @ self.sizes,
            members @ self.isolated,
            members @ self.empty,
            members @ (members @ self.links).T,
            np.stack([members @ sums for sums in self.numbers]),
            [tally.joined(members) for tally in self.words],
        )

    @cached_property
    def marked(self) -> list[list[Row]]:
        """The words that set each group apart from all others."""
        return describe_words(self.words, self.sizes, MIN_NODES)

    def contrasts(
        self, rows: np.ndarray, schema: Schema, space: FeatureSpace, prose: Prose
    ) -> list[Parts]:
        """What sets each of some groups apart from the others of them."""
        members = members_matrix(np.arange(len(self.sizes)), len(self.sizes)).astype(np.int64)[rows]
        tallied = [tally.joined(members) for tally in self.words]
        pairs = zip(describe_words(tallied, self.sizes[rows], MIN_NODES), rows, strict=True)
        words = [_both(here, self.marked[row]) for here, row in pairs]
        numbers = describe_numbers(self.numbers[:, rows], number_columns(schema, space), schema)
        return [name_parts(*found, prose) for found in zip(words, numbers, strict=True)]

    def describe(
        self,
        schema: Schema,
        space: FeatureSpace,
        ids: Sequence[int],
        read: np.ndarray | None = None,
        prose: Prose | None = None,
    ) -> list[Cluster]:
        """Each group as the `clusters` of `summary.json` list it.

        `read` is the number of each group's nodes whose words were counted, if not all were.
        `prose` is the `mere_prose` of the words, if that is known already.
        """
        words = self.marked if read is None else describe_words(self.words, read, MIN_NODES)
        numbers = describe_numbers(self.numbers, number_columns(schema, space), schema)
        kinds = cluster_kinds(self.sizes, self.isolated, self.empty)
        prose = mere_prose(self.words) if prose is None else prose
        parts = [name_parts(*found, prose) for found in zip(words, numbers, strict=True)]
        names = cluster_names(parts, kinds, ids)
        return [
            {
                "id": ids[group],
                "name": names[group],
                "size": int(size),
                "kind": kinds[group],
                "words": shown_words(words[group]),
                "numbers": numbers[group],
            }
            for group, size in enumerate(self.sizes)
        ]
