"""`fedgraph fit`, `test` and `predict`, on LightningCLI."""

from typing import Any

from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.cli import LightningCLI

from fedgraph.cli import Call
from fedgraph.cli.help import ALL_FLAGS, short_help
from fedgraph.data.module import FederatedGraphs
from fedgraph.errors import require
from fedgraph.output import show
from fedgraph.results.refresh.carry import Earlier
from fedgraph.run.build import Parser, record, resolve
from fedgraph.run.callbacks.results import Results
from fedgraph.run.changes import check_changes
from fedgraph.run.checkpoint import for_prediction, for_refresh
from fedgraph.run.config import DEFAULT, Config, flatten, stack
from fedgraph.run.federation import Federation
from fedgraph.run.trainer import TRAINER_DEFAULTS, build_trainer, quiet_lightning
from fedgraph.run.warm_start import warm_start

TRAINING_FLAGS = ("max_epochs", "gradient_clip_val", "gradient_clip_algorithm")


class FederatedCLI(LightningCLI):
    """Settings come from the default config, then the checkpoint, then configs and flags."""

    parser: Parser

    def __init__(self, call: Call) -> None:
        quiet_lightning()
        self.call = call
        self.earlier: dict[str, Any] | None = None
        defaults = [str(DEFAULT)] if ALL_FLAGS in call.flags else None
        super().__init__(
            Federation,
            FederatedGraphs,
            args=call.flags,
            run=False,
            trainer_defaults=TRAINER_DEFAULTS,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            parser_class=Parser,
            parser_kwargs={**call.about, "default_config_files": defaults},
        )
        self.model.config = record(self.settings, self.model.method)
        if self.earlier:
            warm_start(self.model, self.earlier)
        extra = {"verbose": False} if call.command == "test" else {}
        getattr(self.trainer, call.command)(
            self.model,
            datamodule=self.datamodule,
            ckpt_path=call.ckpt_path,
            weights_only=True,
            **extra,
        )

    def add_default_arguments_to_parser(self, parser: Any) -> None:
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="The checkpoint to resume from or to apply. Its settings become the defaults.",
        )
        parser.add_argument(
            "--warm_start",
            type=str | None,
            help="For fit: the checkpoint of an earlier run, whose cluster ids to keep on changed "
            "data. Its settings become the defaults.",
        )
        parser.add_argument(
            "--import_from",
            type=list[str],
            default=[],
            help="A folder with your own classes, other than the working one and the config's. A "
            "checkpoint may use classes only from a folder or a package that is named here.",
        )
        parser.add_argument(
            "--save_embeddings",
            type=bool,
            default=False,
            help="Also write embeddings.npy, whose rows are those of assignments.csv.",
        )

        parser.add_argument(
            "--level",
            type=int | None,
            help="For test and predict: the level of hierarchy.csv to assign and score.",
        )

    def add_arguments_to_parser(self, parser: Any) -> None:
        parser.add_seed("model", "data")

    def parse_arguments(self, parser: Any, args: Any) -> None:
        command, layers, saved = self.call.command, [*self.call.configs.values()], {}
        if ALL_FLAGS in args:
            parser.print_help()
            parser.exit()
        if {"-h", "--help"} & set(args):
            helps = {key[2:]: action.help for key, action in parser._option_string_actions.items()}
            settings = parser.plain(parser.parse_over(stack(*layers), []))
            print(short_help(self.call.about, helps, flatten(settings)))
            parser.exit()
        if path := self.call.ckpt_path or self.call.warm_start:
            checkpoint = self.call.read_checkpoint(path)
            saved = checkpoint["config"]
            self._note_warm_start(checkpoint)
            below = saved if self.call.ckpt_path else for_refresh(checkpoint)
            layers.insert(0, for_prediction(checkpoint) if command == "predict" else below)
        self.config = parser.parse_over(stack(*layers), args)
        require(
            self.call.ckpt_path or command == "fit",
            f"fedgraph {command} needs --ckpt_path: the checkpoints/last.ckpt of a run.",
        )
        require(
            self.config.level is None or command != "fit",
            "--level is for test and predict. A fit writes every level to hierarchy.csv.",
        )
        if saved:
            drop_repeated_additions(self.config.model, saved["model"])
        self.settings = parser.plain(self.config)
        if saved and not self.earlier:
            self._check_against(resolve(saved))

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        results = Results(self.config.save_embeddings, level=self.config.level)
        return build_trainer(vars(self.config_init.trainer), results)

    def _note_warm_start(self, checkpoint: dict[str, Any]) -> None:
        """A run that began warm may name both checkpoints. Its own holds all that it needs."""
        if self.call.ckpt_path:
            require(
                not self.call.warm_start or Earlier.key in checkpoint["server"]["memory"],
                "--warm_start begins a new fit, and --ckpt_path takes up a run. Give one of them.",
            )
        else:
            self.earlier = checkpoint

    def _check_against(self, saved: Config) -> None:
        """Refuse what the checkpoint has settled. Name what is unused, and record what was used."""
        trains = self.call.command == "fit"
        unused = [("model", key) for key in check_changes(saved, self.settings, trains)]
        for key in () if trains else TRAINING_FLAGS:
            if self.settings["trainer"][key] != saved["trainer"].get(key):
                unused.append(("trainer", key))
        for section, key in unused:
            show(f"--{section}.{key} is not used: {self.call.command} does not train.")
            self.settings[section][key] = saved[section].get(key)


def drop_repeated_additions(model: Namespace, saved: Config) -> None:
    """A resumed command repeats its `losses+` and `server+`, which the checkpoint has already."""
    for key in ("losses", "server"):
        had = [component["class_path"].rpartition(".")[2] for component in saved.get(key, [])]
        added = [component.class_path.rpartition(".")[2] for component in model[key][len(had) :]]
        if added and had[-len(added) :] == added:
            model[key] = model[key][: -2 * len(added)] + model[key][len(had) :]
