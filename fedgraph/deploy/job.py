"""The config of a deployed run, which the coordinator and each site build for themselves."""

from pathlib import Path

from flwr.app import Context

from fedgraph.run.build import resolve
from fedgraph.run.config import Config, read_config
from fedgraph.run.method import Method


def job_config(path: Path, context: Context, *layers: Config) -> Config:
    """The app's config, with the seed and rounds of `flwr run --run-config`."""
    given = context.run_config
    rounds = {} if given["rounds"] == "" else {"max_epochs": given["rounds"]}
    run = {"seed_everything": given["seed"], "trainer": rounds}
    return resolve(read_config(path), run, *layers)


def job_key(config: Config) -> str:
    """What the state that a site keeps between messages belongs to."""
    return repr((config["seed_everything"], config["model"]["encoder"]))


def any_scale(method: Method) -> set[str]:
    """The statistics that need more digits in a secure sum."""
    return {statistic.name for statistic in method.make_server().statistics if statistic.any_scale}
