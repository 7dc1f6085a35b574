"""Read a run folder's results, and find the node that each belongs to."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fedgraph.data.account import listed
from fedgraph.data.names import column_key
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require

# Columns of text cells, by name. "" is an empty cell.
Cells = dict[str, np.ndarray]

KEYS = ("site", "node")
TEXTS = (*KEYS, "name")
PREFIX = "fedgraph_"
IDS_SHOWN = 3


@dataclass(frozen=True)
class Joined:
    """A graph with its results: row k of `results` is about node `nodes[k]`.

    A node may have no row or, where simulated sites overlap, several.
    """

    graph: SiteData
    nodes: np.ndarray
    results: Cells

    @classmethod
    def by_id(cls, graph: SiteData, results: Cells) -> tuple[Self, list[str]]:
        """The results that name one of the graph's nodes, and the ids of the others."""
        positions = {str(node).strip(): k for k, node in enumerate(graph.ids.tolist())}
        nodes = np.array([positions.get(node.strip(), -1) for node in results["node"]], int)
        found = nodes >= 0
        return cls(graph, nodes[found], rows_of(results, found)), results["node"][~found].tolist()

    def by_node(self, name: str) -> np.ndarray:
        """One cell for each node: that of its first row."""
        cells = np.full(self.graph.num_nodes, "", object)
        nodes, first = np.unique(self.nodes, return_index=True)
        if name in self.results:
            cells[nodes] = self.results[name][first]
        return cells


def read_results(folder: Path) -> tuple[Path, Cells]:
    """The file of results, and its columns with those of `hierarchy.csv`."""
    paths = [folder / name for name in ("details.csv", "assignments.csv")]
    path = next(filter(Path.is_file, paths), None)
    if path is None:
        raise FedGraphError(
            f"{folder} has no assignments.csv. Give a run folder, such as "
            "lightning_logs/version_0, or in a deployment a site's output folder."
        )
    results = _read(path, (*KEYS, "cluster"))
    if (hierarchy := folder / "hierarchy.csv").is_file():
        levels = _read(hierarchy, KEYS)
        require(
            all(np.array_equal(results[key], levels[key]) for key in KEYS),
            f"{hierarchy} does not have the rows of {path.name}. One of them has been changed.",
        )
        results |= levels
    return path, results


def join(
    graphs: list[SiteData], results: Cells, whole: bool, overlap: bool
) -> tuple[list[Joined], list[str]]:
    """Each graph with its results, and a warning for whatever has no partner.

    Args:
        graphs: The graphs, as they were read.
        results: The run's results.
        whole: Whether the one graph holds the nodes of all sites, whatever their names.
        overlap: Whether a node may be at several sites.
    """
    joined, warnings = [], []
    sites = dict.fromkeys(results["site"].tolist())
    for graph in graphs:
        rows = results if whole else rows_of(results, results["site"] == graph.name)
        matched, unknown = Joined.by_id(graph, rows)
        counts = np.bincount(matched.nodes, minlength=graph.num_nodes)
        require(
            overlap or counts.max() < 2,
            f"Node '{graph.ids[counts.argmax()]}' of '{graph.name}' has {counts.max()} results. "
            f"Name each graph's folder or file after its site: {listed(list(sites))}.",
        )
        if unknown:
            warnings.append(f"'{graph.name}' lacks {_nodes(unknown)} that the run clustered.")
        if missing := graph.ids[counts == 0].tolist():
            warnings.append(f"'{graph.name}' has {_nodes(missing)} that the run did not cluster.")
        if counts.max() > 1:
            warnings.append(
                "The sites overlap. The table repeats a row for each site that holds it, and the "
                "graph has the first site's results."
            )
        joined.append(matched)
    names = [graph.name for graph in graphs]
    require(
        any(len(part.nodes) for part in joined),
        f"No node of {listed(names)} is among the results, which are those of "
        f"{listed(list(sites))} and have ids such as '{results['node'][0]}'. "
        "Check --data.source and --data.id_column.",
    )
    if absent := [site for site in sites if site not in names and not whole]:
        warnings.append(f"The data has no site {listed(absent)}, so those results are left out.")
    return joined, warnings


def rows_of(cells: Cells, rows: np.ndarray) -> Cells:
    return {name: column[rows] for name, column in cells.items()}


def free_names(names: Iterable[str], taken: Iterable[str], prefix: str = PREFIX) -> dict[str, str]:
    """A spelling for each name that is none of those taken, in any letter case."""
    keys, spellings = set(map(column_key, taken)), {}
    for name in names:
        spelling = name
        while column_key(spelling) in keys:
            spelling = prefix + spelling
        keys.add(column_key(spelling))
        spellings[name] = spelling
    return spellings


def result_type(name: str) -> type:
    if name in TEXTS:
        return str
    return int if name == "cluster" or name.startswith("level_") else float


def _nodes(ids: Sequence[object]) -> str:
    shown = ", ".join(f"'{node}'" for node in ids[:IDS_SHOWN]) + ", ..." * (len(ids) > IDS_SHOWN)
    return f"{len(ids):,} node{'s' * (len(ids) > 1)} ({shown})"


def _read(path: Path, needed: Iterable[str]) -> Cells:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(filter(None, csv.reader(file)))
        require(len(set(map(len, rows))) < 2, "its rows differ in length, or have no commas")
        cells = {column[0]: np.array(column[1:], object) for column in zip(*rows, strict=True)}
        require(set(needed) <= cells.keys(), f"it needs the columns {', '.join(needed)}")
        require("" not in cells, "a column has no name")
        require(len(cells["node"]), "it has no rows")
        for name in cells.keys() - set(TEXTS):
            for cell in set(cells[name]) - {""}:
                result_type(name)(cell)
    except (ValueError, csv.Error) as error:
        raise FedGraphError(f"{path} is not as the run wrote it: {error}.") from error
    return cells
