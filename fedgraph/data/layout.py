"""The user's choices about files and columns, and the names that need no choice."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from fedgraph.data.columns import DECLARABLE
from fedgraph.data.names import Named, column_key, nearest, untyped, words_key
from fedgraph.errors import FedGraphError, require


def _or_gzipped(*suffixes: str) -> tuple[str, ...]:
    return (*suffixes, *(f"{suffix}.gz" for suffix in suffixes))


WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT_SUFFIXES = _or_gzipped(".csv", ".tsv", ".txt", ".edgelist")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", *WORKBOOK_SUFFIXES)
MATRIX_SUFFIXES = (".npy", ".npz")
JSON_SUFFIXES = _or_gzipped(".json")
JSON_LINES_SUFFIXES = _or_gzipped(".jsonl", ".ndjson")
ANNDATA_SUFFIX = ".h5ad"
GRAPH_SUFFIXES = (
    ".npz",
    ANNDATA_SUFFIX,
    *_or_gzipped(".graphml", ".gexf", ".gml"),
    *JSON_SUFFIXES,
    *WORKBOOK_SUFFIXES,
)
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
ROLES = ("nodes", "edges", "features", "items")

# The usual names, as `names.role_key` spells them, in order of preference.
ID_NAMES = ("id", "node", "nodeid", "vertex", "vertexid", "name")
SOURCE_NAMES = (
    "source",
    "from",
    "src",
    "srcid",
    "sourceid",
    "fromid",
    "fromnodeid",
    "startid",
    "id1",
    "node1",
    "vertex1",
    "u",
    "sourcenodeid",
    "sender",
)
TARGET_NAMES = (
    "target",
    "to",
    "dst",
    "dstid",
    "targetid",
    "toid",
    "tonodeid",
    "endid",
    "id2",
    "node2",
    "vertex2",
    "v",
    "targetnodeid",
    "receiver",
    "recipient",
)
WEIGHT_NAMES = ("weight", "weights", "edgeweight")
LABEL_NAMES = ("label", "labels", "class", "target", "groundtruth")
FEATURE_NAMES = ("feature", "featureid", "featurename")
VALUE_NAMES = ("value", "count", "weight")


def suffix_of(path: Path) -> str:
    """A file's type in lower case, with any `.gz`."""
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


