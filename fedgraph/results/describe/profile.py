"""Counts and sums by group of nodes, and the description of each group that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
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
from fedgraph.results.describe.members import cluster_kinds, empty_nodes
from fedgraph.results.describe.names import cluster_names, name_parts
from fedgraph.results.describe.numbers import describe_numbers, number_sums
from fedgraph.results.describe.words import Tally, count_cells, describe_words, shown_words, tallies
from fedgraph.results.result import Cluster

# A word marks a group only if this many of its nodes have it.
MIN_NODES = 3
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

    def describe(
        self,
        schema: Schema,
        space: FeatureSpace,
        ids: Sequence[int],
        read: np.ndarray | None = None,
    ) -> list[Cluster]:
        """Each group as the `clusters` of `summary.json` list it.

        `read` is the number of each group's nodes whose words were counted, if not all were.
        """
        words = describe_words(self.words, self.sizes if read is None else read, MIN_NODES)
        numbers = describe_numbers(self.numbers, number_columns(schema, space), schema)
        kinds = cluster_kinds(self.sizes, self.isolated, self.empty)
        names = cluster_names(list(map(name_parts, words, numbers)), kinds, ids)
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
