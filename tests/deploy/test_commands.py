"""The commands that need no job, and the connection between a hub and a site on 127.0.0.1."""

import json
import re
import ssl
import threading
import time
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

import httpx

from fedgraph.__main__ import main
from fedgraph.deploy import credentials
from fedgraph.deploy.credentials import Invitation
from fedgraph.deploy.roster import Roster
from fedgraph.deploy.transport import line
from fedgraph.deploy.transport.hub import Hub
from fedgraph.errors import FedGraphError
from tests.deploy.federation import HOST, SHORT, Direct, deploy, free_port, hosts_for
from tests.helpers import refusal


@pytest.fixture
def roster():
    main(["coordinator", "init", "hq", "--address", f"{HOST}:{free_port()}"])
    main(["coordinator", "invite", "hq", "north"])
    return Roster(Path("hq"))


@pytest.fixture
def hub(roster, monkeypatch):
    monkeypatch.setattr(line, "REDIAL_SECONDS", 0.01)
    hub = Hub(roster, ["north"])
    with hub.serving(*credentials.split_address(roster.address)):
        yield hub


def line_of(key="north.key", **changes):
    invitation = replace(Invitation.read(Path("north.invitation")), **changes)
    return line.Line(invitation, credentials.load_or_make_key(Path(key)))


def connect(caller):
    """Serve until the line is up."""
    calls = iter([False, True, True])
    caller.serve(bytes.upper, lambda: next(calls))


def secret_files():
    return {p: p.read_bytes() for p in Path().rglob("*") if p.suffix in (".key", ".crt", ".yaml")}


def test_no_command_overwrites_a_key_a_certificate_or_a_policy(roster, toy_folder):
    joining = ["site", "join", "north", "north.invitation"]
    main([*joining, "--data.source", str(toy_folder / "site0")])
    before = secret_files()
    assert all(path.stat().st_mode & 0o077 == 0 for path in [*before, Path("north.invitation")])
    assert "not empty" in refusal("coordinator", "init", "hq", "--address", "other:1")
    assert "never overwritten" in refusal("coordinator", "invite", "hq", "north")
    assert "policy.yaml exists" in refusal(*joining, "--data.source", toy_folder / "site1")
    main(["coordinator", "invite", "hq", "south"])
    assert "is for 'south'" in refusal("site", "join", "north", "south.invitation")
    assert secret_files() == before

    main(["coordinator", "renew", "hq"])
    main(["coordinator", "invite", "hq", "north", "--output", "again"])
    main(["site", "join", "north", "again"])
    assert set(before.values()) < set(secret_files().values())
    assert Invitation.read(Path("north/invitation.json")).certificate == roster.certificate


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("coordinator init new --address example.org", "host and a port"),
        ("coordinator init new --address https://example.org:1", "host and a port"),
        ("coordinator init new --address a:1 --days 0", "--days"),
        ("coordinator init new --address 0.0.0.0:1", "No site can call"),
        ("coordinator invite hq ../south", "cannot be a site's name"),
        ("coordinator invite hq North", "a site 'north' already"),
        ("coordinator remove hq south", "The sites are: north"),
        ("coordinator sites nowhere", "no coordinator's folder"),
        ("coordinator resume hq", "No job has been run"),
        ("coordinator run hq --sites north,south", "no site 'south'"),
        ("coordinator run hq", "Secure aggregation needs from 2"),
        ("site serve hq", "no site's folder"),
        ("site join new hq/address.txt", "not an invitation"),
        ("site join new north.invitation", "--data.source"),
        ("site join new north.invitation --data.source SITES --data.split random", "data.split"),
        ("site join new north.invitation --data.source SITES", "several graphs"),
        (
            "site join new north.invitation --data.source SITES/site0 --data.exclude_columns [g1]",
            "g1",
        ),
    ],
)
def test_a_command_fails_with_its_cause_and_leaves_nothing(roster, toy_folder, arguments, words):
    assert words in refusal(*arguments.replace("SITES", str(toy_folder)).split())
    assert not Path("new").exists()


