"""A site's own record of all that it sends."""

import json
from collections.abc import Mapping
from pathlib import Path

from fedgraph.core.messages import Totals
from fedgraph.core.statistic import Statistic


def log_upload(
    path: Path, round: int, values: Totals, statistics: Mapping[str, Statistic], **address: str
) -> None:
    """Append a line for each tensor, with its size and purpose. A letter has an `address`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as log:
        for name, reply in values.items():
            for key, value in reply.items():
                entry = {"round": round, "name": f"{name}.{key}"}
                size = {"shape": list(value.shape), "bytes": value.nbytes}
                purpose = {"purpose": statistics[name].purpose}
                print(json.dumps(entry | size | purpose | address), file=log)
