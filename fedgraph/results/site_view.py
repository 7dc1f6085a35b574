"""Apply a finished model to one site, and keep what the answer needs of it."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast
from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.shared import ClusterIds
from fedgraph.core.site import Site
from fedgraph.data.account import listed
from fedgraph.data.features import count_values, feature_names
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.nn.embedding import Embedding, require_anchors
from fedgraph.nn.levels import Tree
from fedgraph.results.assignment import Assignment
from fedgraph.results.closing.novelty import local_novelty
from fedgraph.results.describe.members import captions, empty_nodes
from fedgraph.results.describe.profile import site_profile
from fedgraph.results.novelty import THRESHOLD, Calibration, Usual
from fedgraph.results.stability.measure import Alternatives
from fedgraph.seeding import make_generator

MEMBERS_SHOWN = 5
# How many characters of a caption the report's search can see.
SEARCHED_LENGTH = 2000


@dataclass(frozen=True)
class Outline:
    """A model's clusters at every level.

    Attributes:
        paths: For each cluster of the finest level, the position of its cluster at every level.
        main: The level of the anchors, counted from 1.
        ids: The ids of the main level's clusters. At other levels, positions are the ids.
    """

    paths: np.ndarray
    main: int
    ids: Tensor

    @classmethod
    def of(cls, model: Broadcast) -> "Outline":
        anchors = require_anchors(model.anchors)
        ids = ClusterIds.of_model(anchors, model.shared).ids
        if not (tree := Tree.of(anchors, model.shared)):
            return cls(np.arange(len(anchors))[:, None], 1, ids)
        first_leaves = np.unique(tree.paths[:, -1].numpy(), return_index=True)[1]
        main = int((tree.paths == tree.parents.unsqueeze(1)).all(0).long().argmax()) + 1
        return cls(tree.paths.numpy()[first_leaves], main, ids)

    @property
    def levels(self) -> range:
        return range(1, self.paths.shape[1] + 1)

    def ids_at(self, level: int) -> list[int]:
        count = self.paths[:, level - 1].max() + 1
        return self.ids.tolist() if level == self.main else list(range(count))


@dataclass(frozen=True, eq=False)
class SiteView:
    """One site under a finished model."""

    site: Site
    model: Broadcast

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.model)

    @property
    def graph(self) -> PreparedGraph:
        return self.site.prepare(self.model)

    @cached_property
    def nodes(self) -> Embedding:
        return self.site.embed_privately(self.model)

    @cached_property
    def positions(self) -> Assignment:
        """The nodes with their embeddings, and each cluster under its position."""
        nodes, others = self.nodes, Alternatives.of(self.model.shared)
        stability = others.of_nodes(nodes.h, nodes.clusters).cpu() if others else None
        novelty = self._novelty and torch.from_numpy(self._novelty[0])
        found = Assignment.of(self.site.data, nodes, with_embeddings=True)
        return replace(found, stability=stability, novelty=novelty)

    def assignment(self, level: int | None = None) -> Assignment:
        """The nodes as users see them, with the clusters of the main level or of another."""
        found = self.positions.with_ids(self.outline.ids, self.outline.main)
        return found if level is None else found.at_level(level)

    def sample(self, share: float, level: int, labelled: SiteData) -> Assignment:
        """A random share of the nodes, with their captions and any labels."""
        order = torch.randperm(self.site.num_nodes, generator=make_generator(self.site.name, "map"))
        nodes = order[: max(1, round(share * len(order)))]
        found = self.assignment(level).rows(nodes)
        if labelled.labels is not None:
            codes = labelled.labels[nodes.numpy()].tolist()
            found = replace(found, labels=[labelled.classes[k] if k >= 0 else None for k in codes])
        return replace(found, captions=captions(self.graph, nodes.tolist(), SEARCHED_LENGTH))

    def profile(self) -> dict[str, Any]:
        """The site's part of the `Profile` of the finest level."""
        assert self.positions.levels is not None
        finest = self.positions.levels[:, -1].numpy()
        count = len(self.outline.paths)
        profile = site_profile(self.graph, finest, count)
        if self.site.data.blur_below or self.graph.far:  # The site's own report has exact numbers.
            whole = site_profile(self.site.prepare_privately(self.model), finest, count)
            profile = whole | {"cells": profile["cells"]}
        return profile

    def typical(self, level: int) -> list[dict[str, Any]]:
        """Each cluster's surest nodes, first those that are neither empty nor on the fringe."""
        clusters, found = self.positions.at_level(level).clusters.numpy(), self.positions
        degrees = self.site.data.degrees
        telling = (degrees >= np.median(degrees)) & ~empty_nodes(self.graph)
        merit = found.confidence.numpy() + telling
        if not self.graph.raw.x.shape[1]:  # With no features, the best connected say most.
            merit = self.site.prepare_privately(self.model).raw.whole_degree.cpu().numpy()
        order = np.lexsort((-merit, clusters))
        ranks = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
        nodes = order[ranks < MEMBERS_SHOWN].tolist()
        named = captions(self.graph, nodes)
        return [
            {"cluster": int(clusters[node]), "merit": float(merit[node])}
            | {"site": found.site, "node": found.ids[node], "caption": named and named[rank]}
            for rank, node in enumerate(nodes)
        ]

    def withheld(self) -> list[tuple[int, int]]:
        """If the site withholds rare words: how many of its non-zero values, and of how many."""
        data, schema = self.site.data, Schema.from_json(self.model.schema)
        if not data.withhold_below:
            return []
        total = count_values(replace(data, withhold_below=0, blur_below=0), schema)
        return [(total - count_values(replace(data, blur_below=0), schema), total)]

    def far_notes(self) -> list[str]:
        """A sentence on the numbers that were left out of the site's uploads, if any were."""
        far, schema = self.graph.far, Schema.from_json(self.model.schema)
        names = feature_names(schema, far, [])
        counted = listed([f"{count} in '{names[column]}'" for column, count in far.items()], 6)
        return [
            f"Site '{self.site.name}' has numbers that lie far from all others: {counted}. Sums "
            "would show them, so the model was made without them."
        ] * bool(far)

    def novel(self) -> dict[str, int]:
        """For each cause, the nodes that it takes furthest above the threshold of novelty."""
        return self._novelty[1] if self._novelty else {}

    @cached_property
    def _novelty(self) -> tuple[np.ndarray, dict[str, int]] | None:
        usual, calibration = Usual.of(self.model.shared), Calibration.of(self.model.shared)
        if self.site.guard:
            clusters = self.nodes.clusters.cpu().numpy()
            usual, calibration = local_novelty(self.graph, clusters, len(self.outline.ids))
        if not (usual and calibration):
            return None
        whole, least = self.site.prepare_privately(self.model), self.site.data.withhold_below
        by_part = calibration.scaled(usual.measure(whole, withheld_below=least))
        novelty, parts = (
            by_part.max(0),
            usual.parts(Schema.from_json(self.model.schema), self.graph.space),
        )
        causes = Counter(parts[part][0] for part in by_part[:, novelty > THRESHOLD].argmax(0))
        return novelty, dict(causes)
