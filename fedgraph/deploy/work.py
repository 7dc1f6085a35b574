"""A site's work on one job: restore the site, answer a broadcast, and save what must last."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import scipy.sparse as sp
import torch

from fedgraph.data.account import Account, input_lines
from fedgraph.data.graph import Graph
from fedgraph.data.inventory import inventory
from fedgraph.data.layout import Layout
from fedgraph.data.readers.sources import file_stamps, read_graph
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.deploy.digits import any_scale_names
from fedgraph.deploy.member import Undelivered
from fedgraph.deploy.store import Store
from fedgraph.errors import refuse_unless, require
from fedgraph.privacy.ledger import Ledger
from fedgraph.protocol.messages import Broadcast, Totals, Update
from fedgraph.run.build import build
from fedgraph.run.config import Config
from fedgraph.run.method import Method, StepFlags
from fedgraph.server.builtin import Columns, is_open
from fedgraph.site import Site
from fedgraph.site.prepared import PreparedGraph
from fedgraph.space import FeatureSpace

log = logging.getLogger("fedgraph")

GRAPHS = ("raw", "prepared")
LEDGER = "privacy-ledger.sqlite"


@dataclass(frozen=True)
class SiteSettings:
    """What the site itself decides.

    Attributes:
        name: The site's name.
        source: Its graph.
        output: The folder for its results, its upload log and its state.
        min_group_size: It applies even if the job asks for less.
        share_words: Whether to give the coordinator the words that mark the site's clusters.
        log_uploads: Whether to keep `uploads.jsonl`.
        device: Where to compute.
        resident: Whether one process answers all messages. If not, the graphs are kept on disk.
        ledger: Where private jobs are charged. Only a preview has none.
        excluded: The columns that the site itself leaves out. A misspelt one would be uploaded.
    """

    name: str
    source: Path
    output: Path
    min_group_size: int = 5
    share_words: bool = False
    log_uploads: bool = True
    device: str = "cpu"
    resident: bool = True
    ledger: Ledger | None = None
    excluded: tuple[str, ...] = ()


class Work:
    """One job, given as a resolved config, at one site."""

    def __init__(self, config: Config, own: SiteSettings) -> None:
        inside = own.output.resolve().is_relative_to(own.source.resolve())
        require(not inside, f"The results would be written among the data, in {own.source}.")
        self.config, self.own = config, own
        self.method, data = build(config, Method)
        self.layout = data.layout
        self.statistics = self.method.make_server().statistics
        self.any_scale = any_scale_names(self.statistics)
        self.store = Store(own.output / "state", GRAPHS if own.resident else ())
        self._data: tuple[str, SiteData] | None = None

    def answer(self, plain: dict[str, Any], masked: bool) -> Totals:
        """The upload for a broadcast. It is empty if the site is too small to send any."""
        broadcast, own, store = Broadcast.from_plain(plain), self.own, self.store
        refuse_unless(
            masked or is_open(broadcast.requests) or not self.method.settings.secure_aggregation,
            "The job has secure aggregation, but the coordinator asked for an unmasked upload.",
        )
        rounds = self.config["trainer"].get("max_epochs", -1)
        refuse_unless(rounds < 0 or broadcast.round <= rounds, f"The job has {rounds} rounds.")
        unknown = broadcast.requests.keys() - {statistic.name for statistic in self.statistics}
        refuse_unless(not unknown, f"The job's method has no upload {', '.join(sorted(unknown))}.")
        if Columns().name in broadcast.requests:  # The first message of a new run.
            store.clear()

        settings, files = self.method.settings, repr((file_stamps(own.source), self.layout))
        rare_below = settings.withhold_rare_words * max(settings.min_group_size, own.min_group_size)
        data_key = repr((files, broadcast.schema, rare_below))
        asked = (statistic for statistic in self.statistics if statistic.name in broadcast.requests)
        whole = broadcast.deliver or any(statistic.reads_columns for statistic in asked)
        kept = store.get("raw", data_key)
        raw = kept and Graph(**kept["graph"])
        if kept and not whole:  # The graph that was built before stands in for the files.
            ids = np.array(kept["ids"], object)
            site_data = SiteData(own.name, ids, sp.csr_array((len(ids), len(ids))))
        else:
            site_data = self._read(files)
        site = self._site(site_data)
        update = _answer_with_memory(site, raw, broadcast, store, state_key(self.config), data_key)
        if broadcast.schema and not raw:
            found = inventory([site_data], Schema.from_json(broadcast.schema), Account())
            log.info("\n".join(["How this site's files were read:", *input_lines(found)]))
            for warning in found["warnings"]:
                log.warning(warning)
            store.put("raw", data_key, {"ids": site_data.ids.tolist(), "graph": _plain(site.raw)})
        if broadcast.deliver:
            self._deliver(site, site_data)
        return update.values

    def check_budget(self) -> None:
        """Refuse a private job that the site cannot afford. It charges nothing."""
        if self.method.budget and self.own.ledger:
            self.own.ledger.admit(self.method.job, self.method.budget)

    def _read(self, files: str) -> SiteData:
        if not self._data or self._data[0] != files:
            data = read_graph(self.own.source, self.layout, self.own.name)
            names = data.account.column_names
            missing = Layout(exclude_columns=list(self.own.excluded)).unknown_names(names)
            require(not missing, " ".join(missing))
            # A column that the job lists may be at other sites only. A near miss is a slip.
            for problem in self.layout.unknown_names(names):
                require(not problem.endswith("?"), problem)
                log.warning(problem)
            self._data = files, data
        return self._data[1]

    def _site(self, data: SiteData) -> Site:
        own, trainer = self.own, self.config["trainer"]
        upload_log = own.output / "uploads.jsonl" if own.log_uploads else None
        flags = StepFlags(**{key: trainer[key] for key in trainer if hasattr(StepFlags, key)})
        site = self.method.make_site(data, torch.device(own.device), upload_log, flags, own.ledger)
        site.tighten(own.min_group_size)
        site.shares_words = own.share_words
        return site

    def _deliver(self, site: Site, data: SiteData) -> None:
        from fedgraph.reporting.at_site import write_site_results  # No other message needs it.

        if self.own.share_words and self.method.settings.secure_aggregation:
            log.warning("No words were shared: under secure aggregation a site's words stay there.")
        try:
            warnings = write_site_results(self.own.output, site, data)
        except Exception as error:
            if site.guard:  # The coordinator chose the model, so a failure would answer for free.
                raise Undelivered(f"The results could not be written: {error}") from error
            raise
        for warning in warnings:
            log.warning(warning)
        if site.guard and self.own.ledger:
            log.info(f"All private jobs so far have cost epsilon {self.own.ledger.spent():.2f}.")
        log.info(f"This site's results are in {self.own.output}")


def state_key(config: Config) -> str:
    """What the state that a site keeps between messages belongs to."""
    return repr((config["seed_everything"], config["model"]["encoder"]))


def _answer_with_memory(
    site: Site, raw: Graph | None, broadcast: Broadcast, store: Store, job: str, data_key: str
) -> Update:
    if broadcast.space is not None:
        store.put("space", job, {"id": uuid4().hex, "plain": broadcast.space.to_plain()})
    space = store.get("space", job)
    require(space, "This site has lost the feature space; the coordinator will send it again.")
    built, views = {"raw": raw} if raw else {}, store.get("prepared", data_key + space["id"])
    if raw and views:
        built["graph"] = replace(raw, **views)
    # Release 0.1 kept the space's tensors by name.
    held = (
        FeatureSpace.from_plain(space["plain"])
        if "plain" in space
        else FeatureSpace() | space["tensors"]
    )
    prepared = PreparedGraph(site.data, site.device, broadcast.schema, held, built)

    # A coordinator that restarts repeats a round, so the state before the last one is kept too.
    last_done = broadcast.round - broadcast.train
    states = {r: state for r, state in (store.get("client", job) or {}).items() if r <= last_done}
    states = {max(states): states[max(states)]} if states else {}
    site.restore(next(iter(states.values()), None), prepared)
    update = site.answer(broadcast)

    if broadcast.train:
        store.put("client", job, states | {broadcast.round: site.snapshot(broadcast.weights)})
    if broadcast.weights and not views:
        views = {"x": site.graph.x, "channels": site.graph.channels}
        store.put("prepared", data_key + space["id"], views)
    return update


def _plain(graph: Graph) -> dict[str, torch.Tensor]:
    return {"x": graph.x, "adjacency": graph.adjacency}
