"""The settings and the state that server callbacks work on."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

from torch import Tensor

from fedgraph.core.messages import Tensors, Totals
from fedgraph.core.space import FeatureSpace
from fedgraph.errors import require

MAX_CLUSTERS = 1024


@dataclass(frozen=True)
class Settings:
    """The choices that hold for any method.

    Args:
        num_clusters: The number of communities, if you know it.
        min_clusters: The fewest communities to consider.
        max_clusters: The most communities to consider.
        center_per_site: Remove each site's own mean from its features, in place of aligning sites
            on evidence. It is wrong unless all sites hold the same mix of communities.
        min_group_size: The fewest nodes that an uploaded centroid or per-cluster sum may cover.
        participation: The share of the sites that train in each round.
        late_share: The chance that a site's update arrives a round late, to simulate slow sites.
        quorum: The share of the asked sites that must answer, or the run saves and stops.
        secure_aggregation: Let the server see only totals. A simulation checks that the method
            needs no more; a deployment also masks the uploads.
        seed: The seed of all draws in set-up and training.
        withhold_rare_words: Let no upload depend on a word, category or other feature that fewer
            than min_group_size of the site's nodes have.
        protect_nodes: Upload nothing from which one node's word, number or embedding follows, as a
            deployed site does by default. It includes withhold_rare_words.
    """

    num_clusters: int | None = None
    min_clusters: int = 2
    max_clusters: int = MAX_CLUSTERS
    center_per_site: bool = False
    min_group_size: int = 5
    participation: float = 1.0
    late_share: float = 0.0
    quorum: float = 0.5
    secure_aggregation: bool = False
    seed: int = 0
    withhold_rare_words: bool = False
    protect_nodes: bool = False

    def __post_init__(self) -> None:
        rules = {
            f"num_clusters must be from 1 to {MAX_CLUSTERS}": (
                self.num_clusters is None or 1 <= self.num_clusters <= MAX_CLUSTERS
            ),
            "min_clusters must be at least 1": self.min_clusters >= 1,
            f"max_clusters must be from min_clusters to {MAX_CLUSTERS}": (
                self.min_clusters <= self.max_clusters <= MAX_CLUSTERS
            ),
            "min_group_size must be at least 1": self.min_group_size >= 1,
            "participation must be above 0 and at most 1": 0 < self.participation <= 1,
            "late_share must be at least 0 and below 1": 0 <= self.late_share < 1,
            "late_share must be 0 under secure aggregation": (
                not (self.late_share and self.secure_aggregation)
            ),
            "quorum must be above 0 and at most 1": 0 < self.quorum <= 1,
        }
        for rule, holds in rules.items():
            require(holds, f"--model.{rule}.")


@dataclass
class ServerState:
    """All that the server knows. A checkpoint holds it whole, under these field names.

    Attributes:
        round: The current round, counted from 1; 0 during set-up.
        schema: The agreed feature columns, as JSON.
        space: How sites prepare their features.
        weights: The shared parameters.
        site_weights: Parameters that replace `weights` for one site, by its name.
        width: The embedding width.
        anchors: One row per cluster.
        shared: Values to broadcast to the losses.
        memory: Whatever else callbacks keep between rounds: tensors and plain data only.
        warnings: What to tell the user, each under a key of the callback's choice.
        history: For each round, the losses, the number of anchors and the bytes sent.
        bytes_up: Bytes that all sites have sent so far.
        bytes_down: Bytes that all sites have received so far.
        too_small: Sites that upload nothing, since they are below the minimum group size.
        late: Replies that will arrive next round, by site.
        settled: Whether further rounds are of no use, so that the run can finish.
        exchanges: How many times the server has asked the sites.
        site_shared: Values that one site receives on top of `shared`, by its name.
    """

    round: int = 0
    schema: str = ""
    space: FeatureSpace = field(default_factory=FeatureSpace)
    weights: Tensors = field(default_factory=dict)
    site_weights: dict[str, Tensors] = field(default_factory=dict)
    width: int = 0
    anchors: Tensor | None = None
    shared: Tensors = field(default_factory=dict)
    memory: dict[str, Any] = field(default_factory=dict)
    warnings: dict[str, str] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    bytes_up: int = 0
    bytes_down: int = 0
    too_small: list[str] = field(default_factory=list)
    late: dict[str, Totals] = field(default_factory=dict)
    settled: bool = False
    exchanges: int = 0
    site_shared: dict[str, Tensors] = field(default_factory=dict)

    def take_costs(self, other: Self) -> None:
        """Go on from the bytes and exchanges of a scratch copy."""
        self.bytes_up, self.bytes_down = other.bytes_up, other.bytes_down
        self.exchanges = other.exchanges

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"space": self.space.to_plain()}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        return replace(cls(**plain), space=FeatureSpace.from_plain(plain["space"]))


@dataclass(frozen=True)
class Record:
    """Typed values that a callback leaves for others. They are kept in `memory` under `key`."""

    key: ClassVar[str]

    @classmethod
    def read(cls, state: ServerState) -> Self | None:
        return cls(**state.memory[cls.key]) if cls.key in state.memory else None

    def write(self, state: ServerState) -> None:
        state.memory[self.key] = asdict(self)
