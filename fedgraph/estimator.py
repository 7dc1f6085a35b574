"""A scikit-learn style estimator over the same loop as `fedgraph fit`."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import networkx as nx
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fedgraph.data.module import FederatedGraphs
from fedgraph.data.readers.arrays import from_pyg
from fedgraph.data.readers.from_networkx import from_networkx
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.losses import Loss
from fedgraph.nn.embedding import Embedding, require_anchors
from fedgraph.nn.levels import level_column
from fedgraph.reporting.outcome import collect
from fedgraph.run.build import build, resolve, trainer_flags
from fedgraph.run.checkpoint import Checkpoint, for_prediction, read_checkpoint
from fedgraph.run.config import Config, import_from, merge, read_config, stack
from fedgraph.run.method import Method
from fedgraph.run.trainer import make_trainer

# One array for each site: a list for a list of graphs, and otherwise a dictionary by site name.
BySite = list[np.ndarray] | dict[str, np.ndarray]

IN_MEMORY = "(graphs given from Python)"


class FederatedClustering(BaseEstimator):
    """Find communities whose ids mean the same in several graphs.

    The sites are a list of graphs, a dictionary of graphs by site name, or a path as for
    `--data.source`. A graph is a PyG `Data` with `x` and `edge_index`, or a NetworkX graph whose
    node attributes are its columns. Results have one array for each site, in node order: a list
    for a list, and otherwise a dictionary by site name.

    Args:
        n_clusters: The number of communities, if you know it.
        rounds: The number of training rounds; by default, the config's.
        config: A config file, the name of a shipped one, or a dictionary of the same form, such
            as `{"model": {"center_per_site": True}}`. It may hold objects in place of classes.
        losses: Loss objects, in place of the config's.
        output_dir: If given, write a run folder there, as `fedgraph fit` does.
        verbose: Show a progress bar.
        random_state: The seed; by default, the config's, which is 0 unless it says otherwise.

    Attributes:
        labels_: Each node's cluster.
        confidence_: Each node's confidence, from 0 on a border to 1 on an anchor.
        levels_: Each node's cluster at every level, from coarse to fine, shape (n, levels).
        ids_: Each node's id.
        n_clusters_: The number of communities found.
        summary_: What `summary.json` would hold, warnings included.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        rounds: int | None = None,
        config: str | Path | Mapping[str, Any] = "default",
        losses: Sequence[Loss] | None = None,
        output_dir: str | Path | None = None,
        verbose: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.rounds = rounds
        self.config = config
        self.losses = losses
        self.output_dir = output_dir
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def load(cls, checkpoint: str | Path, losses: Sequence[Loss] | None = None) -> Self:
        """The model of a checkpoint, ready for `predict` and `transform`.

        Args:
            checkpoint: A run's `checkpoints/last.ckpt`.
            losses: The run's loss objects, if their classes cannot be imported.
        """
        saved = read_checkpoint(checkpoint)
        import_from([Path.cwd(), *saved["config"].get("import_from", [])])
        model = cls(config=saved["config"], losses=losses)
        model._keep(model._resolved(), saved)
        return model

    def fit(self, graphs: Any, y: None = None) -> Self:
        """Train on the sites. Labels on them are used for scoring only."""
        config = self._resolved()
        federation, data = build(_with_source(config, graphs))
        _load(data, graphs)
        flags = trainer_flags(config)
        make_trainer(None, self.output_dir, self.verbose, **flags).fit(federation, datamodule=data)

        outcome = collect(federation)
        self._keep(config, federation.checkpoint().to_plain())
        found = {own.site: own for own in outcome.assignments}
        ordered = [found[site.name] for site in data.sites]
        self.labels_ = _by_site(graphs, {own.site: own.clusters.numpy() for own in ordered})
        self.confidence_ = _by_site(graphs, {own.site: own.confidence.numpy() for own in ordered})
        self.levels_ = _by_site(graphs, {own.site: np.asarray(own.levels) for own in ordered})
        self.ids_ = _by_site(graphs, {site.name: site.ids for site in data.sites})
        self.summary_ = outcome.summary
        for warning in self.summary_["warnings"]:
            warnings.warn(warning, stacklevel=2)
        return self

    def fit_predict(self, graphs: Any, y: None = None) -> BySite:
        return self.fit(graphs).labels_

    def predict(self, graphs: Any, level: int | None = None) -> BySite:
        """The clusters of the nodes of new graphs, at the main level or at another, from 1."""
        found = {
            site: own.clusters if level is None else level_column(own.levels, level)
            for site, own in self._embed(graphs).items()
        }
        return _by_site(graphs, {site: clusters.numpy() for site, clusters in found.items()})

    def predict_levels(self, graphs: Any) -> BySite:
        """The clusters of the nodes of new graphs at every level, each of shape (n, levels)."""
        embedded = self._embed(graphs)
        return _by_site(graphs, {site: own.levels.numpy() for site, own in embedded.items()})

    def transform(self, graphs: Any) -> BySite:
        """The embeddings of the nodes of new graphs, each of shape (n, d)."""
        return _by_site(graphs, {site: own.h.numpy() for site, own in self._embed(graphs).items()})

    def _resolved(self) -> Config:
        own: Config = {"model": {}}
        if self.random_state is not None:
            own["seed_everything"] = int(self.random_state)
        if self.n_clusters is not None:
            own["model"]["num_clusters"] = int(self.n_clusters)
        if self.losses is not None:
            own["model"]["losses"] = list(self.losses)
        if self.rounds is not None:
            own["trainer"] = {"max_epochs": int(self.rounds)}
        given = self.config if isinstance(self.config, Mapping) else read_config(self.config)
        return resolve(stack(given), own)

    def _keep(self, config: Config, saved: dict[str, Any]) -> None:
        self._saved = saved | {"config": config}
        self.n_clusters_ = len(require_anchors((saved["final"] or saved["server"])["anchors"]))

    def _embed(self, graphs: Any) -> dict[str, Embedding]:
        check_is_fitted(self)
        method, data = build(_with_source(for_prediction(self._saved), graphs), Method)
        _load(data, graphs)
        # The graphs of a list have no names, so none of them is a site that has trained.
        prefix = "new " * isinstance(graphs, list | tuple)
        sites = {prefix + own.name: method.make_site(own) for own in data.sites}
        saved, server = Checkpoint.from_plain(self._saved), method.make_server()
        for warning in saved.restore(method, sites):
            warnings.warn(warning, stacklevel=3)
        state = saved.final or saved.server
        return {site.name: site.embed(server.broadcast(key, state)) for key, site in sites.items()}


