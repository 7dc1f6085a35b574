"""Which files make up a graph, and which of their columns play which part."""

from dataclasses import dataclass
from pathlib import Path

from fedgraph.errors import require

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".parquet")
MATRIX_SUFFIXES = (".npy", ".npz")
GRAPH_SUFFIXES = (".npz", ".graphml")

# The usual names, as `tables.role_key` spells them, in order of preference.
ID_NAMES = ("id", "node", "nodeid", "vertex", "vertexid", "name")
SOURCE_NAMES = ("source", "from", "src", "sourceid", "fromid", "startid", "id1", "node1", "u")
TARGET_NAMES = ("target", "to", "dst", "targetid", "toid", "endid", "id2", "node2", "v")
WEIGHT_NAMES = ("weight", "weights", "edgeweight")
LABEL_NAMES = ("label", "labels", "class", "target", "groundtruth")
FEATURE_NAMES = ("feature", "featureid", "featurename")
VALUE_NAMES = ("value", "count", "weight")


@dataclass(frozen=True)
class Layout:
    """The user's choices, as `FederatedGraphs` documents them. None means the usual name."""

    nodes_file: str | None = None
    edges_file: str | None = None
    features_file: str | None = None
    header: bool = True
    id_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    weight_column: str | None = None
    label_column: str | None = None
    exclude_columns: tuple[str, ...] = ()
    categorical_columns: tuple[str, ...] = ()

    def file(self, folder: Path, role: str) -> Path | None:
        """The folder's `nodes`, `edges` or `features` file, if it has one."""
        if given := getattr(self, f"{role}_file"):
            return next((path for path in (folder / given, Path(given)) if path.is_file()), None)
        suffixes = TABLE_SUFFIXES + (MATRIX_SUFFIXES if role == "features" else ())
        names = {role + suffix for suffix in suffixes}
        found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
        require(
            len(found) < 2,
            f"{folder} has {' and '.join(path.name for path in found)}; "
            f"choose one with --data.{role}_file.",
        )
        return found[0] if found else None

    def holds_graph(self, folder: Path) -> bool:
        return bool(self.file(folder, "nodes") or self.file(folder, "edges"))
