"""What `fedgraph coordinator` and `fedgraph site` share: a table of actions on a folder."""

import argparse
import logging
import signal
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from fedgraph.cli import Call
from fedgraph.errors import require
from fedgraph.output import show
from fedgraph.run.config import Config, stack


def start(call: Call) -> None:
    require(
        find_spec("flwr"),
        f"fedgraph {call.command} needs the flower extra. Install the wheel or the checkout with "
        '[flower], as in: pip install ".[flower]"',
    )
    resolve_name(f"fedgraph.cli.{call.command}:main")(call)


class Actions:
    """A parser of `fedgraph COMMAND ACTION FOLDER`. An action's docstring is its help."""

    def __init__(self, call: Call) -> None:
        self.call, self.parser = call, argparse.ArgumentParser(**call.about)  # type: ignore[arg-type]
        self.actions = self.parser.add_subparsers(required=True, metavar="ACTION")

    def add(self, action: Callable[..., None], more: str = "") -> argparse.ArgumentParser:
        """`more` describes the configs and flags that the action takes besides its own."""
        about = action.__doc__
        parser = self.actions.add_parser(
            action.__name__, help=about, description=about, epilog=more, allow_abbrev=False
        )
        parser.add_argument("folder", type=Path, help=f"The {self.call.command}'s own folder.")
        parser.set_defaults(action=action, more=bool(more))
        return parser

    def run(self) -> None:
        found, flags = self.parser.parse_known_args(self.call.flags)
        options = vars(found)
        action, call = options.pop("action"), self.call
        if options.pop("more"):
            flags = [flag for flag in flags if not flag.startswith("--warm_start=")]
            options["call"] = replace(call, flags=flags)
        elif unused := [*flags, *["--config"] * bool(call.configs)]:
            self.parser.error(f"{action.__name__} does not take {' '.join(unused)}")
        log, handler = logging.getLogger("fedgraph"), _Console()
        level, handled = log.level, signal.signal(signal.SIGTERM, _stop)
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            action(**options)
        finally:
            log.removeHandler(handler)
            log.setLevel(level)
            signal.signal(signal.SIGTERM, handled)


def job_config(call: Call, earlier: Config | None = None) -> Config:
    """The resolved config of a new job, on that of any `earlier` run.

    Uploads leave the sites here, so both safeguards are on unless the call turns them off.
    """
    from fedgraph.run.build import resolve_flags

    def resolved(**safeguards: bool) -> Config:
        layers = (earlier or {}, {"model": safeguards}, *call.configs.values())
        return resolve_flags(stack(*layers), call.flags)

    config = resolved(secure_aggregation=True)
    private = config["model"]["epsilon"] is not None  # Its noise covers rare words.
    return config if private else resolved(secure_aggregation=True, withhold_rare_words=True)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        mark = "Warning: " if record.levelno == logging.WARNING else ""
        show(mark + self.format(record))


def _stop(*_: object) -> None:
    sys.exit("Stopped by a signal.")
