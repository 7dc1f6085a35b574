"""Names that say something, and profiles that an outlier does not swamp."""

import numpy as np
import pytest

from fedgraph.core.space import FeatureSpace
from fedgraph.data.schema import Schema
from fedgraph.results.describe.levels import described_levels, name_other_levels
from fedgraph.results.describe.names import cluster_names
from fedgraph.results.describe.numbers import number_sums
from fedgraph.results.describe.profile import Profile
from fedgraph.results.describe.words import Tally
from tests.helpers import as_table, fit, toy_sites

# Four groups of 100 papers. The first two are the main level's first cluster.
PATHS = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]])
ABSTRACTS = {
    "flow": [90, 80, 2, 2],
    "vortex": [50, 5, 1, 1],
    "texture": [5, 50, 1, 1],
    "described": [2, 2, 99, 2],
    "wir": [2, 2, 95, 2],
    "mesh": [1, 1, 60, 1],
    "graph": [1, 1, 1, 80],
}
TITLES = {word: np.array(counts) // 2 for word, counts in ABSTRACTS.items() if word != "wir"}


def tally(column, counts, length):
    table, filled = np.array([*counts.values()]).T, np.full(4, 100)
    return Tally(column, "text", list(counts), table, filled, length * filled)


def names(given=()):
    words, nobody = [tally("abstract", ABSTRACTS, 90), tally("title", TITLES, 8)], np.zeros(4)
    profile = Profile(np.full(4, 100), nobody, nobody, np.eye(4), np.zeros((3, 4, 0)), words)
    ids = [[0, 1], [0, 1, 2], [0, 1, 2, 3]]
    levels = described_levels(profile, PATHS, 2, ids, Schema.of(0, {}, False, 8), FeatureSpace())
    for number in given:
        levels[1]["clusters"][number]["name"] = "Ships, ports"
    name_other_levels(levels, PATHS, 2, given)
    return [[cluster["name"] for cluster in level["clusters"]] for level in levels]


def test_a_name_has_no_filler_and_no_word_that_titles_never_use():
    assert names()[1][1:] == ["mesh", "graph"]


def test_a_name_tells_a_group_from_its_siblings_and_its_parent():
    coarse, main, fine = names()
    assert coarse == ["flow + mesh", "graph"] and main[0].startswith("flow, ")
    assert fine == ["vortex", "texture", "mesh", "graph"]
    coarse, _, fine = names(given=[1])
    assert coarse[0] == "flow + Ships, ports" and fine[2] == "Ships, ports"


def test_a_part_opens_only_the_name_of_the_cluster_that_it_marks_best():
    parts = [[(1, "flow"), (0.5, "vortex")], [(2, "flow"), (1, "texture")]]
    assert cluster_names(parts, ["community"] * 2, [0, 1]) == ["vortex, flow", "flow, texture"]


def test_stray_outliers_leave_the_sums_and_a_group_of_far_values_stays():
    values = np.random.default_rng(0).normal(size=(600, 3))
    groups = np.r_[np.full(6, 2), np.arange(594) % 2]
    values[:6, 1] += 1000
    values[:, 2], values[7, 2] = 0, 1
    values[10, 0], values[11, 1] = 1e9, -500
    kept = values.copy()
    kept[10, 0] = kept[11, 1] = np.nan
    expected = [np.nansum(kept[groups == group], 0) for group in range(3)]
    assert number_sums(values, groups, 3)[1] == pytest.approx(np.array(expected))


def test_a_column_with_an_outlier_still_leads_its_clusters_profile():
    def leading(sites):
        clusters = fit([as_table(site) for site in sites], max_clusters=6).summary.clusters
        return {(c["numbers"][0]["column"], c["numbers"][0]["direction"]) for c in clusters}

    sites, before = toy_sites(), leading(toy_sites())
    for row, (column, _) in enumerate(before):
        sites[0].matrix[row, int(column[1:])] = 1e7
    assert leading(sites) == before
