"""Sites pin each other's keys, and take part only in key exchanges that those keys have signed."""

import json
import re
from pathlib import Path

import pytest

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.__main__ import main
from fedgraph.deploy import credentials
from fedgraph.deploy.channel import Channel, Signatures
from fedgraph.deploy.peers import PinnedRoster, roster_fingerprint
from fedgraph.errors import FedGraphError, Refusal
from tests.deploy.federation import SHORT, Direct, deploy, fixed_hosts, hosts_for, roster_of
from tests.helpers import refusal


def channels(hosts, purpose="test"):
    signatures = Signatures(roster_of(hosts), purpose)
    ends = {host.name: Channel(host.name, host.key, signatures) for host in hosts}
    return ends, {name: end.offer for name, end in ends.items()}


def test_a_changed_roster_stops_a_job_until_each_officer_accepts_it(toy_folder, capsys):
    hosts = hosts_for(toy_folder, SHORT)
    for host in hosts[:2]:
        host.check_roster(roster_of(hosts[:2]))
    with pytest.raises(FedGraphError, match=r"(?s)'site0'.*'site2' is new.*'site1'") as caught:
        deploy(Direct(hosts), SHORT, 0)
    assert not list(Path().rglob("uploads.jsonl"))

    main(["site", "roster", "site0"])
    pinned, offered = re.findall(r"^(?:Pinned|Offered.*): (\S+)", capsys.readouterr().out, re.M)
    assert offered in str(caught.value) and offered == roster_fingerprint(roster_of(hosts))
    assert "does not have the fingerprint" in refusal("site", "roster", "site0", "--accept", pinned)
    for site in ("site0", "site1"):
        main(["site", "roster", site, "--accept", offered.upper()])
    assert "No changed roster" in refusal("site", "roster", "site2", "--accept", offered)
    deploy(Direct(hosts), SHORT, 0)
    assert len(list(Path().rglob("assignments.csv"))) == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda keys, other: keys | {"c": other}, "'c' is new"),
        (lambda keys, other: keys | {"b": other}, "'b' has another key"),
        (lambda keys, other: {"a": keys["a"]}, "'b' is gone"),
        (lambda keys, other: keys | {"a": other}, "lacks this site's key"),
        (lambda keys, other: keys | {"c": "no key"}, "malformed"),
        (lambda keys, other: keys | {"\x1b[2J": other}, "malformed"),
        (lambda keys, other: [], "malformed"),
    ],
)
def test_no_other_roster_takes_the_pinned_ones_place(change, words):
    keys = roster_of(fixed_hosts(3))
    other, held = keys.pop("c"), PinnedRoster(Path())
    held.admit(keys, "a", keys["a"])
    with pytest.raises(Refusal, match=words):
        held.admit(change(keys, other), "a", keys["a"])
    assert json.loads(Path("roster.json").read_text()) == keys
    held.admit(dict(reversed(keys.items())), "a", keys["a"])


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"a": 1}'])
def test_a_damaged_roster_file_is_not_taken_for_a_first_job(text):
    Path("roster.json").write_text(text)
    keys = roster_of(fixed_hosts(2))
    with pytest.raises(FedGraphError, match=r"roster\.json is damaged"):
        PinnedRoster(Path()).admit(keys, "a", keys["a"])


@pytest.mark.parametrize("name", ["b", "invented"])
def test_keys_that_no_site_on_the_roster_signed_are_refused(name):
    hosts = fixed_hosts(2)
    ends, offers = channels(hosts)
    key = credentials.load_or_make_key(Path("other.key"))
    forged = Channel(name, key, Signatures(roster_of(hosts), "test")).offer
    for offer in (forged, offers["b"] | {"keys": forged["keys"]}, channels(hosts, "else")[1]["b"]):
        with pytest.raises(Refusal, match=f"site '{name}' are not signed"):
            ends["a"].seal(offers | {name: offer}, {})


def test_a_box_opens_only_at_its_receiver_and_in_its_own_exchange():
    hosts = fixed_hosts(3)
    ends, offers = channels(hosts)
    boxes = {name: end.seal(offers, {"b": f"from {name}"})["b"] for name, end in ends.items()}
    assert ends["b"].open(boxes) == {name: f"from {name}" for name in "abc"}
    later, fresh = channels(hosts)
    later["b"].seal(fresh | {"a": offers["a"]}, {})
    flipped = bytes([boxes["a"][0] ^ 1]) + boxes["a"][1:]
    for end, sender, box in [
        (ends["c"], "a", boxes["a"]),
        (ends["a"], "b", boxes["a"]),
        (ends["b"], "c", boxes["a"]),
        (ends["b"], "a", flipped),
        (later["b"], "a", boxes["a"]),
    ]:
        with pytest.raises(Refusal, match="is damaged"):
            end.open({sender: box})
    with pytest.raises(Refusal, match="used these keys"):
        ends["a"].seal(offers, {"b": "again"})


@pytest.mark.parametrize(("shown", "terms"), [("ab", 2), ("abc", 3)])
def test_sites_that_were_shown_other_sites_or_terms_notice(shown, terms):
    ends, offers = channels(fixed_hosts(3))
    box = ends["a"].seal(offers, {"b": 1}, 2)["b"]
    ends["b"].seal({name: offers[name] for name in shown}, {}, terms)
    with pytest.raises(Refusal, match="is damaged"):
        ends["b"].open({"a": box})
