"""Keep `checkpoints/last.ckpt` whole and current."""

import os
import sys
from pathlib import Path

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from fedgraph.errors import RunStopped
from fedgraph.output import writing
from fedgraph.run.callbacks.run_folder import run_folder
from fedgraph.run.federation import Federation


class LastCheckpoint(Checkpoint):
    """Save after set-up, after every round, and once more with the final model."""

    path: Path | None = None
    # How to resume, for a command that does not take --ckpt_path.
    advice = ""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)

    def on_fit_end(self, trainer: Trainer, pl_module: Federation) -> None:
        pl_module.finish()
        self._save(trainer)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        if (
            self.path
            and trainer.is_global_zero
            and isinstance(exception, RunStopped | KeyboardInterrupt)
        ):
            advice = self.advice or f"--ckpt_path {self.path}"
            print(f"\nThe last whole round is saved. Resume with {advice}", file=sys.stderr)

    def _save(self, trainer: Trainer) -> None:
        path = self.path or run_folder(trainer) / "checkpoints" / "last.ckpt"
        # Lightning's own temporary file may be on another file system, where a move is a copy.
        partial = path.with_suffix(".partial")
        with writing(path):
            trainer.save_checkpoint(partial, weights_only=False)
        if trainer.is_global_zero:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        self.path = path
