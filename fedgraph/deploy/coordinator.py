"""The coordinator: the same Trainer and Federation as `fedgraph fit`, with remote sites."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid

from fedgraph.deploy.job import any_scale, job_config, job_key
from fedgraph.deploy.runtime import FlowerRuntime
from fedgraph.errors import require
from fedgraph.run.build import build, resolve, trainer_flags
from fedgraph.run.changes import check_changes
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.config import merge
from fedgraph.run.trainer import make_trainer
from fedgraph.run.warm_start import warm_start
from fedgraph.server.warm.carry import Earlier


def coordinate(path: Path, grid: Grid, context: Context) -> None:
    given, config = context.run_config, job_config(path, context)
    names = [name.strip() for name in str(given["sites"]).split(",") if name.strip()]
    require(names, "Name the sites: --run-config \"sites='north,south'\".")
    require(
        Path(str(given["output"])).is_absolute(),
        "Give an absolute folder for the results: --run-config \"output='/srv/results'\".",
    )
    checkpoint = str(given["resume"]) or None
    earlier = str(given.get("warm-start", ""))
    if checkpoint:
        resumed = read_checkpoint(checkpoint)
        saved = resolve(resumed["config"])
        require(
            job_key(saved) == job_key(config),
            f"{checkpoint} was made with another method or seed than this run's.",
        )
        check_changes(saved, config, trains=True)
        require(
            not earlier or Earlier.key in resumed["server"]["memory"],
            "`warm-start` begins a new fit, and `resume` takes up a run. Give one of them.",
        )
    federation, data = build(config)
    if earlier and not checkpoint:
        warm_start(federation, read_checkpoint(earlier))
    secure = federation.server.settings.secure_aggregation
    # The server's arithmetic runs on the CPU; each site chooses its own device.
    flags = trainer_flags(merge(config, {"trainer": {"accelerator": "cpu"}}))
    runtime = FlowerRuntime(
        grid, names, float(given["timeout"]), secure, any_scale(federation.method)
    )
    runtime.wait_for_sites()
    federation.remote = runtime
    trainer = make_trainer(output=str(given["output"]), verbose=True, **flags)
    trainer.fit(federation, datamodule=data, ckpt_path=checkpoint, weights_only=True)
