import numpy as np
import pytest
import torch
from torch.testing import assert_close

pytest.importorskip("flwr", reason="needs the flower extra")

from flwr.app import Array, ArrayRecord, RecordDict
from flwr.common.secure_aggregation.quantization import dequantize, quantize

from fedgraph.deploy import digits, wire
from fedgraph.errors import FedGraphError
from fedgraph.protocol.messages import Update
from tests.helpers import randn

EXPECTED = {"Sums": {"rows": (3, 2), "nodes": ()}}


def reply(scale, seed):
    return {"Sums": {"rows": scale * randn(3, 2, seed=seed), "nodes": torch.tensor(500 + seed)}}


@pytest.mark.parametrize(
    ("scale", "any_scale"), [(1e-3, ()), (1e9, ()), (1e-15, ["Sums"]), (1e22, ["Sums"])]
)
def test_digits_pass_through_flowers_quantiser_unclipped(scale, any_scale):
    replies, ranges = [reply(scale, seed) for seed in range(3)], (digits.BASE, 2 * digits.BASE)
    sent = [
        dequantize(quantize(digits.encode(own, any_scale), *ranges), *ranges)[0] for own in replies
    ]
    totals = digits.decode([sum(sent)], EXPECTED, any_scale)["Sums"]
    assert_close(
        totals["rows"], sum(own["Sums"]["rows"].double() for own in replies), rtol=1e-7, atol=0
    )
    assert totals["nodes"] == 1503


@pytest.mark.parametrize("scale", [1e14, torch.nan])
def test_a_value_that_does_not_fit_is_refused_and_not_clipped(scale):
    with pytest.raises(FedGraphError, match="too large"):
        digits.encode(reply(scale, 0), ())


def test_an_update_survives_the_wire():
    update = wire.read_update("a", wire.write_update(Update("a", reply(1, 0))), EXPECTED)
    assert_close(update.values, reply(1, 0), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({'["Sums", "rows"]': Array(np.zeros(10**6))}, "over the limit"),
        ({'["Sums", "rows"]': Array(np.array(["text"]))}, "malformed"),
        (
            {'["Sums", "rows"]': Array("float32", (3, 2), "numpy.ndarray", b"\x80\x04K\x01.")},
            "malformed",
        ),
        ({"no json": Array(np.zeros(2))}, "malformed"),
    ],
)
def test_an_oversized_or_malformed_reply_is_refused(arrays, words):
    assert (
        words in wire.read_update("a", RecordDict({"update": ArrayRecord(arrays)}), EXPECTED).error
    )
