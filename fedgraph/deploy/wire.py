"""Broadcasts and updates as Flower records."""

import json
import math

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, RecordDict
from flwr.common import FitIns, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.compat.common import recorddict_compat as compat

from fedgraph.protocol.messages import Broadcast, Tensors, Update, pack, unpack
from fedgraph.protocol.runtime import Expected

# For the size limit: the longest that a dimension of no fixed length may be, and room for headers.
FREE_LENGTH = 2**12
SLACK_BYTES = 2**20


def to_instruction(broadcast: Broadcast) -> FitIns:
    """A broadcast in the form that SecAgg+ needs. Plain exchanges use it too."""
    return FitIns(ndarrays_to_parameters([np.frombuffer(pack(broadcast.to_plain()), np.uint8)]), {})


def write_broadcast(broadcast: Broadcast) -> RecordDict:
    return compat.fitins_to_recorddict(to_instruction(broadcast), keep_input=True)


def read_broadcast(content: RecordDict) -> Broadcast:
    (payload,) = parameters_to_ndarrays(compat.recorddict_to_fitins(content, True).parameters)
    return Broadcast.from_plain(unpack(payload.tobytes()))


def write_update(update: Update) -> RecordDict:
    arrays = {
        json.dumps([name, key]): Array(value.numpy())
        for name, reply in update.values.items()
        for key, value in reply.items()
    }
    return RecordDict({"update": ArrayRecord(arrays)})


def read_update(site: str, content: RecordDict, expected: Expected) -> Update:
    """A site's update or, if it is too large or malformed, one that says so."""
    shapes = [shape for parts in expected.values() for shape in parts.values()]
    cells = sum(math.prod(FREE_LENGTH if n is None else n for n in shape) for shape in shapes)
    size, limit = sum(record.count_bytes() for record in content.values()), 8 * cells + SLACK_BYTES
    if size > limit:
        return Update(site, error=f"its reply of {size:,} bytes is over the limit of {limit:,}")
    values: dict[str, Tensors] = {}
    try:
        for label, array in content.array_records["update"].items():
            name, key = json.loads(label)
            numbers = array.numpy()  # Flower reads it with pickles off.
            if numbers.dtype.kind not in "iuf":
                raise TypeError(numbers.dtype)
            values.setdefault(name, {})[key] = torch.from_numpy(numbers)
    except (KeyError, ValueError, TypeError, EOFError, MemoryError):
        return Update(site, error="its reply is malformed")
    return Update(site, values)
