"""What a site keeps between messages."""

import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fedgraph.protocol.messages import pack, unpack


class Store:
    """Plain data and tensors, each under a name and valid for one key only.

    Args:
        folder: Where to keep them, so that they outlast the process.
        in_memory: The names that need not, since they can be built again.
    """

    def __init__(self, folder: Path, in_memory: Collection[str] = ()) -> None:
        self.folder = folder
        self._held: dict[str, dict[str, Any] | None] = dict.fromkeys(in_memory)

    def get(self, name: str, key: str) -> Any:
        path = self.folder / f"{name}.pt"
        if name in self._held:
            stored = self._held[name]
        else:
            stored = unpack(path.read_bytes()) if path.exists() else None
        return stored["value"] if stored and stored["key"] == key else None

    def put(self, name: str, key: str, value: object) -> None:
        stored = {"key": key, "value": value}
        if name in self._held:
            self._held[name] = stored
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{name}.partial"
        partial.write_bytes(pack(stored))
        partial.replace(self.folder / f"{name}.pt")

    def clear(self) -> None:
        self._held = dict.fromkeys(self._held)
        shutil.rmtree(self.folder, ignore_errors=True)
