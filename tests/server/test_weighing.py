"""Repairing numeric columns, and dropping those that the edges ignore."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import norm, rankdata

from fedgraph.core.space import FeatureSpace
from fedgraph.data.graph import Graph, to_matrix, to_tensor, undirected
from fedgraph.deploy.digits import decode, encode
from fedgraph.run.collect import collect
from fedgraph.server import ColumnFindings
from fedgraph.steps.columns.histograms import middle_sums
from fedgraph.steps.columns.links import Links, LinkSums
from fedgraph.steps.columns.repair import Repair
from fedgraph.steps.columns.scaled import Scaling
from tests.helpers import as_table, build, planted_sites, small_graph, train, with_columns

GOOD = list(range(8))


def sites_with(change=lambda x, rng, site: x, seed=1):
    rng, sites = np.random.default_rng(seed), planted_sites(3, 300, 4, seed=seed)
    return [
        replace(site, matrix=np.asarray(change(site.matrix, rng, index), np.float32))
        for index, site in enumerate(sites)
    ]


def beside(columns):
    return lambda x, rng, site: np.column_stack([x, columns(rng, site)])


def overwritten(value, share, offset=0):
    return lambda x, rng, _: np.where(rng.random(x.shape) < share, value, x + offset)


def relinked(sites, partner):
    """The same nodes, each linked to random ones of the community that `partner` gives."""
    rng, sources = np.random.default_rng(0), np.arange(1200) % 300
    targets = (4 * rng.integers(75, size=1200) + partner(sources % 4, rng) % 4 for _ in sites)
    return [
        replace(site, adjacency=undirected(sources, own, 300))
        for site, own in zip(sites, targets, strict=True)
    ]


def set_up(sites, config="default", **model):
    return train(build(config, max_clusters=8, **model), sites, rounds=0)


def found(federation):
    return ColumnFindings.read(federation.state).found


def scaled(federation):
    return np.vstack([site.scaled.x.to_dense().numpy() for site in federation.sites])


@pytest.mark.parametrize(
    ("change", "phrase", "columns"),
    [
        (beside(lambda rng, _: rng.normal(size=(300, 500))), "unlinked", range(8, 508)),
        (beside(lambda rng, _: rng.random((300, 200)) < 0.3), "unlinked", range(8, 208)),
        (beside(lambda _, site: 1000 * site + np.arange(300)), "row_number", [8]),
        (beside(lambda *_: np.full(300, 7)), "constant", [8]),
        (overwritten(-999, 0.02), "sentinel -999", GOOD),
        (overwritten(9999, 0.1, offset=2000), "sentinel 9999", GOOD),
        (overwritten(-1, 0.05, offset=10), "sentinel -1", GOOD),
        (overwritten(1e9, 0.03), "trimmed", GOOD),
        (lambda x, *_: np.exp(2 * x), "ranks", GOOD),
    ],
)
def test_damage_is_undone_and_named(change, phrase, columns):
    federation = train(build(max_clusters=8), sites_with(change), rounds=1)
    summary = collect(federation).summary
    assert summary.num_clusters == 4 and summary.scores["pooled/nmi"] > 0.95
    named = set(found(federation)[phrase])
    assert named <= set(columns) and len(named) >= (0.5 if phrase == "ranks" else 0.99) * len(
        columns
    )


def test_a_sites_few_far_numbers_misplace_no_node():
    summary = collect(train(build(max_clusters=8), sites_with(overwritten(1e9, 0.01)), 1)).summary
    assert summary.num_clusters == 4 and summary.scores["pooled/nmi"] > 0.95
    assert sum("lie far from all others" in note for note in summary.notes) == 3


@pytest.mark.parametrize("change", [lambda x, *_: x, lambda x, *_: (x - 1).clip(min=0) * (x < 1.2)])
def test_clean_columns_and_words_are_scaled_as_in_the_first_release(change):
    sites = sites_with(change)
    assert np.array_equal(scaled(set_up(sites)), scaled(set_up(sites, "default-0.1")))


def test_ranks_are_those_of_the_pooled_column_and_new_extremes_are_clamped():
    sites = sites_with(lambda x, *_: np.exp(3 * x))
    repair = set_up(sites).state.space.find(Repair)
    x = np.vstack([site.matrix for site in sites])
    assert len(repair.repaired) >= 4
    for column, values in zip(repair.repaired, repair.values(x), strict=True):
        assert np.abs(values - norm.ppf((rankdata(x[:, column]) - 0.5) / 900)).mean() < 0.1
    for values in repair.values(np.float32([[-1e30] * 8, [1e30] * 8])):
        assert values == pytest.approx(norm.ppf([0.5 / 900, 1 - 0.5 / 900]), rel=1e-5)


def test_a_repair_is_the_same_for_sparse_features_and_after_a_checkpoint():
    sites = sites_with(overwritten(-999, 0.05))
    space, x = set_up(sites).state.space, sites[0].matrix.copy()
    repair = FeatureSpace.from_plain(space.to_plain()).find(Repair).select([5, 2])
    pooled = np.ma.masked_equal(np.vstack([site.matrix for site in sites]), -999)
    expected = x.copy()
    expected[:, [2, 5]] = np.where(x == -999, pooled.mean(0), x)[:, [2, 5]]
    for matrix in (x, sp.csr_array(x)):
        graph = repair.apply(Graph(to_tensor(matrix), to_tensor(sites[0].adjacency)))
        assert graph.x.to_dense().numpy() == pytest.approx(expected, abs=0.05)
    assert np.array_equal(x, sites[0].matrix)


def test_link_sums_and_their_variance_match_explicit_pairs_and_shuffles():
    adjacency = to_matrix(small_graph(60, num_edges=200, weighted=True).adjacency)
    scale = np.diag(adjacency.sum(1).clip(min=1e-9) ** -0.5)
    step = scale @ adjacency.toarray() @ scale
    rng, links = np.random.default_rng(0), Links(adjacency)
    x = rng.normal(size=60)
    x = (x - x.mean()) / x.std(ddof=1)
    shuffles = rng.permuted(np.tile(x, (20000, 1)), axis=1)
    variances = links.null_variance(rng.standard_normal)
    for hop, pairs in enumerate([step, step @ step * (1 - np.eye(60))]):
        null = ((shuffles @ pairs) * shuffles).sum(1)
        assert links.excess(x[:, None])[hop].sum() == pytest.approx(
            x @ pairs @ x - null.mean(), abs=0.1
        )
        assert variances[hop] == pytest.approx(null.var(), rel=0.2)


def around(centres, noise_columns):
    """Sites whose first columns have the given mean in each community."""
    means = np.pad(np.transpose(centres), [(0, 0), (0, noise_columns)])[np.arange(300) % 4]
    return sites_with(lambda x, rng, _: rng.normal(means, 0.3))


def test_unlike_neighbours_and_alike_second_neighbours_are_evidence():
    # Communities link in pairs, so the second column has no correlation across one hop.
    sites = relinked(around([[1, -1, 1, -1], [1, 0, -1, 0]], 10), lambda own, _: own ^ 1)
    assert found(set_up(sites)) == {"unlinked": list(range(2, 12))}


def test_a_ring_keeps_the_columns_that_separate_its_opposite_communities():
    sites = around([[1, -1, 1, -1], [1, 0, -1, 0], [0, 1, 0, -1]], 0)
    assert not found(set_up(relinked(sites, lambda own, rng: own + rng.choice([-1, 1], len(own)))))


def test_edges_that_follow_no_column_drop_none():
    sites = sites_with(beside(lambda rng, _: rng.random((300, 300)) < 0.005))
    federation = set_up(relinked(sites, lambda own, rng: rng.integers(4, size=len(own))))
    assert "unlinked" not in found(federation)


def test_sites_that_are_one_community_keep_the_columns_that_tell_them_apart():
    def change(x, rng, site):
        return np.column_stack([x[:, :1], rng.normal(3 * np.eye(3, 4)[site], 1, (300, 4))])

    # These sites' shifts are alike for all their communities, which the default would align.
    steps = [
        step for step in build().config["model"]["server"] if "Align" not in step["class_path"]
    ]
    assert found(set_up(sites_with(change), server=steps)) == {"unlinked": [4]}


@pytest.mark.parametrize("column", [0, 8])
def test_a_small_community_that_lies_far_out_is_left_as_it_is(column):
    sites = sites_with(beside(lambda rng, site: rng.normal(size=300) * (column == 8)))
    sites[0].matrix[:9, column] += 15
    edges = sites[0].adjacency.toarray()
    edges[:9], edges[:, :9] = 0, 0
    edges[:9, :9] = 1 - np.eye(9)
    sites[0] = replace(sites[0], adjacency=sp.csr_array(edges))
    assert np.array_equal(scaled(set_up(sites)), scaled(set_up(sites, "default-0.1")))


@pytest.mark.parametrize("per_site", [False, True])
def test_a_mixed_table_with_a_tiny_site_and_one_without_edges(per_site):
    rng, sites = np.random.default_rng(0), []
    for site in map(as_table, sites_with(lambda x, rng, _: rng.normal(size=(300, 1)))):
        numbers = {
            "paid": (site.labels == 0) * np.exp(rng.normal(8, 2, 300)),
            "vip": np.where(rng.random(300) < 0.02, -999.0, site.labels == 1),
        }
        texts = {"kind": np.array(["a", "b", "c", "d"], object)[site.labels]}
        sites.append(with_columns(site, **numbers, **texts))
    sites[1] = replace(sites[1], adjacency=sp.csr_array((300, 300), dtype=np.float32))
    federation = set_up([*sites, sites[0].subgraph("tiny", np.arange(5))], center_per_site=per_site)
    assert found(federation) == {"unlinked": [0], "amounts": [1], "sentinel -999": [2]}
    assert federation.state.space.find(Scaling).columns[:2].tolist() == [1, 2]
    summary = collect(federation).summary
    assert summary.num_clusters == 4 and summary.scores["pooled/nmi"] > 0.9
    assert not any("left out" in warning for warning in summary.warnings)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_sums_survive_secure_aggregation_in_any_unit(unit, monkeypatch):
    sites = sites_with(
        lambda x, rng, _: unit * np.column_stack([np.exp(2 * x), rng.normal(size=300)])
    )
    plain, compute = found(set_up(sites)), LinkSums.compute

    def through_digits(*args):
        reply = compute(*args)
        digits = encode({"sums": reply}, ["sums"])
        return decode(digits, {"sums": {k: tuple(v.shape) for k, v in reply.items()}}, ["sums"])[
            "sums"
        ]

    monkeypatch.setattr(LinkSums, "compute", through_digits)
    assert found(set_up(sites, secure_aggregation=True)) == plain and plain["unlinked"] == [8]


def test_the_middle_half_of_each_column_leaves_out_the_codes():
    columns = np.array([[5.0, 1, -999, 3, 2, 4, -1, 8], [7, 6, 5, 4, 3, 2, 1, 0]])
    expected = [[4, 2 + 3 + 4 + 5, 4 + 9 + 16 + 25]] * 2
    assert middle_sums(columns).T.tolist() == expected
