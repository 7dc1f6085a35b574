"""The noise, the ledger, and what a site refuses whatever the coordinator asks."""

import math
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import norm

from fedgraph.core.messages import Broadcast
from fedgraph.data.declared import declared_schema
from fedgraph.data.module import FederatedGraphs
from fedgraph.errors import FedGraphError, Refusal
from fedgraph.privacy.budget import GRID, Budget, add_noise
from fedgraph.privacy.guard import OLD_REPLIES
from fedgraph.privacy.ledger import Ledger
from fedgraph.privacy.method.server import CELL_SUMS, COUNT
from fedgraph.run.simulation import Simulation
from fedgraph.run.trainer import make_trainer
from fedgraph.steps.columns.agreement import MeasureSums
from tests.helpers import build
from tests.private.sites import asking, private, random_request, word_sites

(DATA,) = word_sites(1, 60)
PATH = Path("site/ledger.sqlite")


@cache
def usual_method():
    return private().method


def site_with(ledger=None, data=DATA, seed=0):
    method = copy(usual_method())
    method.settings = replace(method.settings, seed=seed)
    return method.make_site(data, ledger=ledger)


def count_of(site):
    return float(site.answer(asking(site, COUNT.name)).values[COUNT.name]["nodes"])


def charges():
    with sqlite3.connect(PATH) as book:
        return [rho for (rho,) in book.execute("SELECT rho FROM releases")]


@pytest.mark.parametrize(("epsilon", "rho"), [(1, 0.0305), (4, 0.373), (8, 1.229)])
def test_a_budgets_cost_keeps_within_the_exact_curve_of_gaussian_noise(epsilon, rho):
    assert Budget(epsilon).rho == pytest.approx(rho, rel=3e-3)
    gap = math.sqrt(2 * Budget(epsilon).rho)  # Balle and Wang's delta.
    delta = norm.cdf(gap / 2 - epsilon / gap) - math.exp(epsilon) * norm.cdf(
        -gap / 2 - epsilon / gap
    )
    assert 1e-6 < delta < 1e-5


def test_the_noise_has_the_stated_deviation_and_lies_on_the_grid():
    noise = add_noise(np.full(10_000, 0.1), sensitivity=3, rho=0.5) - 0.1
    assert noise.std() == pytest.approx(3, rel=0.04) and abs(noise.mean()) < 0.16
    assert np.allclose((noise + 0.1) / GRID, np.rint((noise + 0.1) / GRID), rtol=0, atol=1e-6)


def test_equal_seeds_give_other_noise():
    counts = []
    for _ in range(3):
        torch.manual_seed(0), np.random.seed(0)
        counts.append(count_of(site_with()))
    assert len(set(counts)) == 3


def test_a_missing_opendp_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp.combinators", None)
    with pytest.raises(FedGraphError, match="needs the private extra"):
        count_of(site_with())


def run_job(federation, total):
    """A coordinator and a site that both start afresh, but for the site's ledger."""
    site = federation.method.make_site(DATA, ledger=Ledger(PATH, total))
    federation.remote = Simulation([site], [site.name], site.device)
    make_trainer(0).fit(federation, datamodule=FederatedGraphs())
    return federation.state.space.stages[-1].cells


