from dataclasses import replace

import pytest
import torch

from fedgraph.errors import FedGraphError
from fedgraph.run.simulation import Simulation
from tests.helpers import (
    QUICK,
    build,
    clusters_of,
    command,
    fit,
    planted_sites,
    refusal,
    toy_sites,
    train,
    warned,
)

WEIGHT = "encoder.weight"


def tamper(monkeypatch, change):
    """Pass each round's updates through `change`."""
    exchange = Simulation.exchange

    def tampered(self, broadcasts, expected):
        updates = exchange(self, broadcasts, expected)
        first = next(iter(broadcasts.values()))
        return change(updates, first.round) if first.train else updates

    monkeypatch.setattr(Simulation, "exchange", tampered)


def spoiled(update, value):
    sums = update.values["WeightSums"] | {WEIGHT: value}
    return replace(update, values=update.values | {"WeightSums": sums})


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (torch.full((10, 10), torch.nan), "NaN or inf"),
        (torch.full((10, 10), torch.inf), "NaN or inf"),
        (torch.zeros(1, 8), "shape (1, 8)"),
    ],
)
def test_a_bad_update_is_named_and_counts_as_no_update(monkeypatch, value, words):
    with monkeypatch.context() as patch:
        tamper(patch, lambda updates, _: updates[:2])
        silent = train(build(max_clusters=4), toy_sites()).state
    tamper(monkeypatch, lambda updates, _: [*updates[:2], spoiled(updates[2], value)])
    state = train(build(max_clusters=4), toy_sites()).state
    assert "Site 'site2'" in state.warnings["left out: site2"]
    assert words in state.warnings["left out: site2"]
    assert "did not answer" in silent.warnings["left out: site2"]
    assert torch.equal(state.weights[WEIGHT], silent.weights[WEIGHT])


@pytest.mark.parametrize("failing_round", [1, 2])
def test_below_the_quorum_the_run_saves_fails_and_resumes(
    monkeypatch, toy_folder, tmp_path, failing_round
):
    with monkeypatch.context() as patch:
        tamper(patch, lambda updates, round: updates[:1] if round == failing_round else updates)
        message = refusal("fit", "--data.source", toy_folder, *QUICK)
    assert "quorum" in message and "site1" in message
    resumed = command(
        "fit", "--ckpt_path", tmp_path / "lightning_logs/version_0/checkpoints/last.ckpt"
    )
    unbroken = command("fit", "--data.source", toy_folder, *QUICK)
    assert (resumed / "assignments.csv").read_text() == (unbroken / "assignments.csv").read_text()


def test_the_order_of_replies_makes_no_difference(monkeypatch):
    forward = train(build(max_clusters=4), toy_sites()).state
    tamper(monkeypatch, lambda updates, _: updates[::-1])
    backward = train(build(max_clusters=4), toy_sites()).state
    assert torch.equal(forward.weights[WEIGHT], backward.weights[WEIGHT])
    assert torch.equal(forward.anchors, backward.anchors)


def test_a_late_update_enters_the_next_rounds_average(monkeypatch):
    rounds = {}
    tamper(monkeypatch, lambda updates, round: rounds.setdefault(round, updates))
    first = train(build(late_share=0.9, max_clusters=4), toy_sites(), rounds=1).server.state
    rounds.clear()
    second = train(build(late_share=0.9, max_clusters=4), toy_sites(), rounds=2).server.state
    assert first.late and not first.late.keys() & {update.site for update in rounds[2]}
    arrived = [u for u in rounds[1] if u.site in first.late] + rounds[2]
    arrived = [u.values["WeightSums"][WEIGHT] for u in arrived if u.site not in second.late]
    torch.testing.assert_close(second.weights[WEIGHT], sum(arrived) / (60 * len(arrived)))


def test_a_site_below_the_minimum_uploads_nothing_and_changes_nothing():
    sites = toy_sites()
    outcome = fit([*sites, sites[0].subgraph("tiny", range(4))], max_clusters=6)
    assert warned(outcome, "uploads nothing: 'tiny'")
    assert clusters_of(outcome)[:3] == clusters_of(fit(sites, max_clusters=6))
    assert clusters_of(outcome)[3] == clusters_of(outcome)[0][:4]


@pytest.mark.parametrize("config", ["default", "paper/cora"])
def test_no_uploaded_cluster_is_below_the_minimum_group_size(monkeypatch, config):
    """Sums and histograms by feature are not withheld, as docs/privacy.md says."""
    counts, exchange = [], Simulation.exchange

    def recorded(*args):
        updates = exchange(*args)
        for reply in (reply for update in updates for reply in update.values.values()):
            for key in reply.keys() & {"counts", "sizes"}:
                counts.extend(reply[key].flatten().tolist())
                assert "sums" not in reply or not reply["sums"][reply[key] == 0].any()
        return updates

    monkeypatch.setattr(Simulation, "exchange", recorded)
    fit(planted_sites(3, 70, 7, noise=1), 1, config, min_group_size=7, local_steps=1)
    assert 0 in counts and min(count for count in counts if count) >= 7


def test_a_method_that_needs_single_uploads_is_refused_under_secure_aggregation():
    with pytest.raises(ValueError, match=r"own upload \(Centroids\)"):
        build("paper/cora", secure_aggregation=True)


def test_a_loss_without_its_callback_names_it():
    steps = ["FeatureScaling", "SpectralStart", "FedAvg", "EvidenceMerging"]
    with pytest.raises(FedGraphError, match="add EmbeddingMoments"):
        fit(toy_sites(), server=[{"class_path": f"fedgraph.server.{name}"} for name in steps])
