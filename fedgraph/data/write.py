"""Write a site as a folder of tables that reads back as the same site."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fedgraph.data.logs.events import Events
from fedgraph.data.logs.times import as_moments
from fedgraph.data.remote import RemoteEdges
from fedgraph.data.site_data import SiteData
from fedgraph.output import write_rows


def write_site(folder: Path, site: SiteData) -> None:
    """Write `nodes.csv`, `edges.csv` and, if the site has them, its features."""
    folder.mkdir(parents=True)
    columns: dict[str, Iterable[object]] = {
        column.name: column.cells()
        for column in site.columns.values()
        if column.declared or not column.aside
    }
    if site.labels is not None:
        labels = np.array([*site.classes, ""], object)[site.labels]
        columns["class" if "label" in site.columns else "label"] = labels
    ids = {"node" if "id" in site.columns else "id": site.ids}
    _write_table(folder / "nodes.csv", ids | columns)

    events, remote = site.events if site.events and site.events.is_log else None, site.remote
    edges = _log_columns(events, site.ids) if events else _edges(site)
    _write_table(folder / "edges.csv", _with_remote(edges, site, remote) if remote else edges)
    if events and events.items:
        used = np.unique(events.targets)
        items, names = (np.array(part, object)[used] for part in (events.items, events.item_names))
        _write_table(folder / "items.csv", {"item": items, "name": names})

    if isinstance(site.matrix, np.ndarray):
        np.save(folder / "features.npy", site.matrix)
    elif site.matrix is not None:
        sp.save_npz(folder / "features.npz", site.matrix)
    elif site.entries is not None and not (events and events.items):
        cells = site.entries.tocoo()
        names = np.array(site.vocabulary, object)[cells.col]
        long_form = {"node": site.ids[cells.row], "feature": names, "value": cells.data}
        _write_table(folder / "features.csv", long_form)


def reading_flags(site: SiteData) -> list[str]:
    """The flags without which the folder of `write_site` would be read as another site."""
    flags, events = [], site.events
    if events and events.items:
        flags += ["--data.item_column", "item"]
    if events and events.is_log and not events.summed:
        flags += ["--data.repeats", "max"]
        flags += ["--data.time_column", "time"] * bool(events.times)
        flags += ["--data.type_column", "type"] * bool(events.type_names)
    if kinds := {name: column.declared for name, column in site.columns.items() if column.declared}:
        flags += ["--data.column_kinds", json.dumps(kinds, ensure_ascii=False)]
    return flags


def _edges(site: SiteData) -> dict[str, Iterable[object]]:
    edges = sp.triu(site.adjacency, format="coo")
    is_weighted = (edges.data != 1).any() or (site.remote and (site.remote.weights.data != 1).any())
    weights = {"weight": edges.data} if is_weighted else {}
    return {"source": site.ids[edges.row], "target": site.ids[edges.col]} | weights


def _with_remote(
    within: dict[str, Iterable[object]], site: SiteData, remote: RemoteEdges
) -> dict[str, Iterable[object]]:
    """The same table with the edges to other sites, and with the site of each remote end."""
    ids = np.append(site.ids, remote.ids)
    homes = np.append([""] * site.num_nodes, np.array(remote.sites)[remote.homes])
    if events := remote.events:
        across = _log_columns(events, ids)
        ends = [nodes.repeat(events.counts) for nodes in (events.sources, events.targets)]
    else:
        ends = [remote.sources, remote.weights.indices + site.num_nodes]
        across = {"source": ids[ends[0]], "target": ids[ends[1]], "weight": remote.weights.data}
    blank = [""] * len(list(within["source"]))
    return {name: chain(cells, across[name]) for name, cells in within.items()} | {
        "source_site": chain(blank, homes[ends[0]]),
        "target_site": chain(blank, homes[ends[1]]),
    }


def _log_columns(events: Events, ids: np.ndarray) -> dict[str, Iterable[object]]:
    """A row for each event. Of several that were grouped, the first has their whole amount."""
    rows = np.arange(len(events.counts)).repeat(events.counts)
    each, first = events.take(rows), np.diff(rows, prepend=-1) > 0
    end, names = ("item", np.array(each.items, object)) if each.items else ("target", ids)
    columns: dict[str, Iterable[object]] = {"source": ids[each.sources], end: names[each.targets]}
    if each.amounts is not None:
        columns["weight"] = each.amounts * first
    if times := each.times:
        known = np.nan_to_num(times.values)
        shown = (as_moments(known) if times.dated else known).astype(str)
        columns["time"] = np.where(np.isnan(times.values), "", shown).astype(object)[times.codes]
    if each.types is not None:
        columns["type"] = np.array(each.type_names, object)[each.types]
    return columns


def _write_table(path: Path, columns: dict[str, Iterable[object]]) -> None:
    write_rows(path, chain([columns], zip(*columns.values(), strict=True)))
