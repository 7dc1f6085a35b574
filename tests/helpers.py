"""Small graphs, and short ways to run the product on them.

Torch is imported only where it is used, so that the data tests also run without it.
"""

import csv
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fedgraph.__main__ import main
from fedgraph.data.columns.column import Column
from fedgraph.data.matrices import undirected
from fedgraph.data.planted import planted_graph
from fedgraph.data.remote import Cut
from fedgraph.data.write import write_site
from fedgraph.run import config as configs

ROOT = Path(__file__).parents[1]
FEDGRAPH = [sys.executable, "-m", "fedgraph"]
QUICK = ("--trainer.max_epochs", 2, "--model.max_clusters", 8)


def shared(relative, folder="data"):
    path = ROOT.parent / "shared" / folder / relative
    if not path.exists():
        pytest.skip(f"the public data file {relative} is not beside the checkout")
    return path


def planted_sites(num_sites, site_size, communities, features=8, noise=0.25, degree=8, seed=1):
    """Sites that each hold all communities, as blocks of one planted graph."""
    graph = planted_graph(
        num_sites * site_size, communities, features, degree * num_sites, 0.95, noise, seed=seed
    )
    blocks = np.arange(graph.num_nodes).reshape(num_sites, site_size)
    return [graph.subgraph(f"site{index}", nodes) for index, nodes in enumerate(blocks)]


def dealt(graph, count=3):
    """A graph's nodes in blocks, one for each site, with the edges between those."""
    blocks = np.array_split(np.arange(graph.num_nodes), count)
    parts = {f"site{k}": nodes for k, nodes in enumerate(blocks)}
    cut = Cut(graph.adjacency, graph.ids, graph.events, parts)
    return [replace(graph.subgraph(k, parts[k]), remote=cut.edges_of(k)) for k in parts]


def bare_graph(num_nodes=120, communities=3, seed=0):
    """Clear communities with no features. Node k is in community k modulo their number."""
    graph = planted_graph(num_nodes, communities, degree=12, homophily=0.9, seed=seed)
    return replace(graph, matrix=None, ids=np.array([f"person{k:04}" for k in graph.ids], object))


def toy_sites():
    """3 sites of 60 nodes, with 3 well-separated communities and 8 features."""
    return planted_sites(3, 60, 3)


def with_columns(site, **arrays):
    added = {name: Column.of(name, map(str, cells.tolist()), "") for name, cells in arrays.items()}
    return replace(site, columns=site.columns | added)


def as_table(site):
    columns = {f"f{index}": column.astype(float) for index, column in enumerate(site.matrix.T)}
    return with_columns(replace(site, matrix=None), **columns)


def write_sites(folder, sites):
    for site in sites:
        write_site(folder / site.name, as_table(site))
    return folder


def build(config="default", **model):
    from fedgraph.run import build as runs

    base = config if isinstance(config, dict) else configs.read_config(config)
    return runs.build(runs.resolve(base, {"model": model}))[0]


def train(federation, sites, rounds=2, **flags):
    from fedgraph.data.module import FederatedGraphs
    from fedgraph.run.trainer import make_trainer

    flags.setdefault(
        "gradient_clip_val", federation.config.get("trainer", {}).get("gradient_clip_val")
    )
    make_trainer(rounds, **flags).fit(federation, datamodule=FederatedGraphs.from_sites(sites))
    return federation


def fit(sites, rounds=2, config="default", **model):
    """Train in memory, and return the outcome."""
    from fedgraph.run.collect import collect

    return collect(train(build(config, **model), sites, rounds))


def clusters_of(outcome):
    return [own.clusters.tolist() for own in outcome.assignments]


def warned(outcome, words):
    return any(words in warning for warning in outcome.summary.warnings)


def command(*args):
    """Run the real entry point in this process, and return the newest run folder, if any."""
    main([str(arg) for arg in args])
    runs = Path.cwd().glob("lightning_logs/version_*")
    return max(runs, key=lambda run: int(run.name.split("_")[1]), default=None)


def refusal(*args):
    """The message with which the entry point refuses the arguments."""
    with pytest.raises(SystemExit) as stopped:
        command(*args)
    assert str(stopped.value.code).startswith("error: ")
    return stopped.value.code


def summary_of(run):
    return json.loads((run / "summary.json").read_text())


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_same_assignments(found, expected):
    """The same rows, but for the rounding in which processors and processes differ."""
    tables = (found, expected)
    confidence = [[float(row.pop("confidence")) for row in rows] for rows in tables]
    assert found == expected
    assert confidence[0] == pytest.approx(confidence[1], abs=2e-3)


def small_graph(num_nodes=12, num_features=5, num_edges=20, weighted=False, seed=0):
    """A random graph whose last node is isolated."""
    from fedgraph.data.graph import Graph, to_tensor

    rng = np.random.default_rng(seed)
    sources, targets = rng.integers(num_nodes - 1, size=(2, num_edges))
    weights = rng.uniform(0.5, 3, num_edges) if weighted else None
    adjacency = undirected(sources, targets, num_nodes, weights)
    return Graph(to_tensor(rng.standard_normal((num_nodes, num_features))), to_tensor(adjacency))


def full_batch(graph, encoder, anchors=None, shared=None, round=1):
    import torch

    from fedgraph.losses import Batch
    from fedgraph.nn.embedding import Embedding

    received = Embedding(encoder(graph).detach(), anchors)
    nodes, generator = torch.arange(graph.num_nodes), torch.Generator().manual_seed(0)
    return Batch(graph, nodes, encoder, received, shared or {}, generator, round)


def randn(*shape, seed=0):
    import torch

    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def cosine(u, v):
    return (u @ v) / (u.norm() * v.norm())