@dataclass(frozen=True)
class Layout:
    """The user's choices about how files and columns are read.

    Args:
        nodes_file: The node table's name in each graph folder, if it is not nodes.*.
        edges_file: The edge table's name, if it is not edges.*.
        features_file: The features file's name, if it is not features.*.
        items_file: The table that names the shared items, if it is not found by itself.
        related: Tables with many rows for a node, each with the columns that become features, as
            {conditions.csv: [description]}.
        header: Whether tables have a header. Without one, the columns are column1, column2, ...;
            ids come first, and an edge is the first two columns.
        id_column: The column of node ids, if it has no usual name such as id or node.
        source_column: The column of an edge's first node, if not source, from or the like.
        target_column: The column of an edge's second node, if not target, to or the like.
        item_column: A log's column of shared items, such as products, in place of the target.
        weight_column: The column of edge weights, if not weight, amount or the like; or none.
        time_column: The column of an event's time, if it is not found by itself; or none.
        since: The first time to keep, such as 2024-03-01.
        until: The last time to keep. 2024-03 covers all of March.
        type_column: The column of an event's type, if not type or relation; or none.
        repeats: Whether the rows that join one pair add up, or only the largest counts.
        between_sites: Whether to use the edges between sites, or to drop them.
        label_column: A column of known classes, used for scoring only, if not label or class.
        exclude_columns: Node columns to leave out, as [a,b].
        categorical_columns: Node columns whose numbers are categories, such as postcodes.
        column_kinds: The kind of any column, as {zip: categorical}. The kinds are numeric,
            boolean, time, vector, categorical, tags, text, embedded and ignore; numeric-point,
            numeric-comma, time-dmy and time-mdy also say how the column is spelled.
        site_column: A column of the node table or the log that names sites, to split one graph by.
        separator: The character between cells, or tab or space, in the files that have it.
        encoding: The encoding of the text files that are not UTF-8, such as cp1252 or utf-16.
        quotes: Whether double quotes enclose cells. If not, they are plain text.
        drop_unknown_nodes: Drop and count the edges, and the features, of nodes that the node
            table lacks.
        recode: Values that a site spells in its own way, and what to read instead, as
            {north: {sex: {1: male, 2: female, 9: null}}}. null is an empty cell.
        text_model: A sentence-transformers model, by name or folder, that embeds text columns.
        legacy_reading: Find files and name columns as release 0.1 did. Its checkpoints set this.
    """

    nodes_file: str | None = None
    edges_file: str | None = None
    features_file: str | None = None
    items_file: str | None = None
    related: dict[str, list[str]] | None = None
    header: bool = True
    id_column: str | None = None
    source_column: str | None = None
    target_column: str | None = None
    item_column: str | None = None
    weight_column: str | None = None
    time_column: str | None = None
    since: str | float | None = None
    until: str | float | None = None
    type_column: str | None = None
    repeats: Literal["sum", "max"] = "sum"
    between_sites: Literal["keep", "drop"] = "keep"
    label_column: str | None = None
    exclude_columns: list[str] | None = None
    categorical_columns: list[str] | None = None
    column_kinds: dict[str, str] | None = None
    site_column: str | None = None
    separator: str | None = None
    encoding: str | None = None
    quotes: bool = True
    drop_unknown_nodes: bool = False
    recode: dict[str, dict[str, dict[Any, Any]]] | None = None
    text_model: str | None = None
    legacy_reading: bool = False

    def __post_init__(self) -> None:
        vars(self)["separator"] = SEPARATOR_NAMES.get(self.separator or "", self.separator)
        for column, kind in (self.column_kinds or {}).items():
            require(
                kind in DECLARABLE,
                f"--data.column_kinds: '{kind}', for '{column}', is no kind. The kinds are: "
                f"{', '.join(DECLARABLE)}.",
            )
        require(
            self.separator is None or (len(self.separator) == 1 and self.separator not in '"\r\n'),
            f"--data.separator must be one character, tab or space, not '{self.separator}'.",
        )
        require(
            not (self.item_column and self.target_column),
            "--data.item_column takes the place of --data.target_column. Give one of them.",
        )
        require(
            self.item_column or not self.items_file,
            "--data.items_file names the shared items, so it needs --data.item_column.",
        )
        for table, columns in (self.related or {}).items():
            require(columns, f"--data.related lists no column of {table}.")
        try:
            b" ".decode(self.encoding or "utf-8", "ignore")
        except LookupError as error:
            raise FedGraphError(
                f"--data.encoding: there is no encoding '{self.encoding}'."
            ) from error

    @property
    def has_window(self) -> bool:
        return self.since is not None or self.until is not None

    @cached_property
    def excluded(self) -> Named[None]:
        return Named(dict.fromkeys(map(self._key, self.exclude_columns or ())))

    @cached_property
    def kinds(self) -> Named[str]:
        """The kind that the user gave each column."""
        kinds = dict.fromkeys(self.categorical_columns or (), "categorical")
        kinds |= self.column_kinds or {}
        return Named({self._key(name): kind for name, kind in kinds.items()})

    def unknown_names(self, found: Iterable[str]) -> list[str]:
        """A sentence for each listed column that is none of those found."""
        known = sorted(found)
        keys = set(map(words_key, known))
        return [
            f"--data.{flag} names '{name}', but there is no such column. {nearest(name, known)}"
            for flag in ("exclude_columns", "categorical_columns", "column_kinds")
            for name in getattr(self, flag) or ()
            if words_key(self._key(name)) not in keys
        ]

    def idle_flags(self, found: set[str]) -> list[str]:
        """A sentence for each flag about tables that was given for data without any columns."""
        flags = [f"{role}_file" for role in ROLES] + ["separator", "encoding", "text_model"]
        flags += ["related", "since", "until", *(f for f in vars(self) if f.endswith("_column"))]
        given = [] if found else [f for f in flags if getattr(self, f)]
        return [f"--data.{flag} names nothing: this data has no tables." for flag in given]

    def file(self, folder: Path, role: str) -> Path | None:
        """The folder's `nodes`, `edges` or `features` file, if it has one."""
        if given := getattr(self, f"{role}_file"):
            return next((path for path in (folder / given, Path(given)) if path.exists()), None)
        suffixes = TABLE_SUFFIXES + (MATRIX_SUFFIXES + JSON_SUFFIXES if role == "features" else ())
        if self.legacy_reading:
            suffixes = tuple(set(suffixes) - {*JSON_SUFFIXES, *WORKBOOK_SUFFIXES})
        # A node or edge table with no suffix is a folder of parts.
        rarer = JSON_LINES_SUFFIXES + (() if role == "features" else (*JSON_SUFFIXES, ""))
        paths = sorted(path for path in folder.iterdir() if path.name.lower().startswith(role))
        found = [path for path in paths if path.name.lower()[len(role) :] in suffixes]
        found = found or [path for path in paths if path.name.lower()[len(role) :] in rarer]
        require(
            len(found) < 2,
            f"{folder} has {' and '.join(path.name for path in found)}; choose one, as in "
            f"--data.{role}_file {found and found[0].name}",
        )
        return found[0] if found else None

    def holds_graph(self, folder: Path) -> bool:
        return bool(self.file(folder, "nodes") or self.file(folder, "edges"))

    def _key(self, name: str) -> str:
        return column_key(name) if self.legacy_reading else untyped(column_key(name))
