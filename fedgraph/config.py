"""Configs as plain data: find the shipped ones, layer them, and build a run from them."""

import sys
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace

from fedgraph.data.module import FederatedGraphs
from fedgraph.data.schema import CATEGORICAL, TEXT, Schema
from fedgraph.errors import FedGraphError
from fedgraph.federation import Federation

Config = dict[str, Any]

RUN_KEYS = ("seed_everything", "model", "data")

# A wheel carries the configs inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parent
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
DEFAULT = SHIPPED / "methods" / "default.yaml"


def find_config(name: str | Path) -> Path:
    """A config file by its path, or a shipped one by a name such as `fedprox` or `paper/cora`."""
    relative = Path(str(name).removeprefix("configs/").removesuffix(".yaml") + ".yaml")
    for path in (Path(name), SHIPPED / relative, SHIPPED / "methods" / relative):
        if path.is_file():
            return path
    shipped = sorted(
        str(path.relative_to(SHIPPED).with_suffix("")) for path in SHIPPED.glob("*/*.yaml")
    )
    raise FedGraphError(f"There is no config '{name}'. The shipped ones are: {', '.join(shipped)}.")


def read_config(name: str | Path) -> Config:
    path = find_config(name)
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise FedGraphError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(config, dict):
        raise FedGraphError(f"{path} is not a config: it needs keys such as `model`.")
    # A config may name classes in files beside it.
    sys.path += [folder for folder in [str(path.parent.absolute())] if folder not in sys.path]
    return config


def merge(*layers: Mapping[str, Any]) -> Config:
    """Configs laid on top of each other.

    A list replaces the one below it, and `key+` adds to it. A different `class_path` starts from
    its own defaults, where jsonargparse would hand it the arguments of the class that it replaces.
    """
    merged: Config = {}
    for key, value in (item for layer in layers for item in deepcopy(layer).items()):
        below = merged.get(key.removesuffix("+"))
        if key.endswith("+") and isinstance(below, list):
            merged[key[:-1]] = below + (value if isinstance(value, list) else [value])
        elif isinstance(below, dict) and isinstance(value, dict):
            same_class = value.get("class_path") in (None, below.get("class_path"))
            merged[key] = merge(below, value) if same_class else value
        else:
            merged[key] = value
    return merged


def resolve(*layers: Mapping[str, Any]) -> Config:
    """The default config with each layer on top, and every setting of the run spelled out."""
    merged = merge(read_config(DEFAULT), *layers)
    spelled_out = yaml.safe_load(_parser(Federation).dump(_parse(merged), skip_unset=False))
    return spelled_out | {"trainer": {"max_epochs": merged["trainer"]["max_epochs"]}}


def build(config: Config, task: type = Federation) -> tuple[Any, FederatedGraphs]:
    """The model, as a `Federation` or the subclass `task`, and the data of a resolved config."""
    built = _parser(task).instantiate(_parse(config))
    built.model.config = config
    return built.model, built.data


def for_prediction(saved: Mapping[str, Any]) -> Config:
    """A checkpoint's config for new data: whole, undamaged, and in the model's columns."""
    config = saved["config"]
    data, schema = config.get("data", {}), Schema.from_json(saved["server"]["schema"])
    unused = [*(data.get("exclude_columns") or []), *filter(None, [data.get("label_column")])]
    changes = {
        "num_clients": 1,
        "largest_component": False,
        "label_column": None,
        "exclude_columns": unused,
        "categorical_columns": schema.named(CATEGORICAL, TEXT),
    }
    return config | {"data": {k: v for k, v in data.items() if k != "perturb"} | changes}


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seed_everything", type=int, default=0, help="The seed of the split and of training."
    )


def link_seed(parser: ArgumentParser) -> None:
    parser.link_arguments("seed_everything", "model.seed")
    parser.link_arguments("seed_everything", "data.seed")


def _parse(config: Config) -> Namespace:
    try:
        return _parser(Federation).parse_object(
            {k: deepcopy(config[k]) for k in RUN_KEYS if k in config}
        )
    except ArgumentError as error:
        raise FedGraphError(str(error)) from error


@cache
def _parser(task: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    add_seed(parser)
    parser.add_class_arguments(task, "model")
    parser.add_class_arguments(FederatedGraphs, "data")
    link_seed(parser)
    return parser
