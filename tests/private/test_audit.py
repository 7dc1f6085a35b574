"""The audit must be able to fail."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from fedgraph.privacy import budget
from fedgraph.privacy.audit.canaries import with_canaries
from fedgraph.privacy.audit.evidence import Evidence, epsilon_bound, separation_limit
from fedgraph.privacy.budget import Budget
from tests.helpers import command, refusal
from tests.private.sites import hub_graph, table_site

AUDIT = ("audit", "--config", "private", "--model.epsilon", 4, "--output", "found.json")


def found():
    return json.loads(Path("found.json").read_text())


def test_the_bound_uses_clopper_and_pearsons_limits_on_the_held_out_half():
    present, absent = np.r_[[1] * 100, [1] * 90, [0] * 10], np.r_[[0] * 100, [1] * 5, [0] * 95]
    hits, alarms = binomtest(90, 100).proportion_ci(), binomtest(5, 100).proportion_ci()
    expected = math.log((hits.low - 0.01) / alarms.high)
    assert epsilon_bound(present, absent, 0.01) == pytest.approx(expected)


def test_gaussian_scores_pass_at_the_limit_and_fail_at_a_quarter_of_the_noise():
    noise, limit = np.random.default_rng(0).standard_normal((2, 500)), separation_limit(Budget(4))
    sound, cut = (Evidence.of(noise[0] + gap, noise[1], 1e-5) for gap in (limit, 4 * limit))
    assert sound.auc == pytest.approx(norm.cdf(limit / math.sqrt(2)), abs=0.04)
    assert 0 < sound.epsilon_bound < 4 and not sound.breaches(Budget(4))
    assert "separation is at least" in cut.breaches(Budget(4))[-1]
    silent = Evidence.of(np.ones(20), np.zeros(20), 1e-5)
    assert silent.breaches(Budget(4)) == ["the uploads have no noise"]


def test_a_canary_links_to_everyone_and_has_a_word_of_its_own():
    rng = np.random.default_rng(0)
    site = table_site({"land": ("categorical", ["a", "b"] * 5)}, hub_graph(10, rng))
    marked = with_canaries(site, 2, rng)
    assert np.diff(marked.adjacency.indptr)[10:].tolist() == [10, 10]
    assert (marked.adjacency[:10, :10] != site.adjacency).nnz == 0
    assert marked.columns["land"].cells()[9:].tolist() == ["b", "canary10", "canary11"]


def test_the_audit_exposes_the_default(toy_folder, capsys):
    flags = ("--trainer.max_epochs", 1, "--canaries", 1, "--model.max_clusters", 4)
    flags += ("--only", "membership")
    command("audit", "--data.source", toy_folder, *flags, "--output", "found.json")
    assert found()["auc"] == 1 and found()["epsilon_bound"] > 4
    assert found()["auc_by_upload"]["Columns"] == 0.5
    assert "The canaries are exposed" in capsys.readouterr().out


@pytest.mark.processes
def test_the_private_method_stays_within_its_epsilon():
    command(*AUDIT, "--trials", 100)
    assert found()["epsilon_bound"] < 4 and not found()["breaches"] and not found()["repeatable"]


@pytest.mark.processes
@pytest.mark.parametrize("by_a_bug", [True, False])
def test_a_quarter_of_the_noise_is_caught(by_a_bug, monkeypatch):
    def too_little(values, sensitivity, rho):
        return budget.add_noise(values, sensitivity / 4, rho)

    if by_a_bug:
        monkeypatch.setattr("fedgraph.privacy.guard.add_noise", too_little)
    flags = () if by_a_bug else ("--noise", 0.25)
    assert "The guarantee does not hold" in refusal(*AUDIT, "--trials", 60, *flags)
    assert found()["auc"] > 0.9
