"""The table of commands. Each is imported only when it runs, since torch takes seconds to load."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fedgraph.run.config import Config, import_from, read_config, strings

COMMANDS = {
    "fit": (
        "fedgraph.cli.run:FederatedCLI",
        "Find the communities, and write a run folder with assignments and a report.",
    ),
    "test": (
        "fedgraph.cli.run:FederatedCLI",
        "Score a checkpoint, on the split that it was trained with.",
    ),
    "predict": (
        "fedgraph.cli.run:FederatedCLI",
        "Assign new nodes or a new site, with a checkpoint's cluster ids.",
    ),
    "edit": (
        "fedgraph.cli.edit:edit",
        "Rename, merge or split a run's clusters, and write the next run folder.",
    ),
    "check": (
        "fedgraph.cli.data:check",
        "Validate the data without training, and estimate the memory needed.",
    ),
    "split": ("fedgraph.cli.data:split", "Write one graph as a folder of sites."),
    "export": (
        "fedgraph.cli.export:export",
        "Join a run's results onto your own tables, and write a graph file for Gephi.",
    ),
    "coordinator": (
        "fedgraph.cli.actions:start",
        "Set up a federation across machines, invite its sites, and run jobs.",
    ),
    "site": (
        "fedgraph.cli.actions:start",
        "Join such a federation, preview what a job would upload, and serve.",
    ),
    "compare": (
        "fedgraph.cli.compare:compare",
        "Run several methods on the same splits, and tabulate their scores.",
    ),
    "audit": (
        "fedgraph.cli.audit:run",
        "Attack a method's uploads: recover planted secrets, and tell if a node is there.",
    ),
    "classify": (
        "fedgraph.cli.classify:run",
        "Train and score a node classifier. It is the one command that trains on labels.",
    ),
    "pretrain": (
        "fedgraph.cli.pretrain:run",
        "Train OFAG's network on synthetic graphs.",
    ),
}
CHECKPOINT_KEYS = ("ckpt_path", "warm_start")


@dataclass(frozen=True)
class Call:
    """A command line, with its configs read.

    Attributes:
        command: The command's name.
        configs: Each `--config`, by the name that it was given under.
        ckpt_path: The checkpoint that a flag or a config names.
        flags: The other arguments, for the command's own parser.
        warm_start: The checkpoint whose cluster ids a fit is to keep.
        import_from: The folders and packages that the flags name as the user's.
    """

    command: str
    configs: dict[str, Config]
    ckpt_path: str | None
    flags: list[str]
    warm_start: str | None = None
    import_from: tuple[str, ...] = ()

    def read_checkpoint(self, path: str) -> dict[str, Any]:
        """A checkpoint, unless it names code from outside fedgraph that this call does not."""
        from fedgraph.run.checkpoint import read_checkpoint
        from fedgraph.run.trust import check_imports

        checkpoint, configs = read_checkpoint(path), [*self.configs.values()]
        named = [*self.import_from, *strings([config.get("import_from") for config in configs])]
        given = [*strings(configs), *(flag.rpartition("=")[2] for flag in self.flags)]
        check_imports(checkpoint["config"], named, given)
        return checkpoint

    @property
    def about(self) -> dict[str, str]:
        """The heading of the command's help."""
        return {"prog": f"fedgraph {self.command}", "description": COMMANDS[self.command][1]}


def start(command: str, args: list[str]) -> None:
    """Read what must be known before a parser can check the flags, and start the command."""
    loader = argparse.ArgumentParser(f"fedgraph {command}", add_help=False, allow_abbrev=False)
    loader.add_argument("-c", "--config", action="append", default=[])
    loader.add_argument("--import_from", action="append", default=[])
    for key in CHECKPOINT_KEYS:
        loader.add_argument(f"--{key}")
    found, flags = loader.parse_known_args(args)
    import_from([Path.cwd(), *found.import_from])
    configs = {name: read_config(name) for name in found.config}
    paths: dict[str, str | None] = dict.fromkeys(CHECKPOINT_KEYS)
    for key in CHECKPOINT_KEYS:
        for config in configs.values():
            paths[key] = config.get(key, paths[key])
        if given := getattr(found, key):
            paths[key] = None if given == "null" else given
            flags = [f"--{key}={given}", *flags]
    call = Call(command, configs, flags=flags, import_from=tuple(found.import_from), **paths)
    resolve_name(COMMANDS[command][0])(call)
