"""A Lightning Trainer whose epochs are rounds. It applies each flag, or refuses it."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch import callbacks as lightning_callbacks
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from fedgraph.errors import FedGraphError, require
from fedgraph.run.callbacks.last_checkpoint import LastCheckpoint
from fedgraph.run.callbacks.progress import RoundProgress
from fedgraph.run.callbacks.results import Results
from fedgraph.run.callbacks.run_folder import RunFolder
from fedgraph.run.callbacks.tensorboard import RoundLogger
from fedgraph.run.rendezvous import bind_to_main_address

TRAINER_DEFAULTS: dict[str, Any] = {
    "devices": 1,
    "log_every_n_steps": 1,
    "enable_model_summary": False,
    "enable_autolog_hparams": False,
    "inference_mode": False,
}

# A Trainer sees one batch a round and no validation loop, so these flags have nothing to act on.
# Each maps to the values that ask for nothing.
IDLE_FLAGS: dict[str, tuple[Any, ...]] = {
    "accumulate_grad_batches": (1,),
    "limit_predict_batches": (1,),
    "limit_test_batches": (1,),
    "limit_train_batches": (1,),
    "limit_val_batches": (0, 1),
    "num_sanity_val_steps": (0,),
    "overfit_batches": (0,),
    "reload_dataloaders_every_n_epochs": (0,),
    "sync_batchnorm": (False,),
    "val_check_interval": (1,),
}
# These change the Trainer's own model or optimiser, and not the sites'.
IDLE_CALLBACKS = (
    lightning_callbacks.BaseFinetuning,
    lightning_callbacks.BatchSizeFinder,
    lightning_callbacks.GradientAccumulationScheduler,
    lightning_callbacks.LearningRateFinder,
    lightning_callbacks.ModelPruning,
    lightning_callbacks.StochasticWeightAveraging,
    lightning_callbacks.WeightAveraging,
)


def quiet_lightning() -> None:
    """Silence Lightning's tips and notices, and the warnings on which a user cannot act."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", message=".*LeafSpec.* is deprecated")
    warnings.filterwarnings("ignore", message="The number of training batches")


def make_trainer(
    rounds: int | None = None, output: str | Path | None = None, verbose: bool = False, **flags: Any
) -> Trainer:
    """A Trainer for use from Python. It writes a run folder under `output`, or else nothing."""
    output = flags.get("default_root_dir") if output is None else output
    writes = output is not None
    plain = {"logger": writes, "enable_checkpointing": writes, "enable_progress_bar": verbose}
    flags = plain | {"max_epochs": rounds} | flags | {"default_root_dir": output}
    trainer = build_trainer(flags, Results(verbose=verbose) if writes else None)
    require(trainer.world_size == 1, "Only fit, test and predict can run on several devices.")
    return trainer


def build_trainer(flags: dict[str, Any], results: Results | None) -> Trainer:
    """A Trainer with the given flags and, if there are `results`, the callbacks of a run folder."""
    quiet_lightning()
    flags = TRAINER_DEFAULTS | flags
    callbacks = _as_list(flags.get("callbacks"))
    idle = [
        f"--trainer.{k}" for k, plain in IDLE_FLAGS.items() if flags.get(k) not in (None, *plain)
    ]
    idle += [type(given).__name__ for given in callbacks if isinstance(given, IDLE_CALLBACKS)]
    require(
        not idle,
        f"{' and '.join(idle)} would have no effect: a Trainer acts on whole rounds. To change a "
        "site's steps, use --model.local_steps, --model.batch_size or a Client of your own.",
    )
    callbacks.append(RoundLogger())
    if results:
        callbacks += [RunFolder(), results]
    if flags.get("enable_checkpointing") is not False:
        callbacks.append(LastCheckpoint())
    if flags.get("enable_progress_bar") is not False:
        callbacks.append(RoundProgress())
    flags["callbacks"] = callbacks
    try:
        trainer = Trainer(**_on_usable_device(flags))
    except (TypeError, ValueError, ImportError, MisconfigurationException) as error:
        raise FedGraphError(f"The --trainer flags do not work here: {error}") from error
    require(
        trainer.strategy.root_device.type in ("cpu", "cuda")
        and isinstance(trainer.strategy, SingleDeviceStrategy | DDPStrategy),
        "fedgraph runs on a CPU or on CUDA, in one process or with --trainer.strategy ddp.",
    )
    if isinstance(trainer.strategy, DDPStrategy):
        bind_to_main_address(trainer.strategy)
    return trainer


def _on_usable_device(flags: dict[str, Any]) -> dict[str, Any]:
    accelerator = flags.get("accelerator", "auto")
    require(
        accelerator != "mps",
        "--trainer.accelerator mps has neither sparse matrices nor float64. Use cpu or cuda.",
    )
    if accelerator == "auto" and not torch.cuda.is_available():  # Or Lightning would take MPS.
        accelerator = "cpu"
    flags = flags | {"accelerator": accelerator}
    if accelerator == "cpu" and flags.get("precision") == "16-mixed":
        # Given the flag alone, Lightning would switch to bfloat16.
        plugins = [*_as_list(flags.get("plugins")), MixedPrecision("16-mixed", "cpu")]
        return flags | {"precision": None, "plugins": plugins}
    return flags


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list) else [] if given is None else [given]
