"""The export as objects for a notebook: DataFrames, and a NetworkX graph."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.results.export.attributes import node_columns, typed
from fedgraph.results.export.network import build_network
from fedgraph.results.export.saved import Joined, free_names
from fedgraph.results.export.tables import node_table

if TYPE_CHECKING:  # Both are slow to load, and the command needs neither.
    import networkx as nx
    import pandas as pd

# By site name, a DataFrame or a dictionary of columns, with a value for each node in order.
Results = Mapping[str, Any]


def to_tables(sites: Sequence[SiteData], results: Results) -> dict[str, "pd.DataFrame"]:
    """By site name, a row for each node: the site's own columns, typed, and then its results.

    Args:
        sites: The sites' data.
        results: Such as `{"north": {"cluster": [0, 2], "name": ["soil", "wind"]}}`.
    """
    import pandas as pd

    frames = {}
    for site in sites:
        table, added = node_table(site), _columns(site, results)
        cells: dict[str, Any] = {
            table.headers[key]: site.ids if key == table.id_column else typed([column]).values
            for key, column in node_columns(site, table).items()
        }
        cells |= {spelling: added[name] for name, spelling in free_names(added, cells).items()}
        frames[site.name] = pd.DataFrame(cells)
    return frames


def to_networkx(sites: Sequence[SiteData], results: Results) -> "nx.Graph":
    """All sites as one graph: the one that `fedgraph export` writes.

    Args:
        sites: The sites' data.
        results: As for `to_tables`. None, NaN and "" are empty. `cluster` and `level_*` hold whole
            numbers, `name` holds text, and any other column numbers. `site` is added.
    """
    import networkx as nx

    network = build_network([_joined(site, results) for site in sites])
    graph = nx.Graph()
    for index, (node, label) in enumerate(zip(network.ids, network.labels, strict=True)):
        values = ((name, attribute.values[index]) for name, attribute in network.attributes.items())
        known = {name: value for name, value in values if value is not None}
        graph.add_nodes_from([(node, {"label": label} | known)])
    graph.add_weighted_edges_from(
        (network.ids[u], network.ids[v], weight) for u, v, weight in network.edges()
    )
    return graph


def _columns(site: SiteData, results: Results) -> dict[str, np.ndarray]:
    """A site's results, without `node`, which its table has already."""
    given = results.get(site.name, {})
    require("cluster" in given, f"The results have no `cluster` for site '{site.name}'.")
    columns = {name: np.asarray(given[name]) for name in given if name != "node"}
    for name, values in columns.items():
        require(
            values.shape == (site.num_nodes,), f"Site '{site.name}' needs a `{name}` for each node."
        )
    return columns


def _joined(site: SiteData, results: Results) -> Joined:
    cells = {"site": np.full(site.num_nodes, site.name, object)}
    for name, values in _columns(site, results).items():
        texts = ["" if value is None or value != value else str(value) for value in values]
        cells[name] = np.array(texts, object)
    return Joined(site, np.arange(site.num_nodes), cells)
