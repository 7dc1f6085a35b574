"""Secure sums between real members, whose uploads are fixed numbers."""

import functools
import operator
import random

import numpy as np
import pytest
import torch

pytest.importorskip("flwr", reason="needs the flower extra")

from Crypto.Protocol.SecretSharing import Shamir
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from flwr.common.secure_aggregation.secaggplus_utils import pseudo_rand_gen

from fedgraph.deploy import digits, shamir, wire
from fedgraph.deploy.job import Job
from fedgraph.deploy.masking import Masker, add_mask
from fedgraph.deploy.runtime import RemoteSites
from fedgraph.errors import FedGraphError, Refusal
from tests.deploy.federation import Direct, roster_of, total
from tests.deploy.federation import fixed_hosts as hosts

STAGES = ["keys", "shares", "masked", "reveal"]


def lost_from(stage, *sites):
    gone = set()

    def lost(site, request):
        if site in sites and wire.decode(request)["step"] == stage:
            gone.add(site)
        return site in gone

    return lost


def mask(key):
    arrays = [np.zeros((3, 50), np.int64)]
    add_mask(arrays, key, 1)
    return arrays[0]


def test_two_keys_that_fold_alike_give_different_masks():
    key = bytes(range(32))
    swapped = key[4:8] + key[:4] + key[8:]
    folds = [functools.reduce(operator.xor, np.frombuffer(seed, "<u4")) for seed in (key, swapped)]
    weak = [pseudo_rand_gen(seed, 2**32, [(9,)])[0].tolist() for seed in (key, swapped)]
    assert folds[0] == folds[1] and weak[0] == weak[1]
    assert (mask(key) != mask(swapped)).all()


def test_a_mask_is_the_cipher_stream_of_its_key():
    # RFC 8439, appendix A.1, test vector 1.
    assert mask(bytes(32)).astype("<i4").tobytes()[:16].hex() == "76b8e0ada0f13d90405d6ae55386bd28"
    stream = Cipher(algorithms.ChaCha20(b"k" * 32, bytes(16)), None).encryptor().update(bytes(600))
    assert mask(b"k" * 32).astype("<i4").tobytes() == stream


@pytest.mark.parametrize("stage", STAGES)
def test_a_site_lost_at_any_stage_is_the_only_one_blamed(stage):
    found = total(Direct(hosts(3), lost_from(stage, "b")))
    assert found == ((111, {}) if stage == "reveal" else (101, {"b": "it did not answer"}))


@pytest.mark.parametrize("stage", STAGES)
def test_half_of_the_sites_still_give_a_total_as_the_quorum_says(stage):
    value, faults = total(Direct(hosts(4), lost_from(stage, "a", "c")))
    assert value == 1010 and faults.keys() == {"a", "c"}


@pytest.mark.parametrize("stage", STAGES)
def test_one_site_alone_never_gives_a_total(stage):
    value, faults = total(Direct(hosts(2), lost_from(stage, "b")))
    assert value == 0 and "fewer than 2 sites" in faults["a"]


@pytest.mark.parametrize("stage", STAGES[:3])
def test_a_site_stays_out_of_a_total_below_its_own_minimum(stage):
    value, faults = total(Direct(hosts(4, a=4), lost_from(stage, "d")))
    assert value == 110 and "fewer than 4 sites" in faults["a"]


def test_a_job_with_too_few_sites_for_one_of_them_does_not_start():
    job = Job("job", {"model": {"secure_aggregation": True}}, {})
    with pytest.raises(FedGraphError, match="Site 'b' joins no secure total of fewer than 3"):
        RemoteSites(Direct(hosts(2, b=3)), job, ["a", "b"], 1, ()).offer()


@pytest.mark.parametrize("stage", [*STAGES[:3], "plain"])
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"junk", "malformed"),
        (
            wire.encode(
                {"answer": {"keys": {"seal": bytes(32)}, "signature": b"", "min_sites": 2}}
            ),
            "malformed",
        ),
        (wire.encode({"answer": [b"short"]}), "malformed"),
        (bytes(2**21), "over the limit"),
    ],
    ids=["junk", "keys", "list", "large"],
)
def test_a_bad_reply_leaves_out_its_sender_alone(stage, reply, words):
    link = Direct(hosts(3))
    handle = link.members["a"].handle
    link.members["a"].handle = lambda request: (
        reply if wire.decode(request)["step"] == stage else handle(request)
    )
    value, faults = total(link, secure=stage != "plain")
    assert value == 110 and list(faults) == ["a"] and words in faults["a"]


@pytest.mark.parametrize("seed", range(4))
def test_many_secrets_open_at_once_as_the_library_opens_each(seed):
    draws = random.Random(seed)
    count = draws.randint(2, 12)
    holders = draws.sample(range(1, count + 1), draws.randint(2, count))
    secrets = [bytes(32), draws.randbytes(32), b"\xff" * 32]
    dealt = [shamir.split(secret, len(holders), count) for secret in secrets]
    assert shamir.combine({k: [shares[k - 1] for shares in dealt] for k in holders}) == secrets
    junk = {holder: draws.randbytes(16) for holder in (*holders, 300, 2048)}
    assert shamir.combine({k: [junk[k]] for k in junk}) == [Shamir.combine(list(junk.items()))]


def test_a_damaged_share_gives_no_total():
    link = Direct(hosts(3))
    link.members["a"].masker.reveal = lambda uploaded: dict.fromkeys(uploaded, bytes(32))
    with pytest.raises(FedGraphError, match="damaged share"):
        total(link)


def up_to_upload(value=0.0, threshold=2):
    sites = hosts(3)
    maskers = {site.name: Masker(site.name, site.key) for site in sites}
    keys = {name: masker.keys(roster_of(sites), 2) for name, masker in maskers.items()}
    keys = {name: {part: keys[name][part] for part in ("keys", "signature")} for name in keys}
    sealed = {name: masker.shares(keys, threshold) for name, masker in maskers.items()}
    integers = digits.encode({"Sums": {"value": torch.full((4000,), value)}}, ())
    (upload,) = maskers["a"].masked({name: boxes["a"] for name, boxes in sealed.items()}, integers)
    return maskers["a"], upload


def test_an_upload_looks_uniform_and_never_repeats():
    first, second = (up_to_upload()[1] for _ in range(2))
    bits = np.unpackbits(np.frombuffer(first, np.uint8)).reshape(3, 4000, 32)
    assert first != second and np.abs(bits.mean(1) - 0.5).max() < 0.06  # Over 7 deviations.


def test_a_site_gives_one_share_of_each_other_and_only_for_enough_sites():
    with pytest.raises(Refusal, match="opened by 1 of 3"):
        up_to_upload(threshold=1)
    with pytest.raises(Refusal, match="fewer than 2 sites"):
        up_to_upload()[0].reveal(["a", "invented"])
    masker = up_to_upload()[0]
    held = masker.secrets["held"]
    assert masker.reveal(["a", "b"]) == {"a": held["a"][0], "b": held["b"][0], "c": held["c"][1]}
    with pytest.raises(Refusal, match="stage"):
        masker.reveal(["a", "c"])
