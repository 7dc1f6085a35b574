"""A site's work on one job: restore the site, answer a broadcast, and save what must last."""

import logging
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.prepared import PreparedGraph
from fedgraph.core.site import Site
from fedgraph.core.space import FeatureSpace
from fedgraph.data.account import input_lines
from fedgraph.data.layout import Layout
from fedgraph.data.readers.folders import file_stamps
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.deploy.digits import any_scale_names
from fedgraph.deploy.policy import Policy
from fedgraph.deploy.site_input import read_site, site_inventory
from fedgraph.deploy.site_results import write_site_results
from fedgraph.deploy.store import Store
from fedgraph.errors import refuse_unless, require
from fedgraph.privacy.ledger import Ledger
from fedgraph.run.build import build
from fedgraph.run.config import Config
from fedgraph.run.method import Method, StepFlags
from fedgraph.steps.bare.membership import KeptCommunities, to_recall
from fedgraph.steps.columns.agreement import Columns, is_open

log = logging.getLogger("fedgraph")


class Undelivered(Exception):
    """A private job's results were not written. The coordinator must not learn even that."""


class Work:
    """One job at one site.

    Args:
        config: The job's resolved config, with the site's data settings.
        name: The site's name.
        policy: What the site itself decides.
        output: The folder for its results, its upload log and its state.
        ledger: Where private jobs are charged. Only a preview has none.
    """

    def __init__(
        self, config: Config, name: str, policy: Policy, output: Path, ledger: Ledger | None
    ) -> None:
        inside = output.resolve().is_relative_to(policy.source.resolve())
        require(not inside, f"The results would be written among the data, in {policy.source}.")
        self.config, self.name, self.policy = config, name, policy
        self.output, self.ledger = output, ledger
        self.method, data = build(config, Method)
        self.layout = data.layout
        self.statistics = self.method.make_server().statistics
        self.any_scale = any_scale_names(self.statistics)
        self.store, self._key = Store(output / "state"), state_key(config)
        # It outlasts the job, since a refresh of a run on edges alone needs the nodes' clusters.
        self.memberships = Store(output.parent / ".memberships")
        self._heard: Tensors = {}
        self._data: tuple[object, SiteData] | None = None
        self._prepared: PreparedGraph | None = None

    def answer(
        self, plain: dict[str, Any], masked: bool, inbox: Mapping[str, Totals] | None = None
    ) -> Totals:
        """The upload for a broadcast. It is empty if the site is too small to send any."""
        broadcast = Broadcast.from_plain(plain)
        self._check(broadcast, masked)
        site, data, states = self._restored(broadcast)
        site.inbox = inbox or {}
        update = site.answer(broadcast)
        self._keep_heard(site)
        if broadcast.train:
            states[broadcast.round] = site.snapshot(broadcast.weights)
            for name, values in site.client.logged.items() if site.trained_in else ():
                log.info(f"Round {broadcast.round}: {name} {fmean(values):.6g}")
            self.store.put("client", self._key, states)
        if broadcast.deliver:
            self._deliver(site, data)
        return update.values

    def write_letters(self, plain: dict[str, Any], receivers: Collection[str]) -> dict[str, Totals]:
        """What the site sends to others before it answers a broadcast."""
        broadcast = Broadcast.from_plain(plain)
        self._check(broadcast, masked=True)
        site = self._restored(broadcast)[0]
        letters = site.write_letters(broadcast, receivers)
        self._keep_heard(site)
        return letters

    @property
    def neighbours(self) -> tuple[str, ...]:
        """The sites that this one's edges lead to."""
        remote = self._read().remote
        return tuple(remote.by_site) if remote else ()

    def check_budget(self) -> None:
        """Refuse a private job that the site cannot afford. It charges nothing."""
        if self.method.budget and self.ledger:
            self.ledger.admit(self.method.job, self.method.budget)

    def _restored(self, broadcast: Broadcast) -> tuple[Site, SiteData, dict[int, Any]]:
        """The site as it was before a broadcast, its data, and that state by its round."""
        if Columns().name in broadcast.requests:  # The first message of a new run.
            self.store.clear()
            self._prepared = None
        data = self._read()
        site = self._site(data)
        if broadcast.schema and not (self._prepared and self._prepared.schema):
            _log_reading(
                site_inventory(data, Schema.from_json(broadcast.schema), site.min_group_size)
            )

        # A coordinator that restarts repeats a round, so the state before the last one is kept too.
        states = self.store.get("client", self._key) or {}
        done = [round for round in states if round <= broadcast.round - broadcast.train]
        states = {max(done): states[max(done)]} if done else {}
        site.restore(next(iter(states.values()), None), self._prepare(site, broadcast))
        return site, data, states

    def _check(self, broadcast: Broadcast, masked: bool) -> None:
        refuse_unless(
            masked or is_open(broadcast.requests) or not self.method.settings.secure_aggregation,
            "The job has secure aggregation, but the coordinator asked for an unmasked upload.",
        )
        rounds = self.config["trainer"].get("max_epochs", -1)
        refuse_unless(rounds < 0 or broadcast.round <= rounds, f"The job has {rounds} rounds.")
        unknown = broadcast.requests.keys() - {statistic.name for statistic in self.statistics}
        refuse_unless(not unknown, f"The job's method has no upload {', '.join(sorted(unknown))}.")

    def _read(self) -> SiteData:
        """The site's data. It is read again only if its files have changed."""
        stamps = file_stamps(self.policy.source)
        if not self._data or self._data[0] != stamps:
            data = read_site(self.policy.source, self.layout, self.name)
            names = data.account.column_names
            # A misspelt exclusion of the site's would let the column be uploaded.
            missing = Layout(exclude_columns=self.policy.excluded).unknown_names(names)
            require(not missing, " ".join(missing))
            # A column that the job lists may be at other sites only. A near miss is a slip.
            for problem in self.layout.unknown_names(names):
                require(not problem.endswith("?"), problem)
                log.warning(problem)
            self._data, self._prepared = (stamps, data), None
        return self._data[1]

    def _site(self, data: SiteData) -> Site:
        policy, trainer = self.policy, self.config["trainer"]
        flags = StepFlags(**{key: trainer[key] for key in trainer if hasattr(StepFlags, key)})
        device, upload_log = torch.device(policy.device), self.output / "uploads.jsonl"
        site = self.method.make_site(data, device, upload_log, flags, self.ledger)
        site.tighten(policy.min_group_size, protect_nodes=policy.protect_nodes)
        site.shares_words, site.tells_neighbours = policy.share_words, policy.tell_neighbours
        site.recall = partial(self.memberships.get, key="")
        return site

    def _prepare(self, site: Site, broadcast: Broadcast) -> PreparedGraph:
        """The graph in the broadcast's feature space, which is sent only when it changes."""
        if (space := broadcast.space) is not None:
            self.store.put("space", self._key, {"plain": space.to_plain()})
        elif self._prepared:
            space = self._prepared.space
        else:
            kept = self.store.get("space", self._key)
            require(kept, "This site has lost the feature space. The coordinator will resend it.")
            space = FeatureSpace.from_plain(kept["plain"])
        if not self._prepared:
            self._heard = self.store.get("heard", self._data_key) or {}
            site.heard.update(self._heard)
        self._prepared = (self._prepared or site.prepared).under(broadcast.schema, space)
        return self._prepared

    @property
    def _data_key(self) -> str:
        """What a site has heard is in the order of its files' rows."""
        return repr((self._key, self._data and self._data[0]))

    def _keep_heard(self, site: Site) -> None:
        self._prepared = site.prepared
        if any(value is not self._heard.get(name) for name, value in site.heard.items()):
            self._heard = dict(site.heard)
            self.store.put("heard", self._data_key, self._heard)

    def _deliver(self, site: Site, data: SiteData) -> None:
        if stage := site.space.find(KeptCommunities):
            self.memberships.put(stage.subject, "", to_recall(site, stage))
        if self.policy.share_words and self.method.settings.secure_aggregation:
            log.warning("No words were shared: under secure aggregation a site's words stay there.")
        try:
            warnings = write_site_results(self.output, site, data)
        except Exception as error:
            if site.guard:  # The coordinator chose the model, so a failure would answer for free.
                raise Undelivered(f"The results could not be written: {error}") from error
            raise
        for warning in warnings:
            log.warning(warning)
        if site.guard and self.ledger:
            log.info(f"All private jobs so far have cost epsilon {self.ledger.spent():.2f}.")
        log.info(f"This site's results are in {self.output}")


def state_key(config: Config) -> str:
    """What the state that a site keeps between messages belongs to."""
    return repr((config["seed_everything"], config["model"]["encoder"]))


def _log_reading(found: dict[str, Any]) -> None:
    log.info("\n".join(["How this site's files were read:", *input_lines(found)]))
    for warning in found["warnings"]:
        log.warning(warning)
