"""`fedgraph fit`, `test` and `predict`, on LightningCLI."""

import argparse
import json
import re
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from fedgraph import config as configs
from fedgraph.checkpoint import read_checkpoint
from fedgraph.data.module import FederatedGraphs
from fedgraph.errors import FedGraphError, require
from fedgraph.federation import Federation
from fedgraph.reporting.results import Results
from fedgraph.training import TRAINER_DEFAULTS, quiet_lightning, run_callbacks, usable_accelerator


class Parser(LightningArgumentParser):
    """Reports a bad flag in a line or two, without the pages of usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise FedGraphError(message) from ex


class FederatedCLI(LightningCLI):
    """Settings come from the default config, then the checkpoint, then configs and flags."""

    def __init__(self, command: str, description: str, args: list[str]) -> None:
        quiet_lightning()
        self.command = command
        super().__init__(
            Federation,
            FederatedGraphs,
            args=args,
            run=False,
            trainer_defaults=TRAINER_DEFAULTS,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_class=Parser,
            parser_kwargs={
                "prog": f"fedgraph {command}",
                "description": description,
                "default_config_files": [str(configs.DEFAULT)] if "--help" in args else None,
            },
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        configs.add_seed(parser)
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="The checkpoint to resume from or to apply. Its settings become the defaults.",
        )
        parser.add_argument(
            "--save_embeddings",
            type=bool,
            default=False,
            help="Also write embeddings.npy, whose rows are those of assignments.csv.",
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        configs.link_seed(parser)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        files, flags = take_configs(args)
        layers = [configs.read_config(name) for name in files]
        finder = argparse.ArgumentParser("fedgraph", add_help=False, allow_abbrev=False)
        finder.add_argument("--ckpt_path", default=configs.merge(*layers).get("ckpt_path"))
        if path := finder.parse_known_args(flags)[0].ckpt_path:
            saved = read_checkpoint(path)
            own = configs.for_prediction(saved) if self.command == "predict" else saved["config"]
            layers.insert(0, own)
        default = configs.read_config(configs.DEFAULT)
        self.config = parser.parse_args(
            [*as_arguments(default, *layers), *from_own_defaults(flags)]
        )
        if path:
            drop_repeated_additions(self.config.model, layers[0].get("model", {}))
        require(
            path or self.command == "fit",
            f"fedgraph {self.command} needs --ckpt_path: the checkpoints/last.ckpt of a run.",
        )

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        flags = self.config_init.trainer
        given = flags.callbacks or []
        own = run_callbacks(
            Results(self.config.save_embeddings),
            checkpoints=flags.enable_checkpointing is not False,
            progress=flags.enable_progress_bar is not False,
        )
        callbacks = [*(given if isinstance(given, list) else [given]), *own]
        accelerator = usable_accelerator(flags.accelerator)
        try:
            return super().instantiate_trainer(callbacks=callbacks, accelerator=accelerator)
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise FedGraphError(f"The --trainer flags do not work here: {error}") from error

    def run(self) -> None:
        plain = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        self.model.config = {key: plain[key] for key in configs.RUN_KEYS}
        self.model.config["trainer"] = {"max_epochs": plain["trainer"]["max_epochs"]}
        extra = {"verbose": False} if self.command == "test" else {}
        getattr(self.trainer, self.command)(
            self.model,
            datamodule=self.datamodule,
            ckpt_path=self.config.ckpt_path,
            weights_only=True,
            **extra,
        )


def from_own_defaults(flags: list[str]) -> list[str]:
    """As in a config, another class that a flag names starts from its own defaults."""
    return [re.sub(r"^(--model\.(encoder|optimizer))(=|$)", r"\1:discard\3", f) for f in flags]


def drop_repeated_additions(model: Namespace, saved: configs.Config) -> None:
    """A resumed command repeats its `losses+` and `server+`, which the checkpoint has already."""
    for key in ("losses", "server"):
        had = [component["class_path"] for component in saved.get(key, [])]
        added = [component.class_path for component in model[key][len(had) :]]
        if added and had[-len(added) :] == added:
            model[key] = model[key][: len(had)]


def take_configs(args: list[str]) -> tuple[list[str], list[str]]:
    """The configs that the arguments name, and the other arguments."""
    finder = argparse.ArgumentParser("fedgraph", add_help=False, allow_abbrev=False)
    finder.add_argument("-c", "--config", action="append", default=[])
    found, flags = finder.parse_known_args(args)
    return found.config, flags


def as_arguments(*layers: configs.Config) -> list[str]:
    """The merged configs, as arguments for a parser."""
    return (
        ["--config", json.dumps(configs.merge(*layers), default=str, ensure_ascii=False)]
        if any(layers)
        else []
    )
