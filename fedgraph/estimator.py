"""A scikit-learn style estimator over the same loop as `fedgraph fit`."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import networkx as nx
import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fedgraph import config as configs
from fedgraph.data.arrays import from_pyg
from fedgraph.data.from_networkx import from_networkx
from fedgraph.data.layout import Layout
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.schema import CATEGORICAL, TEXT, Schema
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.nn.embedding import Embedding
from fedgraph.reporting.outcome import collect
from fedgraph.training import make_trainer


class FederatedClustering(BaseEstimator):
    """Find communities whose ids mean the same in several graphs.

    Each graph is one site: a PyG `Data` with `x` and `edge_index`, or a NetworkX graph whose node
    attributes are its columns. Results are lists with one array for each graph, in node order.

    Args:
        n_clusters: The number of communities, if you know it.
        rounds: The number of training rounds; by default, the config's.
        config: A config file, the name of a shipped one, or a dictionary of the same form, such
            as `{"model": {"center_per_site": True}}`.
        output_dir: If given, write a run folder there, as `fedgraph fit` does.
        verbose: Show a progress bar.
        random_state: The seed.

    Attributes:
        labels_: Each node's cluster.
        confidence_: Each node's confidence, from 0 on a border to 1 on an anchor.
        n_clusters_: The number of communities found.
        summary_: What `summary.json` would hold, warnings included.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        rounds: int | None = None,
        config: str | Path | Mapping[str, Any] = "default",
        output_dir: str | Path | None = None,
        verbose: bool = False,
        random_state: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.rounds = rounds
        self.config = config
        self.output_dir = output_dir
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, graphs: Any, y: None = None) -> Self:
        """Train on a list of graphs. Labels on them are used for scoring only."""
        base = self.config if isinstance(self.config, Mapping) else configs.read_config(self.config)
        own: dict[str, Any] = {"seed_everything": int(self.random_state)}
        if self.n_clusters is not None:
            own["model"] = {"num_clusters": int(self.n_clusters)}
        if self.rounds is not None:
            own["trainer"] = {"max_epochs": int(self.rounds)}
        config = configs.resolve(base, own)
        federation, data = configs.build(config)
        sites = _read(graphs, data.layout)
        trainer = make_trainer(config["trainer"]["max_epochs"], self.output_dir, self.verbose)
        trainer.fit(federation, datamodule=FederatedGraphs.from_sites(sites, data.hash_width))

        outcome = collect(federation)
        self._federation, self._layout = federation, data.layout
        self.labels_ = [own.clusters.numpy() for own in outcome.assignments]
        self.confidence_ = [own.confidence.numpy() for own in outcome.assignments]
        self.n_clusters_, self.summary_ = outcome.summary["num_clusters"], outcome.summary
        for warning in self.summary_["warnings"]:
            warnings.warn(warning, stacklevel=2)
        return self

    def fit_predict(self, graphs: Any, y: None = None) -> list[np.ndarray]:
        return self.fit(graphs).labels_

    def predict(self, graphs: Any) -> list[np.ndarray]:
        """The clusters of the nodes of new graphs, with the federation's ids."""
        return [nodes.clusters.numpy() for nodes in self._embed(graphs)]

    def transform(self, graphs: Any) -> list[np.ndarray]:
        """The embeddings of the nodes of new graphs, each of shape (n, d)."""
        return [nodes.h.numpy() for nodes in self._embed(graphs)]

    def _embed(self, graphs: Any) -> list[Embedding]:
        check_is_fitted(self)
        federation, cpu = self._federation, torch.device("cpu")
        hashed = Schema.from_json(federation.state.schema).named(CATEGORICAL, TEXT)
        sites = _read(graphs, replace(self._layout, categorical_columns=tuple(hashed)))
        # New graphs are new sites, so they take the shared model and not a trained site's own.
        strangers = (replace(site, name=f"new {site.name}") for site in sites)
        return [federation.embed(federation.make_site(site, cpu)) for site in strangers]


def _read(graphs: Any, layout: Layout) -> list[SiteData]:
    require(
        isinstance(graphs, list | tuple) and graphs,
        "Give a list with one graph for each site; a single graph is [graph].",
    )
    sites = []
    for index, graph in enumerate(graphs):
        name = f"site_{index:0{len(str(len(graphs) - 1))}}"
        if isinstance(graph, nx.Graph):
            sites.append(from_networkx(graph, name, f"Site '{name}'", layout))
        else:
            kind = type(graph).__name__
            require(hasattr(graph, "edge_index"), f"A {kind} is no PyG Data or NetworkX graph.")
            sites.append(from_pyg(graph, name))
    return sites
