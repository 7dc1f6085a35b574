"""The made-up inputs of `benchmark.py`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fedgraph.data.planted import planted_graph
from fedgraph.data.readers.npz import write_npz


def planted(path: str, **settings: float) -> None:
    graph = planted_graph(**settings)
    write_npz(Path(path), graph if graph.matrix.shape[1] else replace(graph, matrix=None))


def write_csv(path: Path, columns: dict[str, np.ndarray]) -> None:
    import duckdb

    path.parent.mkdir(exist_ok=True)
    duckdb.register("cells", columns)
    duckdb.execute(f"copy cells to '{path}'")


def log(folder: str, events: int, **settings: float) -> None:
    """Payments along the edges of a planted graph, over a year."""
    graph, rng = planted_graph(**settings), np.random.default_rng(0)
    features = {f"x{k}": column.copy() for k, column in enumerate(graph.matrix.T)}
    write_csv(Path(folder, "nodes.csv"), {"id": graph.ids, "label": graph.labels} | features)
    sources, targets = rng.choice(np.stack(graph.adjacency.nonzero()), events, axis=1)
    times = np.datetime64("2024-01-01", "s") + rng.integers(365 * 86400, size=events)
    payments = {"amount": rng.integers(1, 500, events), "time": times}
    write_csv(
        Path(folder, "edges.csv"), {"source": sources.copy(), "target": targets.copy()} | payments
    )


def table(folder: str, rows: int) -> None:
    """Four sites' rows from ten blobs in 50 columns, with every digit that a double has."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=rows)
    columns = {"id": np.arange(rows), "site": rng.integers(4, size=rows), "label": labels}
    for k, centres in enumerate(rng.normal(scale=0.8, size=(50, 10))):
        columns[f"m{k}"] = rng.normal(centres[labels])
    write_csv(Path(folder, "nodes.csv"), columns)
