"""A statistic: what each site computes, and how the replies combine."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.errors import require

if TYPE_CHECKING:
    from fedgraph.core.site import Site

Shapes = dict[str, tuple[int | None, ...]]


class Statistic:
    """Base class. Server and sites each build it from the config; a message carries only its name.

    The docstring's first line is the purpose that a site's upload log records.

    Attributes:
        additive: Whether the server needs only the sum of the replies. If not, the statistic
            cannot be used with secure aggregation.
        any_scale: Whether the values are in the user's own units, and so can be huge or tiny.
        usable_late: Whether a reply is still of use when it arrives a round late.
    """

    additive = True
    any_scale = False
    usable_late = False

    @property
    def name(self) -> str:
        """Its name in messages and totals. Two that differ need two names."""
        return type(self).__name__

    @property
    def purpose(self) -> str:
        return (type(self).__doc__ or self.name).splitlines()[0]

    def runs_in(self, round: int) -> bool:
        """Whether a statistic of `each_round` is asked for in a round, and so is in its totals."""
        return True

    def compute(self, site: Site, request: Tensors) -> Tensors:
        """A site's reply to the server's arguments."""
        raise NotImplementedError

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        """The shape of each tensor in a valid reply; None stands for any length."""
        raise NotImplementedError

    def combine(self, replies: dict[str, Tensors]) -> Tensors:
        """The result, from each site's reply in the order of their names.

        Additive replies are summed in float64. Others are joined along their first dimension.
        """
        keys = next(iter(replies.values()))
        if not self.additive:
            return {key: torch.cat([reply[key] for reply in replies.values()]) for key in keys}
        totals = {key: torch.zeros_like(value, dtype=torch.float64) for key, value in keys.items()}
        for reply in replies.values():
            for key, total in totals.items():
                total += reply[key]
        return totals


class Letters(Statistic):
    """A statistic for which the sites first write to each other, in the same exchange.

    The runtime carries the letters, sealed in a deployment, and the server never holds them. No
    minimum group size applies to them, so `write` must itself keep to what may leave the site.
    """

    def write(self, site: Site, request: Tensors) -> dict[str, Tensors]:
        """A letter for each site that should get one. Only those in this exchange are sent."""
        raise NotImplementedError

    def read(self, site: Site) -> dict[str, Tensors]:
        """For `compute`: the letters that came, on the CPU, in the order of their senders."""
        return {
            s: site.inbox[s][self.name] for s in sorted(site.inbox) if self.name in site.inbox[s]
        }


def check_names(statistics: Iterable[Statistic]) -> None:
    """Refuse two different statistics of one name, since a site could answer only one."""
    named: dict[str, Statistic] = {}
    for statistic in statistics:
        first = named.setdefault(statistic.name, statistic)
        require(
            type(first) is type(statistic) and repr(vars(first)) == repr(vars(statistic)),
            f"Two different statistics are named {statistic.name}. Rename one's class, or "
            "override its `name`.",
        )
