"""What the default method makes of awkward graphs and sites."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from fedgraph.data.module import FederatedGraphs
from fedgraph.data.planted import planted_graph
from fedgraph.errors import FedGraphError
from tests.helpers import clusters_of, fit, planted_sites, shared, toy_sites, warned

NO_STRUCTURE, FOLLOW_SITES = "No community structure", "follow the sites"


def test_labels_change_the_scores_and_never_the_assignments():
    sites, rng = toy_sites(), np.random.default_rng(0)
    variants = [
        sites,
        [site.without_labels() for site in sites],
        [replace(site, labels=rng.permutation(site.labels)) for site in sites],
        [replace(site, labels=np.where(np.arange(60) % 2, site.labels, -1)) for site in sites],
    ]
    true, absent, shuffled, half = outcomes = [fit(variant) for variant in variants]
    assert all(clusters_of(outcome) == clusters_of(true) for outcome in outcomes)
    assert true.summary.scores["pooled/acc"] == half.summary.scores["pooled/acc"] == 1
    assert shuffled.summary.scores["pooled/acc"] < 0.5
    assert absent.summary.scores.keys() == {"modularity", "conductance"}
    assert true.summary.warnings == []


@pytest.mark.parametrize("config", ["default", "paper/cora"])
def test_isolated_nodes_zero_rows_and_sites_with_no_edges_or_two_nodes(config):
    first, second, third = toy_sites()
    first.matrix[0] = 0
    apart = sp.diags_array((np.arange(60) > 1).astype(np.float32))
    first = replace(first, adjacency=sp.csr_array(apart @ first.adjacency @ apart))
    pair = third.subgraph("two", [0, third.adjacency.indices[0]])
    sites = [first, replace(second, adjacency=sp.csr_array((60, 60))), third, pair]
    outcome = fit(sites, config=config, min_group_size=2, local_steps=2)
    assert not warned(outcome, "left out")
    assert np.isfinite(list(outcome.summary.history[-1].values())).all()
    assert [len(own) for own in clusters_of(outcome)] == [60, 60, 60, 2]
    used = {cluster for own in clusters_of(outcome) for cluster in own}
    assert used == set(range(outcome.summary.num_clusters))


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
@pytest.mark.parametrize("count", [2, 5, 12, 30])
def test_the_planted_count_is_found_at_any_scale(count, scale):
    sites = planted_sites(3, max(100, 20 * count), count, features=32, noise=0.7)
    outcome = fit([replace(site, matrix=site.matrix * scale) for site in sites], rounds=1)
    assert outcome.summary.num_clusters == count
    assert outcome.summary.scores["pooled/nmi"] > 0.97 and not outcome.summary.warnings


@pytest.mark.parametrize("num_clients", [1, 10])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_random_graph_is_said_to_have_no_structure(sparse, num_clients, monkeypatch):
    graph, rng = planted_graph(300, homophily=0, degree=6), np.random.default_rng(0)
    x = sp.csr_array(rng.random((300, 500)) < 0.03) if sparse else rng.standard_normal((300, 16))
    graph = replace(graph, matrix=x.astype(np.float32))
    monkeypatch.setattr("fedgraph.data.loader.read_source", lambda *_: graph)
    assert warned(fit(FederatedGraphs(num_clients=num_clients).load(), rounds=1), NO_STRUCTURE)


def test_a_real_graph_gets_no_warning_and_confidence_predicts_accuracy():
    sites = FederatedGraphs(str(shared("graphs/cora.npz"))).load()
    outcome = fit(sites, rounds=5)
    assert outcome.summary.warnings == [] and outcome.summary.scores["pooled/nmi"] > 0.48
    labels = torch.from_numpy(np.concatenate([site.labels for site in sites]))
    clusters = torch.cat([own.clusters for own in outcome.assignments])
    majority = torch.stack([labels[clusters == c].mode().values for c in clusters.unique()])
    order = torch.cat([own.confidence for own in outcome.assignments]).argsort()
    by_quarter = [
        float(part.float().mean()) for part in (majority[clusters] == labels)[order].chunk(4)
    ]
    assert by_quarter == sorted(by_quarter) and by_quarter[-1] > by_quarter[0] + 0.25


def test_site_offsets_are_cured_by_the_default_and_by_centring():
    rng, sites = np.random.default_rng(0), planted_sites(5, 120, 4, features=32, noise=1.5)
    offsets = rng.normal(0, 2, (5, 32)).astype(np.float32)
    sites = [replace(s, matrix=s.matrix + offset) for s, offset in zip(sites, offsets, strict=True)]
    for result in (fit(sites), fit(sites, center_per_site=True)):
        assert result.summary.num_clusters == 4 and not result.summary.warnings
        assert result.summary.scores["pooled/nmi"] > 0.95
    unaligned = fit(sites, config="default-0.1")
    assert warned(unaligned, FOLLOW_SITES) and not warned(unaligned, "center_per_site")


def test_the_count_can_be_given_or_bounded():
    sites = planted_sites(3, 240, 12, features=32, noise=0.7)
    capped = fit(sites, rounds=1, max_clusters=6)
    assert capped.summary.num_clusters <= 6 and warned(capped, "held down by its bound")
    given = fit(sites, rounds=1, num_clusters=7)
    assert given.summary.num_clusters == 7 and not given.summary.warnings
    assert fit(sites, rounds=1, min_clusters=14).summary.num_clusters >= 14


def test_communities_that_are_single_points_get_no_warning():
    outcome = fit(planted_sites(3, 60, 3, noise=0.001, degree=30), rounds=1)
    assert outcome.summary.num_clusters == 3 and not outcome.summary.warnings


def test_a_hundred_clients():
    outcome = fit(planted_sites(100, 24, 3, degree=6), rounds=1, max_clusters=6, local_steps=1)
    assert outcome.summary.num_clusters == 3 and outcome.summary.scores["pooled/nmi"] > 0.97


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda site: replace(site, matrix=np.ones((60, 2), np.float32)), "the same value"),
        (lambda site: site.subgraph(site.name, range(3)), "min_group_size"),
    ],
)
def test_data_with_nothing_to_go_on_is_refused(change, words):
    with pytest.raises(FedGraphError, match=words):
        fit([change(site) for site in toy_sites()])


def test_without_edges_the_features_give_the_first_default_its_count():
    sites = [replace(site, adjacency=sp.csr_array((60, 60))) for site in toy_sites()]
    assert fit(sites, rounds=0, config="default-0.1").summary.num_clusters == 3
