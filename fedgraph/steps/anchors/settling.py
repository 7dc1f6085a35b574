"""End the rounds once the clusters have all but stopped moving."""

from dataclasses import dataclass

from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Totals
from fedgraph.core.server import Server
from fedgraph.core.state import Record
from fedgraph.errors import require
from fedgraph.nn.kmeans import move_to_means
from fedgraph.protocol.needs import ANCHORS
from fedgraph.steps.anchors.lloyd import ClusterSums


@dataclass(frozen=True)
class Calm(Record):
    """The clusters' means in the last round, and for how many rounds they have hardly moved."""

    key = "calm"

    means: Tensor
    rounds: int


def movement(before: Tensor, after: Tensor, sizes: Tensor) -> float:
    """How far a node's cluster mean moved on average, as a share of its length."""
    moved, lengths = ((rows.norm(dim=1) * sizes).sum() for rows in (after - before, before))
    return float(moved / lengths.clamp(min=1e-12))


class Settling(ServerCallback):
    """Call the model settled when its clusters' means stay put. It costs no exchange.

    Args:
        tolerance: The most that they may move in a round, on average, as a share of their length.
        patience: For how many rounds in a row that must hold.
    """

    each_round = (ClusterSums(),)
    needs = (ANCHORS,)

    def __init__(self, tolerance: float = 0.01, patience: int = 2) -> None:
        require(tolerance >= 0, f"Settling's tolerance must not be negative, but is {tolerance}.")
        require(patience >= 1, f"Settling's patience must be at least 1, not {patience}.")
        self.tolerance, self.patience = tolerance, patience

    def on_round_end(self, server: Server, totals: Totals) -> None:
        sums, sizes = totals["ClusterSums"]["sums"], totals["ClusterSums"]["counts"]
        last, rounds = Calm.read(server.state), 0
        if last and last.means.shape == sums.shape:
            means = move_to_means(last.means, sums, sizes)
            if movement(last.means, means, sizes) <= self.tolerance:
                rounds = last.rounds + 1
        else:
            means = move_to_means(0 * sums, sums, sizes)
        Calm(means, rounds).write(server.state)
        server.state.settled = rounds >= self.patience
