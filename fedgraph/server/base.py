"""What a server callback is, and the state and settings that it works on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import Tensor

from fedgraph.errors import require
from fedgraph.messages import Tensors
from fedgraph.statistic import Statistic

if TYPE_CHECKING:
    from fedgraph.server.coordinator import Server

Totals = dict[str, Tensors]


@dataclass(frozen=True)
class Settings:
    """The choices that hold for any method, as `Federation` documents them."""

    num_clusters: int | None = None
    min_clusters: int = 2
    max_clusters: int = 64
    center_per_site: bool = False
    min_group_size: int = 5
    participation: float = 1.0
    late_share: float = 0.0
    quorum: float = 0.5
    secure_aggregation: bool = False
    hash_width: int = 2**14
    seed: int = 0

    def __post_init__(self) -> None:
        rules = {
            "num_clusters must be from 1 to 256": self.num_clusters in (None, *range(1, 257)),
            "min_clusters must be at least 1": self.min_clusters >= 1,
            "max_clusters must be from min_clusters to 256": (
                self.min_clusters <= self.max_clusters <= 256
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
    """All that the server knows. It is plain data, and a checkpoint holds it whole.

    Attributes:
        round: The current round, counted from 1; 0 during set-up.
        schema: The agreed feature columns, as JSON.
        space: How sites scale and project features; see `fedgraph.nn.space`.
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
    """

    round: int = 0
    schema: str = ""
    space: Tensors = field(default_factory=dict)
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


class ServerCallback:
    """One step of the server's work. It sees messages only, never a graph or a Trainer.

    Callbacks run in the order of `model.server`. Keep what must survive a resume in `server.state`,
    and replace its tensors rather than change them in place.

    Attributes:
        on_demand: The statistics that this callback may pass to `server.exchange`.
        each_round: The statistics that ride on every round's update.
    """

    on_demand: tuple[Statistic, ...] = ()
    each_round: tuple[Statistic, ...] = ()

    def on_prepare(self, server: Server) -> None:
        """Settle the feature space. There are no weights yet."""

    def on_setup(self, server: Server) -> None:
        """Prepare for round 1, now that the starting weights exist."""

    def on_round_start(self, server: Server) -> None:
        """Act before the round's broadcast."""

    def on_round_end(self, server: Server, totals: Totals) -> None:
        """Use the round's results; `totals` holds each statistic of `each_round` by name."""

    def on_finish(self, server: Server) -> None:
        """Prepare the final assignment. Changes to the state do not reach a resumed run."""
