"""Graphs that have no features."""

from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from fedgraph.data.planted import planted_graph
from fedgraph.data.remote import Cut
from fedgraph.data.votes import ECHO, members, spread_of, voted_groups
from fedgraph.data.write import write_site
from fedgraph.steps.bare.rule import best_groups, within_families
from tests.helpers import (
    assert_same_assignments,
    bare_graph,
    clusters_of,
    command,
    dealt,
    fit,
    refusal,
    rows_of,
    shared,
    summary_of,
    warned,
)


def modularity(adjacency, groups):
    parts = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    return nx.community.modularity(nx.from_scipy_sparse_array(adjacency), parts)


def test_a_node_moves_where_it_adds_most_to_modularity():
    adjacency, groups = bare_graph(24).adjacency, np.random.default_rng(0).integers(4, size=24)
    degrees, links = adjacency.sum(1), adjacency @ members(groups, 4)
    unit = 1 / degrees.sum()
    best = best_groups(links, groups, degrees, np.bincount(groups, degrees) * unit, unit)
    for node in range(24):
        after = {
            group: modularity(adjacency, np.where(np.arange(24) == node, group, groups))
            for group in links[[node]].indices
        }
        assert after[best[node]] == pytest.approx(max(after.values()))


def test_each_digit_of_a_vote_follows_the_neighbours_less_the_echo():
    rng, edges = np.random.default_rng(0), bare_graph(24).adjacency
    edges.data = rng.uniform(1, 3, edges.nnz).astype(np.float32)
    (groups, earlier), volumes = rng.integers(-1, 8, size=(2, 24)), rng.uniform(1, 9, 8)
    expected = np.zeros(24, int)
    for digit in (1, 2, 4):
        sign = {group: 1 if group & digit else -1 for group in range(8)}
        mean = np.average(list(sign.values()), weights=volumes)
        for node, weights in enumerate(edges.toarray()):
            votes = sum(
                w * (sign[g] - mean) for w, g in zip(weights, groups, strict=True) if g >= 0
            )
            echo = ECHO * np.linalg.norm(weights) * sign.get(earlier[node], 0)
            expected[node] += digit * (votes > echo)
    found = voted_groups(edges, spread_of(edges), groups, earlier, volumes)
    assert found.tolist() == expected.tolist()


def test_a_node_keeps_to_its_family_unless_it_has_none():
    links = within_families(sp.csr_array(np.ones((3, 4))), np.array([0, 3, -1]), np.arange(4) // 2)
    assert links.toarray().tolist() == [[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]]


def test_large_communities_of_a_sparse_graph_are_found():
    # Louvain's method on the whole of this graph reaches an NMI of about 0.3.
    graph = replace(planted_graph(10_000, 5, 0, 10, 0.6), matrix=None)
    assert fit(dealt(graph, 2)).summary.scores["pooled/nmi"] > 0.8


def test_communities_are_named_after_their_best_connected_members():
    graph = bare_graph()
    lonely = sp.diags_array((np.arange(120) >= 3).astype(np.float32))
    graph = replace(graph, adjacency=sp.csr_array(lonely @ graph.adjacency @ lonely))
    outcome = fit(dealt(graph))
    found, clusters = np.concatenate(clusters_of(outcome)), outcome.summary.clusters
    assert len(set(zip(found[3:], graph.labels[3:], strict=True))) == 3
    assert found[:3].tolist() == [3, 3, 3] and clusters[3]["name"] == "isolated nodes"
    first = clusters[0]["name"].removeprefix("around ").split(", ")[0]
    assert graph.degrees[graph.ids == first] == graph.degrees[found == 0].max()
    assert outcome.summary.exchanges <= 55 and not outcome.summary.warnings


@pytest.mark.parametrize("count", [2, 5])
def test_a_given_count_is_kept(count):
    assert fit(dealt(bare_graph()), num_clusters=count).summary.num_clusters == count


@pytest.mark.processes
def test_many_large_communities_stay_apart():
    graph = replace(planted_graph(9000, 30, 2, 14, 0.8), matrix=None)
    summary = fit(dealt(graph, 2)).summary
    assert summary.num_clusters == 30 and summary.scores["pooled/nmi"] > 0.98


def test_a_random_graph_is_warned_of():
    graph = replace(planted_graph(300, 1, degree=10, seed=0), matrix=None)
    assert warned(fit([graph]), "about what a random graph with these degrees has")


def test_predict_places_new_nodes_and_a_refresh_keeps_the_ids():
    graph = bare_graph(150)
    write_site(Path("before"), graph.subgraph("before", np.arange(120)))
    write_site(Path("after"), graph)
    run = command("fit", "--data.source=before", "--data.split=random", "--data.num_clients=3")
    given, rows = run / "checkpoints/last.ckpt", rows_of(run / "assignments.csv")
    ids = {int(row["node"][-4:]) % 3: row["cluster"] for row in rows}
    assert_same_assignments(
        rows_of(command("test", "--ckpt_path", given) / "assignments.csv"), rows
    )
    for arguments in (("predict", "--ckpt_path"), ("fit", "--warm_start")):
        found = rows_of(command(*arguments, given, "--data.source=after") / "assignments.csv")
        assert [row["cluster"] for row in found] == [ids[int(r["node"][-4:]) % 3] for r in found]
    write_site(Path("others"), replace(graph, ids=np.arange(150)))
    assert "none of these nodes" in refusal("predict", "--ckpt_path", given, "--data.source=others")


def test_nodes_at_a_site_that_is_too_small_are_warned_of():
    graph = bare_graph(80)
    parts = {"a": np.arange(38), "b": np.arange(38, 77), "c": np.arange(77, 80)}
    cut = Cut(graph.adjacency, graph.ids, None, parts)
    outcome = fit([replace(graph.subgraph(k, parts[k]), remote=cut.edges_of(k)) for k in parts])
    assert warned(outcome, "ties 3 of the nodes") and clusters_of(outcome)[2] == [3, 3, 3]
    assert outcome.summary.between_sites["unanswered"] == graph.adjacency[77:, :77].nnz


def test_a_method_that_needs_features_says_so():
    write_site(Path("bare"), bare_graph())
    assert "needs some" in refusal(
        "fit", "-c", "kfed", "--data.source=bare", "--data.num_clients=1"
    )


def test_communities_with_two_or_three_nodes_at_each_site():
    flags = ("--data.split=random", "--data.num_clients=4")
    run = command("fit", "--data.source", shared("featureless/football"), *flags)
    assert summary_of(run)["scores"]["modularity"] > 0.585
