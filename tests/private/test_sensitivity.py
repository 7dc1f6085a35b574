"""Remove each node of small graphs: no statistic may move by more than it states."""

import itertools

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from fedgraph.data.declared import declared_schema, read_alone
from fedgraph.data.features import build_features
from fedgraph.data.schema import describe
from fedgraph.data.site_data import SiteData
from fedgraph.methods.private import PrivateClustering
from fedgraph.privacy.method.rows import raw_features, scaled_rows
from fedgraph.privacy.method.statistics import SCALING, NoisyPowerStep, matching_table
from tests.private.sites import BOUNDS, hub_graph, random_request, table_site

SIZE = 8
# In each column, the first cell would decide how the others are read.
AWKWARD = {
    "gaps": ("numeric", ["900", "", "1", "2.000", "", "NA", "5", "7"]),
    "tags": ("tags", ["a;b", "c,d", "e", "", "c", "d", "a", "c,e"]),
    "land": ("categorical", ["DE", "x", *["NA"] * 6]),
    "code": ("categorical", ["7", "007", "007", "x", "y", "7", "07", "z"]),
    "sure": ("boolean", ["yes", "no", "", "no", "no", "yes", "", "no"]),
    "day": ("time-dmy", ["13/01/2020", *["01/02/2020", "03/01/2020"] * 3, ""]),
    "pair": ("vector", ["[1, 2]", "", "[3, 9]", "[0, 0]", "[1, 1]", "", "[2, 2]", "[-8, 1]"]),
}
AWKWARD_BOUNDS = {"gaps": [0, 10], "day": ["2020-01-01", "2020-12-31"], "pair": [-3, 3]}


def without_each_node(kind, rng):
    """A site, then that site without each node, each read from its own cells. And the bounds."""
    adjacency, x = hub_graph(SIZE, rng), rng.standard_normal((SIZE, 5)).astype(np.float32)
    x[0] *= 1e30
    x[1] = 0
    everyone = np.arange(SIZE)
    for nodes in [everyone, *(np.delete(everyone, node) for node in everyone)]:
        edges, rows = adjacency[nodes][:, nodes], x[nodes]
        if kind == "table":
            cells = {name: (k, [values[i] for i in nodes]) for name, (k, values) in AWKWARD.items()}
            yield table_site(cells, edges), AWKWARD_BOUNDS
        elif kind == "dense":
            yield SiteData("site", nodes, edges, rows), BOUNDS
        else:
            yield SiteData("site", nodes, edges, sp.csr_array(rows * (rows > 0))), {}


@pytest.mark.parametrize("kind", ["dense", "sparse", "table"])
def test_no_node_moves_a_statistic_by_more_than_its_sensitivity(kind):
    rng, largest = np.random.default_rng(0), {}
    for size in (1.0, 0.01, 1e30):
        given = list(without_each_node(kind, rng))
        sites = [read_alone(site) for site, _ in given]
        schema, *others = (declared_schema(site, given[0][1], 8) for site in sites)
        assert all(other == schema for other in others)
        for statistic in PrivateClustering.on_demand:
            request = random_request(statistic, schema.width, rng, size)
            arrays = {key: value.double().numpy() for key, value in request.items()}
            whole, *parts = (
                np.concatenate(
                    [value.ravel() for value in statistic.exact(site, schema, arrays).values()]
                )
                for site in sites
            )
            moved = np.linalg.norm(whole - parts, axis=1).max() / statistic.sensitivity(request)
            assert moved <= 1 + 1e-12, statistic.name
            largest[statistic.name] = max(largest.get(statistic.name, 0), moved)
    assert min(largest.values()) > 0.3  # Or the test would prove nothing.


def test_the_usual_reading_would_let_one_node_change_the_others_rows():
    (whole, _), (rest, _), *_ = without_each_node("table", np.random.default_rng(0))
    schema = declared_schema(read_alone(whole), AWKWARD_BOUNDS, 64)
    alone = [raw_features(read_alone(site), schema).toarray() for site in (whole, rest)]
    assert np.array_equal(alone[0][1:], alone[1], equal_nan=True)
    for name in ("tags", "land"):
        sites = [table_site({name: AWKWARD[name]}, whole.adjacency)]
        sites.append(table_site({name: (AWKWARD[name][0], AWKWARD[name][1][1:])}, rest.adjacency))
        usual = [build_features(site, describe(site, 64)).toarray() for site in sites]
        assert not np.array_equal(usual[0][1:], usual[1]), name


def test_the_table_holds_the_largest_matchings_that_networkx_finds():
    rng = np.random.default_rng(1)
    for _ in range(5):
        adjacency, cells = hub_graph(30, rng), rng.integers(3, size=30)
        edges, expected = list(zip(*adjacency.nonzero(), strict=True)), np.zeros((4, 4))
        for a, b in itertools.combinations_with_replacement(range(3), 2):
            cover = nx.Graph([((u, 0), (v, 1)) for u, v in edges if (cells[u], cells[v]) == (a, b)])
            expected[a, b] = len(nx.max_weight_matching(cover)) / (2 if a == b else 1)
        assert np.array_equal(matching_table(adjacency, cells, 4), expected)


def test_a_node_moves_only_its_own_cells_matchings_and_a_hub_moves_them_all():
    rng = np.random.default_rng(2)
    for size in range(5, 25, 2):
        adjacency, cells = hub_graph(size, rng), rng.integers(3, size=size)
        whole = matching_table(adjacency, cells, 3)
        for node in range(size):
            rest = np.delete(np.arange(size), node)
            change = whole - matching_table(adjacency[rest][:, rest], cells[rest], 3)
            home = np.arange(3) == cells[node]
            assert ((change >= 0) & (change <= np.triu(home | home[:, None]))).all()
    star = sp.csr_array(nx.to_scipy_sparse_array(nx.star_graph(1000)))
    assert np.linalg.norm(matching_table(star, np.arange(1001) % 16, 16)) == 4


def test_the_power_step_is_its_equation_as_a_loop():
    rng = np.random.default_rng(3)
    site, bounds = next(without_each_node("dense", rng))
    schema, step = declared_schema(site, bounds, 8), NoisyPowerStep(0.1)
    request = {key: value.numpy() for key, value in random_request(step, 5, rng, 0.3).items()}
    expected = 0
    for row in scaled_rows(site.matrix, **{key: request[key] for key in SCALING}).toarray():
        u = (row - request["mean"]) / np.linalg.norm(row - request["mean"])
        expected += np.outer(u, u @ request["basis"]) / np.linalg.norm(u @ request["basis"])
    assert np.allclose(step.exact(site, schema, request)["product"], expected)