def test_a_job_costs_its_budget_once_however_often_it_is_stopped_and_run_again(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(CELL_SUMS.__class__, "exact", lambda *_: {}["the site dies"])
        run_job(private(), Budget(4))
    assert len(charges()) == 10  # The release that it died in is paid for too.
    finished = run_job(private(), Budget(4))
    assert torch.equal(run_job(private(), Budget(4)), finished)
    assert len(charges()) == 15 and sum(charges()) == pytest.approx(Budget(4).rho, rel=1e-12)
    assert 3.999 < Ledger(PATH).spent() <= 4

    other = site_with(Ledger(PATH, Budget(5)), seed=1)
    with pytest.raises(Refusal, match=r"total privacy budget of epsilon 5\. .* epsilon 2\.\d"):
        other.answer(Broadcast(requests={"Columns": {"hash_width": torch.tensor(8)}}))
    assert len(charges()) == 15
    count_of(site_with(Ledger(PATH, Budget(6)), seed=1))
    assert len(charges()) == 16


def test_a_changed_request_is_charged_until_the_jobs_budget_is_gone():
    rng, replies, site = np.random.default_rng(0), [], site_with(Ledger(PATH))
    request = random_request(CELL_SUMS, DATA.matrix_width, rng)
    with pytest.raises(Refusal, match="over its epsilon of 4"):
        for step in range(21):
            changed = request | {"cells": request["cells"] + step * 1e-12}
            replies.append(site.answer(asking(site, CELL_SUMS.name, **changed)).values)
    assert len({float(reply[CELL_SUMS.name]["sums"].sum()) for reply in replies}) == 20
    assert sum(charges()) == pytest.approx(Budget(4).rho)


def test_changed_data_gets_the_same_reply_and_only_the_site_hears_of_it(caplog):
    before = count_of(site_with(Ledger(PATH)))
    site = site_with(Ledger(PATH), DATA.subgraph(DATA.name, np.arange(1, 60)))
    assert count_of(site) == before
    assert site.guard.warnings(site) == [OLD_REPLIES] and OLD_REPLIES in caplog.text


def test_rivals_for_one_ledger_neither_overspend_nor_send_two_replies():
    def charge(job):
        ledger = Ledger(PATH, Budget(6))
        try:
            ledger.charge(f"key {job % 4}", f"job {job % 4}", Budget(4), "all", Budget(4).rho)
            return ledger.keep(f"key {job % 4}", bytes([job]), "data")
        except Refusal:
            return None

    Budget(4).rho, Budget(6).rho
    with ThreadPoolExecutor(8) as pool:
        sent = [reply for reply in pool.map(charge, range(8)) if reply]
    assert len(charges()) == len(set(sent)) == 2 and len(sent) == 4


def test_a_damaged_ledger_stops_the_site():
    PATH.parent.mkdir()
    PATH.write_text("not a database, but long enough to be taken for one " * 20)
    with pytest.raises(FedGraphError, match="cannot be used, so nothing is sent"):
        count_of(site_with(Ledger(PATH)))


def test_a_statistic_without_a_sensitivity_is_refused():
    with pytest.raises(Refusal, match=r"stated sensitivity .* ColumnProfile"):
        build(epsilon=4)
    site = site_with()
    with pytest.raises(Refusal, match="there is none for MeasureSums"):
        site.guard.release(site, MeasureSums(), {})
    with pytest.raises(FedGraphError, match="knows no statistic named ClusterTotals, LossTotals"):
        site.answer(Broadcast(requests={"LossTotals": {}, "ClusterTotals": {}}))


def test_a_broadcast_that_could_get_an_answer_without_noise_is_refused_at_no_cost():
    site = site_with(Ledger(PATH))
    request = random_request(CELL_SUMS, DATA.matrix_width, np.random.default_rng(0))
    sound = asking(site, CELL_SUMS.name, **request)
    other = replace(declared_schema(DATA, {}, 8), long_form=True).to_json()
    changes = [
        {"centre": torch.zeros(DATA.num_nodes, 3)},
        {"basis": request["basis"] * torch.nan},
        {"cells": request["cells"] * 1e300},
        {"sigma": torch.tensor(0.0)},
    ]
    broadcasts = [asking(site, CELL_SUMS.name, **request | change) for change in changes]
    broadcasts += [
        replace(sound, **change) for change in ({"train": True}, {"schema": other}, {"schema": ""})
    ]
    for broadcast in broadcasts:
        with pytest.raises(Refusal):
            site.answer(broadcast)
    assert charges() == []


def test_a_site_of_one_node_answers_like_any_other():
    site = site_with(data=DATA.subgraph("tiny", np.arange(1)))
    site.tighten(min_group_size=20, withhold_rare_words=True)
    assert abs(count_of(site) - 1) < 6 * Budget(4).deviation(COUNT.share)
