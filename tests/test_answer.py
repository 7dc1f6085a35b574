"""Names and descriptions, stability and novelty."""

import copy
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from fedgraph import FederatedClustering
from fedgraph.results.describe.members import cluster_kinds
from fedgraph.results.describe.names import cluster_names
from fedgraph.results.describe.words import Tally, describe_words
from fedgraph.results.novelty import BIN_ENDS, Calibration, histogram, too_many
from fedgraph.results.stability.measure import Alternatives
from tests.helpers import QUICK, command, fit, planted_sites, randn, rows_of, summary_of

TOPICS = {"soil": ("farm", 20_000), "wind": ("coast", 50_000), "coal": ("mine", 90_000)}


def projects(seed, size=100, topics=TOPICS):
    """Three fields. Texts on coal are four times as long, so they have more of every filler."""
    graph, rng = nx.Graph(), np.random.default_rng(seed)
    fillers = [f"filler{k}" for k in range(40)]
    for topic, (place, budget) in topics.items():
        for k in range(size):
            words = [topic, *rng.choice([f"{k}x{topic}" for k in range(9)], 4), "we", "of"]
            words += [*rng.choice(fillers, 32 if topic == "coal" else 8)]
            money = f"${rng.normal(budget, 4000):,.2f}"
            graph.add_node(f"{topic}{k}", title=" ".join(words), place=place, budget=money)
        graph.add_edges_from(
            (f"{topic}{k}", f"{topic}{other}") for k in range(size) for other in rng.choice(size, 4)
        )
    return graph


@pytest.fixture(scope="module")
def model():
    estimator = FederatedClustering(rounds=2, config={"model": {"max_clusters": 6}})
    return estimator.fit({f"site{seed}": projects(seed) for seed in range(3)})


def test_a_cluster_is_told_by_its_own_words_numbers_and_members(model):
    for own in model.summary_["clusters"]:
        topic = own["members"][0]["node"].rstrip("0123456789")
        place, budget = TOPICS[topic]
        assert topic in own["name"] and own["size"] == 300 and own["stability"] > 0.95
        words = {word["value"]: word for word in own["words"]}
        assert not any(word.startswith("filler") or word in ("we", "of") for word in words)
        assert (words[place]["share"], words[place]["overall"]) == pytest.approx((1, 1 / 3))
        (number,) = own["numbers"]
        assert number["mean"] == pytest.approx(budget, abs=800)
        assert number["overall"] == pytest.approx(160_000 / 3, abs=500)
        assert f"{number['mean']:,.0f}" in number["shown"] and "$" in number["shown"]
        assert all(member["caption"].startswith(topic) for member in own["members"])


def test_the_estimator_gives_the_details_and_the_users_own_tables(model):
    columns = ["site", "node", "cluster", "name", "confidence", "stability", "novelty"]
    assert list(model.details_) == columns and model.clusters_["size"].tolist() == [300] * 3
    graphs = {"site1": projects(1)}
    own = model.details_[model.details_.site == "site1"].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.predict_details(graphs), own)
    table = model.to_tables(graphs)["site1"]
    assert table.groupby("place").name.nunique().tolist() == [1, 1, 1]
    assert table.cluster.tolist() == own.cluster.tolist()
    assert model.to_networkx(graphs).nodes["soil0"]["name"] == own.name[0]


def test_about_one_in_a_hundred_is_novel_and_held_out_data_fits(model):
    assert 0.003 <= (model.details_.novelty > 1).mean() <= 0.012
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert (model.predict_details([projects(7)]).novelty > 1).mean() < 0.04


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("title", "sonnet stanza rhyme meter verse we of", "unseen words in 'title'"),
        ("budget", "$900,000.00", "numbers out of range"),
        ("place", "moon", "unseen values in 'place'"),
    ],
)
def test_predict_names_what_is_new_and_where(model, column, value, cause):
    strange = projects(8, size=20)
    changed = [node for node in strange if node.startswith("soil")]
    nx.set_node_attributes(strange, dict.fromkeys(changed, value), column)
    with pytest.warns(UserWarning, match=f"does not fit the model.* at 'odd'.*{cause}"):
        found = model.predict_details({"odd": strange, "usual": projects(9, size=20)})
    assert (found[found.site == "odd"].set_index("node").novelty[changed] > 1).all()


