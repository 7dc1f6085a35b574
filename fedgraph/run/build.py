"""Spell a config out, and build the objects that it names."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

import fedgraph.server  # noqa: F401  A config may name its classes without their path.
from fedgraph.data.module import FederatedGraphs
from fedgraph.errors import FedGraphError
from fedgraph.run.config import Config, merge, stack
from fedgraph.run.federation import Federation
from fedgraph.run.method import Method
from fedgraph.run.migrations import with_public_paths
from fedgraph.run.parser import CommandParser
from fedgraph.run.trainer import TRAINER_DEFAULTS

# The options of the commands, which a run's `config.yaml` holds too.
COMMAND_DEFAULTS: Config = {
    "ckpt_path": None,
    "save_embeddings": False,
    "level": None,
    "warm_start": None,
}
NOT_RECORDED = "(not recorded)"
# Like an object, a user's class or a further config file can change between two calls.
CAN_CHANGE = re.compile(r"class_path\W+\b(?!fedgraph\.|torch\.)|\.(ya?ml|json)'")

T = TypeVar("T")
MOST_REMEMBERED = 64


class Parser(CommandParser, LightningArgumentParser):
    """A `CommandParser`, as LightningCLI needs it."""


def resolve(*layers: Mapping[str, Any]) -> Config:
    """The layers on their base, with every setting of the method and the data spelled out.

    `trainer` holds the flags that differ from their defaults. An object, such as a loss, stays one.
    """
    merged = stack(*layers)
    merged.pop("import_from", None)
    for key, default in COMMAND_DEFAULTS.items():
        if merged.pop(key, default) != default:
            raise FedGraphError(f"`{key}` is an option of fit, test and predict alone.")
    return _spelled_out(merged)


def resolve_flags(config: Config, flags: list[str]) -> Config:
    """As `resolve`, with the flags of `fit` on top."""
    parser = Parser.for_command({})
    _add_arguments(parser, Federation)
    given = {key: value for key, value in config.items() if key != "import_from"}
    for key, default in COMMAND_DEFAULTS.items():
        if given.get(key) == default or key == "warm_start":
            given.pop(key, None)
    return resolve(parser.plain(parser.parse_over(given, flags)))


def build(config: Config, task: type = Federation) -> tuple[Any, FederatedGraphs]:
    """The model and the data of a resolved config. `task` is `Method`, or a kind of Federation."""
    parts = {key: config[key] for key in ("seed_everything", "model", "data") if key in config}
    built = _parser(task).instantiate(_parsed(parts, task))
    if task is not Method:
        built.model.config = record(config, built.model.method)
    return built.model, built.data


def trainer_flags(config: Config) -> Config:
    """A resolved config's `trainer`, with any callbacks, loggers and plugins built."""
    parser = _parser(None)
    built = parser.instantiate(parser.parse_object(merge({"trainer": config["trainer"]}))).trainer
    return {key: built[key] for key in config["trainer"]}


def record(config: Config, method: Method) -> Config:
    """The config as a run folder keeps it: plain data, with the folders of the user's classes."""
    folders = set()
    packages = {kind.__module__.partition(".")[0] for kind in method.classes}
    for name in packages - {"fedgraph", "__main__"}:
        module = sys.modules.get(name)
        for path in getattr(module, "__path__", None) or [getattr(module, "__file__", None)]:
            if path and "site-packages" not in Path(path).parts:
                folders.add(str(Path(path).absolute().parent))
    return with_public_paths(_described(config)) | {"import_from": sorted(folders)}


def _remembered(parse: Callable[..., T]) -> Callable[..., T]:
    """Parsing takes as long as a small fit, and a comparison or a site repeats it often."""
    known: dict[str, T] = {}

    @wraps(parse)
    def remembering(config: Config, *more: type) -> T:
        if (key := repr((config, more))) in known:
            return deepcopy(known[key])
        found = parse(config, *more)
        if repr(_described(config)) == repr(config) and not CAN_CHANGE.search(key + repr(found)):
            if len(known) == MOST_REMEMBERED:  # A long sweep would otherwise keep every config.
                known.clear()
            known[key] = deepcopy(found)
        return found

    return remembering


@_remembered
def _parsed(config: Config, task: type) -> Namespace:
    return _parser(task).parse_object(merge(config))


@_remembered
def _spelled_out(given: Config) -> Config:
    parser = _parser(Federation)
    config = _with_objects(parser.plain(parser.parse_object(merge(given))), given)
    defaults = _parser(None).get_defaults().trainer
    return config | {"trainer": {k: v for k, v in config["trainer"].items() if v != defaults[k]}}


def _is_object(value: Any) -> bool:
    return not isinstance(value, str | int | float | dict | list | tuple | Path | None)


def _with_objects(spelled: Any, given: Any) -> Any:
    if isinstance(spelled, dict) and isinstance(given, dict):
        return {key: _with_objects(value, given.get(key)) for key, value in spelled.items()}
    if isinstance(spelled, list) and isinstance(given, list):
        return [_with_objects(*pair) for pair in zip(spelled, given, strict=True)]
    return given if _is_object(given) else spelled


def _described(value: Any) -> Any:
    """Plain data. An object becomes its class, and its attributes that are named as arguments."""
    if isinstance(value, dict):
        return {key: _described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if not _is_object(value):
        return str(value) if isinstance(value, Path) else value
    if inspect.isclass(value) or inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    arguments = {}
    for name, parameter in inspect.signature(type(value).__init__).parameters.items():
        if name != "self" and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            stored = getattr(value, name, NOT_RECORDED)
            arguments[name] = NOT_RECORDED if _is_object(stored) else _described(stored)
    return {"class_path": _described(type(value)), "init_args": arguments}


@cache
def _parser(task: type | None) -> Parser:
    """A parser of the Trainer's flags and, given a task, of the rest of a run."""
    parser = Parser()
    _add_arguments(parser, task)
    return parser


def _add_arguments(parser: Parser, task: type | None) -> None:
    parser.add_class_arguments(Trainer, "trainer", fail_untyped=False, instantiate=False)
    parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
    if task:
        parser.add_class_arguments(task, "model")
        parser.add_class_arguments(FederatedGraphs, "data")
        parser.add_seed("model", "data")
