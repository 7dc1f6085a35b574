"""The config of a deployed run, which the coordinator and each site build for themselves."""

from pathlib import Path

from flwr.app import Context

from fedgraph import config as configs
from fedgraph.federation import Federation


def job_config(path: Path, context: Context, *layers: configs.Config) -> configs.Config:
    """The app's config, with the seed and rounds of `flwr run --run-config`."""
    given = context.run_config
    run = {"seed_everything": given["seed"], "trainer": {"max_epochs": given["rounds"]}}
    return configs.resolve(configs.read_config(path), run, *layers)


def any_scale(federation: Federation) -> set[str]:
    """The statistics that need more digits in a secure sum."""
    return {statistic.name for statistic in federation.server.statistics if statistic.any_scale}
