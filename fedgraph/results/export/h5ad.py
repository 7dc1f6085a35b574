"""A copy of the user's AnnData file, with the results in obs."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedgraph.data.readers.h5ad import opened
from fedgraph.output import writing
from fedgraph.results.export.saved import Joined, result_type


def write_h5ad(path: Path, source: Path, joined: Joined, names: Mapping[str, str]) -> None:
    """Copy the file, and add the results in `names` under those spellings. Nothing else changes."""
    from anndata.io import write_elem

    partial = path.with_suffix(".partial")
    try:
        with writing(path):
            shutil.copyfile(source, partial)
        with opened(partial, str(path), "r+") as file:
            obs = file["obs"]
            for name, spelling in names.items():
                write_elem(obs, spelling, _typed(joined.by_node(name), result_type(name)))
            obs.attrs["column-order"] = [*obs.attrs["column-order"], *names.values()]
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _typed(cells: np.ndarray, kind: type) -> Any:
    """Scores as floats. Clusters are categories of text, as scanpy's own are."""
    import pandas as pd

    if kind is float:
        return np.array([float(cell or "nan") for cell in cells])
    # As objects, the texts are stored in the form that every version of anndata reads.
    categories = pd.Index(sorted(set(cells) - {""}, key=kind), dtype=object)
    return pd.Categorical.from_codes(categories.get_indexer(cells), categories)
