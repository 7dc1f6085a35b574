"""What the default chooses from the data: the filter, the count and the hierarchy."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import adjusted_rand_score
from torch.testing import assert_close

from fedgraph import FederatedClustering
from fedgraph.data.graph import undirected
from fedgraph.data.module import FederatedGraphs
from fedgraph.nn import MixingEncoder
from fedgraph.steps.filter.choice import telling_first, what_links_say
from fedgraph.steps.filter.edge_moments import Covariances, edge_moments
from fedgraph.steps.levels.links import PRIOR_WEIGHT, Groups
from tests.helpers import (
    build,
    clusters_of,
    command,
    fit,
    randn,
    refusal,
    rows_of,
    shared,
    small_graph,
    summary_of,
    train,
    warned,
    write_sites,
)
from tools.planted import block_site, block_sites


def found(sites, rounds=3, **model):
    summary = fit(sites, rounds, max_clusters=16, **model).summary
    return summary.num_clusters, summary.scores["pooled/nmi"], summary


def test_edge_moments_match_loops_over_edges_and_paths():
    graph = small_graph(weighted=True)
    z, weights = graph.x, graph.adjacency.to_dense()
    linked, two_hops, around = (torch.zeros(5, 5) for _ in range(3))
    for i, row in enumerate(weights):
        for j in row.nonzero().flatten():
            linked += row[j] * z[i].outer(z[j])
            for k in row.nonzero().flatten():
                path = row[j] * row[k] / row.sum() * z[j].outer(z[k])
                around, two_hops = around + path, two_hops + path * (j != k)
    expected = {"own": z.T @ z, "linked": linked, "two_hops": two_hops, "around": around}
    assert_close(edge_moments(z, graph.adjacency, graph.degree), expected, atol=1e-4, rtol=1e-4)


def test_link_ratios_compare_the_weight_between_groups_with_that_inside_them():
    links = (randn(10, 10).abs() + randn(10, 10).abs().T).double()
    first, second = (links[k::2, k::2].sum() + PRIOR_WEIGHT for k in (0, 1))
    found = Groups(torch.arange(10) % 2, links).link_ratios()[0, 1]
    assert_close(found, links[::2, 1::2].sum() / (first * second).sqrt())


def test_a_nodes_features_and_the_constant_are_mixed_in_for_clustering_and_not_for_the_losses():
    graph, encoder = replace(small_graph(), channels={"smoothed": randn(12, 5)}), MixingEncoder(5)
    encoder.build(5)
    encoder.own_weight.data.fill_(2)
    encoder.constant.data.fill_(3)
    unit = torch.nn.functional.normalize
    assert_close(encoder.train()(graph), unit(graph.smoothed))
    assert_close(encoder.eval()(graph), unit(graph.smoothed + 2 * graph.x + 3 * torch.eye(5)[-1]))


@pytest.mark.parametrize("sizes", [[700, 200, 70, 30], [500, 250, 120, 60, 40, 20, 10]])
def test_communities_of_very_unequal_size_are_all_found(sizes):
    count, nmi, summary = found(block_sites(sizes))
    assert count == len(sizes) and nmi > 0.95 and not summary.warnings
    assert sorted(summary.cluster_sizes) == pytest.approx([3 * n for n in sizes[::-1]], rel=0.1)


def test_thirty_nodes_at_one_small_site_are_a_community():
    sites = [*block_sites([200] * 4 + [0]), block_site("small", [10] * 4 + [30])]
    count, _, summary = found(sites)
    own = summary.site_sizes["small"]
    assert count == 5 and summary.cluster_sizes[np.argmax(own)] == max(own) == 30


def test_communities_that_link_in_a_ring_and_never_within():
    count, nmi, summary = found(block_sites([100] * 4, link=1, step=1, noise=1.3))
    assert (count, summary.filter["links"], summary.warnings) == (4, "unlike", [])
    assert nmi > 0.9


def test_neighbours_tell_two_weak_communities_that_link_only_to_each_other():
    count, nmi, _ = found(block_sites([200] * 2, link=1, step=1, noise=4))
    assert count == 2 and nmi > 0.8  # The features alone give about 0.3.


@pytest.mark.parametrize("edges", ["random", "none"])
def test_when_the_edges_say_nothing_the_features_give_the_count(edges):
    sites = block_sites([60] * 5, link=0)
    if edges == "none":
        sites = [
            replace(site, adjacency=sp.csr_array((300, 300), dtype=np.float32)) for site in sites
        ]
    outcome = fit(sites, max_clusters=16)
    assert outcome.summary.num_clusters == 5 and outcome.summary.scores["pooled/nmi"] > 0.95
    if edges == "random":
        assert outcome.summary.rounds == 0 and warned(outcome, "features alone")
    else:  # The nodes are linked to their nearest neighbours.
        assert outcome.summary.filter["made_edges"] and not outcome.summary.warnings


@pytest.mark.parametrize("correlated", [False, True])
def test_one_community_is_an_answer(correlated):
    mixing = randn(32, 32).numpy() * np.geomspace(1, 0.1, 32, dtype=np.float32)[:, None]
    sites = [replace(s, matrix=s.matrix @ mixing) if correlated else s for s in block_sites([300])]
    count, _, summary = found(sites)
    assert count == 1 and "one community" in summary.warnings[0]
    assert found(sites, min_clusters=3)[0] >= 3


@pytest.mark.processes
def test_the_weight_of_own_features_is_high_on_blogcatalog_and_nil_in_a_block_model():
    sites = FederatedGraphs(str(shared("graphs/blogcatalog.npz"))).load()
    federation = train(build(num_clusters=6), sites, rounds=1)
    assert float(federation.state.weights["encoder.own_weight"]) > 0.8
    assert found(block_sites([300] * 4, noise=3), rounds=0)[2].filter["stand_in"] > 0.9


def test_wisconsin_is_clustered_on_its_features():
    outcome = fit(FederatedGraphs(str(shared("graphs/wisconsin.npz")), num_clients=1).load())
    assert outcome.summary.scores["pooled/nmi"] > 0.3 and warned(outcome, "features alone")


def test_leading_directions_without_signal_give_way_to_those_with_it():
    variances, chance = torch.linspace(2, 1, 20), torch.linspace(2, 1, 20)
    axes, others = torch.eye(20), {"nodes": 1e9, "edges": 1e9}
    for excess, first in ((0.0, 18), (0.1, 0)):
        chance[18], chance[0] = 0.5, 2 - 2 * excess
        found = Covariances(*[variances.diag()] * 4, chance.diag(), **others)
        assert int(telling_first(found, axes)[:, 0].argmax()) == first


def test_the_levels_nest_and_any_can_be_taken_without_a_new_fit():
    # Six communities in three families, whose members are alike and link more.
    centres = 1.2 * randn(3, 16).numpy().repeat(2, 0) + randn(6, 16, seed=1).numpy()
    sites = block_sites([60] * 6, centres=centres, noise=0.6)
    for site in sites:
        sources, targets = np.random.default_rng(0).integers(360, size=(2, 1200))
        kin = site.labels[sources] // 2 == site.labels[targets] // 2
        vars(site)["adjacency"] = sp.csr_array(
            site.adjacency.maximum(undirected(sources[kin], targets[kin], 360))
        )
    folder = write_sites(Path("sites"), sites)
    run = command(
        "fit", "--data.source", folder, "--trainer.max_epochs=2", "--model.max_clusters=12"
    )
    rows, summary = rows_of(run / "hierarchy.csv"), summary_of(run)
    counts, columns = [level["clusters"] for level in summary["levels"]], list(rows[0])[2:]
    families, main = counts.index(3) + 1, counts.index(6) + 1
    assert summary["level"] == main and columns == [f"level_{k + 1}" for k in range(len(counts))]
    assert [row[f"level_{main}"] for row in rows] == [
        row["cluster"] for row in rows_of(run / "assignments.csv")
    ]
    coarse = [int(row[f"level_{families}"]) for row in rows]
    assert adjusted_rand_score(np.concatenate([s.labels for s in sites]) // 2, coarse) > 0.98
    assert len({tuple(row[column] for column in columns[:main]) for row in rows}) == 6
    assert "<h2>Levels</h2>" in (run / "report.html").read_text()

    checkpoint = run / "checkpoints/last.ckpt"
    taken = command("predict", "--ckpt_path", checkpoint, f"--level={families}")
    assert rows_of(taken / "hierarchy.csv") == rows and summary_of(taken)["num_clusters"] == 3
    assert [int(row["cluster"]) for row in rows_of(taken / "assignments.csv")] == coarse
    assert f"from 1 to {len(counts)}" in refusal("predict", "--ckpt_path", checkpoint, "--level=9")
    model = FederatedClustering.load(checkpoint)
    assert np.concatenate(list(model.predict(folder, level=families).values())).tolist() == coarse
    assert model.predict_levels(folder)["a"].shape == (360, len(counts))


def test_a_real_graph_has_finer_levels_that_nest():
    outcome = fit(FederatedGraphs(str(shared("graphs/cora.npz"))).load(), max_clusters=12)
    levels, main = torch.cat([own.levels for own in outcome.assignments]), outcome.summary.level
    assert 1 < main < levels.shape[1]
    assert levels[:, main - 1].tolist() == [c for own in clusters_of(outcome) for c in own]
    for finer in range(1, levels.shape[1]):
        assert len(levels[:, : finer + 1].unique(dim=0)) == len(levels[:, finer].unique())


@pytest.mark.parametrize(("edges", "links"), [(1_000, "silent"), (25_000, "alike")])
def test_much_likeness_counts_even_if_the_main_direction_shows_none(edges, links):
    variances, linked = torch.tensor([4.0, 2.0]).diag(), torch.tensor([0.0, 1.0]).diag()
    leading = Covariances(variances, linked, linked, linked, variances / 9, 5000, edges)
    assert what_links_say(leading, stand_in=0.2) == links
