"""Sites that spell a column's name differently, and the spelling that results show."""

import json
from pathlib import Path

import pytest

from fedgraph.data.features import build_features, feature_names
from fedgraph.data.names import words_key
from tests.data.helpers import account, files, numbers, read, site
from tests.helpers import command, refusal, rows_of, summary_of

SIZES, TOPICS = [1, 2, 9, 8] * 5, ["soil", "soil", "code", "code"] * 5


@pytest.fixture
def three_sites():
    site("a", **{"Team Size": SIZES, "Topic": TOPICS})
    site("b", **{"Team Size:int": SIZES, "Topic": TOPICS})
    site("c", TOPIC=TOPICS, team_size=SIZES)


def test_names_differ_by_more_than_case_and_the_marks_between_words():
    alike = ["Team Size", "team_size", "TeamSize", "team.size", "TEAM - SIZE"]
    assert len(set(map(words_key, alike))) == 1
    apart = ["x1_2", "x12", "x1.2", "CD4", "CD4-", "CD4+", "_id", "id"]
    assert len(set(map(words_key, apart))) == len(apart)


def test_sites_share_a_column_under_its_commonest_spelling(three_sites):
    data, schema = read()
    assert schema.columns == {"Team Size": "numeric", "Topic": "categorical"}
    first, _, last = (build_features(part, schema) for part in data.sites)
    assert (first != last).nnz == 0
    names = feature_names(schema, last[[0]].indices.tolist(), data.sites[2:])
    assert sorted(names.values()) == ["Team Size", "Topic = soil"]
    assert (build_features(data.sites[0], schema.respelled(str.lower)) != first).nnz == 0


def test_a_flag_names_a_column_in_any_sites_spelling(three_sites):
    assert read(exclude_columns=["TeamSize"])[1].columns == {"Topic": "categorical"}
    assert account(column_kinds={"team_size": "categorical"})[0]["Team Size"] == "categorical"


def test_names_that_one_table_has_side_by_side_stay_apart():
    site("a", **{"a b": [1, 2], "a_b": [3, 4]})
    assert numbers() == [[[1, 3], [2, 4]]]
    assert numbers(exclude_columns=["A B"]) == [[3, 4]]
    site("b", a_b=[3, 4])
    assert "Site 'b' has no column 'a b'" in refusal("check", "--data.source=sites")


def test_columns_that_are_no_features_keep_their_case_too():
    files(a__nodes_csv="ID,X,Class\n1,1,u\n2,2,u\n", a__edges_csv="From,To,Note\n1,2,n\n")
    assert {"ID", "X", "Class", "From (edges)", "Note (edges)"} <= account()[0].keys()


def test_a_run_shows_the_spelling_and_takes_another(three_sites):
    run = command("fit", "--data.source=sites", "--model.num_clusters=2", "--trainer.max_epochs=0")
    summary = summary_of(run)
    assert {"Team Size", "Topic"} <= summary["columns"].keys()
    assert "Team Size" in json.dumps(summary["clusters"])
    assert "team size" not in json.dumps(summary)
    command("export", run, "--format=gexf")
    assert (run / "export/graph.gexf").read_text().lower().count('title="team') == 1
    Path("sites/c").rename("late")
    late = command("predict", "--ckpt_path", run / "checkpoints/last.ckpt", "--data.source=late")
    found, fitted = (rows_of(folder / "assignments.csv")[-20:] for folder in (late, run))
    assert [row["cluster"] for row in found] == [row["cluster"] for row in fitted]
