"""Bytes as the content of a Flower message, and a message as the objects that Flower sends."""

from flwr.app import Array, ArrayRecord, Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from fedgraph.deploy.wire import MALFORMED


def wrap(payload: bytes) -> RecordDict:
    """Flower cuts an array, and nothing else, into chunks."""
    array = Array("uint8", (len(payload),), "bytes", payload)
    return RecordDict({"fedgraph": ArrayRecord({"payload": array})})


def unwrap(content: RecordDict) -> bytes:
    """The payload. Content of any other form gives an empty one, which no reader accepts."""
    record = content.array_records.get("fedgraph")
    return record["payload"].data if record and "payload" in record else b""


def take_apart(message: Message) -> tuple[Message, ObjectTree, dict[str, bytes]]:
    """The message without its content, the tree of its objects, and each object by its id."""
    with no_object_id_recompute():
        message.metadata.__dict__["_message_id"] = message.object_id  # As Flower's own grids do.
        objects = {key: part.deflate() for key, part in get_all_nested_objects(message).items()}
        return remove_content_from_message(message), get_object_tree(message), objects


def payload_of(tree: ObjectTree, objects: dict[str, bytes]) -> bytes:
    """The payload of a message that came as objects."""
    try:
        return unwrap(inflate_object_from_contents(tree.object_id, objects).content)  # type: ignore[attr-defined]
    except MALFORMED:
        return b""
