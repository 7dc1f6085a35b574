"""The private method as a user meets it."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from fedgraph.core.messages import Broadcast
from fedgraph.data.declared import declared_schema, read_alone
from fedgraph.data.features import measures
from fedgraph.data.matrices import undirected
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.splits import split_nodes
from fedgraph.data.write import write_site
from fedgraph.deploy.site_results import write_site_results
from fedgraph.errors import FedGraphError
from fedgraph.privacy.method.estimates import group_cells
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.collect import collect
from fedgraph.run.simulation import Simulation
from fedgraph.run.trainer import make_trainer
from tests.helpers import ROOT, command, refusal, rows_of, summary_of, toy_sites, train, warned
from tests.private.sites import private, table_site, word_sites

PRIVATE = ("--config", "private", "--model.epsilon")
EDGE = undirected(np.array([0]), np.array([1]), 2)


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    for site in word_sites():
        write_site(folder / site.name, site)
    return folder


def test_fit_states_the_guarantee_and_its_checkpoint_holds_nothing_exact(words, monkeypatch):
    run = command("fit", *PRIVATE, 500, "--data.source", words, "--model.log_uploads", "true")
    summary, path = summary_of(run), run / "checkpoints/last.ckpt"
    assert summary["scores"]["pooled/nmi"] > 0.8 and summary["privacy"]["epsilon"] == 500
    page = (run / "report.html").read_text()
    assert "epsilon 500 and delta 1e-05" in page and "no outside review" in page
    assert "This folder is not private" in page
    sent = [yaml.safe_load(line)["name"] for line in (run / "uploads/site0.jsonl").open()]
    assert sent[0] == "Columns.schema" and all(name.startswith("Noisy") for name in sent[1:])
    saved = read_checkpoint(path)
    assert [site["fingerprint"] for site in saved["sites"].values()] == ["", ""]
    assert saved["final"]["memory"].keys() == {"levels", "summary"}
    assert all(row["novelty"] and row["name"] for row in rows_of(run / "details.csv"))

    monkeypatch.setattr("fedgraph.run.callbacks.results.write_report", lambda *_: None)
    resumed = command("fit", "--ckpt_path", path)
    assert rows_of(resumed / "assignments.csv") == rows_of(run / "assignments.csv")
    predicted = command("predict", "--ckpt_path", path)
    assert rows_of(predicted / "assignments.csv") == rows_of(run / "assignments.csv")
    assert "--model.epsilon is 500" in refusal("fit", "--ckpt_path", path, "--model.epsilon", 1)
    assert "--warm_start cannot be used" in refusal("fit", "--warm_start", path)


def test_a_coordinator_and_a_site_each_get_their_own_results():
    federation, (data, other) = private(500, num_clusters=3, secure_aggregation=True), word_sites()
    sites = [federation.method.make_site(graph) for graph in (data, other)]
    federation.remote = Simulation(sites, [data.name, other.name], torch.device("cpu"))
    make_trainer(0, output=".", verbose=True).fit(federation, datamodule=FederatedGraphs())
    summary = summary_of(Path("lightning_logs/version_0"))
    assert "covered too" in summary["privacy"]["these_results"] and not summary["site_sizes"]
    assert summary["cluster_sizes"] == pytest.approx([100] * 3, abs=25)
    write_site_results(Path("own"), sites[0], data)
    at_site = summary_of(Path("own"))
    assert "keep them here" in at_site["privacy"]["these_results"]
    assert all(cluster["words"] and cluster["members"] for cluster in at_site["clusters"])


def test_too_little_data_is_told_before_anything_is_spent(monkeypatch, caplog):
    def spend(*_):
        raise InterruptedError

    monkeypatch.setattr("fedgraph.privacy.ledger.Ledger.charge", spend)
    with pytest.raises(InterruptedError):
        train(private(4), word_sites(), 0)
    assert "needs about 2,343 nodes in all: there are 300" in caplog.text
    with pytest.raises(FedGraphError, match=r"too small .* Nothing was spent"):
        train(private(4, expected_nodes=300), word_sites(), 0)


def test_a_result_that_is_all_noise_is_warned_of():
    outcome = collect(train(private(0.1, num_clusters=1), word_sites(1, 30), 0))
    assert warned(outcome, "too small for the privacy budget")
    assert outcome.summary.num_clusters == 1


@pytest.mark.parametrize(
    ("model", "flags", "name"),
    [
        ({"center_per_site": True}, {}, "--model.center_per_site cannot"),
        ({"min_group_size": 10, "participation": 0.5}, {}, "min_group_size .*participation cannot"),
        ({"withhold_rare_words": True}, {}, "--model.withhold_rare_words cannot"),
        ({}, {"rounds": 3}, "--trainer.max_epochs above 0 cannot"),
        ({}, {"rounds": 0, "precision": "bf16-mixed"}, "--trainer.precision cannot"),
        ({"epsilon": None}, {"rounds": 0}, "needs a privacy budget: pass one"),
        ({"epsilon": 0}, {}, "epsilon must be from"),
        ({"epsilon": None, "delta": 1e-6}, {}, "are for a private run"),
    ],
)
def test_what_it_cannot_honour_is_refused_by_name(model, flags, name):
    with pytest.raises(FedGraphError, match=name):
        train(private(**model), word_sites(), **flags)


def test_a_dense_matrix_needs_bounds_unless_it_counts_words():
    asked = Broadcast(requests={"Columns": {"hash_width": torch.tensor(8)}})
    with pytest.raises(FedGraphError, match="range of a dense feature matrix"):
        private().method.make_site(toy_sites()[0]).answer(asked)
    assert declared_schema(toy_sites()[0], {"Matrix": "words"}, 8).width == 8


@pytest.mark.parametrize(
    ("kind", "cells", "bounds", "problem"),
    [
        ("", ["1", "2"], {}, "Declare that of x in --data.column_kinds"),
        ("numeric", ["1", "2"], {}, "Declare that of x, as in --model.column_bounds"),
        ("numeric", ["1", "2"], {"x": [5, 5]}, "its lowest and then its highest"),
        ("numeric", ["1", "2"], {"x": "words"}, "its lowest and then its highest"),
        ("numeric", ["1", "2"], {"x": [0, 9], "y": [0, 9]}, "names 'y', but no column"),
        ("numeric", ["1,5", "2"], {"x": [0, 9]}, "Declare the decimal mark"),
        ("numeric", ["1 kg", "2 kg"], {"x": [0, 9]}, "has the unit 'kg'"),
        ("time", ["13/01/2020", ""], {"x": ["2020-01-01", "2021-01-01"]}, "time-dmy"),
        ("embedded", ["a", "b"], {}, "cannot use --data.text_model"),
    ],
)
def test_a_missing_declaration_is_a_clear_error(kind, cells, bounds, problem):
    site = read_alone(table_site({"x": (kind, cells)}, EDGE))
    with pytest.raises(FedGraphError, match=problem):
        measures(site, declared_schema(site, bounds, 8))


def test_check_drafts_declarations_that_it_then_accepts(capsys):
    cells = {"age": ["23", "67"], "pay": ["0,25", "1,5"], "seen": ["13/01/2020", "01/02/2021"]}
    site = table_site({name: ("", values) for name, values in cells.items()}, EDGE)
    write_site(Path("sites/a"), site)
    check = ("check", "--config", "private", "--data.source", "sites")
    assert "Declare that of age, pay, seen" in refusal(*check)
    command(*check, "--write_config", "own.yaml", "--model.column_bounds", "{Pay: [0, 9]}")
    assert "a private run makes them public" in capsys.readouterr().out
    drafted = yaml.safe_load(Path("own.yaml").read_text())
    kinds = {"age": "numeric", "pay": "numeric-comma", "seen": "time-dmy"}
    bounds = {"age": [20, 70], "pay": [0, 9], "seen": ["2020-01-01", "2021-12-31"]}
    data = {"between_sites": "drop", "column_kinds": kinds}
    assert drafted == {"data": data, "model": {"column_bounds": bounds}}
    command(*check, "--config", "own.yaml")


def test_cells_are_grouped_by_their_links_within_the_bounds_on_the_count():
    links = torch.block_diag(*(torch.full((size, size), 100.0) for size in (6, 3, 1))).double() + 1
    assert group_cells(links, 2, 64).of_cell.tolist() == [0] * 6 + [1] * 3 + [2]
    assert [len(group_cells(links, *bounds)) for bounds in [(1, 2), (5, 5), (10, 64)]] == [2, 5, 10]
    links[9], links[:, 9] = 0, 0  # An empty cell must not take one of two places.
    assert group_cells(links, 2, 2).of_cell[:9].tolist() == [0] * 6 + [1] * 3


@pytest.mark.processes
def test_the_planted_graph_of_100000_nodes_scores_over_90_at_epsilon_4():
    tool = runpy.run_path(str(ROOT / "tools/private_scores.py"))
    graph = tool["read"]("planted", 0)
    parts = split_nodes(graph.adjacency, 10, "louvain", 0)
    sites = [graph.subgraph(f"site{index}", nodes) for index, nodes in enumerate(parts)]
    nmi, _ = tool["score"](sites, 0, "private", epsilon=4, column_bounds=tool["PLANTED_BOUNDS"])
    assert nmi > 90
