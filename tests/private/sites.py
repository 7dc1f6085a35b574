"""Small sites for the private method, and its requests."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from fedgraph.core.messages import Broadcast
from fedgraph.data.columns.column import Column
from fedgraph.data.declared import declared_schema
from fedgraph.data.matrices import undirected
from fedgraph.data.site_data import SiteData
from tests.helpers import build, planted_sites

BOUNDS = {"matrix": [-4, 4]}


def private(epsilon=4, **model):
    return build("private", epsilon=epsilon, **model)


def word_sites(num_sites=2, size=150):
    """Sites with 3 communities, whose features are a sparse matrix."""
    sites = planted_sites(num_sites, size, 3, features=12)
    return [
        replace(site, matrix=sp.csr_array(site.matrix > 0.5, dtype="float32")) for site in sites
    ]


def hub_graph(size, rng):
    """Random weighted edges, and a first node that links to all others."""
    sources, targets = np.c_[rng.integers(size, size=(2, size)), [[0] * size, range(size)]]
    return undirected(sources, targets, size, rng.uniform(0.5, 9, len(sources)))


def table_site(columns, adjacency):
    """From each column's declared kind and cells."""
    built = {
        name: replace(Column.of(name, cells, "nodes.csv"), declared=kind)
        for name, (kind, cells) in columns.items()
    }
    return SiteData("site", np.arange(adjacency.shape[0]), adjacency, columns=built)


def asking(site, name, **request):
    """A broadcast that asks a private site for one statistic."""
    schema = declared_schema(site.data, site.guard.bounds, 8).to_json()
    return Broadcast(schema=schema, requests={name: request})


def random_request(statistic, width, rng, size=1.0):
    """Arguments that fit, but are neither orthonormal nor of length 1, nor in any order."""
    numbers = int(rng.integers(width + 1))
    sizes = {"a": numbers, "w": width - numbers, "f": width, "r": 3, "m": 4}
    request = {
        key: size * rng.standard_normal([sizes[letter] for letter in letters])
        for key, letters in statistic.arguments.items()
    }
    if request:
        request["numbers"], request["words"] = np.split(rng.permutation(width), [numbers])
        request["high"] = request["low"] + np.abs(request["high"])
    if "centre" in request:  # Or it alone would choose every node's cell.
        request["centre"] *= 0.1
    return {key: torch.from_numpy(value) for key, value in request.items()}
