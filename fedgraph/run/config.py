"""Configs as plain data: find the shipped ones, read them, and lay them on top of each other."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from fedgraph.errors import FedGraphError, require
from fedgraph.run.migrations import with_plain_edges, with_public_paths

Config = dict[str, Any]

# A wheel carries the configs inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# The `data.source` that a run records if it had no files.
IN_MEMORY = "(graphs given from Python)"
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


def read_settings(path: Path) -> Config:
    """What one file says. It follows no `base`, and makes no folder importable."""
    try:
        config = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise FedGraphError(f"{path} is not valid YAML: {error}") from error
    require(isinstance(config, dict), f"{path} is not a config: it needs keys such as `model`.")
    # To YAML this is null, as in the demo's own config, but here somebody forgot the path.
    data = yaml.load(path.read_bytes(), yaml.CBaseLoader).get("data")
    require(
        not (isinstance(data, dict) and data.get("source") == ""), f"{path}: `source` is empty."
    )
    return with_plain_edges(with_public_paths(config))


def read_config(name: str | Path, above: tuple[Path, ...] = ()) -> Config:
    """A config file, on top of the config that its `base` names. `above` lie on top of it."""
    path = find_config(name)
    require(path.resolve() not in above, f"The base of {path} leads back to itself.")
    config = read_settings(path)
    import_from([path.parent, *(config.get("import_from") or [])])
    if "base" not in config:
        return config
    base = str(config.pop("base"))
    beside = path.parent / base
    return merge(
        read_config(beside if beside.is_file() else base, (*above, path.resolve())), config
    )


def import_from(folders: Iterable[str | Path]) -> None:
    """Let configs name classes in these folders' files. Installed packages still come first."""
    paths = dict.fromkeys(str(Path(folder).absolute()) for folder in folders)
    sys.path += [path for path in paths if path not in sys.path]


def stack(*layers: Mapping[str, Any]) -> Config:
    """The layers on top of today's default. One that names a `base` brings that config along."""
    stacked = [read_config(DEFAULT)]
    for layer in layers:
        if "base" in layer:
            stacked.append(read_config(layer["base"]))
        stacked.append({key: value for key, value in layer.items() if key != "base"})
    return merge(*stacked)


def merge(*layers: Mapping[str, Any]) -> Config:
    """Configs laid on top of each other.

    A list replaces the one below it, and `key+` adds to it. A different `class_path` starts from
    its own defaults, where jsonargparse would hand it the arguments of the class that it replaces.
    """
    merged: Config = {}
    for key, value in (item for layer in layers for item in _copied(layer).items()):
        below = merged.get(key.removesuffix("+"))
        if key.endswith("+") and isinstance(below, list):
            merged[key[:-1]] = below + (value if isinstance(value, list) else [value])
        elif isinstance(below, dict) and isinstance(value, dict):
            same_class = value.get("class_path") in (None, below.get("class_path"))
            merged[key] = merge(below, value) if same_class else value
        else:
            merged[key] = value
    return merged


def flatten(config: Mapping[str, Any]) -> Config:
    """The config under dotted keys, such as `model.num_clusters`. Lists stay whole."""
    flat: Config = {}
    for key, value in config.items():
        inner = flatten(value) if isinstance(value, Mapping) else None
        flat |= {key: value} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
    return flat


def strings(value: object) -> Iterator[str]:
    """All text among a config's values."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings(item)


def _copied(value: Any) -> Any:
    """A copy of the dictionaries and lists. Any objects in them stay the caller's own."""
    if isinstance(value, Mapping):
        return {str(key): _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value
