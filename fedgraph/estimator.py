"""A scikit-learn style estimator over the same loop as `fedgraph fit`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fedgraph.data.module import FederatedGraphs
from fedgraph.data.readers.arrays import from_pyg
from fedgraph.data.readers.from_networkx import from_networkx
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.losses import Loss
from fedgraph.nn.embedding import require_anchors
from fedgraph.results.answer import answer, misfit_warnings
from fedgraph.results.assignment import Assignment
from fedgraph.results.edit.request import Request
from fedgraph.results.export.in_memory import to_networkx, to_tables
from fedgraph.results.frames import clusters_frame, details_frame, result_columns
from fedgraph.results.result import Names
from fedgraph.results.site_view import SiteView
from fedgraph.run import config as configs
from fedgraph.run.build import build, resolve, trainer_flags
from fedgraph.run.checkpoint import Checkpoint, for_prediction, read_checkpoint
from fedgraph.run.collect import collect
from fedgraph.run.config import IN_MEMORY, Config, merge, read_config, stack
from fedgraph.run.editing import Editing, build_editing
from fedgraph.run.federation import Federation
from fedgraph.run.method import CPU, Method
from fedgraph.run.neighbours import catch_up
from fedgraph.run.simulation import Simulation
from fedgraph.run.trainer import make_trainer
from fedgraph.run.trust import check_imports
from fedgraph.run.warm_start import warm_start

T = TypeVar("T")
# One array for each site: a list for a list of graphs, and otherwise a dictionary by site name.
BySite = list[np.ndarray] | dict[str, np.ndarray]

WARM_START_FROM_A_FILE = (
    "warm_start must be True or False. To start from a checkpoint, use "
    "FederatedClustering.load(path).set_params(warm_start=True).fit(graphs)."
)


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
            as `{"model": {"min_group_size": 10}}`. It may hold objects in place of classes.
        losses: Loss objects, in place of the config's.
        output_dir: If given, write a run folder there, as `fedgraph fit` does.
        verbose: Show a progress bar.
        random_state: The seed; by default, the config's, which is 0 unless it says otherwise.
        warm_start: Whether `fit` keeps the cluster ids of the model that was fitted or loaded last.

    Attributes:
        labels_: Each node's cluster.
        confidence_: Each node's confidence, from 0 on a border to 1 on an anchor.
        levels_: Each node's cluster at every level, from coarse to fine, shape (n, levels).
        ids_: Each node's id.
        n_clusters_: The number of communities found.
        summary_: What `summary.json` would hold, warnings included.
        clusters_: A DataFrame with a row for each cluster: its name, size, stability and more.
        details_: A DataFrame with the rows and columns of `details.csv`.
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
        warm_start: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.rounds = rounds
        self.config = config
        self.losses = losses
        self.output_dir = output_dir
        self.verbose = verbose
        self.random_state = random_state
        self.warm_start = warm_start

    @classmethod
    def load(
        cls,
        checkpoint: str | Path,
        losses: Sequence[Loss] | None = None,
        import_from: Sequence[str | Path] = (),
    ) -> Self:
        """The model of a checkpoint, ready for `predict` and `transform`.

        Args:
            checkpoint: A run's `checkpoints/last.ckpt`.
            losses: The run's loss objects, if their classes cannot be imported.
            import_from: The folders and packages from which the checkpoint may import classes.
        """
        saved = read_checkpoint(checkpoint)
        named = [import_from] if isinstance(import_from, str | Path) else import_from
        configs.import_from(named)
        used = (
            saved["config"] if losses is None else merge(saved["config"], {"model": {"losses": []}})
        )
        check_imports(used, named, remedy="pass import_from={values}")
        model = cls(config=saved["config"], losses=losses)
        model._keep(model._resolved(), saved)
        return model

    def fit(self, graphs: Any, y: None = None) -> Self:
        """Train on the sites. Labels on them are used for scoring only."""
        config = self._resolved()
        federation, data = build(_with_source(config, graphs))
        _load(data, graphs)
        require(isinstance(self.warm_start, bool), WARM_START_FROM_A_FILE)
        if self.warm_start and hasattr(self, "_saved"):
            warm_start(federation, self._saved)
        return self._run(federation, data, graphs, config, trainer_flags(config))

    def rename(self, names: Mapping[int, str], graphs: Any = None) -> Self:
        """Give clusters your own names, by id, as in `{0: "Optics"}`.

        This, `merge` and `split` change the model and its attributes. They read the graphs of the
        fit again, so pass those as `graphs` if the model was loaded or copied and they are no path.
        """
        return self._edit(Request.of(rename=names), graphs)

    def merge(self, groups: Iterable[Iterable[int]], graphs: Any = None) -> Self:
        """Join each group of clusters, as in `[[1, 2]]`, under the id of its largest."""
        return self._edit(Request.of(merge=groups), graphs)

    def split(self, clusters: Iterable[int] | Mapping[int, int | None], graphs: Any = None) -> Self:
        """Divide clusters by their best count, as in `[3]`, or by a given one, as in `{3: 2}`."""
        return self._edit(Request.of(split=clusters), graphs)

    def fit_predict(self, graphs: Any, y: None = None) -> BySite:
        return self.fit(graphs).labels_

    def predict(self, graphs: Any, level: int | None = None) -> BySite:
        """The clusters of the nodes of new graphs, at the main level or at another, from 1."""
        found = self._assign(graphs, level)
        return _by_site(graphs, {nodes.site: nodes.clusters.numpy() for nodes in found})

    def predict_levels(self, graphs: Any) -> BySite:
        """The clusters of the nodes of new graphs at every level, each of shape (n, levels)."""
        return _by_site(
            graphs, {nodes.site: np.asarray(nodes.levels) for nodes in self._assign(graphs)}
        )

    def predict_details(self, graphs: Any) -> pd.DataFrame:
        """The rows of `details.csv` for the nodes of any graphs."""
        return self._details(graphs)[0]

    def transform(self, graphs: Any) -> BySite:
        """The embeddings of the nodes of new graphs, each of shape (n, d)."""
        views = self._views(graphs)[0]
        return _by_site(graphs, {r.site.name: r.nodes.h.numpy() for r in views})

    def to_tables(self, graphs: Any) -> list[pd.DataFrame] | dict[str, pd.DataFrame]:
        """For each of the graphs, a table of its nodes' own columns with the results joined on."""
        return _by_site(graphs, to_tables(*self._details(graphs)[1:]))

    def to_networkx(self, graphs: Any) -> nx.Graph:
        """The graphs as one, with the results as attributes. `nx.write_gexf` saves it for Gephi."""
        return to_networkx(*self._details(graphs)[1:])

    def __getstate__(self) -> dict[str, Any]:
        """A model that is stored or passed on must not hold the sites' graphs."""
        return {key: value for key, value in super().__getstate__().items() if key != "_graphs"}

    def _edit(self, request: Request, graphs: Any) -> Self:
        check_is_fitted(self)
        config = self._saved["config"]
        if self._saved["sites"]:  # A coordinator's model has none.
            if graphs is None:
                graphs = getattr(self, "_graphs", config["data"]["source"])
            require(
                not (isinstance(graphs, str) and graphs == IN_MEMORY),
                "An edit reads the graphs of the fit again. Pass them as `graphs`.",
            )
            config = config if graphs is None else _with_source(config, graphs)
        else:
            require(graphs is None, "A coordinator's model is edited without graphs.")
        editing, data = build_editing(config, self._saved, request)
        if graphs is not None:
            _load(data, graphs)
        return self._run(editing, data, graphs, config, trainer_flags(config) | {"max_epochs": 0})

    def _run(
        self, task: Federation, data: FederatedGraphs, graphs: Any, config: Config, flags: Config
    ) -> Self:
        make_trainer(None, self.output_dir, self.verbose, **flags).fit(task, datamodule=data)
        result = collect(task)
        source = {"data": {"source": task.config["data"]["source"]}}
        self._keep(merge(config, source), task.checkpoint().to_plain())
        self._graphs, self.summary_ = graphs, result.summary.to_plain()
        self.clusters_ = clusters_frame(result.summary.clusters)
        if found := {nodes.site: nodes for nodes in result.assignments}:
            sites = [found[site.name] for site in data.sites]
            self.labels_ = _by_site(graphs, {n.site: n.clusters.numpy() for n in sites})
            self.confidence_ = _by_site(graphs, {n.site: n.confidence.numpy() for n in sites})
            self.levels_ = _by_site(graphs, {n.site: np.asarray(n.levels) for n in sites})
            self.ids_ = _by_site(graphs, {site.name: site.ids for site in data.sites})
            self.details_ = details_frame(sites, result.summary.clusters)
        for warning in self.summary_["warnings"]:
            warnings.warn(warning, stacklevel=3 + isinstance(task, Editing))
        return self

    def _resolved(self) -> Config:
        settings: Config = {"model": {}}
        if self.random_state is not None:
            settings["seed_everything"] = int(self.random_state)
        if self.n_clusters is not None:
            settings["model"]["num_clusters"] = int(self.n_clusters)
        if self.losses is not None:
            settings["model"]["losses"] = list(self.losses)
        if self.rounds is not None:
            settings["trainer"] = {"max_epochs": int(self.rounds)}
        given = self.config if isinstance(self.config, Mapping) else read_config(self.config)
        return resolve(stack(given), settings)

    def _keep(self, config: Config, saved: dict[str, Any]) -> None:
        self._saved = saved | {"config": config}
        self.n_clusters_ = len(require_anchors((saved["final"] or saved["server"])["anchors"]))

    def _views(self, graphs: Any) -> tuple[list[SiteView], list[SiteData]]:
        check_is_fitted(self)
        method, data = build(_with_source(for_prediction(self._saved), graphs), Method)
        _load(data, graphs)
        # The graphs of a list have no names, so none of them is a site that has trained.
        prefix = "new " * isinstance(graphs, list | tuple)
        sites = {prefix + graph.name: method.make_site(graph) for graph in data.sites}
        saved, server = Checkpoint.from_plain(self._saved), method.make_server()
        for warning in saved.restore(method, sites):
            warnings.warn(warning, stacklevel=4)
        state, present = saved.final or saved.server, list(sites.values())
        server.connect(Simulation(present, sorted(site.name for site in present), CPU))
        catch_up(server, saved, present)
        return [
            SiteView(site, server.broadcast(key, state)) for key, site in sites.items()
        ], data.sites

    def _assign(self, graphs: Any, level: int | None = None) -> list[Assignment]:
        views = self._views(graphs)[0]
        for warning in misfit_warnings([(r.site.name, r.site.num_nodes, r.novel()) for r in views]):
            warnings.warn(warning, stacklevel=3)
        return [view.assignment(level) for view in views]

    def _details(self, graphs: Any) -> tuple[pd.DataFrame, list[SiteData], dict[str, Any]]:
        """The table of details, the sites' data, and each site's results with its levels."""
        views, sites = self._views(graphs)
        saved = Checkpoint.from_plain(self._saved)
        found = answer(views, sites, views[0].model, names=Names.read(saved.final or saved.server))
        for warning in found.misfit:
            warnings.warn(warning, stacklevel=3)
        by_name, clusters = (
            {nodes.site: nodes for nodes in found.assignments},
            found.summary.clusters,
        )
        results = {name: result_columns(nodes, clusters) for name, nodes in by_name.items()}
        return details_frame([by_name[site.name] for site in sites], clusters), sites, results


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


def _by_site(graphs: Any, arrays: dict[str, T]) -> list[T] | dict[str, T]:
    return list(arrays.values()) if isinstance(graphs, list | tuple) else arrays
