"""Blurred numbers: several nodes share each, and none is far from where it was."""

import numpy as np
import pytest
import scipy.sparse as sp

from fedgraph.data.blur import blurred, blurred_values
from fedgraph.data.columns.column import Column
from fedgraph.data.far import without_far
from fedgraph.data.logs.blur import blurred_events
from fedgraph.data.logs.events import Events
from fedgraph.data.logs.times import Times
from fedgraph.data.schema import describe
from fedgraph.data.site_data import SiteData


def random_table(rng):
    size = rng.integers(5, 120)
    columns = [
        rng.normal(size=size),
        rng.integers(rng.integers(2, 40), size=size),
        rng.lognormal(0, 5, size) * (rng.random(size) < 0.5),
        np.where(rng.random(size) < 0.3, np.nan, rng.integers(9, size=size) ** 3),
    ]
    return np.column_stack(columns).astype(np.float32)


@pytest.mark.parametrize("seed", range(40))
def test_every_number_is_shared_and_common_ones_stay(seed):
    rng = np.random.default_rng(seed)
    x, least = random_table(rng), int(rng.integers(2, 8))
    result, order = blurred(x, least), rng.permutation(len(x))
    assert np.array_equal(np.isnan(x), np.isnan(result))
    assert np.array_equal(blurred(x[order], least), result[order], equal_nan=True)
    for before, after in zip(x.T, result.T, strict=True):
        before, after = before[~np.isnan(before)], after[~np.isnan(before)]
        ordered = np.sort(before)
        for old, new in zip(before, after, strict=True):
            assert (after == new).sum() >= min(least, len(after))
            assert new == old or (before == old).sum() < least
            assert ((ordered > min(old, new)) & (ordered < max(old, new))).sum() < 3 * least


def test_a_sparse_matrix_keeps_its_zeros():
    rng = np.random.default_rng(0)
    x = (rng.uniform(1, 2, (80, 6)) * (rng.random((80, 6)) < 0.3)).astype(np.float32)
    expected = np.nan_to_num(blurred(np.where(x, x, np.nan), 5))
    assert np.array_equal(blurred(sp.csr_array(x), 5).toarray(), expected)


@pytest.mark.parametrize("outliers", [1, 2, 3, 4])
def test_nothing_depends_on_how_far_out_a_few_numbers_lie(outliers):
    values = np.random.default_rng(0).normal(50, 10, 900)
    results = [
        blurred_values(np.r_[values, far * np.arange(1, outliers + 1)], 5) for far in (1e3, 1e9)
    ]
    assert np.array_equal(*results) and results[0].max() <= values.max()


@pytest.mark.parametrize("size", [12, 3000])
@pytest.mark.parametrize("outliers", [0, 1, 4, 5])
def test_only_a_few_far_numbers_are_replaced(size, outliers):
    x = np.random.default_rng(0).normal(size=(size, 3))
    x[:outliers, 0], x[0, 1], x[1, 1] = 1e6, -999, np.nan
    x[:, 2] = np.arange(size) == 3
    expected = x.copy()
    if outliers < 5:
        expected[:outliers, 0] = np.median(x[outliers:, 0])
    assert np.array_equal(without_far(x, 5), expected, equal_nan=True)
    assert (without_far(x, 5) is x) == (outliers in (0, 5))


def test_a_logs_huge_amount_busy_node_and_far_time_are_capped():
    rng = np.random.default_rng(0)
    sources, targets = rng.integers(1, 50, size=(2, 1000))
    sources[:400], amounts, days = 0, rng.uniform(1, 9, 1000), np.arange(1000.0)
    amounts[-1], days[-1] = 1e9, 1e6
    events = Events(
        50, sources, targets, np.ones(1000), amounts, Times(days, np.arange(1000), True)
    )
    found = blurred_events(events, 5)
    assert found.amounts.max() <= 9 and found.times.values.max() < 1000
    assert found.counts[:400].sum() <= np.sort(np.bincount(sources))[-5] + 1e-3


@pytest.mark.parametrize(
    ("unit", "holders", "withhold_below", "sent"),
    [
        ("quillwort", 1, 0, ""),
        ("kg", 4, 0, ""),
        ("kg", 5, 0, "kg"),
        ("kg", 7, 8, ""),
        ("%", 1, 5, "%"),
    ],
)
def test_a_unit_is_sent_only_if_enough_nodes_have_it(unit, holders, withhold_below, sent):
    cells = [f"{20 + row % 9} {unit * (row < holders)}".strip() for row in range(30)]
    columns = {"age": Column.of("age", cells, "here")}
    site = SiteData(
        "a", np.arange(30), sp.csr_array((30, 30)), columns=columns, withhold_below=withhold_below
    )
    kind = describe(site, 8).kinds["age"]
    assert kind.unit == sent and bool(kind.remarks(columns["age"])) == (not sent)
    assert kind.numbers(columns["age"])[columns["age"].codes[0]] == 20
