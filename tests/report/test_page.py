"""What `report.html` holds."""

import json
import os
import re
import subprocess
import sys
from html import escape

import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from fedgraph.results.report.hierarchy import hierarchy_tables
from fedgraph.results.report.layout import lay_out
from fedgraph.results.result import Result, Summary
from tests.helpers import ROOT, fit, toy_sites
from tests.report.pages import MARKUP, blobs, made_up, written


def parts(path):
    """The page without its scripts, and the data of its figures."""
    page, _, scripts = path.read_text().partition('<script type="application/json" id="data">')
    return page, json.loads(scripts.partition("</script>")[0], parse_constant=pytest.fail)


def site_counts(page):
    """The cells of the table of sites, row by row."""
    table = re.search(r'<section id="sites".*?</section>', page, re.DOTALL)[0]
    return [int(count.replace(",", "")) for count in re.findall(r">([\d,]+)</td>", table)]


def test_the_answer_comes_first_and_the_curves_last():
    page, _ = parts(written(made_up()))
    order = ["Mind this.", "<h1>3 communities", "+25%", "It merged.", "It was named."]
    sections = "map profiles novel hierarchy links flows timeline sites labels losses"
    order += [f'<section id="{name}"' for name in sections.split()]
    assert sorted(order, key=page.index) == order
    assert "kind = trial" in page and "<td>61 y</td><td>40 y</td>" in page


def test_tables_and_links_follow_the_clusters_when_these_are_sorted_by_size():
    result = made_up(count=3, sites=2)
    for cluster, size in zip(result.summary.clusters, (3, 30, 10), strict=True):
        cluster["size"] = size
    result.summary.site_sizes = {"a": [1, 10, 4], "b": [2, 20, 6]}
    result.summary.links = [[2, 0, 2], [0, 24, 1], [2, 1, 13]]
    page, data = parts(written(result))
    assert [row["id"] for row in data["clusters"]] == [12, 14, 10]
    assert site_counts(page) == [10, 20, 4, 6, 1, 2, 15, 28]
    ids, edges = data["links"]["clusters"], data["links"]["edges"]
    strengths = {frozenset(ids[end] for end in row["ends"]): row["strength"] for row in edges}
    assert strengths == {frozenset({10, 14}): 2 / 8, frozenset({12, 14}): 1 / 20}
    assert re.findall(r"(\d+)% of its links stay inside", page) == ["96", "81", "50"]


def test_a_summary_with_sizes_alone_makes_a_page():
    bare = {"kind": "community", "stability": None, "words": [], "numbers": [], "members": []}
    clusters = [bare | {"id": k, "name": "", "size": size} for k, size in enumerate((70, 50))]
    page, data = parts(written(Result(Summary(view="coordinator", clusters=clusters))))
    assert "<h1>2 communities" in page and "120 nodes" in page and "from totals alone" in page
    assert re.findall(r'<section id="(\w+)"', page) == ["clusters", "terms"] and not data["map"]


def test_a_huge_result_with_long_texts_stays_under_10_mb_and_says_what_is_left_out():
    result = made_up(nodes=20_000, count=400, sites=500, labels=300, text="<\U0001f600" * 80)
    result.summary.warnings = result.summary.notes = ['"' * 10_000] * 1000
    path = written(result)
    page, data = parts(path)
    assert 5e6 < path.stat().st_size < 10e6
    assert f"a random sample of {len(data['map']['id']):,} of the 20,000 nodes" in page
    for words in ("of 1,000 warnings", "of 400 profiles", "of 400 clusters", "477 smallest"):
        assert words in page
    assert sum(site_counts(page)[-24:]) == 20_000


def test_users_text_is_escaped_in_the_page_and_whole_in_its_data():
    page, data = parts(written(made_up(text=MARKUP)))
    assert "<i id" not in page and f"{escape(MARKUP)}typical0" in page
    assert f"{MARKUP}node7" in data["map"]["id"]


def test_texts_that_are_too_long_for_the_page_are_cut_and_it_says_so():
    result = made_up(nodes=2000)
    for part in result.sample:
        part.captions[:] = ["word " * 400] * len(part.ids)
    page, data = parts(written(result))
    assert len(data["map"]["id"]) == 2000 and len(data["map"]["caption"][0]) == 1000
    assert "The search sees the first 1,000 characters" in page


