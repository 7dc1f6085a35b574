"""The project's part of a Lightning checkpoint: plain data, under a format version."""

from pathlib import Path
from typing import Any

import torch

from fedgraph.errors import FedGraphError, require

KEY = "fedgraph"
FORMAT = 1


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """The project's part of a checkpoint file."""
    require(Path(path).is_file(), f"There is no checkpoint at {path}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged archive can fail in any of torch's readers.
        raise FedGraphError(
            f"{path} is truncated, damaged or not a fedgraph checkpoint ({type(error).__name__})."
        ) from error
    return own_part(checkpoint)


def own_part(checkpoint: Any) -> dict[str, Any]:
    """The project's part of a loaded checkpoint, if this version can read it."""
    require(
        isinstance(checkpoint, dict) and KEY in checkpoint,
        "The file is not a fedgraph checkpoint.",
    )
    require(
        checkpoint[KEY]["format"] <= FORMAT,
        f"The checkpoint has format {checkpoint[KEY]['format']}, and this fedgraph reads up to "
        f"format {FORMAT}. Upgrade fedgraph.",
    )
    return checkpoint[KEY]
