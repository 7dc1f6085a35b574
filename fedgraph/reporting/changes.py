"""What a warm start changed, in sentences."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


def change_rows(
    shared: Mapping[str, Tensor], clusters: list[dict[str, Any]]
) -> list[dict[str, Any]] | None:
    return None
