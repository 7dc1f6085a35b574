"""Which settings may differ from a checkpoint's. Set-up has run, and does not run again."""

from itertools import zip_longest
from pkgutil import resolve_name

from fedgraph.errors import FedGraphError
from fedgraph.run.config import Config, flatten
from fedgraph.server import ServerCallback

SETTLED = (
    "model.num_clusters",
    "model.min_clusters",
    "model.max_clusters",
    "model.center_per_site",
    "model.withhold_rare_words",
    "model.protect_nodes",
    "model.epsilon",
    "model.delta",
    "model.encoder.class_path",
    "data.hash_width",
)
# A resume takes up the optimiser's state, which fits one class only.
SETTLED_FOR_TRAINING = ("model.optimizer.class_path",)


def check_changes(saved: Config, given: Config, trains: bool) -> list[str]:
    """Refuse a change that could not take effect. Both configs must be spelled out.

    Returns:
        The changed keys of `model` that shape training, if the command does not train.
    """
    before, after = flatten(saved), flatten(given)
    settled = SETTLED + SETTLED_FOR_TRAINING * trains
    if before["model.withhold_rare_words"] or before["model.protect_nodes"]:
        settled += ("model.min_group_size",)  # It then shapes the features.
    changed = [key for key in settled if before[key] != after[key]]
    for key in changed:
        _refuse(f"--{key.removesuffix('.class_path')} is {before[key]} in the checkpoint")
    if saved["model"]["column_bounds"] != given["model"]["column_bounds"]:
        _refuse("--model.column_bounds differs from those of the checkpoint")
    steps = (_set_up_steps(config["model"]["server"]) for config in (saved, given))
    for old, new in zip_longest(*steps):
        if old != new:
            name = (new or old)["class_path"].rpartition(".")[2]
            _refuse(f"{name} in --model.server differs from the checkpoint's steps")
    model = given["model"]
    unused = (key for key in model if key != "encoder" and model[key] != saved["model"][key])
    return [] if trains else list(unused)


def _refuse(difference: str) -> None:
    raise FedGraphError(f"{difference}, whose set-up is done. To change that, start a new fit.")


def _set_up_steps(steps: list[Config]) -> list[Config]:
    """The callbacks that act in set-up, each with the arguments that do."""
    found = []
    for step in steps:
        kind = resolve_name(step["class_path"])
        hooks = ("on_prepare", "on_setup")
        if any(getattr(kind, hook) is not getattr(ServerCallback, hook) for hook in hooks):
            arguments = step.get("init_args", {})
            fixed = {key: value for key, value in arguments.items() if key not in kind.adjustable}
            found.append({"class_path": step["class_path"], "init_args": fixed})
    return found
