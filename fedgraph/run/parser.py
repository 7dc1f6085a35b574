"""The parser of a command's flags and configs. It needs neither torch nor Lightning."""

import json
import warnings
from typing import Any, NoReturn, Self

import yaml
from jsonargparse import ArgumentParser, Namespace

from fedgraph.errors import FedGraphError
from fedgraph.run.config import Config
from fedgraph.run.migrations import with_public_paths


class CommandParser(ArgumentParser):
    """Reports a bad setting in a line or two, without the pages of usage."""

    @classmethod
    def for_command(cls, about: dict[str, Any]) -> Self:
        parser = cls(**about)
        parser.add_argument("-c", "--config", action="config", help="A YAML file of these options.")
        return parser

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if "No module named" in message:
            message += "\nIf the class is your own, give its file's folder: --import_from DIR."
        raise FedGraphError(message) from ex

    def parse_over(self, config: Config, flags: list[str]) -> Namespace:
        """The flags on top of the config. Another class starts from its own defaults here too."""
        replacing = ("--model.encoder", "--model.optimizer")
        flags = [
            flag.replace(name, f"{name}:discard", 1) if name in replacing else flag
            for flag in flags
            for name in [flag.partition("=")[0]]
        ]
        given = ["--config", json.dumps(config, default=str, ensure_ascii=False)] if config else []
        return self.parse_args([*given, *flags])

    def plain(self, options: Namespace) -> Config:
        """The options as plain data, with every default spelled out."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="(?s).*Unable to serialize")
            text = self.dump(options, skip_unset=False, skip_validation=True)  # Parsing did that.
        return with_public_paths(yaml.load(text, yaml.CSafeLoader))

    def add_seed(self, *linked: str) -> None:
        self.add_argument(
            "--seed_everything", type=int, default=0, help="The seed of the split and of training."
        )
        for key in linked:
            self.link_arguments("seed_everything", f"{key}.seed")
