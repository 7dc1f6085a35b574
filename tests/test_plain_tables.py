"""Small made-up inputs whose right answer is plain to see."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from fedgraph.data.features import build_features, pooled_schema
from fedgraph.data.graph import undirected
from fedgraph.methods.networks import GCNEncoder
from fedgraph.nn import Encoder
from fedgraph.steps.columns.edge_weights import HEAVIEST, weight_cap
from tests.helpers import (
    build,
    clusters_of,
    command,
    fit,
    randn,
    shared,
    summary_of,
    toy_sites,
    warned,
    with_columns,
)
from tests.server.test_alignment import drawn
from tools.planted import block_site, block_sites, categories, rare_tags
from tools.stability import overlaps


def count_and_ari(outcome):
    return outcome.summary.num_clusters, pytest.approx(
        outcome.summary.scores["pooled/ari"], abs=0.05
    )


def as_columns(site, matrix):
    cells = np.where(np.isnan(matrix), "", matrix.astype(str))
    return with_columns(replace(site, matrix=None), **{f"f{k}": c for k, c in enumerate(cells.T)})


@pytest.mark.parametrize("link", [0.9, 0])
@pytest.mark.parametrize("columns", [1, 3])
def test_groups_that_differ_only_in_amount_are_told_apart(columns, link):
    ages = np.array([[20.0], [35], [50], [65]]).repeat(columns, 1)
    assert count_and_ari(fit(block_sites([60] * 4, link=link, centres=ages, noise=2))) == (4, 1)


@pytest.mark.parametrize("blobs", [2, 3])
def test_blobs_that_are_linked_to_their_nearest_neighbours(blobs):
    sites = []
    for site in block_sites([80] * blobs, centres=8 * np.eye(4)[:blobs]):
        links = kneighbors_graph(site.matrix, 10).tocoo()
        sites.append(replace(site, adjacency=undirected(links.row, links.col, site.num_nodes)))
    assert count_and_ari(fit(sites)) == (blobs, 1)


def test_the_anchors_grow_for_many_communities():
    outcome = fit(block_sites([16] * 70, noise=0.7), rounds=1)
    assert count_and_ari(outcome) == (70, 1) and not outcome.summary.warnings


def test_groups_within_groups_are_both_levels():
    centres = 2 * np.eye(3).repeat(4, 0).repeat(8, 1) + 0.6 * randn(12, 24).numpy()
    levels = fit(block_sites([25] * 12, centres=centres, noise=0.4)).summary.levels
    assert {3, 12} <= {level["clusters"] for level in levels}


def test_an_empty_cell_is_the_same_at_every_site_and_makes_no_cluster():
    sites = block_sites([60] * 4, centres=2 * randn(4, 8).numpy())
    sites[1].matrix[:, :5] = sites[0].matrix[0, 0] = np.nan
    sites = [as_columns(site, site.matrix) for site in sites]
    first, second = (build_features(site, pooled_schema(sites, 8)) for site in sites[:2])
    assert first[0, 0] == second[0, 0]
    count, ari = count_and_ari(fit(sites))
    assert count == 4 and ari.expected > 0.9


def test_a_site_that_lacks_most_categories_is_no_cluster():
    count, ari = count_and_ari(fit(list(categories(0, [0.8] * 4, empty=3)), rounds=15))
    assert count == 4 and ari.expected > 0.85


def test_a_mostly_empty_column_of_noise_leaves_the_clusters_as_they_are():
    sites, rng = list(categories(0, telling=[0.9])), np.random.default_rng(0)
    ages = np.where(rng.random((3, 600)) < 0.85, "", rng.integers(20, 70, (3, 600)).astype(str))
    aged = [with_columns(site, age=cells) for site, cells in zip(sites, ages, strict=True)]
    without, with_it = (np.ravel(clusters_of(fit(given))) for given in (sites, aged))
    assert len(set(with_it)) == 4 and adjusted_rand_score(without, with_it) > 0.9


def test_rare_tags_that_say_nothing_make_no_cluster():
    assert count_and_ari(fit(list(rare_tags(0)), rounds=15)) == (3, 1)


@pytest.mark.parametrize("words", [False, True])
def test_the_order_of_rows_columns_and_sites_changes_nothing(words):
    sites, rng = block_sites([50] * 6, link=0.5, noise=4), np.random.default_rng(0)
    if words:
        topics = rng.random((6, 200)) ** 4
        counts = (rng.random((300, 200)) < 0.05 + 0.1 * topics[site.labels] for site in sites)
        sites = [
            replace(site, matrix=sp.csr_array(x, dtype=np.float32))
            for site, x in zip(sites, counts, strict=True)
        ]
    rows, columns = rng.permutation(300), rng.permutation(sites[0].matrix_width)
    shuffled = [
        replace(site, matrix=site.matrix[:, columns]).subgraph(name, rows)
        for site, name in zip(sites, "zyx", strict=True)
    ]
    first, second = (np.array(clusters_of(fit(given))) for given in (sites, shuffled))
    assert adjusted_rand_score(first[::-1, rows].ravel(), second.ravel()) > 0.99


def test_stability_is_near_that_of_real_refits_where_borders_are_vague():
    sites = block_sites([40] * 8, link=0.5, noise=4.5)
    first, *others = (fit(sites, 3, {"seed_everything": seed}) for seed in range(4))
    clusters = [pd.Series(np.ravel(clusters_of(one))) for one in (first, *others)]
    real = np.mean([overlaps(clusters[0], other) for other in clusters[1:]])
    assert real < 0.85 and first.summary.stability == pytest.approx(real, abs=0.15)


def test_one_huge_weight_is_capped_and_named():
    sites = block_sites([60] * 4, noise=3)
    heavy = sp.lil_array(sites[0].adjacency)
    heavy[0, 1] = heavy[1, 0] = 1e9
    summary = fit([replace(sites[0], adjacency=sp.csr_array(heavy)), *sites[1:]]).summary
    assert (summary.num_clusters, summary.filter["links"], summary.warnings) == (4, "alike", [])
    assert any("capped: 1." in note for note in summary.notes)


def test_the_cap_is_a_multiple_of_the_capped_weights_mean():
    weights = (4 * randn(1000)).exp()
    cap = weight_cap(weights)
    assert cap == pytest.approx(HEAVIEST * float(weights.clamp(max=cap).mean()), rel=0.02)


@pytest.mark.parametrize("config", ["default", "default-0.1"])
def test_structure_that_lies_only_in_the_weights_is_seen(config):
    sites = []
    for site in block_sites([40] * 3, link=0, noise=2):
        edges = site.adjacency.tocoo()
        edges.data = np.where(site.labels[edges.row] == site.labels[edges.col], 10, 1).astype("f")
        sites.append(replace(site, adjacency=edges.tocsr()))
    summary = fit(sites, config=config).summary
    assert (summary.num_clusters, summary.warnings) == (3, [])


def test_sites_that_are_drawn_alike_are_not_said_to_be_followed():
    sites = [block_site(name, [20] * 6, link=0, noise=0.3) for name in "abcd"]
    assert not warned(fit(sites), "follow the sites")


def test_a_count_at_its_bound_is_not_said_to_be_held_down_if_none_above_is_better():
    summary = fit(toy_sites(), max_clusters=3).summary
    assert (summary.num_clusters, summary.warnings) == (3, [])


def test_another_encoder_does_not_inherit_the_defaults_rate():
    def optimizer(**model):
        made = build(**model).method.make_client(8, 0).optimizer
        return type(made).__name__, made.defaults["lr"]

    assert optimizer() == ("SGD", 2.2) and optimizer(encoder=GCNEncoder())[0] == "Adam"
    assert optimizer(encoder=GCNEncoder(), optimizer={"init_args": {"lr": 0.1}}) == ("SGD", 0.1)


class Blind(Encoder):
    width = 4

    def build(self, in_channels):
        self.weight = torch.nn.Parameter(torch.randn(in_channels, 4))

    def forward(self, graph, nodes=None):
        h = 1 + 1e-4 * (graph.x @ self.weight).tanh()
        return h if nodes is None else h[nodes]


def test_a_collapse_is_named_and_the_count_is_not_said_to_be_given():
    outcome = fit(toy_sites(), rounds=1, encoder=Blind())
    assert warned(outcome, "collapsed") and "given" not in outcome.summary.count_reason


def test_empty_cells_make_no_groups_in_a_table_that_has_none():
    rng = np.random.default_rng(0)
    sites = [drawn(f"s{k}", [0], k, np.zeros((1, 3)), 300) for k in range(3)]
    for site in sites:
        site.matrix[rng.random(site.matrix.shape) < 0.1] = np.nan
    assert fit([as_columns(site, site.matrix) for site in sites]).summary.num_clusters == 1


@pytest.mark.processes
def test_empty_cells_do_not_hide_two_conditions_in_a_few_samples():
    summary = summary_of(command("fit", "--data.source", shared("sites/ecoli_5labs")))
    assert summary["num_clusters"] == 2 and summary["scores"]["pooled/ari"] > 0.9
