"""Messages as bytes: a line of JSON, then raw numbers. They decode to plain data and tensors."""

import io
import json
from typing import Any

import torch

from fedgraph.errors import FedGraphError

MALFORMED = (
    AttributeError,
    LookupError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)
NUMBER_TYPES = (
    *("bool", "uint8", "int8", "int16", "int32", "int64"),
    *("bfloat16", "float16", "float32", "float64"),
)


def encode(value: object) -> bytes:
    """Plain data, bytes and CPU tensors, in any nesting of dictionaries, lists and tuples."""
    blocks: list[bytes] = []
    outline = _outline(value, blocks)
    return b"".join([json.dumps(outline).encode(), b"\n", *blocks])


def decode(payload: bytes) -> Any:
    """The inverse of `encode`."""
    stream = io.BytesIO(payload)
    try:
        return _filled(json.loads(stream.readline()), stream)
    except MALFORMED as error:
        raise FedGraphError("The message is malformed.") from error


def printable(text: object, limit: int = 500) -> str:
    """A peer's words, made safe for a terminal."""
    return "".join(filter(str.isprintable, str(text)[:limit]))


def _outline(value: Any, blocks: list[bytes]) -> object:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return ["dict", [[key, _outline(item, blocks)] for key, item in value.items()]]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [_outline(item, blocks) for item in value]]
    if isinstance(value, bytes):
        blocks.append(value)
        return ["bytes", len(value)]
    flat = value.detach().reshape(-1).clone(memory_format=torch.contiguous_format)
    blocks.append(flat.view(torch.uint8).numpy().tobytes())
    return ["tensor", str(value.dtype).removeprefix("torch."), list(value.shape), len(blocks[-1])]


def _filled(outline: Any, stream: io.BytesIO) -> Any:
    match outline:
        case None | bool() | int() | float() | str():
            return outline
        case ["dict", pairs]:
            return {key: _filled(item, stream) for key, item in pairs}
        case ["list", items]:
            return [_filled(item, stream) for item in items]
        case ["tuple", items]:
            return tuple(_filled(item, stream) for item in items)
        case ["bytes", int(size)]:
            return stream.read(size)
        case ["tensor", kind, shape, int(size)] if kind in NUMBER_TYPES:
            block, dtype = bytearray(stream.read(size)), getattr(torch, kind)
            flat = torch.frombuffer(block, dtype=dtype) if block else torch.empty(0, dtype=dtype)
            return flat.reshape(shape)
    raise ValueError("There is no such kind of value.")
