"""Tell what a site did to its own data to fit the federation: other units, or made-up edges."""

from collections.abc import Iterable, Mapping

import numpy as np
from torch import Tensor

from fedgraph.core.messages import Broadcast, tensor_to_json, unpack
from fedgraph.core.prepared import PreparedGraph
from fedgraph.data.features import feature_names
from fedgraph.data.schema import Schema
from fedgraph.results.novelty import too_many
from fedgraph.results.result import ColumnShift, SiteShift
from fedgraph.results.site_view import SiteView
from fedgraph.steps.align.pattern import weighted_mean
from fedgraph.steps.align.rule import distances
from fedgraph.steps.align.stage import EARLIER_ALIGNMENT, Alignment, Verdict
from fedgraph.steps.neighbours.step import NeighbourEdges

COLUMNS_SAID, COLUMNS_KEPT = 3, 100
NEARLY_ALL = 0.8
EVIDENCE = {
    "shape": "its communities lie to each other as those of {} do",
    "nearness": "each of its communities lies just beside one of {}",
    "columns": "it equals {} in all but a few columns",
}


def shifts_to_tell(view: SiteView, trained: bool) -> list[SiteShift]:
    """Amounts can set a site apart although its other features put it in the shared clusters."""
    shifts = site_shifts(view.graph, view.model.shared, trained)
    return [shift for shift in shifts if shift["moved"] or _keeps_apart(view, trained)]


def site_shifts(
    site: PreparedGraph, shared: Mapping[str, Tensor], trained: bool
) -> list[SiteShift]:
    """How the site compares with the others and, in a refresh, with the earlier run's data."""
    found = [_shift(site, trained, "the other sites" if trained else "the model's sites")]
    if trained and EARLIER_ALIGNMENT in shared:
        earlier = Broadcast.from_plain(unpack(shared[EARLIER_ALIGNMENT].numpy().tobytes()))
        assert earlier.space
        before = _shift(site.under(earlier.schema, earlier.space), False, "the earlier run's data")
        found.append(before if before and before["moved"] else None)
    return [shift for shift in found if shift]


def _keeps_apart(view: SiteView, trained: bool) -> bool:
    """Whether the site is novel or, if it trained, has nearly all its nodes in its own clusters."""
    if not trained:
        return too_many(sum(view.novel().values()), view.site.num_nodes)
    totals = np.array(tensor_to_json(view.model.shared["about"])["sizes"])
    held = view.positions.clusters.bincount(minlength=len(totals)).cpu().numpy()
    return bool(held[held >= NEARLY_ALL * totals].sum() >= NEARLY_ALL * held.sum())


def _shift(site: PreparedGraph, trained: bool, others: str) -> SiteShift | None:
    stage = site.space.find(Alignment)
    if not (stage and (verdict := stage.examine(site.given))):
        return None
    moved, pattern = verdict.correction is not None, verdict.sample.pattern
    if not (change := _correction(verdict) if moved else _difference(stage, verdict, trained)):
        return None
    factors, offsets = change
    sizes = np.abs(offsets + (factors - 1) * pattern.centre) / (pattern.noise * factors)
    sizes = np.nan_to_num(sizes) + np.abs(np.log(factors))
    changed = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > (1e-9 if moved else 1))]
    if not len(changed):
        return None
    shown = stage.columns.numpy()[changed[:COLUMNS_KEPT]].tolist()
    names = feature_names(Schema.from_json(site.schema), shown, [site.data])
    columns = [
        ColumnShift(column=names[column], factor=float(factors[k]), offset=float(offsets[k]))
        for column, k in zip(shown, changed, strict=False)
    ]
    said = "; ".join(_in_words(column, moved) for column in columns[:COLUMNS_SAID])
    if len(changed) > COLUMNS_SAID:
        said += f"; and {len(changed) - COLUMNS_SAID:,} more columns"
    name = site.data.name
    if verdict.move and verdict.correction:
        why = EVIDENCE[verdict.move.evidence].format(others)
        varies = " The shift differs by community." * (len(verdict.correction.places) > 1)
        sentence = f"Site '{name}' measures differently, since {why}. It was moved: {said}.{varies}"
    else:
        sentence = (
            f"Site '{name}' shares no community with {others}: {said}. The data cannot settle "
            "whether it measures differently or holds other communities, so it was not moved."
        )
    return SiteShift(
        site=name, moved=moved, num_columns=len(changed), columns=columns, sentence=sentence
    )


def _correction(verdict: Verdict) -> tuple[np.ndarray, np.ndarray]:
    """Each column's factor and offset, as means over the site's nodes."""
    assert verdict.correction
    nearest = verdict.correction.centres_of(verdict.sample.values)
    shares = np.bincount(nearest, minlength=len(verdict.correction.centres)) / len(nearest)
    return shares @ verdict.correction.factors, shares @ verdict.correction.offsets


def _difference(
    stage: Alignment, verdict: Verdict, trained: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """If no group of the site lies on another site's, how far the nearest of those are."""
    pattern, reference, places = verdict.sample.pattern, stage.groups, verdict.places
    resting = places[places >= 0]
    # A site that trained is part of the support of the groups that it lies on.
    if (reference.support[resting] > trained * 1.01 * verdict.num_nodes).any():
        return None
    if not len(others := np.setdiff1d(np.arange(len(reference.sizes)), resting)):
        return None
    nearest = others[distances(pattern, reference)[:, others].argmin(1)]
    offsets = weighted_mean(reference.means[nearest] - pattern.means, pattern.sizes)
    return np.ones_like(offsets), np.nan_to_num(offsets)


def _in_words(shift: ColumnShift, moved: bool) -> str:
    name, factor, offset = shift["column"], shift["factor"], shift["offset"]
    if not moved:
        return f"'{name}' is {abs(offset):.3g} {'lower' if offset > 0 else 'higher'}"
    steps = [f"times {factor:.3g}"] * (abs(factor - 1) > 1e-3)
    steps += [f"{'plus' if offset > 0 else 'minus'} {abs(offset):.3g}"] * bool(offset)
    return f"'{name}' {' '.join(steps)}"


def made_neighbours(sites: Iterable[PreparedGraph]) -> dict[str, int]:
    """By site, how many nearest neighbours each node was linked to for want of edges."""
    stages = {site: site.space.find(NeighbourEdges) for site in sites}
    return {site.data.name: stage.neighbours(site.given) for site, stage in stages.items() if stage}
