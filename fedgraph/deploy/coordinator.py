"""The coordinator: the same Trainer and Federation as `fedgraph fit`, with remote sites."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid

from fedgraph import config as configs
from fedgraph.checkpoint import read_checkpoint
from fedgraph.deploy.job import any_scale, job_config
from fedgraph.deploy.runtime import FlowerRuntime
from fedgraph.errors import require
from fedgraph.training import make_trainer


def coordinate(path: Path, grid: Grid, context: Context) -> None:
    given, config = context.run_config, job_config(path, context)
    names = [name.strip() for name in str(given["sites"]).split(",") if name.strip()]
    require(names, "Name the sites: --run-config \"sites='north,south'\".")
    require(
        Path(str(given["output"])).is_absolute(),
        "Give an absolute folder for the results: --run-config \"output='/srv/results'\".",
    )
    checkpoint = str(given["resume"]) or None
    if checkpoint:
        require(
            _method(read_checkpoint(checkpoint)["config"]) == _method(config),
            f"{checkpoint} was made with another method or seed than this run's.",
        )
    federation, data = configs.build(config)
    secure = federation.server.settings.secure_aggregation
    runtime = FlowerRuntime(grid, names, float(given["timeout"]), secure, any_scale(federation))
    runtime.wait_for_sites()
    federation.remote = runtime
    trainer = make_trainer(
        int(given["rounds"]), str(given["output"]), verbose=True, accelerator="cpu"
    )
    trainer.fit(federation, datamodule=data, ckpt_path=checkpoint, weights_only=True)


def _method(config: configs.Config) -> list[object]:
    parts = (config["model"][key] for key in ("encoder", "losses", "server"))
    return [config["seed_everything"], *parts]
