"""What a run found. Every file, table and figure of a run folder is made from a `Result`."""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from fedgraph.core.state import Record
from fedgraph.results.assignment import Assignment

# Whose result it is: that of a command in a simulation, or of one side of a deployment.
View = Literal["fit", "test", "predict", "coordinator", "site"]
Row = dict[str, Any]


class Cluster(TypedDict):
    """A cluster's description. `words` and `numbers` set it apart, and `members` are typical."""

    id: int
    name: str
    size: int
    kind: str
    words: list[Row]
    numbers: list[Row]
    members: NotRequired[list[Row]]
    stability: NotRequired[float | None]


class Branch(TypedDict):
    """A cluster of any level, with the id of the one that holds it one level up."""

    level: int
    parent: int | None
    id: int
    size: int
    name: str


class ColumnShift(TypedDict):
    """A value times the factor, plus the offset, is in the other sites' terms."""

    column: str
    factor: float
    offset: float


class SiteShift(TypedDict):
    """How a site differs from the others, and whether it was moved. `columns` differ most."""

    site: str
    moved: bool
    num_columns: int
    columns: list[ColumnShift]
    sentence: str


class Edit(TypedDict):
    """What a person made of the clusters `before`: those `after`, by id, and any given `name`."""

    kind: Literal["renamed", "merged", "split"]
    before: list[int]
    after: list[int]
    name: str | None
    sentence: str


@dataclass(kw_only=True)
class Summary:
    """What `summary.json` holds. What is None or empty is not known in this view.

    Lists with an entry for each cluster follow the order of `clusters`.
    """

    view: View = "fit"
    site: str | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    # The clusters of one level.
    clusters: list[Cluster]
    level: int = 1
    stability: float | None = None
    novelty: dict[str, float] | None = None
    site_sizes: dict[str, list[int]] = field(default_factory=dict)
    label_sizes: dict[str, list[int]] = field(default_factory=dict)
    links: list[list[float]] = field(default_factory=list)
    activity: Row | None = None
    features: list[list[Row]] = field(default_factory=list)
    hierarchy: list[Branch] = field(default_factory=list)
    changes: list[Row] | None = None
    edits: list[Edit] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)

    # What was read.
    input: list[Row] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    split: str | None = None
    between_sites: dict[str, int] | None = None
    alignment: list[SiteShift] = field(default_factory=list)
    moved_sites: int = 0
    withheld: dict[str, int] | None = None
    privacy: Row | None = None

    # How the result was reached.
    filter: Row | None = None
    count_source: str | None = None
    count_reason: str | None = None
    evidence: Row | None = None
    levels: list[Row] = field(default_factory=list)
    rounds: int = 0
    settled: bool | None = None
    exchanges: int | None = None
    parameters: int | None = None
    bytes_up: int | None = None
    bytes_down: int | None = None
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def num_clusters(self) -> int:
        return len(self.clusters)

    @property
    def cluster_sizes(self) -> list[int]:
        return [cluster["size"] for cluster in self.clusters]

    def to_plain(self) -> dict[str, Any]:
        return {"num_clusters": self.num_clusters, "cluster_sizes": self.cluster_sizes} | vars(self)


@dataclass(frozen=True)
class Names(Record):
    """The name, kind and size of each cluster of each level, as the training data gave them."""

    key = "names"

    levels: list[list[Row]]


@dataclass
class Result:
    """A run's result. A coordinator has no nodes, so it has the summary alone.

    Attributes:
        summary: What `summary.json` holds.
        assignments: Every node, by site.
        sample: A few nodes of each site with their embeddings, for maps.
        names: The names that the clusters were given.
        misfit: The warnings that apply if the sites are not those that trained.
    """

    summary: Summary
    assignments: list[Assignment] = field(default_factory=list)
    sample: list[Assignment] = field(default_factory=list)
    names: Names | None = None
    misfit: list[str] = field(default_factory=list)
