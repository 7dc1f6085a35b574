"""A site's handling of one message: restore the site, answer, and save what must last."""

import logging
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import numpy as np
import scipy.sparse as sp
import torch
from flwr.app import Context, RecordDict

from fedgraph.data.account import Account, input_lines
from fedgraph.data.graph import Graph
from fedgraph.data.inventory import inventory
from fedgraph.data.layout import Layout
from fedgraph.data.readers.sources import file_stamps, read_graph
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.deploy import digits, wire
from fedgraph.deploy.job import any_scale, job_config, job_key
from fedgraph.deploy.secure import write_digits
from fedgraph.deploy.store import Store
from fedgraph.errors import require
from fedgraph.protocol.messages import Broadcast, Update
from fedgraph.run.build import build
from fedgraph.run.config import read_config
from fedgraph.run.method import Method, StepFlags
from fedgraph.server.builtin import Columns, is_open
from fedgraph.site import Site
from fedgraph.site.prepared import PreparedGraph
from fedgraph.space import FeatureSpace

log = logging.getLogger("flwr")

DEFAULT_MIN_GROUP_SIZE = 5


def answer(path: Path, content: RecordDict, context: Context, masked: bool) -> RecordDict:
    own, broadcast = context.node_config, wire.read_broadcast(content)
    # A site's own config may say how to read its files, and nothing about the method.
    reading = [{"data": read_config(str(own["config"]))["data"]}] if "config" in own else []
    config = job_config(path, context, *reading)
    method, data = build(config, Method)
    require(
        masked or is_open(broadcast.requests) or not method.settings.secure_aggregation,
        "The config asks for secure aggregation, but the coordinator asked for an unmasked upload.",
    )
    source, output = (Path(str(own[key])).expanduser() for key in ("data", "output"))
    require(not output.resolve().is_relative_to(source.resolve()), "Put `output` outside `data`.")
    store = Store(output / "state")
    if Columns().name in broadcast.requests:  # The first message of a new run.
        store.clear()

    own_minimum = int(own.get("min-group-size", DEFAULT_MIN_GROUP_SIZE))
    settings = method.settings
    withheld_below = settings.withhold_rare_words * max(settings.min_group_size, own_minimum)
    data_key = repr((file_stamps(source), data.layout, broadcast.schema, withheld_below))
    asked = (s for s in method.make_server().statistics if s.name in broadcast.requests)
    whole = broadcast.deliver or any(statistic.reads_columns for statistic in asked)
    site_data, raw = _read(store, data_key, str(own["name"]), source, data.layout, whole)
    upload_log = output / "uploads.jsonl" if own.get("log-uploads", True) else None
    flags = StepFlags(**{k: v for k, v in config["trainer"].items() if hasattr(StepFlags, k)})
    site = method.make_site(
        site_data, torch.device(str(own.get("device", "cpu"))), upload_log, flags
    )
    site.tighten(own_minimum)
    site.shares_words = _shares_words(own.get("share-words", False), method, broadcast)
    update = _answer_with_memory(site, raw, broadcast, store, job_key(config), data_key)
    if broadcast.schema and not raw:
        found = inventory([site_data], Schema.from_json(broadcast.schema), Account())
        log.info("\n".join(["How this site's files were read:", *input_lines(found)]))
        for warning in found["warnings"]:
            log.warning(warning)
        store.put("raw", data_key, {"ids": site_data.ids.tolist(), "graph": _plain(site.raw)})

    if broadcast.deliver:
        from fedgraph.reporting.at_site import write_site_results  # No other message needs it.

        for warning in write_site_results(output, site, site_data):
            log.warning(warning)
    if not masked:
        return wire.write_update(update)
    require(update.values, "This site is below its minimum group size, so it uploads nothing.")
    return write_digits(digits.encode(update.values, any_scale(method)))


def _shares_words(setting: object, method: Method, broadcast: Broadcast) -> bool:
    require(isinstance(setting, bool), "`share-words` must be true or false, without quotes.")
    if setting and broadcast.deliver and method.settings.secure_aggregation:
        log.warning("`share-words` is not used: under secure aggregation no site's words are sent.")
    return bool(setting)


def _read(
    store: Store, key: str, name: str, source: Path, layout: Layout, whole: bool
) -> tuple[SiteData, Graph | None]:
    """The site's data, and the graph built before if its files are unchanged.

    With that graph, the data is only the ids unless the `whole` of it is needed.
    """
    if kept := store.get("raw", key):
        ids, graph = np.array(kept["ids"], object), Graph(**kept["graph"])
        if whole:
            return read_graph(source, layout, name), graph
        return SiteData(name, ids, sp.csr_array((len(ids), len(ids)))), graph
    site_data = read_graph(source, layout, name)
    # A listed column may be at other sites only. One that is nearly here is a slip of the pen.
    for problem in layout.unknown_names(site_data.account.column_names):
        require(not problem.endswith("?"), problem)
        log.warning(problem)
    return site_data, None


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
