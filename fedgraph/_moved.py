"""The import paths of release 0.1, which programs, configs and checkpoints may still name."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and the modules that hold its contents today.
MOVED = {
    "checkpoint": ["run.checkpoint"],
    "client": ["site.client"],
    "commands": ["cli.data"],
    "config": ["run.config", "run.build", "run.checkpoint"],
    "data.arrays": ["data.readers.arrays"],
    "data.from_networkx": ["data.readers.from_networkx"],
    "data.from_tables": ["data.readers.from_tables"],
    "data.npz": ["data.readers.npz"],
    "data.public": ["data.readers.public"],
    "data.sources": ["data.readers.sources", "data.readers.discovery"],
    "data.tables": ["data.readers.tables", "data.names"],
    "federation": ["run.federation"],
    "messages": ["protocol.messages"],
    "nn.space": ["space"],
    "server.anchor_start": ["server.anchors.start"],
    "server.base": ["server.callback", "server.state"],
    "server.candidates": ["server.anchors.candidates"],
    "server.coordinator": ["server.server"],
    "server.diagnostics": ["server.closing.diagnostics"],
    "server.evidence": ["server.anchors.evidence"],
    "server.evolution": ["server.anchors.evolution"],
    "server.fedavg": ["server.aggregation.fedavg"],
    "server.lloyd": ["server.anchors.lloyd"],
    "server.merging": ["server.anchors.merging"],
    "server.moments": ["server.aggregation.moments"],
    "server.roll_call": ["server.builtin"],
    "server.runtime": ["protocol.runtime"],
    "server.scaling": ["server.features.scaling"],
    "server.single_uploads": ["server.aggregation.single_uploads"],
    "server.spectral": ["server.features.spectral"],
    "server.summary": ["server.closing.summary"],
    "simulation": ["run.simulation"],
    "statistic": ["protocol.statistic"],
    "training": ["run.trainer"],
}


class _OldPaths(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        return ModuleSpec(name, self) if package == "fedgraph" and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        homes = [
            import_module(f"fedgraph.{new}") for new in MOVED[module.__name__.split(".", 1)[1]]
        ]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
            return
        for home in homes:
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("__")})


def install() -> None:
    sys.meta_path.append(_OldPaths())
