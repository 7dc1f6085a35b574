"""Fit a method once, and hand what one site received and sent to an attack."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fedgraph.core.messages import Broadcast, Update
from fedgraph.core.runtime import Expected
from fedgraph.core.site import Site
from fedgraph.data.graph import to_matrix
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.privacy.audit.attack import Audit, Target, attack
from fedgraph.privacy.audit.canaries import with_canaries
from fedgraph.privacy.audit.plants import Plants
from fedgraph.privacy.audit.reconstruction import Exchange, Finding, reconstruct
from fedgraph.results.describe.columns import numbers_of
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


class Transcriber(Recorder):
    """It also keeps what that site sends, and the rows that the site's sums could be of."""

    def __init__(self, method: Method, sites: list[SiteData]) -> None:
        super().__init__(method, sites)
        self.transcript: list[Exchange] = []

    def exchange(self, broadcasts: Mapping[str, Broadcast], expected: Expected) -> list[Update]:
        updates, site = super().exchange(broadcasts, expected), self.sites[0]
        if site.name in broadcasts:
            message = replace(site.broadcast, space=site.space)
            self.transcript.append(Exchange(message, updates[0].values, _rows(site)))
        return updates


def _rows(site: Site) -> dict[str, np.ndarray]:
    """The rows from which a site computes. To find even a rounded one counts as a success."""
    message, rows = site.broadcast, {}
    if message.width:
        rows["embeddings"] = site.embed(message).h.numpy()
    if "NumberSums" in message.requests:
        rows["numbers"] = np.nan_to_num(numbers_of(site.prepared))
    for name, request in message.requests.items():
        if "columns" in request:
            chosen = to_matrix(site.raw.x)[:, request["columns"].numpy()]
            rows[name] = chosen if isinstance(chosen, np.ndarray) else chosen.toarray()
    return rows


def run_reconstruction(config: Config, sites: list[SiteData], name: str | None) -> list[Finding]:
    """Plant secrets at one site, fit the resolved config, and try to get them back."""
    rng = np.random.default_rng(config["seed_everything"])
    (federation, data), plants = build(config), Plants.draw(rng)
    name = _attacked(sites, name)
    ordered = sorted(sites, key=lambda site: site.name != name)
    planted = [plants.into(site, rng, holds=site.name == name) for site in ordered]
    federation.remote = recorder = Transcriber(federation.method, planted)
    make_trainer(**trainer_flags(config)).fit(federation, datamodule=data)
    require(name not in federation.state.too_small, f"Site '{name}' is too small to upload.")
    return reconstruct(recorder.sites[0], recorder.transcript, plants)


def _attacked(sites: list[SiteData], name: str | None) -> str:
    """The site of that name or, without one, the smallest."""
    names = [site.name for site in sites]
    require(name in (None, *names), f"There is no site '{name}'. There are: {', '.join(names)}.")
    return name or min(sites, key=lambda site: site.num_nodes).name


def run_audit(config: Config, sites: list[SiteData], audit: Audit) -> dict[str, Any]:
    """Fit the resolved config once, attack one site's uploads, and return the findings."""
    rng = np.random.default_rng(config["seed_everything"])
    (federation, data), named = build(config), {site.name: site for site in sites}
    method = federation.method
    require(method.budget or audit.noise == 1, "--noise is for a method with --model.epsilon.")
    name = _attacked(sites, audit.site)
    # The canaries take part in this fit, so that the model has room for their features.
    marked = with_canaries(named.pop(name), audit.canaries, rng)
    federation.remote = recorder = Recorder(method, [marked, *named.values()])
    make_trainer(**trainer_flags(config)).fit(federation, datamodule=data)
    require(name not in federation.state.too_small, f"Site '{name}' is too small to upload.")
    return attack(Target(method.make_site, method.budget, marked, recorder.received, audit), rng)