def test_a_words_column_is_named_if_words_come_from_several():
    result = made_up()
    word = {"value": "flow", "kind": "word", "share": 0.6, "column": "title", "overall": 0.1}
    result.summary.clusters[0]["words"] = [word]
    assert "flow</td>" in parts(written(result))[0]
    result.summary.clusters[1]["words"] = [word | {"column": "abstract", "overall": 0.3}]
    found = re.findall(r"flow <small>in (\w+)<.*<td>(\d+)%</td></tr>", parts(written(result))[0])
    assert found == [("title", "10"), ("abstract", "30")]


def test_edits_mark_their_clusters_but_not_those_with_the_same_id_at_another_level():
    result = made_up()
    marks = r'topic(\d)</a> .*href="#edits">merged</a> .*href="#edits">renamed<'
    page, _ = parts(written(result))
    assert re.findall(marks, page) == ["1"]
    assert re.findall(r'<td><span class="tag stability (\w*)"', page) == [
        "high",
        "",
        "high",
        "high",
    ]
    result.summary.levels = [{"level": k, "clusters": 2 * k, "main": k == 1} for k in (1, 2)]
    result.summary.levels = [row | {"score": None} for row in result.summary.levels]
    assert not re.findall(marks, parts(written(result))[0])


def test_a_group_of_the_hierarchy_spans_its_parts_and_the_levels_at_which_it_stays_whole():
    groups = [(1, None, 0, 5), (1, None, 1, 9), (2, 0, 7, 5), (2, 1, 8, 3), (2, 1, 9, 6)]
    groups += [(3, 7, 0, 1), (3, 7, 1, 4), (3, 8, 2, 3), (3, 9, 3, 6), (3, 9, 4, 0)]
    keys = ("level", "parent", "id", "size")
    branches = [dict(zip(keys, group, strict=True), name="") for group in groups]
    rows = hierarchy_tables(Summary(clusters=[], hierarchy=branches, level=2), 100)["unfolded"]
    assert [[(cell["ids"], cell["rows"], cell["cluster"]) for cell in row] for row in rows] == [
        [([1], 2, None), ([9, 3], 1, 9)],
        [([8, 2], 1, 8)],
        [([0, 7], 2, 7), ([1], 1, 7)],
        [([0], 1, 7)],
    ]


def test_the_maps_nodes_have_their_own_labels():
    sites = toy_sites()
    for site, part in zip(sites, fit(sites, rounds=0).sample, strict=True):
        labels = dict(zip(site.ids.tolist(), site.labels, strict=True))
        assert part.labels == [site.classes[labels[node]] for node in part.ids]


def test_the_map_keeps_neighbours_together_without_knowing_their_groups():
    points, groups = blobs(1500, 6)
    placed = lay_out(points, np.zeros(len(points)))
    assert placed.min() == 0 and placed.max() == 1
    assert trustworthiness(points, placed) > 0.92
    nearest = KNeighborsClassifier().fit(placed[:500], groups[:500])
    assert nearest.score(placed[500:], groups[500:]) > 0.99


@pytest.mark.parametrize("nodes", [4, 600])
@pytest.mark.parametrize("value", [0, np.nan])
def test_nodes_that_are_all_alike_still_get_a_place(nodes, value):
    assert np.isfinite(lay_out(np.full((nodes, 1), value), np.zeros(nodes))).all()


@pytest.mark.processes
def test_writing_the_page_imports_no_plotting_library():
    probe = (
        "import sys, pathlib, fedgraph.results.report.page as report, tests.helpers as helpers;"
        "result = helpers.fit(helpers.toy_sites()); before = set(sys.modules);"
        "report.write_report(pathlib.Path(), result);"
        "print([name for name in {*sys.modules} - before if name.startswith('matplotlib')],"
        "      [name for name in ('plotly', 'sklearn.manifold') if name in sys.modules])"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.check_output([sys.executable, "-c", probe], env=env).endswith(b"[] []\n")
