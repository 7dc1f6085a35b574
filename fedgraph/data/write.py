"""Write a site as a folder of tables that reads back as the same site."""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from fedgraph.data.site_data import SiteData


def write_site(folder: Path, site: SiteData) -> None:
    """Write `nodes.csv`, `edges.csv` and, if the site has them, its features."""
    folder.mkdir(parents=True)
    columns: dict[str, Iterable[object]] = {
        name: own.cells() for name, own in site.columns.items() if own.declared or not own.aside
    }
    if site.labels is not None:
        columns["class" if "label" in columns else "label"] = np.array([*site.classes, ""], object)[
            site.labels
        ]
    _write_table(folder / "nodes.csv", {"node" if "id" in columns else "id": site.ids} | columns)

    edges = sp.triu(site.adjacency, format="coo")
    weights = {"weight": edges.data} if (edges.data != 1).any() else {}
    ends = {"source": site.ids[edges.row], "target": site.ids[edges.col]}
    _write_table(folder / "edges.csv", ends | weights)

    if isinstance(site.matrix, np.ndarray):
        np.save(folder / "features.npy", site.matrix)
    elif site.matrix is not None:
        sp.save_npz(folder / "features.npz", site.matrix)
    elif site.entries is not None:
        cells = site.entries.tocoo()
        names = np.array(site.vocabulary, object)[cells.col]
        long_form = {"node": site.ids[cells.row], "feature": names, "value": cells.data}
        _write_table(folder / "features.csv", long_form)


def _write_table(path: Path, columns: dict[str, Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))
