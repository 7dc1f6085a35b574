"""A Lightning Trainer whose epochs are rounds."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from fedgraph.reporting.console import RoundProgress
from fedgraph.reporting.last_checkpoint import LastCheckpoint
from fedgraph.reporting.results import Results
from fedgraph.reporting.tensorboard import RoundLogger

TRAINER_DEFAULTS: dict[str, Any] = {
    "devices": 1,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "enable_autolog_hparams": False,
    "inference_mode": False,
}


def quiet_lightning() -> None:
    """Silence Lightning's tips and notices, and the warnings on which a user cannot act."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", message=".*LeafSpec.* is deprecated")


def usable_accelerator(accelerator: Any) -> Any:
    """Lightning's "auto" would take Apple's MPS, which has neither sparse CSR nor float64."""
    return "cpu" if accelerator == "auto" and not torch.cuda.is_available() else accelerator


def run_callbacks(
    results: Results, checkpoints: bool = True, progress: bool = True
) -> list[Callback]:
    """The callbacks that fill a run folder."""
    optional = [LastCheckpoint()] * checkpoints + [RoundProgress()] * progress
    return [RoundLogger(), *optional, results]


def make_trainer(
    rounds: int, output: str | Path | None = None, verbose: bool = False, **flags: Any
) -> Trainer:
    """A Trainer for use from Python. It writes a run folder under `output`, or else nothing."""
    quiet_lightning()
    callbacks: list[Callback] = [RoundProgress()] if verbose else []
    if output is not None:
        callbacks = run_callbacks(Results(verbose=verbose), progress=verbose)
    flags["accelerator"] = usable_accelerator(flags.get("accelerator", "auto"))
    return Trainer(
        max_epochs=rounds,
        default_root_dir=output,
        logger=output is not None,
        enable_checkpointing=output is not None,
        enable_progress_bar=verbose,
        callbacks=callbacks + flags.pop("callbacks", []),
        **TRAINER_DEFAULTS | flags,
    )
