"""What a server callback is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedgraph.core.messages import Totals
from fedgraph.core.statistic import Statistic
from fedgraph.protocol.needs import Need

if TYPE_CHECKING:
    from fedgraph.core.server import Server


class ServerCallback:
    """One step of the server's work. It sees messages only, never a graph or a Trainer.

    Callbacks run in the order of `model.server`. Keep what must survive a resume in `server.state`,
    and replace its tensors rather than change them in place.

    Attributes:
        on_demand: The statistics that this callback may pass to `server.exchange`.
        each_round: The statistics that ride on every round's update.
        needs: What the method must have for this callback to work.
        provides: The needs of other components that this callback meets.
        after: Needs whose providers, if the method has any, must come earlier in the list.
        adjustable: The arguments that play no part in set-up, so that a resume may change them.
        needs_features: Whether the callback rests in a run on data that has no features.
    """

    on_demand: tuple[Statistic, ...] = ()
    each_round: tuple[Statistic, ...] = ()
    needs: tuple[Need, ...] = ()
    provides: tuple[Need, ...] = ()
    after: tuple[Need, ...] = ()
    adjustable: tuple[str, ...] = ()
    needs_features = True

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
