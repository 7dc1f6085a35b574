"""Bring what earlier releases stored to today's format. No other module knows the old forms."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

KEY = "fedgraph"
FORMAT = 3

# A class may move between modules, so a config names it by the public module that exports it.
PUBLIC_PATHS = {
    r"fedgraph\.(?:server|steps)\.[a-z_.]+\.([A-Z]\w*)": r"fedgraph.server.\1",
    r"fedgraph\.(?:client|site|site\.client|core\.client)\.Client": "fedgraph.Client",
    r"fedgraph\.(?:methods\.private|privacy\.method)\.\w+\.(\w+)": r"fedgraph.methods.private.\1",
}
# The arguments of the count's earlier rules.
COUNT_STEPS = ("fedgraph.server.EvidenceMerging", "fedgraph.server.CommunityMerging")
REMOVED_ARGUMENTS = ("num_anchors", "plateau", "clear", "split")
# Format 1 kept the feature space as one dictionary of these stages' fields.
STAGES_OF_FORMAT_1 = {
    "Scaling": ("columns", "shift", "scale", "standardised", "per_site"),
    "Projection": ("basis", "filter", "means", "per_site"),
}
# Format 2 kept what was found in a column under the sentence that the user read.
FINDINGS_OF_FORMAT_2 = {
    "dropped: the same at every node": "constant",
    "dropped: the same at every node of a site": "constant_per_site",
    "dropped: linked nodes are no more alike in it than chance": "unlinked",
    "dropped: it runs through a separate range at each site, like a row number": "row_number",
    "has a heavy tail, so its ranks are used": "ranks",
    "has far outliers, which are read as missing": "trimmed",
    "has large amounts among zeros, so their ranks are used": "amounts",
}


def with_public_paths(config: Any) -> Any:
    """A config in which each of fedgraph's classes has its public path and today's arguments."""
    if isinstance(config, dict):
        config = {key: with_public_paths(value) for key, value in config.items()}
        if config.get("class_path") in COUNT_STEPS and isinstance(config.get("init_args"), dict):
            for name in REMOVED_ARGUMENTS:
                config["init_args"].pop(name, None)
        return config
    if isinstance(config, list):
        return [with_public_paths(item) for item in config]
    for pattern, public in PUBLIC_PATHS.items():
        if isinstance(config, str) and (match := re.fullmatch(pattern, config)):
            return match.expand(public)
    return config


def with_plain_edges(config: dict[str, Any]) -> dict[str, Any]:
    """A config that a run recorded before repeated rows were summed goes on keeping the largest.

    Likewise, one from before the edges between sites were used goes on dropping them.
    A run records every setting of its data. A config that somebody wrote has only a few.
    """
    data = config.get("data") if config else None
    if isinstance(data, dict) and data.keys() >= {"root", "header", "perturb", "weight_column"}:
        return config | {"data": {"repeats": "max", "between_sites": "drop"} | data}
    return config


def migrate(checkpoint: dict[str, Any], path: Path | None) -> None:
    """Change a loaded Lightning checkpoint in place. `path` is its file, if that is known."""
    saved = checkpoint[KEY]
    if saved["format"] == 1:
        _from_format_1(checkpoint, path)
    if saved["format"] == 2:
        _from_format_2(saved)


def _states(saved: dict[str, Any]) -> list[dict[str, Any]]:
    return [state for state in (saved["server"], saved["final"]) if state]


def _from_format_2(saved: dict[str, Any]) -> None:
    saved["format"] = 3
    saved["config"] = with_plain_edges(with_public_paths(saved["config"]))
    for state in _states(saved):
        state["shared"] = state["space"].pop("extras", {}) | state["shared"]
        _count_of_format_2(state["memory"])
        for weights in (state["weights"], *state["site_weights"].values()):
            if "encoder.own_weight" in weights:
                weights["encoder.constant"] = 0 * weights["encoder.own_weight"]
        if state["schema"]:
            state["schema"] = json.dumps(json.loads(state["schema"]) | {"site_medians": True})
        if findings := state["memory"].get("column_findings"):
            findings["found"] = {
                FINDINGS_OF_FORMAT_2.get(sentence, f"sentinel {sentence.split()[0]}"): columns
                for sentence, columns in findings["found"].items()
            }


def _count_of_format_2(memory: dict[str, Any]) -> None:
    """The score was modularity, and the candidates' anchors were not kept."""
    memory.get("summary", {}).pop("neighbour_similarity", None)
    for level in memory.get("levels", {}).get("levels", []):
        level["score"] = level.pop("agreement")
        del level["link_ratio"]
    evidence, reason = memory.pop("evidence", None), memory.pop("count", {}).get("reason", "")
    if evidence or reason:
        found = evidence or {"counts": [], "agree": [], "chance": [], "chosen": 0}
        memory["evidence"] = {
            "counts": found["counts"],
            "scores": [a - b for a, b in zip(found["agree"], found["chance"], strict=True)],
            "best": found["chosen"],
            "chosen": found["chosen"],
            "reason": reason,
            "candidates": None,
        }


def _from_format_1(checkpoint: dict[str, Any], path: Path | None) -> None:
    saved = checkpoint[KEY]
    saved["format"] = 2
    saved.setdefault("frozen", "")
    for state in _states(saved):
        state["space"] = _space_of_format_1(state["space"])
    if saved["config"]:
        saved["config"]["data"]["legacy_reading"] = True
    if saved["config"] and (precision := _precision_of_format_1(saved["sites"], path)):
        saved["config"]["trainer"]["precision"] = precision
    # Lightning counts `global_step` apart for manual optimisation, which format 1 used.
    loop = checkpoint["loops"]["fit_loop"]
    steps = loop["epoch_loop.manual_optimization.optim_step_progress"]
    loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"] = steps


def _space_of_format_1(tensors: dict[str, Any]) -> dict[str, Any]:
    values = {name: value if value.ndim else value.item() for name, value in tensors.items()}
    stages, taken = [], {"count"}
    for kind, names in STAGES_OF_FORMAT_1.items():
        if values.keys() >= set(names):
            stages.append({"kind": kind, "fields": {name: values[name] for name in names}})
            taken.update(names)
    extras = {name: value for name, value in tensors.items() if name not in taken}
    return {"stages": stages, "count": int(values.get("count", 0)), "extras": extras}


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
