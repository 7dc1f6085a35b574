"""Repair the numeric columns, drop those that the edges ignore, and scale the rest."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.data.far import CODES
from fedgraph.protocol.needs import CENTRING, SCALING
from fedgraph.steps.columns.edge_weights import CappedWeights
from fedgraph.steps.columns.findings import ColumnFindings
from fedgraph.steps.columns.histograms import (
    ColumnProfile,
    Histogram,
    ValueCounts,
    bin_edges,
    centres_and_units,
    find_sentinels,
    unhashed_width,
)
from fedgraph.steps.columns.links import LinkEvidence, LinkSums
from fedgraph.steps.columns.readings import (
    Kind,
    Reading,
    as_stage,
    dense_readings,
    occurrence_reading,
)
from fedgraph.steps.columns.scaled import Scaling
from fedgraph.steps.columns.scaling import PARTS, ROUNDING, column_scaling, require_features

CHANGES = {Kind.RANKS: "ranks", Kind.TRIMMED: "trimmed"}
# A column is changed only if the edges then explain this much more of it.
MIN_GAIN = 1.05
# Far values are a community if the edges explain this share of who has one.
MIN_COMMUNITY = 0.2
# Columns without evidence are few if there are at most this many for each one with it.
FEW = 3

Findings = defaultdict[str, list[int]]


def propose(
    columns: np.ndarray, dense: np.ndarray, grids: np.ndarray, counted: Tensors, per_site: bool
) -> list[Reading]:
    """The readings worth testing, column by column, from the totals of `ValueCounts`."""
    readings = []
    for index, column in enumerate(columns.tolist()):
        counts, coded, near = (counted[key][index].numpy() for key in ("bins", "coded", "near"))
        sentinels, edges = find_sentinels(counts, coded, near), bin_edges(*grids[index])
        histogram = Histogram(edges, counts).with_values(CODES, coded * ~sentinels)
        plain = Reading(Kind.PLAIN, column, sentinels, edges)
        if dense[index]:
            readings += dense_readings(replace(plain, fill_per_site=per_site), histogram)
        else:
            readings.append(occurrence_reading(plain, histogram))
    return readings


def choose(rows: dict[Kind, int], evidence: LinkEvidence) -> int:
    """The row of the best reading of one column."""
    if len(rows) == 1:
        return next(iter(rows.values()))
    plain, far = rows[Kind.PLAIN], rows.get(Kind.FAR)
    explained, shown = evidence.explained, evidence.linked | evidence.by_site
    if far is not None and shown[far] and explained[far] > MIN_COMMUNITY:
        return plain
    usable = [row for kind, row in rows.items() if kind is not Kind.FAR and shown[row]]
    if not usable:
        # With no word from the edges, only scattered far values are surely a tail.
        return rows[Kind.RANKS] if Kind.TRIMMED in rows and far is None else plain
    return max(usable, key=lambda row: explained[row] * (MIN_GAIN if row == plain else 1))


def reasons_to_drop(
    rows: np.ndarray, dense: np.ndarray, even: np.ndarray, evidence: LinkEvidence
) -> dict[str, np.ndarray]:
    """Masks of the columns to drop, by reason.

    Args:
        rows: The chosen reading of each column.
        dense: Which columns are standardised.
        even: Whether at most nodes' sites each column is flat, and evenly spaced. Shape (c, 2).
        evidence: The evidence on all readings.
    """
    linked, apart = evidence.linked[rows], evidence.site_share[rows] > 0.5
    counters = apart & even[:, 1]
    # Edges that follow no column at all are no reason to prefer one column to another.
    informative = evidence.words_linked or bool((evidence.certain[rows] & ~counters).any())
    counters |= apart & even[:, 0] & ~linked & informative
    # A site can be one community, and then only the sites' means tell.
    unlinked = ~linked & ~evidence.by_site[rows] & informative
    for group in (unlinked & dense, unlinked & ~dense):
        if evidence.jointly_linked(rows[group]):
            unlinked &= ~group
    unlinked &= ~evidence.likely_linked(rows)
    # Opposite communities of a ring have the same neighbours, so no test on edges can find the
    # columns that separate them. Where links join unlike nodes, a few such columns are kept.
    if evidence.deviations[rows[linked], 0].sum() < 0 and unlinked.sum() <= FEW * linked.sum():
        unlinked[:] = False
    others = informative or not counters.all()
    return {"row_number": counters & others, "unlinked": unlinked}


class ColumnWeighing(ServerCallback):
    """Scale as `FeatureScaling` does, after repairing and testing the numeric columns.

    Without a dense column, it gives the same features as `FeatureScaling`, in one exchange.

    Args:
        max_sparse_columns: How many of the most frequent sparse columns to keep.
        max_tested_occurrences: More sparse numeric columns than this are taken for words, and are
            neither repaired nor dropped.
    """

    on_demand = (ColumnProfile(), ValueCounts(), LinkSums())
    provides = (SCALING, CENTRING)

    def __init__(self, max_sparse_columns: int = 2**15, max_tested_occurrences: int = 1024) -> None:
        self.max_sparse_columns = max_sparse_columns
        self.max_tested_occurrences = max_tested_occurrences

    def on_prepare(self, server: Server) -> None:
        per_site, width = server.settings.center_per_site, unhashed_width(server.schema)
        totals = server.exchange(ColumnProfile(), per_site=torch.tensor(per_site))
        middle = totals.pop("middle").numpy()
        totals.setdefault("spread", totals["squares"] - totals["sums"] ** 2 / totals["nodes"])
        constant = (totals["spread"] <= ROUNDING * totals["squares"])[:width].nonzero().flatten()
        found: Findings = defaultdict(list)
        found["constant_per_site" if per_site else "constant"] = constant.tolist()

        scaling = self._scaling(server, totals)
        if (scaling.columns[: scaling.standardised] < width).any():
            scaling = self._scaling(server, self._weigh(server, scaling, totals, middle, found))
        server.state.space = server.state.space.with_stage(CappedWeights()).with_stage(scaling)
        ColumnFindings({text: sorted(columns) for text, columns in found.items() if columns}).write(
            server.state
        )

    def _scaling(self, server: Server, totals: Tensors) -> Scaling:
        scaling = column_scaling(
            **totals,
            schema=server.schema,
            max_sparse_columns=self.max_sparse_columns,
        )
        require_features(scaling)
        return replace(scaling, per_site=server.settings.center_per_site)

    def _tested(self, server: Server, scaling: Scaling) -> np.ndarray:
        """A mask of the kept columns that are tested one by one."""
        columns = scaling.columns.numpy()
        numeric = columns < unhashed_width(server.schema)
        dense = np.arange(len(columns)) < scaling.standardised
        for sparse in (~dense, ~dense & (columns >= server.schema.matrix_width)):
            if (numeric & sparse).sum() <= self.max_tested_occurrences:
                return numeric & (dense | sparse)
        return numeric & dense

    def _weigh(
        self, server: Server, scaling: Scaling, totals: Tensors, middle: np.ndarray, found: Findings
    ) -> Tensors:
        """Add the repairs to the feature space, and return the totals of the repaired columns."""
        per_site, tested = scaling.per_site, self._tested(server, scaling)
        columns, dense = scaling.columns.numpy()[tested], tested.nonzero()[0] < scaling.standardised
        grids = centres_and_units(totals, middle, columns)
        counted = server.exchange(
            ValueCounts(), columns=torch.from_numpy(columns), grids=torch.from_numpy(grids)
        )
        readings = propose(columns, dense, grids, counted, per_site)
        stage, grid_of = as_stage(readings), dict(zip(columns.tolist(), grids, strict=True))
        units = [
            grid_of[reading.column] if reading.levels is None else (0.0, 1.0)
            for reading in readings
        ]
        words = scaling.columns[torch.from_numpy(~tested)]
        sums = server.exchange(
            LinkSums(), **vars(stage), grids=torch.from_numpy(np.array(units)), words=words
        )

        evidence = LinkEvidence.from_totals(sums, per_site)
        options: dict[int, dict[Kind, int]] = defaultdict(dict)
        for row, reading in enumerate(readings):
            options[reading.column][reading.kind] = row
        rows = np.array([choose(offered, evidence) for offered in options.values()])
        even = (counted["even"] > totals["nodes"] / 2).numpy()
        kept, totals = np.ones(len(columns), bool), {k: v.clone() for k, v in totals.items()}
        for reason, dropped in reasons_to_drop(rows, dense, even, evidence).items():
            found[reason] = columns[dropped].tolist()
            totals["spread"][found[reason]] = 0
            kept &= ~dropped

        if not per_site:
            sums["spread"] = sums["squares"] - sums["sums"] ** 2 / sums["nodes"]
        repaired = []
        for row, is_dense, is_kept in zip(rows.tolist(), dense, kept, strict=True):
            # Of a dropped column, only a sentinel is still worth the user's attention.
            reading = readings[row] if is_kept else replace(readings[row], kind=Kind.PLAIN)
            findings = describe(reading, is_dense)
            for finding in findings:
                found[finding].append(reading.column)
            if findings and is_kept:
                repaired.append(row)
        # A site may have answered only one of the exchanges.
        coverage = totals["nodes"] / sums["nodes"]
        for key in (*PARTS, "spread"):
            totals[key][stage.repaired[repaired]] = sums[key][repaired] * coverage
        if repaired:
            server.state.space = server.state.space.with_stage(stage.select(repaired))
        return totals


def describe(reading: Reading, dense: bool) -> list[str]:
    """What a reading changes, as findings."""
    findings = [f"sentinel {code:.0f}" for code in CODES[reading.sentinels]]
    if reading.kind is not Kind.PLAIN:
        findings.append(CHANGES[reading.kind] if dense else "amounts")
    return findings
