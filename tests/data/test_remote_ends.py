"""`source_site` and `target_site` name the ends of edges that other sites hold."""

from pathlib import Path

import numpy as np
import pytest

from fedgraph.data.layout import Layout
from fedgraph.data.loader import SiteLoader
from fedgraph.data.readers import folders
from fedgraph.data.readers.sources import read_graph
from fedgraph.data.write import write_site

LOG = """source,target,source_site,target_site,amount
1,2,,,1
1,2,North,south,2
2,1,SOUTH,,3
3,2,north,west,4
2,7,south,west,5
"""


@pytest.fixture
def north():
    Path("north").mkdir()
    Path("north/edges.csv").write_text(LOG)
    return Path("north")


def remote_edges(site):
    remote = site.remote
    cells = zip(remote.sources, remote.weights.indices, remote.weights.data, strict=True)
    return {(site.ids[i], remote.sites[remote.homes[j]], remote.ids[j]): w for i, j, w in cells}


@pytest.mark.parametrize("large_from", [2**30, 0])
def test_an_id_is_another_node_at_each_site(north, large_from, monkeypatch):
    monkeypatch.setattr(folders, "LARGE_BYTES", large_from)
    site = read_graph(north, Layout())
    assert (site.ids.tolist(), site.num_edges) == (["1", "2", "3"], 1)
    assert remote_edges(site) == {("1", "south", "2"): 5, ("3", "west", "2"): 4}
    assert "1 edges are left out, since both their ends are at other" in site.account.warnings[0]


def test_dropped_edges_are_counted(north):
    site = read_graph(north, Layout(between_sites="drop"))
    assert site.remote is None and "2 edges to other sites are dropped" in site.account.notes[-1]


def test_a_site_that_its_table_never_names_is_warned_of(north):
    Path("north/edges.csv").write_text("source,target,source_site,target_site\n1,2,east,west\n")
    assert "but never 'north'" in read_graph(north, Layout()).account.warnings[0]


def test_one_table_can_name_the_site_of_every_end(north):
    rows = ["source,target,source_site,target_site", "a,b,x,y", "a,c,x,x", "a,d,x,y"]
    Path("north/edges.csv").write_text("\n".join(rows))
    sites = SiteLoader("north", site_column="source_site").load()
    assert [site.ids.tolist() for site in sites] == [["a", "c"], ["b", "d"]]
    assert remote_edges(sites[1]) == {("b", "x", "a"): 1, ("d", "x", "a"): 1}


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_split_writes_sites_that_read_back_with_their_edges(repeats):
    pairs = np.random.default_rng(0).choice(900, 60, replace=False).repeat(repeats)
    Path("whole").mkdir()
    lines = [f"{pair // 30},{pair % 30}" for pair in pairs]
    Path("whole/edges.csv").write_text("\n".join(["source,target", *lines]))
    for site in SiteLoader("whole", 3, "random").load():
        write_site(Path(site.name), site)
        assert remote_edges(read_graph(Path(site.name), Layout())) == remote_edges(site)
