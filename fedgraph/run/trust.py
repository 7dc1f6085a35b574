"""A stored config may come from anyone, and importing a module that it names runs that module."""

import re
import shlex
import sys
from collections.abc import Collection, Iterator
from dataclasses import fields
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from fedgraph.errors import require
from fedgraph.run.config import Config
from fedgraph.run.method import StepFlags

# All that a checkpoint records. Any other setting, such as a logger, could load more than a class.
SECTIONS = ("seed_everything", "import_from", "model", "data", "trainer")
CLASS_KEYS = ("class_path", "client")
DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)+")
MAX_CONFIG_BYTES = 2**20


def check_imports(
    config: Config,
    import_from: Collection[str | Path],
    given: Collection[str] = (),
    remedy: str = "add {flags}",
) -> None:
    """Refuse a stored config that names code beyond fedgraph, unless the user has named it too.

    Args:
        config: A checkpoint's config.
        import_from: The folders, packages and text models that the user has named.
        given: All text in the user's flags and configs, which may name a class itself.
        remedy: What to do about it, in terms of the command's `flags` or of their `values`.
    """
    _check_keys(config)
    named, data = {str(name) for name in import_from}, config.get("data", {})
    parts = [config.get("model"), [data[key] for key in data if str(key).startswith("perturb")]]
    foreign = {
        name: _where(name.partition(".")[0], [*config.get("import_from", []), "."])
        for name in sorted(set(_names(parts)) - set(given))
        if not (_is_component(name) or _comes_from(name.partition(".")[0], named))
    }
    if (model := data.get("text_model")) and str(model) not in {*named, *given}:
        foreign[f"the text model {model}"] = str(model)  # Its files can name modules too.
    values = list(dict.fromkeys(foreign.values()))
    flags = " ".join(f"--import_from {shlex.quote(value)}" for value in values)
    require(
        not foreign,
        f"The run uses code from outside fedgraph: {', '.join(foreign)}. If you trust it, "
        f"{remedy.format(flags=flags, values=values)}",
    )


def _check_keys(config: Config) -> None:
    sections = {key: config.get(key, {}) for key in ("model", "data", "trainer")}
    require(
        all(isinstance(section, dict) for section in sections.values())
        and isinstance(config.get("import_from", []), list),
        "The run's stored settings are malformed.",
    )
    flags = {"max_epochs", *(item.name for item in fields(StepFlags))}
    other = [
        *(config.keys() - SECTIONS),
        *(f"trainer.{k}" for k in sections["trainer"].keys() - flags),
    ]
    require(not other, f"The checkpoint sets {', '.join(map(str, other))}, which no run records.")


def _names(value: Any, key: str = "", depth: int = 0) -> Iterator[str]:
    """All that the parser might import. It also reads text as YAML, and as a config file's path."""
    require(depth < 20, "The run's stored settings are malformed.")
    if isinstance(value, dict):
        for inner, item in value.items():
            if inner != "column_bounds" or depth > 1:  # The model's hold numbers and times.
                yield from _names(item, str(inner), depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _names(item, key, depth + 1)
    elif isinstance(value, str):
        # Other text with dots, such as a parameter's name, leads to no module.
        if DOTTED.fullmatch(value) and (key in CLASS_KEYS or _spec(value.partition(".")[0])):
            yield value
        for text in (value, _file_text(value)):
            if (read := _as_yaml(text)) not in (value, None):
                yield from _names(read, key, depth + 1)


def _file_text(name: str) -> bytes:
    try:
        path = Path(name).expanduser()
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
    except (OSError, ValueError, RuntimeError):
        return b""
    require(len(text) <= MAX_CONFIG_BYTES or b"\0" in text, f"{name} is too large for a config.")
    return text


def _as_yaml(text: str | bytes) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return None


def _is_component(name: str) -> bool:
    """Whether it is a class of the kind that a method is made of, and needs no foreign import."""
    module, _, attribute = name.rpartition(".")
    if module.partition(".")[0] == "fedgraph":
        try:
            import_module(module)
        except ImportError:
            return False
    found = getattr(sys.modules.get(module), attribute, None)
    return isinstance(found, type) and any(
        base.__module__.partition(".")[0] == "fedgraph"
        or base.__module__ in ("torch.optim.optimizer", "torch.nn.modules.module")
        for base in found.__mro__
    )


def _spec(package: str) -> Any:
    try:
        return find_spec(package)
    except ValueError:  # It is loaded, but from no file.
        return True


def _comes_from(package: str, named: Collection[str]) -> bool:
    """Whether the user named it or its folder. An installed package hides one in a folder."""
    there = PathFinder.find_spec(package, [str(Path(name).absolute()) for name in named])
    return package in named or bool(there and _place(there) == _place(_spec(package)))


def _place(spec: Any) -> list[Path]:
    paths = getattr(spec, "submodule_search_locations", None) or [getattr(spec, "origin", None)]
    return [Path(path).resolve() for path in paths if path][:1]


def _where(package: str, folders: list[str]) -> str:
    """What to give --import_from: the folder that has the package, or else its name."""
    for folder in map(str, folders):
        if PathFinder.find_spec(package, [str(Path(folder).absolute())]):
            return folder
    return package if _spec(package) else "FOLDER"
