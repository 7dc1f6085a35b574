"""What a site needs to go on after a restart."""

import shutil
from pathlib import Path
from typing import Any

from fedgraph.core.messages import pack, unpack


class Store:
    """Plain data and tensors in a folder, each under a name and valid for one key only."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, name: str, key: str) -> Any:
        path = self.folder / f"{name}.pt"
        stored = unpack(path.read_bytes()) if path.exists() else None
        return stored["value"] if stored and stored["key"] == key else None

    def put(self, name: str, key: str, value: object) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{name}.partial"
        partial.write_bytes(pack({"key": key, "value": value}))
        partial.replace(self.folder / f"{name}.pt")

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
