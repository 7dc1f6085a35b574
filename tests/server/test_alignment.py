"""Sites that measure differently are moved, and sites that hold other communities are not."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from fedgraph.data import FederatedGraphs
from fedgraph.data.graph import to_matrix
from fedgraph.data.site_data import SiteData
from fedgraph.nn import FilterEncoder
from fedgraph.results.adjustments import site_shifts
from fedgraph.run.method import CPU, Method
from fedgraph.run.simulation import Simulation
from fedgraph.server import SiteAlignment
from fedgraph.steps.align.groups import separate_groups
from fedgraph.steps.align.pattern import Pattern
from tests.helpers import command, fit, rows_of, shared, summary_of, with_columns, write_sites

MEANS = 20 + np.array(
    [[0, 0, 0, 0, 0, 0], [7, 1, 0, 2, 0, 0], [1, 8, 3, 0, 0, 0], [3, 2, 9, 5, 0, 0]], float
)


def drawn(name, communities, seed, means=MEANS, size=50):
    labels = np.repeat(communities, size)
    x = means[labels] + np.random.default_rng(seed).standard_normal((len(labels), means.shape[1]))
    none = sp.csr_array((len(x), len(x)), dtype=np.float32)
    classes = [str(k) for k in range(len(means))]
    return SiteData(name, np.arange(len(x)), none, x.astype("f4"), labels=labels, classes=classes)


def alike(count=3, seed=0, communities=(0, 1, 2, 3)):
    return [drawn(f"s{k}", communities, [seed, k]) for k in range(count)]


def changed(site, factors=1, offsets=0):
    return replace(site, matrix=(site.matrix * factors + offsets).astype("f4"))


def aligned(sites, **settings):
    """Each site's rows after the step alone, what it says of them, and the exchanges."""
    method = Method(FilterEncoder(2), [], [SiteAlignment()], torch.optim.SGD, **settings)
    server, members = method.make_server(), [*map(method.make_site, sites)]
    server.connect(Simulation(members, sorted(site.name for site in sites), CPU))
    method.agreement.on_prepare(server)
    before = server.state.exchanges
    method.callbacks[1].on_prepare(server)
    prepared = [site.prepare(server.broadcast("")) for site in members]
    rows = [sp.csr_array(to_matrix(graph.raw.x)).toarray() for graph in prepared]
    shifts = {s["site"]: s for graph in prepared for s in site_shifts(graph, {}, True)}
    return rows, shifts, server.state.exchanges - before


def moved(shifts):
    return {name for name, shift in shifts.items() if shift["moved"]}


def test_a_pattern_has_the_means_and_the_pooled_deviations_of_a_plain_loop():
    rng = np.random.default_rng(0)
    values, groups = rng.normal(5, 2, (60, 3)), rng.integers(3, size=60)
    values[rng.random(values.shape) < 0.2] = np.nan
    pattern = Pattern.of(values, groups, 3)
    for column in range(3):
        parts = [values[groups == group, column] for group in range(3)]
        parts = [part[~np.isnan(part)] for part in parts]
        scatter = sum(((part - part.mean()) ** 2).sum() for part in parts)
        assert pattern.means[:, column] == pytest.approx([part.mean() for part in parts])
        assert pattern.noise[column] ** 2 == pytest.approx(scatter / sum(len(p) - 1 for p in parts))


@pytest.mark.parametrize("draw", ["standard_normal", "standard_exponential", "random"])
def test_one_cloud_of_any_shape_is_one_group(draw):
    points = getattr(np.random.default_rng(0), draw)((600, 4))
    assert not separate_groups(points, 5).any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("factor", "offset"), [(1, 6), (2.2046, 0), (1.8, 32), (0.001, 0)])
def test_another_unit_in_one_column_is_undone_and_named(factor, offset, seed):
    sites, column = alike(seed=seed), np.arange(6) == seed
    other = changed(sites[1], np.where(column, factor, 1), offset * column)
    rows, shifts, exchanges = aligned([sites[0], other, sites[2]])
    assert list(shifts) == ["s1"] and shifts["s1"]["num_columns"] == 1 and exchanges <= 6
    assert shifts["s1"]["columns"][0]["factor"] == pytest.approx(1 / factor, rel=0.15)
    assert np.abs(rows[1] - sites[1].matrix).mean(0)[seed] < 0.4
    assert np.array_equal(rows[1][:, ~column], sites[1].matrix[:, ~column])
    assert np.array_equal(rows[0], sites[0].matrix)