def _with_source(config: Config, graphs: Any) -> Config:
    source = str(graphs) if isinstance(graphs, str | Path) else IN_MEMORY
    return merge(config, {"data": {"source": source}})


def _load(data: FederatedGraphs, graphs: Any) -> None:
    if isinstance(graphs, str | Path):
        data.load()
        return
    require(
        isinstance(graphs, list | tuple | Mapping)
        and graphs
        and not hasattr(graphs, "edge_stores"),
        "Give a list with one graph for each site, a dictionary of graphs by site name, or a "
        "folder; a single graph is [graph].",
    )
    if not isinstance(graphs, Mapping):
        digits = len(str(len(graphs) - 1))
        graphs = {f"site_{index:0{digits}}": graph for index, graph in enumerate(graphs)}
    for name in graphs:
        require(isinstance(name, str) and name, f"A site's name must be text, not {name!r}.")
    data.take([_read(graph, name, data) for name, graph in graphs.items()])


def _read(graph: Any, name: str, data: FederatedGraphs) -> SiteData:
    if isinstance(graph, nx.Graph):
        return from_networkx(graph, name, f"Site '{name}'", data.layout)
    kind = type(graph).__name__
    require(hasattr(graph, "edge_stores"), f"A {kind} is no PyG Data or NetworkX graph.")
    return from_pyg(graph, name)


def _by_site(graphs: Any, arrays: dict[str, np.ndarray]) -> BySite:
    return list(arrays.values()) if isinstance(graphs, list | tuple) else arrays
