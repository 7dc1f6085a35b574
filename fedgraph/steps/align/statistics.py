"""What sites upload to build the reference. Each is a sum."""

import numpy as np
import scipy.sparse as sp
import torch

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import to_matrix
from fedgraph.data.schema import Schema
from fedgraph.seeding import derive_seed
from fedgraph.steps.align.pattern import Pattern, weighted_mean
from fedgraph.steps.align.rule import resting_places
from fedgraph.steps.align.sample import Sample, read_rows, sample_of, sampled_nodes
from fedgraph.steps.align.stage import FEWEST_NODES, Alignment
from fedgraph.steps.columns.histograms import FLAT, evenness, unhashed_width
from fedgraph.steps.columns.scaling import measured_columns

# A column holds amounts if this share of it is not zero, and it has more values than a code has.
FILLED, CODE_VALUES = 0.1, 10
SLOTS, SLOT_BITS = 2**15, 16
BY_COLUMN = ("counts", "sums", "log_noise")
BY_GROUP = ("sizes", "gaps", "with_gaps", "support")


class AmountColumns(Statistic):
    """Which columns hold amounts, and their usual level, to compare how sites measure."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        schema, graph = Schema.from_json(site.broadcast.schema), site.given
        nodes, width = sampled_nodes(graph), unhashed_width(schema)
        rows = sp.csr_array(to_matrix(graph.x)[nodes])
        filled = np.bincount(rows.indices[rows.data != 0], minlength=width)[:width] / len(nodes)
        only_ones = (rows.data == 1).all()  # As in a matrix of words, which needs no closer look.
        columns = np.flatnonzero((filled >= FILLED) & ~only_ones)
        values = np.sort(read_rows(graph, nodes, columns, measured_columns(schema)), axis=0)
        # Rounding leaves a small site as few values as a code has. Only a yes or no is sent.
        unrounded = values
        if (exact := site.prepare_privately(site.broadcast).given) is not graph:
            unrounded = np.sort(read_rows(exact, nodes, columns, measured_columns(schema)), axis=0)
        distinct = (np.diff(unrounded, axis=0) > 0).sum(0) + 1
        amounts = (distinct > CODE_VALUES) & (distinct >= site.min_group_size)
        # Row numbers lie apart at each site, which says nothing about how the sites measure.
        for column in np.flatnonzero((unrounded % 1 == 0).all(0) & (distinct == len(nodes))):
            amounts[column] &= evenness(unrounded[:, column]) <= FLAT
        known = (~np.isnan(values)).sum(0)
        ranks = np.arange(len(values))[:, None] / known.clip(1)
        middle = np.where((ranks >= 0.25) & (ranks < 0.75), values, np.nan)  # No sentinel is there.
        levels = np.nan_to_num(weighted_mean(middle, np.ones(len(values))))
        reply = np.zeros((3, width))
        reply[0] = 1
        reply[:, columns] = known > CODE_VALUES, amounts, amounts * levels
        return {
            "sums": torch.from_numpy(np.vstack([reply, filled]) * site.num_nodes),
            "nodes": torch.tensor(site.num_nodes),
        }

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (4, unhashed_width(Schema.from_json(broadcast.schema))), "nodes": ()}


class GroupSlots(Statistic):
    """The number of nodes in each slot of a table, in which alike groups tend to share a slot."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        sizes = np.zeros(SLOTS)
        if sample := _sample(site, request):
            counts = sample.pattern.sizes
            np.add.at(
                sizes, _slots(sample.pattern, request), counts * (counts >= site.min_group_size)
            )
        return {"sizes": torch.from_numpy(sizes).float()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sizes": (SLOTS,)}


class SlotMeans(Statistic):
    """By slot, the sums and spread of the groups' amounts, to compare how sites measure."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        wanted = request["slots"].tolist()
        if not (sample := _sample(site, request)):
            return _nothing(len(wanted), len(request["columns"]))
        slots = _slots(sample.pattern, request)
        places = np.array([wanted.index(slot) if slot in wanted else -1 for slot in slots])
        return _group_sums(site, sample, sample.values, places[sample.groups], len(wanted), request)

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return _shapes(len(request["slots"]), len(request["columns"]))


class AlignedMeans(Statistic):
    """The same sums by shared group after the site's correction, and whether it made one."""

    any_scale = True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        stage, count = site.space.find(Alignment), int(request["count"])
        if not (stage and (verdict := stage.examine(site.given))):
            return _nothing(count, len(request["centre"])) | {"moved": torch.tensor(0)}
        sample, correction = verdict.sample, verdict.correction
        values, places = sample.values, verdict.places[sample.groups]
        if correction:
            values = correction.apply(values)
            found = resting_places(Pattern.of(values, sample.groups, 1), stage.groups)[
                sample.groups
            ]
            if len(correction.places) > 1:
                found = correction.places[correction.centres_of(sample.values)]
            # A group that only this site has takes along the place where it lay.
            places = np.where(found >= 0, found, places)
        sums = _group_sums(site, sample, values, places, count, request)
        return sums | {"moved": torch.tensor(int(correction is not None))}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return _shapes(int(request["count"]), len(request["centre"])) | {"moved": ()}


def _sample(site: Site, request: Tensors) -> Sample | None:
    if site.num_nodes < FEWEST_NODES:
        return None
    measured = measured_columns(Schema.from_json(site.broadcast.schema))
    sample = sample_of(
        site.given, request["columns"].cpu().numpy(), measured, int(request["least"])
    )
    return None if np.isnan(sample.pattern.noise).all() else sample


def _offset(pattern: Pattern, request: Tensors) -> np.ndarray:
    """How far the site lies from the federation's centre, in its own deviations."""
    return np.nan_to_num((pattern.centre - request["centre"].cpu().numpy()) / pattern.noise)


def _slots(pattern: Pattern, request: Tensors) -> list[int]:
    """Each group's slot, by the sides of random planes on which it and its site lie."""
    rng, width = np.random.default_rng(0), len(pattern.noise)
    planes, shifts = rng.standard_normal((width, SLOT_BITS)), rng.standard_normal(SLOT_BITS)
    site = _offset(pattern, request) @ planes > shifts * np.sqrt(width) / 4
    groups = pattern.shape @ planes > shifts
    return [derive_seed(*site.tolist(), *sides.tolist()) % SLOTS for sides in groups]


def _group_sums(
    site: Site, sample: Sample, values: np.ndarray, places: np.ndarray, count: int, request: Tensors
) -> Tensors:
    reply, least = _nothing(count, values.shape[1]), site.min_group_size
    noise = Pattern.of(values, sample.groups, least).noise
    # A slight lean breaks the tie between sites of one size, the same way in any order.
    support = site.num_nodes * (1 + 1e-4 * np.tanh(_offset(sample.pattern, request).mean()))
    if site.data.blur_below:  # A group that was left out would follow from the site's total.
        sizes = np.bincount(sample.groups)[sample.groups]
        places = np.where(sizes < least, places[sizes.argmax()], places)
    for place in np.unique(places[places >= 0]):
        rows = values[members := places == place]
        if len(rows) < least:
            continue
        counts = (~np.isnan(rows)).sum(0)
        counts *= (counts >= least) & ~np.isnan(noise)
        parts = {
            "counts": counts,
            "sums": np.nan_to_num(weighted_mean(rows, np.ones(len(rows)))) * counts,
            "log_noise": np.nan_to_num(np.log(noise)) * counts,
            "sizes": len(rows),
            "gaps": sample.pattern.gaps[sample.groups[members]].sum(),
            "with_gaps": len(rows) * (len(sample.pattern.sizes) > 1),
            "support": support,
        }
        for key, value in parts.items():
            reply[key][place] = torch.as_tensor(value)
    return reply


def _shapes(count: int, width: int) -> Shapes:
    return {**dict.fromkeys(BY_COLUMN, (count, width)), **dict.fromkeys(BY_GROUP, (count,))}


def _nothing(count: int, width: int) -> Tensors:
    shapes = _shapes(count, width).items()
    return {key: torch.zeros(shape, dtype=torch.float64) for key, shape in shapes}  # type: ignore[arg-type]
