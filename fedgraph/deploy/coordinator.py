"""The coordinator: the same Trainer and Federation as `fedgraph fit`, with remote sites."""

import logging
from dataclasses import fields
from pathlib import Path

from fedgraph.deploy.digits import MAX_SITES, any_scale_names
from fedgraph.deploy.job import SIMULATION_KEYS, Job, code_of
from fedgraph.deploy.runtime import Link, RemoteSites
from fedgraph.deploy.work import state_key
from fedgraph.errors import require
from fedgraph.results.refresh.carry import Earlier
from fedgraph.run.build import build, resolve, trainer_flags
from fedgraph.run.callbacks.last_checkpoint import LastCheckpoint
from fedgraph.run.changes import check_changes
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.config import Config, merge
from fedgraph.run.method import Method, StepFlags
from fedgraph.run.trainer import make_trainer
from fedgraph.run.warm_start import warm_start

log = logging.getLogger("fedgraph")

TRAINER_KEYS = ("max_epochs", *(item.name for item in fields(StepFlags)))


def make_job(name: str, config: Config, method: Method) -> Job:
    """What the sites need of a resolved config."""
    usual = resolve({})["data"]
    data = {key: value for key, value in config["data"].items() if value != usual[key]}
    if unused := [f"data.{key}" for key in SIMULATION_KEYS if key in data]:
        log.warning(f"Not used, since each site reads its own graph: {', '.join(unused)}.")
    shared = {
        "seed_everything": config["seed_everything"],
        "trainer": {
            key: config["trainer"][key] for key in TRAINER_KEYS if key in config["trainer"]
        },
        "model": config["model"],
        "data": {key: value for key, value in data.items() if key not in SIMULATION_KEYS},
    }
    return Job(name, shared, code_of(method.classes))


class Coordinator:
    """One run of a job. All that can be checked without the sites is checked here.

    Args:
        name: The job's name.
        config: Its resolved config.
        sites: The sites that take part.
        output: Where to make the run folder.
        resume: A checkpoint to go on from.
        earlier: The checkpoint of an earlier run, whose cluster ids to keep.
    """

    def __init__(
        self,
        name: str,
        config: Config,
        sites: list[str],
        output: Path,
        resume: str | None = None,
        earlier: str | None = None,
    ) -> None:
        if resume:
            _check_resumable(config, resume, earlier)
        self.federation, self.data = build(config)
        if earlier and not resume:
            warm_start(self.federation, read_checkpoint(earlier))
        self.secure = config["model"]["secure_aggregation"]
        require(
            not self.secure or 2 <= len(sites) <= MAX_SITES,
            f"Secure aggregation needs from 2 to {MAX_SITES} sites, and there are {len(sites)}.",
        )
        self.job = make_job(name, config, self.federation.method)
        self.sites, self.resume = sites, resume
        # The server's arithmetic runs on the CPU; each site chooses its own device.
        if config["trainer"].get("accelerator", "cpu") != "cpu":
            log.warning("--trainer.accelerator is not used: each site chooses its own device.")
        flags = trainer_flags(merge(config, {"trainer": {"accelerator": "cpu"}}))
        flags["enable_progress_bar"] = False  # Each exchange has a line instead.
        self.trainer = make_trainer(output=output, verbose=True, **flags)
        self.federation.method.check_needs(trains=self.trainer.max_epochs != 0)

    def advise(self, command: str) -> None:
        """Name the command that resumes this job, should it stop."""
        for callback in self.trainer.checkpoint_callbacks:
            if isinstance(callback, LastCheckpoint):
                callback.advice = command

    def run(self, link: Link, timeout: float) -> None:
        any_scale = any_scale_names(self.federation.server.statistics)
        self.federation.remote = sites = RemoteSites(link, self.job, self.sites, timeout, any_scale)
        failure = "The coordinator stopped it before the end."
        try:
            sites.offer()
            self.trainer.fit(
                self.federation, datamodule=self.data, ckpt_path=self.resume, weights_only=True
            )
            failure = ""
        finally:
            sites.end(failure)


def _check_resumable(config: Config, path: str, earlier: str | None) -> None:
    checkpoint = read_checkpoint(path)
    saved = resolve(checkpoint["config"])
    require(
        state_key(saved) == state_key(config),
        f"{path} was made with another method or seed than this run's.",
    )
    check_changes(saved, config, trains=True)
    require(
        not earlier or Earlier.key in checkpoint["server"]["memory"],
        "A warm start begins a new fit, and a resume takes up a run. Give one of them.",
    )