def test_the_preview_lists_what_the_job_then_uploads(toy_folder, capsys):
    hosts = hosts_for(toy_folder, SHORT, site0={"min_group_size": 6})
    Path("job.yaml").write_text(yaml.safe_dump({"model": SHORT, "trainer": {"max_epochs": 2}}))
    before = sorted(Path("site0").rglob("*"))
    assert "min_group_size 6" in refusal("site", "preview", "site0", "--config", "job.yaml")
    assert sorted(Path("site0").rglob("*")) == before
    shown = capsys.readouterr().out
    assert re.search(r"Columns .* this site's own", shown) and "f7 (numeric)" in shown
    assert re.search(r"WeightSums +2 .* a total over sites", shown)

    deploy(
        Direct(hosts),
        SHORT | {"min_group_size": 6, "secure_aggregation": True, "withhold_rare_words": True},
    )
    log = Path("site0/results/job/uploads.jsonl").read_text().splitlines()
    sent = {json.loads(entry)["name"].partition(".")[0] for entry in log}
    (record,) = Path("site0/results/job").glob("job-*.yaml")
    main(["site", "preview", "site0", "--config", str(record)])
    assert record.stem.removeprefix("job-") in capsys.readouterr().out
    assert sent == set(re.findall(r"^(\w+) +\d+ +\S+B ", shown, re.MULTILINE))


def test_a_preview_imports_nothing_that_a_config_from_outside_names(toy_folder):
    hosts_for(toy_folder, SHORT)
    Path("trap.py").write_text("open('imported', 'w')")
    for text in ("trainer: {callbacks: [trap.A]}", "data: {perturb: {class_path: trap.A}}"):
        Path("job.yaml").write_text(text)
        assert "trap.A" in refusal("site", "preview", "site0", "--config", "job.yaml")
    assert not Path("imported").exists()


def test_a_site_gets_its_messages_until_it_is_removed(hub, capsys):
    errors = []

    def serve():
        with pytest.raises(FedGraphError) as caught:
            line_of().serve(bytes.upper, lambda: False)
        errors.append(str(caught.value))

    (site := threading.Thread(target=serve, daemon=True)).start()
    deadline = time.monotonic() + 60
    while not hub.online() and time.monotonic() < deadline:
        time.sleep(0.02)
    large = b"ab" * 2**22  # More than one of Flower's chunks.
    assert hub.ask({"north": large, "south": b"b"}, 60) == {"north": large.upper()}
    main(["coordinator", "sites", "hq"])
    key = credentials.public_text(credentials.load_key(Path("north.key")))
    assert credentials.fingerprint(key) in capsys.readouterr().out

    main(["coordinator", "remove", "hq", "north"])
    assert hub.ask({"north": b"a"}, 60) == {}
    site.join(60)
    assert "the site was removed" in errors[0]


def test_only_the_first_key_with_an_invitations_token_gets_in(hub):
    with pytest.raises(FedGraphError, match="does not know this invitation"):
        connect(line_of(token="guessed"))
    connect(line_of())
    with pytest.raises(FedGraphError, match="used with another key"):
        connect(line_of("thief.key"))
    assert hub.online() == {"north"}


def test_the_port_has_no_way_to_register_a_node_or_start_an_app(hub):
    url, trust = (
        f"https://{hub.roster.address}",
        ssl.create_default_context(cafile="hq/coordinator.crt"),
    )
    headers = {"content-type": "application/protobuf"}
    with httpx.Client(base_url=url, verify=trust, headers=headers) as client:
        for path in ("start-run", "register-node"):
            assert client.post(f"/v1/control/{path}").status_code == 404
        for path in ("register-node", "pull-messages"):
            assert client.post(f"/v1/fleet/{path}").status_code == 401
        assert client.post("/v1/fleet/push-object", content=bytes(7 * 2**20)).status_code == 413


@pytest.mark.parametrize(("skew", "words"), [(6, "[56] s ahead of"), (-400, r"40\d s behind")])
def test_a_wrong_clock_is_named_on_both_sides(hub, monkeypatch, caplog, skew, words):
    clock = SimpleNamespace(time=lambda: time.time() + skew, sleep=time.sleep)
    monkeypatch.setattr(line, "time", clock)
    with pytest.raises(FedGraphError, match=words):
        connect(line_of())
    assert "Site 'north' cannot connect. The site's clock" in caplog.text


def test_a_wrong_version_or_certificate_is_named(hub, monkeypatch):
    other = credentials.make_certificate(credentials.load_or_make_key(Path("other.key")), HOST, 9)
    with pytest.raises(FedGraphError, match="does not have the invitation's certificate"):
        connect(line_of(certificate=other))
    monkeypatch.setattr(line, "VERSION", "0.0.1")
    with pytest.raises(FedGraphError, match=r"The site has fedgraph 0\.0\.1, and the coordinator"):
        connect(line_of())


def test_an_expired_certificate_is_named_on_both_sides(roster, monkeypatch):
    later = SimpleNamespace(now=lambda zone: datetime.now(zone) + timedelta(days=731))
    monkeypatch.setattr(credentials, "datetime", later)
    for arguments in ("coordinator run hq", "site join north north.invitation"):
        assert "certificate expired" in refusal(*arguments.split())
    with pytest.raises(FedGraphError, match="certificate expired"):
        line_of()