@pytest.mark.parametrize(
    "holdings",
    [
        [(0, 1, 2, 3)] * 3,
        [(0, 1), (2, 3)],
        [(0,), (1,), (2,), (3,)],
        [(0, 1, 2), (3,)],
        [(0, 1, 2), (0, 1), (1, 3)],
    ],
)
def test_sites_that_hold_other_communities_stay_as_they_are(holdings):
    sites = [drawn(f"s{k}", held, k) for k, held in enumerate(holdings)]
    rows, shifts, _ = aligned(sites)
    assert all(np.array_equal(x, site.matrix) for x, site in zip(rows, sites, strict=True))
    others = [{c for j, held in enumerate(holdings) if j != k for c in held} for k in range(4)]
    alone = {f"s{k}" for k, held in enumerate(holdings) if not others[k] & set(held)}
    assert set(shifts) == alone and all("cannot settle" in s["sentence"] for s in shifts.values())


def test_the_older_half_of_graded_groups_is_not_moved_onto_the_younger():
    means = 20 + np.outer(np.arange(4), np.full(3, 5.0))
    assert not moved(aligned([drawn("a", (0, 1), 0, means), drawn("b", (2, 3), 1, means)])[1])


def test_a_site_that_began_later_is_not_taken_for_another_unit_or_called_apart():
    rng, sites = np.random.default_rng(0), []
    for name, first, size in (("old", 1990, 300), ("young", 2008, 150)):
        site = drawn(name, (0, 1, 2), first, size=size // 3)
        words = np.array(["oak fern moss", "tide reef kelp", "dune mesa rock"])[site.labels]
        years = rng.integers(first, 2020, size)
        sites.append(with_columns(replace(site, matrix=None), year=years, words=words))
    assert not moved(aligned(sites)[1])
    summary = fit(sites, rounds=1).summary
    assert not summary.alignment


def test_dates_and_a_handful_of_values_are_never_moved():
    def table(site, first_day, rare):
        days = np.datetime64(first_day) + (30 * site.matrix[:, 0]).astype(int)
        cells = {f"f{k}": site.matrix[:, k] for k in range(1, 6)}
        rare = np.pad(np.linspace(*rare).astype(str), (0, 200 - rare[2]), constant_values="")
        return with_columns(replace(site, matrix=None), day=days.astype(str), rare=rare, **cells)

    *usual, other = alike()
    sites = [table(site, "2020-01-01", (100, 200, 40)) for site in usual]
    assert not moved(aligned([*sites, table(other, "2023-01-01", (10, 20, 12))])[1])


def test_continents_are_not_laid_on_each_other():
    files = {"nodes_file": "airports.csv.gz", "edges_file": "routes.csv.gz"}
    source = str(shared("logs/openflights", "data"))
    data = FederatedGraphs(source, **files, drop_unknown_nodes=True, site_column="region")
    assert not moved(aligned(list(data.load()))[1])


def test_a_shift_that_differs_by_community_goes_and_a_community_of_ones_own_stays():
    rng = np.random.default_rng(0)
    means = 10 + 1.5 * rng.standard_normal((4, 80))
    bent = means + 2 * rng.standard_normal(80) + 0.5 * rng.standard_normal((4, 80))
    sites = [drawn("a", (0, 1, 2), 1, means, 80), drawn("b", (0, 1, 2, 3), 2, bent, 40)]
    rows, shifts, _ = aligned(sites)
    assert moved(shifts) == {"b"} and "differs by community" in shifts["b"]["sentence"]
    found = rows[1].reshape(4, 40, 80).mean(1)
    assert np.linalg.norm(found[:3] - means[:3], axis=1).max() < 2
    assert np.linalg.norm(found[3] - means[:3], axis=1).min() > 12


@pytest.mark.parametrize("sizes", [(50, 50), (150, 150), (50, 150)])
def test_sites_of_one_community_each_join_their_part_of_a_mixed_site(sizes):
    means = np.pad([[0.0], [14.0]], ((0, 0), (0, 9))) + 5
    single = [drawn(name, (k,), k, means, sizes[k]) for k, name in enumerate("ab")]
    mixed = changed(drawn("c", (0, 1), 2, means), offsets=4 * (np.arange(10) == 1))
    *rows, both = aligned([*single, mixed])[0]
    found = np.array([part.mean(0) for part in rows])
    assert found == pytest.approx(both.reshape(2, 50, 10).mean(1), abs=0.7)


def test_zeros_sentinels_and_empty_cells_keep_their_meaning():
    sites, rng = alike(), np.random.default_rng(0)
    tables = []
    for site, factor in zip(sites, (1, 2.2, 1), strict=True):
        weight = site.matrix[:, 0].astype(float) * factor
        weight[:4], cells = -999, {f"f{k}": site.matrix[:, k] for k in range(1, 6)}
        weight = np.where(np.arange(200) % 50 == 9, "", weight.astype(str))
        spent = rng.gamma(9, size=200) * (np.arange(200) >= 140)
        tables.append(with_columns(replace(site, matrix=None), a=weight, b=spent, **cells))
    rows, shifts, _ = aligned(tables)
    assert [column["column"] for column in shifts["s1"]["columns"]] == ["a"]
    assert (rows[1][:4, 0] == -999).all() and (rows[1][:, 1] == 0).mean() > 0.6
    assert rows[1][9::50, 0] == pytest.approx(MEANS[:, 0], abs=0.5)


def test_the_order_of_rows_and_the_names_of_sites_change_no_correction():
    sites = alike(2)
    sites[0] = changed(sites[0], offsets=np.array([9, 0, 0, 0, 0, 0]))
    rows, order = aligned(sites)[0], np.random.default_rng(0).permutation(200)
    turned = [site.subgraph(name, order) for site, name in zip(sites, "ba", strict=True)]
    for found, expected in zip(aligned(turned)[0], rows, strict=True):
        assert found == pytest.approx(expected[order], abs=1e-4)


def test_the_step_needs_only_totals_and_gives_way_to_centring():
    sites = alike()
    sites[2] = changed(sites[2], 1000)
    assert moved(aligned(sites, secure_aggregation=True)[1]) == {"s2"}
    assert aligned(sites, center_per_site=True)[1:] == ({}, 0)


@pytest.mark.parametrize("weighted", [False, True])
def test_words_cost_one_exchange(weighted):
    matrices = [(site.matrix > 23) * site.matrix**weighted for site in alike()]
    words = [replace(s, matrix=sp.csr_array(x)) for s, x in zip(alike(), matrices, strict=True)]
    assert aligned(words)[1:] == ({}, 1)


def test_a_late_site_and_a_refresh_survive_another_unit_and_foreign_data_still_warns():
    pounds, quick = np.array([2.2, 1, 1, 1, 1, 1]), "--trainer.max_epochs=1"
    sites = alike()
    first = command("fit", "--data.source", write_sites(Path("first"), sites), quick)
    assert summary_of(first)["num_clusters"] == 4 and not summary_of(first)["alignment"]
    saved, ids = first / "checkpoints/last.ckpt", rows_of(first / "assignments.csv")

    late = write_sites(Path("late"), [changed(drawn("late", (0, 1, 2, 3), 9), pounds)])
    run = command("predict", "--ckpt_path", saved, "--data.source", late)
    assert [r["cluster"] for r in rows_of(run / "assignments.csv")] == [
        r["cluster"] for r in ids[:200]
    ]
    assert not summary_of(run)["warnings"]
    assert "&#39;f0&#39; times 0.45" in (run / "report.html").read_text()

    strange = 20 + 6 * np.random.default_rng(3).standard_normal((4, 6))
    foreign = write_sites(Path("foreign"), [drawn("foreign", (0, 1, 2, 3), 9, strange)])
    summary = summary_of(command("predict", "--ckpt_path", saved, "--data.source", foreign))
    assert "does not fit" in summary["warnings"][0] and not summary["moved_sites"]

    later = write_sites(Path("later"), [changed(site, pounds) for site in sites])
    run = command("fit", "--warm_start", saved, "--data.source", later, quick)
    assert [r["cluster"] for r in rows_of(run / "assignments.csv")] == [r["cluster"] for r in ids]
    said = [shift["sentence"] for shift in summary_of(run)["alignment"]]
    assert len(said) == 3 and all("earlier run" in s and "'f0' times 0.45" in s for s in said)


@pytest.mark.processes
@pytest.mark.parametrize(
    ("folder", "case", "count", "least"),
    [
        ("cases", "one-column-offset", 4, 0.9),
        ("cases", "kg-and-lb", 4, 0.9),
        ("cases", "one-community-each", 2, 0.95),
        ("cases", "own-community", 3, 0.95),
        ("cases", "own-community-shifted", 3, 0.95),
        ("data", "mixology_cells", 5, 0.9),
    ],
)
def test_sites_that_were_not_made_for_this_test(folder, case, count, least):
    summary = summary_of(command("fit", "--data.source", shared(f"sites/{case}", folder)))
    assert summary["num_clusters"] == count and summary["scores"]["pooled/ari"] > least
