"""Bring the checkpoints of earlier releases to today's format."""

from pathlib import Path
from typing import Any

import yaml

from fedgraph.space import FeatureSpace

KEY = "fedgraph"
FORMAT = 2


def migrate(checkpoint: dict[str, Any], path: Path | None) -> None:
    """Change a loaded Lightning checkpoint in place. `path` is its file, if that is known."""
    if checkpoint[KEY]["format"] == 1:
        _from_format_1(checkpoint, path)


def _from_format_1(checkpoint: dict[str, Any], path: Path | None) -> None:
    own = checkpoint[KEY]
    own["format"] = 2
    own.setdefault("frozen", "")
    for state in filter(None, (own["server"], own["final"])):
        state["space"] = (FeatureSpace() | state["space"]).to_plain()
    if own["config"]:
        own["config"]["data"]["legacy_reading"] = True
    if own["config"] and (precision := _precision_of_format_1(own["sites"], path)):
        own["config"]["trainer"]["precision"] = precision
    # Lightning counts `global_step` apart for manual optimisation, which format 1 used.
    loop = checkpoint["loops"]["fit_loop"]
    steps = loop["epoch_loop.manual_optimization.optim_step_progress"]
    loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"] = steps


def _precision_of_format_1(sites: dict[str, Any], path: Path | None) -> str | None:
    """Only float16 left a trace in the file. Any other half precision is in the run's config."""
    if any(site["client"] and site["client"]["scaler"] for site in sites.values()):
        return "16-mixed"
    if path is None or not (config := path.absolute().parent.parent / "config.yaml").is_file():
        return None
    try:
        precision = yaml.safe_load(config.read_bytes())["trainer"]["precision"]
    except (yaml.YAMLError, KeyError, TypeError):  # Some other file of that name.
        return None
    return "bf16-mixed" if path.parent.name == "checkpoints" and "16" in str(precision) else None