def test_a_checkpoint_without_the_measures_leaves_them_blank(model):
    older = copy.deepcopy(model)
    shared = older._saved["final"]["shared"]
    older._saved["final"]["shared"] = {k: v for k, v in shared.items() if "hierarchy" in k}
    assert older.predict_details([projects(3)])[["stability", "novelty"]].isna().all(axis=None)


def test_a_run_says_that_it_stopped_early(toy_folder, capsys):
    summary = summary_of(command("fit", "--data.source", toy_folder, "--trainer.max_epochs", 99))
    assert (
        summary["settled"]
        and f"settled after {summary['rounds']} rounds" in capsys.readouterr().out
    )


def test_predict_writes_a_report_with_the_training_names_and_warns(toy_folder):
    run = command("fit", "--data.source", toy_folder, *QUICK)
    nodes = pd.read_csv(toy_folder / "site0/nodes.csv")
    Path("far").mkdir()
    nodes.assign(f3=nodes.f3**3 + 50, f4=-nodes.f6, f6=9 * nodes.f0).to_csv(
        "far/nodes.csv", index=False
    )
    Path("far/edges.csv").write_bytes((toy_folder / "site0/edges.csv").read_bytes())
    names = {str(own["id"]): own["name"] for own in summary_of(run)["clusters"]}
    for source, warns in ((toy_folder / "site0", False), ("far", True)):
        new = command(
            "predict", "--ckpt_path", run / "checkpoints/last.ckpt", "--data.source", source
        )
        assert ("does not fit the model" in (new / "report.html").read_text()) == warns
        assert all(row["name"] == names[row["cluster"]] for row in rows_of(new / "details.csv"))


def test_long_texts_alone_mark_no_word():
    counts = np.array([[90] * 50, [20] * 50])
    tally = Tally(
        "text", "text", [*map(str, range(50))], counts, np.array([100, 100]), counts.sum(1)
    )
    assert describe_words([tally], tally.filled, 3) == [[], []]


def test_a_cluster_of_isolated_or_empty_nodes_is_marked_and_names_differ():
    kinds = cluster_kinds(*np.array([[100, 20, 20, 90], [5, 19, 0, 0], [0, 0, 20, 3]]))
    assert kinds == ["community", "isolated", "empty", "community"]
    names = cluster_names([[(1, part)] for part in ("soil", "a", "b", "soil")], kinds, [0, 1, 2, 7])
    assert names == ["soil (0)", "isolated nodes", "nodes with empty cells", "soil (7)"]


def test_stability_is_the_mean_jaccard_index_with_the_other_clusterings():
    points, clusters = randn(40, 3), torch.arange(40) % 3
    others = [randn(4, 3, seed=1), randn(3, 3, seed=2)]
    expected = torch.zeros(40)
    for centres in others:
        theirs = torch.cdist(points, centres).argmin(1)
        for node in range(40):
            ours, other = clusters == clusters[node], theirs == theirs[node]
            expected[node] += (ours & other).sum() / (ours | other).sum() / 2
    found = Alternatives.compare(others, points, torch.ones(40), clusters)
    torch.testing.assert_close(found.of_nodes(points, clusters), expected)
    means = [expected[clusters == cluster].mean() for cluster in range(3)]
    torch.testing.assert_close(found.of_clusters, torch.stack(means))


def test_clusters_that_cut_through_communities_are_less_stable():
    sites = planted_sites(3, 200, 2)
    true, forced = (fit(sites, num_clusters=count).summary.stability for count in (2, 6))
    assert true > 0.95 and forced < 0.75


@pytest.mark.parametrize("seed", range(3))
def test_the_thresholds_leave_one_percent_above_them(seed):
    rng = np.random.default_rng(seed)
    values = np.stack([rng.lognormal(size=20_000), rng.gamma(9, size=20_000), rng.random(20_000)])
    fitted = Calibration.fit(np.stack([*map(histogram, values)]), np.array([0, 0, 3.0]))
    novelty = fitted.scaled(values)
    assert 0.008 <= (novelty.max(0) > 1).mean() <= 0.01 and novelty[2].max() < 0.3
    assert fitted.medians.tolist() == pytest.approx(
        np.median(values, 1), rel=BIN_ENDS[1] / BIN_ENDS[0] - 1
    )


def test_chance_alone_seldom_gives_the_warning():
    rng = np.random.default_rng(0)
    for nodes in (3, 10, 50, 1000):
        assert sum(too_many(novel, nodes) for novel in rng.binomial(nodes, 0.02, 1000)) <= 3
        assert too_many(nodes, nodes)
