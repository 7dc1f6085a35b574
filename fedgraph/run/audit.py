"""Fit a method once, and hand what one site received to the attack."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedgraph.core.messages import Broadcast, Update
from fedgraph.core.runtime import Expected
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.privacy.audit.attack import Audit, Target, attack
from fedgraph.privacy.audit.canaries import with_canaries
from fedgraph.run.build import build, trainer_flags
from fedgraph.run.config import Config
from fedgraph.run.method import CPU, Method
from fedgraph.run.simulation import Simulation
from fedgraph.run.trainer import make_trainer


class Recorder(Simulation):
    """A simulation that keeps what its first site receives."""

    def __init__(self, method: Method, sites: list[SiteData]) -> None:
        super().__init__([*map(method.make_site, sites)], sorted(site.name for site in sites), CPU)
        self.received: list[Broadcast] = []

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        if broadcast := broadcasts.get(self.sites[0].name):
            self.received.append(broadcast)
        return super().exchange(broadcasts, expected)


def run_audit(config: Config, sites: list[SiteData], audit: Audit) -> dict[str, Any]:
    """Fit the resolved config once, attack one site's uploads, and return the findings."""
    rng = np.random.default_rng(config["seed_everything"])
    (federation, data), named = build(config), {site.name: site for site in sites}
    method = federation.method
    require(method.budget or audit.noise == 1, "--noise is for a method with --model.epsilon.")
    name = audit.site or min(sites, key=lambda site: site.num_nodes).name
    require(name in named, f"There is no site '{name}'. There are: {', '.join(named)}.")
    # The canaries take part in this fit, so that the model has room for their features.
    marked = with_canaries(named.pop(name), audit.canaries, rng)
    federation.remote = recorder = Recorder(method, [marked, *named.values()])
    make_trainer(**trainer_flags(config)).fit(federation, datamodule=data)
    require(name not in federation.state.too_small, f"Site '{name}' is too small to upload.")
    return attack(Target(method.make_site, method.budget, marked, recorder.received, audit), rng)
