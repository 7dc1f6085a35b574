"""Look inside one cluster for its parts, and score their count as a fit scores its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.core.site import Site
from fedgraph.nn.cloud import chance_margin, cloud_confidences
from fedgraph.nn.kmeans import confidence_in_sets, group_sums, kmeans_for_each, nearest
from fedgraph.steps.anchors.start import SAMPLE_SIZE
from fedgraph.steps.count.score import Candidate, choose_count

MOST_PARTS = 12
# Parts are cut where the nodes happen to differ, so a uniform cluster scores a little too. They are
# evidence from this modularity, at this many standard errors, or at this many margins of chance.
MIN_MODULARITY, MIN_DEVIATIONS, MARGINS = 0.15, 4.0, 3.0
# In units of a cluster's spread: the radius of a sphere that is flat where the cluster lies.
FLAT = 10.0

Edges = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Inside:
    """One cluster's nodes.

    Attributes:
        h: Their embeddings, shape (n, d).
        z: The same without the filter, which would make any neighbours agree.
        edges: For each site, the two ends and the weight of each edge among them.
    """

    h: Tensor
    z: Tensor
    edges: list[Edges]

    @classmethod
    @torch.no_grad()
    def of(cls, sites: Sequence[Site], cluster: int) -> Self:
        """Under the model that the sites received last."""
        h, z, edges = list[Tensor](), [], []
        for site in sites:
            inside = site.unbundled.clusters == cluster
            sources, targets, weights = site.graph.edges()
            kept = inside[sources] & inside[targets] & (sources < targets)
            rows = inside.cumsum(0) - 1 + sum(map(len, h))
            edges.append(
                (rows[sources[kept]].cpu(), rows[targets[kept]].cpu(), weights[kept].cpu())
            )
            h.append(site.unbundled.h[inside].cpu())
            z.append(site.encoder.unfiltered(site.graph)[inside].cpu())
        return cls(torch.cat(h), torch.cat(z), edges)


@dataclass(frozen=True)
class Parts:
    """The centres of a cluster's parts, largest first, and whether they are more than chance."""

    centres: Tensor
    has_evidence: bool


def find_parts(
    nodes: Inside, count: int | None, least: int, by_edges: bool, generator: torch.Generator
) -> Parts | None:
    """The best parts, or `count` of them. None if one would have fewer than `least` nodes."""
    most = len(nodes.h) // least
    counts = [k for k in ([count] if count else range(2, MOST_PARTS + 1)) if k <= most]
    if not counts:
        return None
    sample = nodes.h[torch.randperm(len(nodes.h), generator=generator)[:SAMPLE_SIZE]]
    found = {}
    for centres in kmeans_for_each(sample, counts, generator, restarts=4, steps=30):
        sizes = nearest(nodes.h, centres)[0].bincount(minlength=len(centres))
        if sizes.min() >= least:
            found[len(centres)] = centres[sizes.argsort(descending=True, stable=True)]
    if not found:
        return None

    support = [{"modularity": _modularity(nodes, centres) * by_edges} for centres in found.values()]
    if not any(values["modularity"] for values in support):
        support = [
            {"cloud_confidence": value, "margin": MARGINS * chance_margin(value, len(sample))}
            for value in _cloud(sample, list(found), generator)
        ]
    candidates = [
        Candidate(len(centres), *_confidences(sample, centres), **values)
        for centres, values in zip(found.values(), support, strict=True)
    ]
    choice = choose_count(candidates, 2, most)
    return Parts(found[choice.chosen], max(choice.scores) > 0)


def _confidences(h: Tensor, centres: Tensor) -> tuple[float, float]:
    """The mean confidence, and that of the weakest part."""
    groups, values = (part.flatten() for part in confidence_in_sets(h, centres, [len(centres)]))
    sizes = groups.bincount(minlength=len(centres)).clamp(min=1)
    return float(values.mean()), float((group_sums(values, groups, len(centres)) / sizes).min())


def _modularity(nodes: Inside, centres: Tensor) -> float:
    """That of the parts within each site, or 0 if chance could give as much."""
    directions = normalize(centres - nodes.h.mean(0))
    groups = ((nodes.z - nodes.z.mean(0)) @ directions.T).argmax(1)
    excess = total = variance = 0.0
    for sources, targets, weights in nodes.edges:
        if not (weight := float(weights.sum())):
            continue
        volumes = group_sums(weights.repeat(2), groups[torch.cat([sources, targets])], len(centres))
        chance = float((volumes / (2 * weight)).square().sum())
        excess += float(weights[groups[sources] == groups[targets]].sum()) - chance * weight
        variance += float(weights.square().sum()) * max(chance * (1 - chance), 0)
        total += weight
    stands_out = excess > max(MIN_MODULARITY * total, MIN_DEVIATIONS * variance**0.5)
    return excess / total if stands_out else 0.0


def _cloud(h: Tensor, counts: list[int], generator: torch.Generator) -> list[float]:
    """The confidence of each count in one Gaussian cloud of the cluster's shape."""
    offsets = h - h.mean(0)
    offsets /= offsets.square().sum(1).mean().sqrt().clamp(min=1e-12)
    flat = normalize(torch.cat([offsets, torch.full((len(h), 1), FLAT)], 1).double())
    return cloud_confidences(flat.mean(0), flat.T @ flat / len(h), len(h), counts, generator)
