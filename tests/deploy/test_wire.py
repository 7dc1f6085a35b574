import pickle
import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.deploy import digits, wire
from fedgraph.errors import FedGraphError
from tests.helpers import randn

EXPECTED = {"Sums": {"rows": (3, 2), "nodes": ()}}


def reply(scale, seed):
    return {"Sums": {"rows": scale * randn(3, 2, seed=seed), "nodes": torch.tensor(500 + seed)}}


def integers(array):
    """Each column as one Python integer."""
    return [sum(int(d) << 32 * k for k, d in enumerate(column[::-1])) for column in array.T]


@pytest.mark.parametrize(
    ("scale", "any_scale"), [(1e-3, ()), (1e9, ()), (1e-15, ["Sums"]), (1e22, ["Sums"])]
)
def test_the_sum_of_the_integers_is_the_sum_of_the_values(scale, any_scale):
    replies = [reply(scale, seed) for seed in range(3)]
    sent = [digits.carried(digits.encode(upload, any_scale)[0]) for upload in replies]
    assert [sent[0].shape] == digits.shapes(EXPECTED, any_scale)
    totals = digits.decode([np.sum(sent, 0, np.int64)], EXPECTED, any_scale)["Sums"]
    expected = sum(upload["Sums"]["rows"].double() for upload in replies)
    assert_close(totals["rows"], expected, rtol=1e-7, atol=0)
    assert totals["nodes"] == 1503


def test_carrying_keeps_each_integer_modulo_its_range():
    array = np.random.default_rng(0).integers(-(2**45), 2**45, (3, 200))
    before, after = integers(array), integers(digits.carried(array))
    assert [number % 2**96 for number in before] == [number % 2**96 for number in after]


def test_the_most_sites_can_all_send_the_largest_value():
    largest = {"Sums": {"rows": torch.tensor([2.0**41 - 1, 1 - 2.0**41], dtype=torch.float64)}}
    total = digits.encode(largest, ())[0] * digits.MAX_SITES
    decoded = digits.decode([total], {"Sums": {"rows": (2,)}}, ())["Sums"]["rows"]
    assert decoded.tolist() == (largest["Sums"]["rows"] * digits.MAX_SITES).tolist()


@pytest.mark.parametrize("scale", [1e14, torch.nan])
def test_a_value_that_does_not_fit_is_refused_and_not_clipped(scale):
    with pytest.raises(FedGraphError, match="too large"):
        digits.encode(reply(scale, 0), ())


def test_plain_data_and_tensors_survive_the_wire():
    plain = {"a": [1, 2.5, None, "é\n"], 3: (True, b"\n\x00"), "empty": {}}
    assert wire.decode(wire.encode(plain)) == plain
    rows = randn(4, 3)
    tensors = [rows.T, rows[:1, 1], rows[0, 0], rows[:0], rows > 0, rows.bfloat16(), rows.long()]
    assert_close(wire.decode(wire.encode(tensors)), tensors, rtol=0, atol=0)


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        pickle.dumps(print),
        b'["tensor", "load", [1], 4]\n1234',
        b'["tensor", "float32", [1000000000000], 4]\n1234',
        b"[" * 100_000,
    ],
    ids=["empty", "pickle", "type", "shape", "depth"],
)
def test_a_malformed_message_is_refused(payload):
    with pytest.raises(FedGraphError, match="malformed"):
        wire.decode(payload)


def test_a_damaged_message_raises_nothing_else():
    whole, draws, refused = wire.encode(reply(1, 0)), random.Random(0), 0
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[draws.randrange(len(whole))] = draws.randrange(256)
        try:
            wire.decode(bytes(damaged))
        except FedGraphError:
            refused += 1
    assert refused > 250
