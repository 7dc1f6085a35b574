"""Turn methods, sweeps and seeds into a list of runs, each with its whole config."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from fedgraph.data.readers.folders import file_stamps
from fedgraph.errors import FedGraphError, require
from fedgraph.output import show
from fedgraph.run.build import resolve
from fedgraph.run.config import Config, merge, read_config

# These run the default's config in their own way, or run nothing; see `runners.py`.
REFERENCES = ("untrained", "local", "centralized", "one-cluster", "client-id")
SECTIONS = ("data", "model", "trainer")


@dataclass(frozen=True)
class Run:
    """One row of the results."""

    method: str
    layers: tuple[Config, ...]
    changes: Config

    @property
    def setting(self) -> str:
        return "; ".join(f"{key}={value}" for key, value in self.changes.items())

    @property
    def names(self) -> dict[str, Any]:
        given = self.layers[-1]
        source = Path(given["data"]["source"] or "built-in").stem
        seed = given["seed_everything"]
        return {
            "source": source,
            "method": method_name(self.method),
            "setting": self.setting,
            "seed": seed,
        }

    @property
    def title(self) -> str:
        """Its names as one folder's, which TensorBoard shows and filters by."""
        source, method, setting, seed = self.names.values()
        words = "-".join(filter(None, [source, method, setting]))
        return re.sub(r"[^\w.=-]+", "_", words)[:100] + f"-seed_{seed}"

    def config(self) -> Config:
        """The resolved config. It fails if the method's own config is at fault."""
        config = resolve(*self.layers)
        for key, value in self.changes.items():
            config = changed(config, key, value)
        return config

    def key(self, config: Config) -> str:
        """A name for the result, which changes with the config and with the data's files."""
        stamps = file_stamps(Path(config["data"]["source"] or "built-in"))
        kind = self.method if self.method in REFERENCES else ""
        described = json.dumps([kind, config, stamps], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:20]


def method_name(method: str) -> str:
    """A method's name in the results: its file's, without the folder and the type."""
    return Path(method).name.removesuffix(".yaml").removesuffix(".yml")


def settings(sweep: Mapping[str, list[Any]], grid: Mapping[str, list[Any]]) -> list[Config]:
    """Each set of changes: every combination of the grid, with one key of the sweep at a time."""
    for key, values in [*sweep.items(), *grid.items()]:
        require(values, f"'{key}' has no values to try.")
        require(not (key in sweep and key in grid), f"'{key}' is in both --sweep and --grid.")
    swept = [{key: value} for key, values in sweep.items() for value in values] or [{}]
    cells = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [one | cell for one, cell in product(swept, cells)]


def plan(
    datasets: list[Config], methods: list[str], changes: list[Config], seeds: int, common: Config
) -> Iterator[Run]:
    """Every run. `common` lies over each method."""
    for data, method in product(datasets, methods):
        base = _method_config(method, data["source"])
        for change, seed in product(changes, range(seeds)):
            yield Run(method, (base, common, {"data": data, "seed_everything": seed}), change)


def check_settings(runs: list[Run]) -> None:
    """Refuse, before anything runs, a setting that none of the methods can take."""
    problems: dict[str, FedGraphError | None] = {"": None}
    for run in runs:
        if problems.get(run.setting, True):
            try:
                run.config()
                problems[run.setting] = None
            except FedGraphError as error:
                problems[run.setting] = error
    for setting, problem in problems.items():
        require(not problem, f"No method can run with {setting}. {problem}")


def changed(config: Config, key: str, value: Any) -> Config:
    """The config with one value replaced: `data.num_clients`, or `NodeLoss.weight`.

    The second form sets an argument of each component whose class name ends that way.
    """
    head, *path = key.split(".")
    if head in SECTIONS:
        layer = reduce(lambda inner, name: {name: inner}, reversed([head, *path]), value)
        return resolve(config, layer)
    config = merge(config)
    model = config["model"]
    components = [model["encoder"], model["optimizer"], *model["losses"], *model["server"]]
    named = [component for component in components if component["class_path"].endswith(head)]
    require(named and len(path) == 1, f"The sweep key '{key}' names no component's argument.")
    for component in named:
        component.setdefault("init_args", {})[path[0]] = value
    return resolve(config)


def _method_config(method: str, source: str | None) -> Config:
    if method in REFERENCES:
        return {}
    # The printed method has a config for each data set, since it needs the number of classes.
    name = f"paper/{Path(source or 'built-in').stem.lower()}" if method == "paper" else method
    config = read_config(name)
    if config.pop("data", {}).keys() - {"source", "between_sites"}:
        show(f"The `data` of {method} is not used: all methods run on the same --data.")
    return config
