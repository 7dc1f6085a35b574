import numpy as np
import pytest

from fedgraph.data.loader import SiteLoader, spread
from fedgraph.data.matrices import undirected
from fedgraph.data.perturb import Perturbation, perturb
from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.npz import write_npz
from fedgraph.data.splits import balance, cut_share, split_nodes
from fedgraph.errors import FedGraphError
from tests.helpers import refusal, shared

GRAPH = planted_graph(600, circle_size=15)


@pytest.mark.parametrize("num_clients", [2, 10, 100])
@pytest.mark.parametrize("method", ["louvain", "votes", "metis", "random"])
def test_disjoint_splits_are_seeded_partitions(method, num_clients):
    parts, again = (split_nodes(GRAPH.adjacency, num_clients, method, seed=3) for _ in range(2))
    assert len(parts) == num_clients and sorted(np.concatenate(parts)) == list(range(600))
    assert all(np.array_equal(*pair) for pair in zip(parts, again, strict=True))


def test_balancing_on_a_worked_example():
    # The quota is 6 and the cap 5: 0-7 is cut into 0-4 and 5-7, which waits behind the others.
    communities = [np.arange(0, 8), np.arange(8, 11), np.arange(11, 12)]
    parts = balance(communities, num_clients=2, slack=1)
    assert [sorted(part) for part in parts] == [[0, 1, 2, 3, 4, 11], [5, 6, 7, 8, 9, 10]]


def test_overlapping_clients_are_halves_of_a_metis_part():
    parts = split_nodes(GRAPH.adjacency, 10, "metis_overlapping", seed=0)
    wholes = split_nodes(GRAPH.adjacency, 2, "metis", seed=0)
    for index, part in enumerate(parts):
        assert set(part) < set(wholes[index // 5]) and len(part) == len(wholes[index // 5]) // 2
    edges = zip(*GRAPH.adjacency.nonzero(), strict=True)
    held = [any(u in part and v in part for part in map(set, parts)) for u, v in edges]
    assert cut_share(GRAPH.adjacency, parts) == pytest.approx(1 - np.mean(held))
    with pytest.raises(FedGraphError, match="multiple of 5"):
        split_nodes(GRAPH.adjacency, 7, "metis_overlapping", seed=0)


def test_louvain_cuts_cora_as_published():
    data = SiteLoader(str(shared("graphs/cora.npz")))
    assert len(data.load()) == 10 and data.cut_share == pytest.approx(0.16, abs=0.04)


def test_twelve_nodes_in_ten_clients_are_refused(tmp_path):
    write_npz(tmp_path / "g.npz", planted_graph(12, 2))
    assert "too few to split into 10" in refusal("fit", "--data.source", "g.npz")


def test_each_process_loads_only_its_share(toy_folder):
    assert spread([{"a": 9, "b": 5, "c": 4, "d": 1}] * 2) == [["a", "d"], ["b", "c"]]
    assert spread([{"a": 9, "b": 5}, {"c": 4}]) == [["a", "b"], ["c"]]
    loaded = [SiteLoader(str(toy_folder)).load(rank, lambda work: work() * 4) for rank in range(4)]
    assert [len(sites) for sites in loaded] == [1, 1, 1, 0]


def test_direction_repeats_and_self_loops_give_the_same_graph():
    once = undirected(np.array([0, 1]), np.array([1, 2]), 4, np.array([2.0, 3.0]))
    ends = np.array([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 1, 3]])
    messy = undirected(*ends, 4, np.array([2.0, 2, 3, 3, 1, 9]))
    assert np.array_equal(once.toarray(), messy.toarray()) and once[2, 1] == 3
    assert np.array_equal(undirected(*ends, 4).toarray(), once.toarray() > 0)


@pytest.mark.parametrize(
    "kind", ["feature_noise", "edge_noise", "feature_sparsity", "edge_sparsity"]
)
def test_a_perturbation_changes_its_share_of_its_own_part(kind):
    x, adjacency = perturb(GRAPH.matrix, GRAPH.adjacency, Perturbation(**{kind: 0.3}), seed=0)
    changed = (
        np.mean(x != GRAPH.matrix),
        1 - (adjacency * GRAPH.adjacency).nnz / GRAPH.adjacency.nnz,
    )
    expected = (0.3, 0) if kind.startswith("feature") else (0, 0.3)
    assert changed == pytest.approx(expected, abs=0.03)
    left = np.mean(x != 0) * adjacency.nnz / GRAPH.adjacency.nnz
    assert left == pytest.approx(0.7 if kind.endswith("sparsity") else 1, abs=0.03)


def test_a_graph_with_many_edges_is_split_by_votes_along_its_communities(tmp_path, monkeypatch):
    graph = planted_graph(4000, 4, 1, homophily=0.95)
    write_npz(tmp_path / "graph.npz", graph)
    monkeypatch.setattr("fedgraph.data.splits.MOST_LOUVAIN_EDGES", graph.num_edges - 1)
    for given, used in {None: "votes", "louvain": "louvain"}.items():
        data = SiteLoader(str(tmp_path / "graph.npz"), 4, given)
        data.load()
        assert f"the {used} split" in data.describe_split()
        assert data.cut_share < 0.2  # At random it is 0.75.
