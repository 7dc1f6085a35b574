"""The run folder, and its record of the settings."""

from pathlib import Path
from typing import Any

import yaml
from lightning import Callback, Trainer

from fedgraph.errors import require
from fedgraph.output import write_text
from fedgraph.run.federation import Federation


def run_folder(trainer: Trainer) -> Path:
    """The run's folder. Under DDP, every process must call this."""
    return Path(trainer.log_dir or trainer.default_root_dir)


class RunFolder(Callback):
    """Write `config.yaml` once the input has proved usable. An earlier failure leaves nothing."""

    def __init__(self) -> None:
        self.folder = Path()
        self.unused = False

    def setup(self, trainer: Trainer, pl_module: Federation, stage: str) -> None:
        self.folder = run_folder(trainer)
        require(
            not (self.folder / "config.yaml").exists(),
            f"{self.folder} has a config.yaml already. Choose another --trainer.default_root_dir.",
        )
        # The logger has just made the folder, and at most its own file of events.
        names = [path.name for path in self.folder.glob("*")]
        is_new = len(names) <= 1 and all(name.startswith("events.out.") for name in names)
        self.unused = trainer.is_global_zero and is_new and self.folder.name.startswith("version_")

    def on_train_start(self, trainer: Trainer, pl_module: Federation) -> None:
        self.unused = False
        if trainer.is_global_zero and pl_module.config:
            self.folder.mkdir(parents=True, exist_ok=True)
            text = yaml.safe_dump(pl_module.config, sort_keys=False, allow_unicode=True)
            write_text(self.folder / "config.yaml", text)

    # A fit with no rounds never starts to train.
    on_fit_end = on_test_end = on_predict_end = on_train_start  # type: ignore[assignment]

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        if not (self.unused and self.folder.is_dir()):
            return
        for logger in trainer.loggers:
            logger.finalize("failed")
        for events in self.folder.glob("events.out.*"):
            events.unlink()
        if not any(self.folder.iterdir()):
            self.folder.rmdir()
