"""Carry out one run. Whatever the method, it is scored on the same sites."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from torch import Tensor

from fedgraph.data.features import build_features, build_graph, pooled_schema
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.recode import recoded_as_sites
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, Signalled
from fedgraph.methods.compare.agreement import save_clusters
from fedgraph.run.build import build, trainer_flags
from fedgraph.run.callbacks.tensorboard import log_settings
from fedgraph.run.collect import collect
from fedgraph.run.config import Config, merge
from fedgraph.run.scores import Edges, score_sites
from fedgraph.run.signals import raise_if_signalled
from fedgraph.run.trainer import make_trainer


@dataclass
class Result:
    """Each site's clusters, and what they cost."""

    clusters: list[Tensor]
    count_source: str = "none"
    parameters: int = 0
    bytes_sent: int = 0
    seconds_per_round: float | None = None


def carry_out(method: str, config: Config, clusters_file: Path, logs: Path) -> dict[str, Any]:
    """The measured columns of a row of `results.csv`.

    Args:
        method: The method's name.
        config: Its resolved config.
        clusters_file: Where to save the nodes' clusters.
        logs: The folder of its TensorBoard run.
    """
    logger = TensorBoardLogger(logs, name="", version="", default_hp_metric=False)
    data = build(config)[1]
    sites = data.load()
    schema = pooled_schema(sites, data.hash_width)
    # Here, a bad flag cannot pass for a site's own failure.
    trainer = _trainer(config, logger)
    started = time.perf_counter()
    if method in ("one-cluster", "client-id"):
        step = method == "client-id"
        result = Result([torch.full((s.num_nodes,), k * step) for k, s in enumerate(sites)])
    elif method == "local":
        result = _each_alone(config, sites)
    elif method == "centralized":
        result = _centralized(config, data, schema, logger)
    else:
        rounds = {"trainer": {"max_epochs": 0}} if method == "untrained" else {}
        result = _federated(merge(config, rounds), sites, logger)
    seconds = time.perf_counter() - started

    everyone, costs = torch.cat(result.clusters), vars(result).copy()
    save_clusters(clusters_file, sites, everyone, split=data.cut_share is not None)
    classes = sorted({name for site in sites for name in site.classes})
    edges: list[Edges] = [(build_graph(site, schema).adjacency, None) for site in sites]
    scores = score_sites(sites, costs.pop("clusters"), edges, int(everyone.max()) + 1, classes)
    log_settings(trainer, config, {f"final/{name}": value for name, value in scores.items()}, 0)
    logger.finalize("success")
    row = {name.replace("/", "_"): value for name, value in scores.items()}
    return row | {"num_clusters": len(everyone.unique()), "seconds": seconds} | costs


class _RoundTimer(Callback):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_train_batch_start(self, *_: Any) -> None:
        self.started = time.perf_counter()

    def on_train_batch_end(self, *_: Any) -> None:
        self.seconds.append(time.perf_counter() - self.started)


def _trainer(config: Config, logger: Logger | None) -> Trainer:
    flags: Config = trainer_flags(config) | {"logger": logger or False}
    return make_trainer(**flags)


def _federated(config: Config, sites: list[SiteData], logger: Logger | None = None) -> Result:
    (federation, data), timer = build(config), _RoundTimer()
    trainer = _trainer(config, logger)
    trainer.callbacks.append(timer)  # type: ignore[attr-defined]
    trainer.fit(federation, datamodule=FederatedGraphs.from_sites(sites, data.hash_width))
    raise_if_signalled(trainer)
    found = collect(federation)
    clusters, summary = {part.site: part.clusters for part in found.assignments}, found.summary
    return Result(
        [clusters[site.name] for site in sites],
        summary.count_source or "",
        summary.parameters or 0,
        (summary.bytes_up or 0) + (summary.bytes_down or 0),
        float(np.median(timer.seconds)) if timer.seconds else None,
    )


def _each_alone(config: Config, sites: list[SiteData]) -> Result:
    """Sites that work alone share no ids, so each site's clusters get numbers of their own."""
    result, offset = Result([]), 0
    for site in sites:
        try:
            alone = _federated(config, [site])
            result.count_source, result.parameters = alone.count_source, alone.parameters
        except Signalled:
            raise
        except FedGraphError:  # Too small, or without edges: alone, it has nothing to go on.
            alone = Result([torch.zeros(site.num_nodes, dtype=torch.long)])
        result.clusters.append(alone.clusters[0] + offset)
        offset = int(result.clusters[-1].max()) + 1
    return result


def _centralized(config: Config, data: FederatedGraphs, schema: Schema, logger: Logger) -> Result:
    """One client with every node and, if the sites were split from one graph, every edge."""
    sites = data.sites
    if data.cut_share is None:
        blocks = [build_features(site, schema) for site in sites]
        x = np.vstack(blocks) if isinstance(blocks[0], np.ndarray) else sp.vstack(blocks, "csr")
        adjacency = sp.block_diag([site.adjacency for site in sites], "csr")
        whole = SiteData("all", np.arange(x.shape[0]), adjacency, x, corrupt=sites[0].corrupt)
        rows = np.split(whole.ids, np.cumsum([site.num_nodes for site in sites])[:-1])
    else:
        unused = [*data.layout.excluded, *filter(None, [data.layout.site_column])]
        (whole,) = build(
            merge(
                config, {"data": {"num_clients": 1, "site_column": None, "exclude_columns": unused}}
            )
        )[1].load()
        position = {node: row for row, node in enumerate(whole.ids.tolist())}
        rows = [np.array([position[node] for node in site.ids.tolist()]) for site in sites]
        whole = recoded_as_sites(whole, sites, rows, data.layout.recode or {})
    result = _federated(config, [whole], logger)
    return replace(result, clusters=[result.clusters[0][of_site] for of_site in rows], bytes_sent=0)
