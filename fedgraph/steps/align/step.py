"""The server step that gathers the sites' groups into one reference."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.state import Record
from fedgraph.data.columns.kind import Measured
from fedgraph.data.columns.time import Time
from fedgraph.data.schema import Schema
from fedgraph.steps.align.pattern import Reference
from fedgraph.steps.align.rule import distances, reach
from fedgraph.steps.align.stage import Alignment
from fedgraph.steps.align.statistics import AlignedMeans, AmountColumns, GroupSlots, SlotMeans
from fedgraph.steps.columns.histograms import unhashed_width
from fedgraph.steps.columns.scaling import BAG_SHARE, measured_columns

MOST_COLUMNS, MOST_GROUPS = 4096, 256
# The groups times the columns of one upload.
MOST_VALUES = 2**18
PASSES = 3


@dataclass(frozen=True)
class MovedSites(Record):
    """How many sites corrected their rows. Which they are is known at those sites alone."""

    key = "moved_sites"

    count: int


def reference_of(totals: Tensors) -> Reference:
    """The groups of the totals of `SlotMeans`. Those that lie on each other become one."""
    sums = {key: value.numpy().copy() for key, value in totals.items() if value.ndim}
    apart, kept = _as_reference(sums), list[int]()
    for group in np.argsort(-apart.sizes, kind="stable")[: np.count_nonzero(apart.sizes)]:
        lengths = distances(apart.pattern(group), apart.select(np.array(kept, int)))[0]
        if kept and lengths.min() < reach(apart.gaps[group]):
            for values in sums.values():
                values[kept[lengths.argmin()]] += values[group]
        else:
            kept.append(group)
    return _as_reference(sums).select(np.array(kept, int))


def _as_reference(sums: dict[str, np.ndarray]) -> Reference:
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = np.where(sums["counts"] > 0.5, sums["counts"], np.nan)
        means, noise = sums["sums"] / counts, np.exp(sums["log_noise"] / counts)
    gaps = np.where(sums["with_gaps"] > 0.5, sums["gaps"] / sums["with_gaps"].clip(1), 0)
    return Reference(means, sums["sizes"], noise, gaps, sums["support"])


class SiteAlignment(ServerCallback):
    """Let a site correct its amounts where there is evidence that it measures differently.

    It takes one exchange if no column holds amounts, four if all sites agree, and at most six.
    """

    on_demand = (AmountColumns(), GroupSlots(), SlotMeans(), AlignedMeans())

    def on_prepare(self, server: Server) -> None:
        if server.settings.center_per_site or not unhashed_width(server.schema):
            return
        totals = server.exchange(AmountColumns())
        present, votes, levels, filled = totals["sums"]
        mostly_zero = filled < totals["nodes"] / 2
        votes = votes * ~_no_amounts(server.schema, mostly_zero)
        columns = votes.argsort(descending=True, stable=True)[:MOST_COLUMNS]
        columns = columns[votes[columns] > present[columns] / 3 + 0.5].sort().values
        if not len(columns):
            return
        frame = {"centre": (levels / votes)[columns]}
        least, measured = server.settings.min_group_size, measured_columns(server.schema)
        request = frame | {"columns": columns, "least": torch.tensor(least)}

        sizes = server.exchange(GroupSlots(), **request)["sizes"]
        most = min(MOST_GROUPS, MOST_VALUES // len(columns), int((sizes > 0.5).sum()))
        if not most:
            return
        slots = sizes.argsort(descending=True, stable=True)[:most]
        reference = reference_of(server.exchange(SlotMeans(), slots=slots, **request))
        stage = Alignment(columns, mostly_zero[columns], [measured.start, measured.stop], least, {})
        state, space, moved = server.state, server.state.space, 0
        for _ in range(PASSES):
            if not len(reference.sizes):
                break
            state.space = space.with_stage(_holding(stage, reference, moved))
            count = torch.tensor(len(reference.sizes))
            totals = server.exchange(AlignedMeans(), count=count, **frame)
            reference, moved = reference_of(totals), round(float(totals["moved"]))
            if not moved or len(reference.sizes) == count:
                break
        if len(reference.sizes):
            state.space = space.with_stage(_holding(stage, reference, moved))
            MovedSites(moved).write(state)


def _no_amounts(schema: Schema, mostly_zero: Tensor) -> Tensor:
    """A mask of the dates, and of a matrix of words. They mean the same at every site."""
    is_words = bool(mostly_zero[: schema.matrix_width].sum() >= BAG_SHARE * schema.matrix_width)
    kinds = schema.of_kind(Measured).values()
    dates = [isinstance(kind, Time) for kind in kinds for _ in range(kind.width)]
    return torch.tensor([is_words] * schema.matrix_width + dates, dtype=torch.bool)


def _holding(stage: Alignment, reference: Reference, moved: int) -> Alignment:
    held = {name: torch.from_numpy(values) for name, values in vars(reference).items()}
    return replace(stage, reference=held, refills=moved > 0)
