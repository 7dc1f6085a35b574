"""Turn methods, sweeps and seeds into a list of runs, each with its whole config."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from fedgraph import config as configs
from fedgraph.config import Config
from fedgraph.data.sources import file_stamps
from fedgraph.errors import require

# These run the default's config in their own way, or run nothing; see `runners.py`.
REFERENCES = ("untrained", "local", "centralized", "one-cluster", "client-id")
SECTIONS = ("data", "model", "trainer")


@dataclass(frozen=True)
class Run:
    """One row of the results."""

    method: str
    setting: str
    layers: tuple[Config, ...]
    change: tuple[str, Any] | None

    @property
    def names(self) -> dict[str, Any]:
        given = self.layers[-1]
        source = Path(given["data"]["source"] or "built-in").stem
        seed = given["seed_everything"]
        return {
            "source": source,
            "method": Path(self.method).stem,
            "setting": self.setting,
            "seed": seed,
        }

    def config(self) -> Config:
        """The resolved config. It fails if the method's own config is at fault."""
        config = configs.resolve(*self.layers)
        return changed(config, *self.change) if self.change else config

    def key(self, config: Config) -> str:
        """A name for the result, which changes with the config and with the data's files."""
        stamps = file_stamps(Path(config["data"]["source"] or "built-in"))
        kind = self.method if self.method in REFERENCES else ""
        described = json.dumps([kind, config, stamps], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:20]


def plan(
    datasets: list[Config],
    methods: list[str],
    sweep: Mapping[str, list[Any]],
    seeds: int,
    common: Config,
) -> Iterator[Run]:
    """Every run. The keys of `sweep` vary one at a time, and `common` lies over each method."""
    changes: list[Any] = [(key, value) for key, values in sweep.items() for value in values]
    for data, method, change, seed in product(datasets, methods, changes or [None], range(seeds)):
        own = _method_config(method, data["source"])
        layers = (own, common, {"data": data, "seed_everything": seed})
        yield Run(method, "{}={}".format(*change) if change else "", layers, change)


def changed(config: Config, key: str, value: Any) -> Config:
    """The config with one value replaced: `data.num_clients`, or `NodeLoss.weight`.

    The second form sets an argument of each component whose class name ends that way.
    """
    head, *path = key.split(".")
    if head in SECTIONS:
        layer = reduce(lambda inner, name: {name: inner}, reversed([head, *path]), value)
        return configs.resolve(config, layer)
    config = configs.merge(config)
    model = config["model"]
    components = [model["encoder"], model["optimizer"], *model["losses"], *model["server"]]
    named = [component for component in components if component["class_path"].endswith(head)]
    require(named and len(path) == 1, f"The sweep key '{key}' names no component's argument.")
    for component in named:
        component.setdefault("init_args", {})[path[0]] = value
    return configs.resolve(config)


def _method_config(method: str, source: str | None) -> Config:
    if method in REFERENCES:
        return {}
    # The printed method has a config for each data set, since it needs the number of classes.
    name = f"paper/{Path(source or 'built-in').stem.lower()}" if method == "paper" else method
    return {key: value for key, value in configs.read_config(name).items() if key != "data"}
