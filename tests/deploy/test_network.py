"""Secure sums over Flower's transport, through a proxy on 127.0.0.1 that loses requests."""

import contextlib
import itertools
import os
import random
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.deploy import credentials, wire
from fedgraph.deploy.credentials import Invitation
from fedgraph.deploy.member import Member
from fedgraph.deploy.roster import Roster
from fedgraph.deploy.transport import line
from fedgraph.deploy.transport.hub import Hub
from fedgraph.errors import FedGraphError
from tests.deploy.federation import HOST, fixed_hosts, free_port, total
from tests.deploy.relay import FAULTS, Relay

KINDS = ("hello", "send-node-heartbeat", "pull-messages", "pull-object", "push-messages")
KINDS += ("push-object",)
STAGES = ("keys", "shares", "masked", "reveal")


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    for name in ("REDIAL_SECONDS", "RETRY_PAUSE", "SHORTEST_PAUSE", "LONGEST_PAUSE"):
        monkeypatch.setattr(line, name, 0.02)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def network(monkeypatch):
    """Starts two sites behind a relay. It gives the hub, the relay and the steps that they ran."""
    roster, stop = Roster.create(Path("hq"), f"{HOST}:{free_port()}", 99), threading.Event()
    steps, threads = Counter(), []

    def serve(member, caller):
        def handle(request):
            steps[member.site.name, wire.decode(request)["step"]] += 1
            return member.handle(request)

        caller.serve(handle, stop.is_set)

    def start(fault, delay=0.0):
        relay = stack.enter_context(Relay(roster, fault, delay).running())
        monkeypatch.setenv("HTTPS_PROXY", relay.url)
        hub = Hub(roster, ["a", "b"])
        stack.enter_context(hub.serving(*credentials.split_address(roster.address)))
        for host in fixed_hosts(2):
            roster.invite(host.name, path := Path(f"{host.name}.invitation"))
            parts = Member(host), line.Line(Invitation.read(path), host.key)
            threads.append(threading.Thread(target=serve, args=parts, daemon=True))
            threads[-1].start()
        wait_for(lambda: len(hub.online()) == 2)
        return hub, relay, steps

    with contextlib.ExitStack() as stack:
        yield start
        stop.set()
        for thread in threads:
            thread.join(60)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("tries", [pytest.param(1, marks=pytest.mark.processes), 4])
def test_a_sum_of_two_sites_survives_each_fault_in_each_kind_of_request(
    network, monkeypatch, tries
):
    monkeypatch.setattr(line, "PATIENCE", (0.5, 1, 2, 4)[:tries])
    # Every second request is lost, until each fault has been met. A first call would wait 5 s.
    plans = {
        kind: itertools.chain.from_iterable((fault, None) for fault in FAULTS[kind == "hello" :])
        for kind in KINDS
    }
    monkeypatch.setattr(line, "BEAT_SECONDS", 0.2)
    hub, relay, steps = network(lambda kind: next(plans[kind], None))
    assert total(hub, timeout=60) == (11, {})
    assert steps == dict.fromkeys(itertools.product("ab", STAGES), 1)
    wait_for(lambda: relay.seen.keys() >= set(itertools.product(KINDS[1:], FAULTS)))


@pytest.mark.parametrize("kind", ["pull-messages", "push-messages"])
def test_a_message_or_a_reply_that_is_cut_at_every_stage_runs_once(network, monkeypatch, kind):
    monkeypatch.setattr(line, "PATIENCE", (30,))
    hub, relay, steps = network(lambda _: None)
    ask, cuts = hub.ask, []

    def cut_twice(requests, timeout):
        cuts[:] = ["cut answer"] * 2
        return ask(requests, timeout)

    def fault(seen):
        return cuts.pop() if seen == kind and cuts and hub.state.message_ins_store else None

    hub.ask, relay.fault = cut_twice, fault
    assert total(hub, timeout=60) == (11, {})
    assert set(steps.values()) == {1} and relay.seen[kind, "cut answer"] >= len(STAGES)


@pytest.mark.processes
def test_a_delay_of_200_ms_and_5_in_100_requests_cut_change_nothing(network):
    draws = random.Random(0)
    hub, relay, _ = network(
        lambda _: draws.choice(FAULTS[1:]) if draws.random() < 0.05 else None, 0.2
    )
    assert [total(hub, timeout=60) for _ in range(2)] == [(11, {})] * 2
    assert any(fault for _, fault in relay.seen)


def test_a_silent_site_is_waited_for_until_the_timeout_but_only_once(network, monkeypatch, caplog):
    monkeypatch.setattr(line, "BEAT_SECONDS", 0.1)
    hub, relay, _ = network(lambda _: None)

    def go_silent():
        relay.fault = lambda _: "cut request"
        wait_for(
            lambda: [hub.state.deactivate_node(n) for n in hub.state.nodes] and not hub.online()
        )

    go_silent()
    threading.Timer(1, setattr, (relay, "fault", lambda _: None)).start()
    assert total(hub, timeout=60) == (11, {}) and "has gone silent" in caplog.text
    go_silent()
    assert hub.ask({"a": b"?"}, 0.2) == {}
    go_silent()
    assert hub.ask({"a": b"?"}, 1e6) == {}
    relay.fault = lambda _: None
    wait_for(lambda: len(hub.online()) == 2)
    assert total(hub, timeout=60) == (11, {})


def test_a_proxy_that_cannot_be_used_is_named(monkeypatch):
    roster = Roster.create(Path("hq"), f"{HOST}:{free_port()}", 99)
    roster.invite("a", path := Path("a.invitation"))
    parts = Invitation.read(path), fixed_hosts(1)[0].key
    monkeypatch.setenv("HTTPS_PROXY", f"http://{HOST}:{free_port()}")
    assert "HTTPS_PROXY is set" in line.Line(*parts)._greet()
    monkeypatch.setenv("HTTPS_PROXY", f"gopher://{HOST}:1")
    with pytest.raises(FedGraphError, match="Set HTTPS_PROXY to http://"):
        line.Line(*parts)
