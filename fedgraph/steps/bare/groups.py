"""The exchanges in which the server divides, merges and moves the nodes' groups."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fedgraph.core.messages import Tensors
from fedgraph.core.server import Server
from fedgraph.core.statistic import Statistic
from fedgraph.errors import require
from fedgraph.seeding import derive_seed
from fedgraph.steps.bare.membership import KeptCommunities
from fedgraph.steps.bare.statistics import GroupLinks, Moves, Regrouping, Votes, unfolded

MOST_PLACING_STEPS = 4


class Groups:
    """The server's side of the nodes' groups. It knows their volumes, and none of their nodes."""

    def __init__(self, server: Server, token: int, volumes: Tensor, whole: float) -> None:
        self.server, self.token, self.volumes, self.whole = server, token, volumes, whole
        self.any_unplaced = self.any_waiting = True
        self.limits: Tensors = {}

    def regroup(self, first: Tensor, parts: Tensor) -> None:
        """See `Regrouping`."""
        earlier, self.token = self.token, derive_seed(self.token, *first.tolist())
        numbers: dict[str, float] = {"earlier": earlier, "count": int((first + parts).max())}
        self.limits = {}
        self._ask(Regrouping(), numbers, first=first, parts=parts)

    def divide(self, count: int) -> None:
        """Deal each group's nodes out to small groups, of which there are about `count`.

        Until the next merge, a node moves only between the parts of the group that it was in.
        """
        unplaced = (self.whole - self.volumes.sum()).clamp(min=0)
        shares = torch.cat([self.volumes, unplaced[None]]).double() / self.whole
        parts = (shares * count + 1e-6).long().maximum(pad(self.volumes > 0, (0, 1)))
        self.regroup(parts.cumsum(0) - parts, parts)
        self.limits = {"families": torch.repeat_interleave(parts)}

    def vote(self, steps: int) -> None:
        """See `voted_groups`."""
        for _ in range(steps):
            self._ask(Votes(), {}, volumes=self.volumes)

    def merge(self, communities: Tensor) -> None:
        """Give the groups that have a volume these numbers."""
        kept = pad(self.volumes > 0, (0, 1))
        self.regroup(
            torch.zeros_like(kept).long().masked_scatter(kept, communities.long()), kept.long()
        )

    def move(self, steps: int, share: float, resolution: float) -> np.ndarray:
        """Let nodes move. Returns the links between the groups that then have a volume."""
        for step in range(steps - 1):
            self._step(step, share, resolution)
        links = rounded(self._step(steps - 1, share, resolution, GroupLinks())["links"])
        kept = (self.volumes > 0).numpy()
        table = unfolded(links, len(kept))[kept][:, kept]
        require(
            table.any(),
            "The edges join no group of --model.min_group_size nodes. Lower that setting.",
        )
        return table

    def place(self) -> None:
        """Let the nodes that are in no group join their neighbours'. No other node moves."""
        volumes = self.volumes = (self.volumes > 0).double()
        for _ in range(MOST_PLACING_STEPS):
            if self.any_waiting:
                self._step(0, share=0, resolution=0)
                self.volumes = volumes

    def _step(self, step: int, share: float, resolution: float, *others: Statistic) -> Tensors:
        numbers = {"share": share, "unit": resolution / self.whole, "mirrored": step % 2}
        numbers |= {"draw": derive_seed(self.token, step // 2), "count": len(self.volumes)}
        return self._ask(Moves(), numbers, *others, volumes=self.volumes, **self.limits)

    def _ask(
        self, statistic: Statistic, numbers: dict[str, float], *others: Statistic, **request: Tensor
    ) -> Tensors:
        request |= {key: torch.tensor(n) for key, n in (numbers | {"token": self.token}).items()}
        totals = self.server.exchange_all(dict.fromkeys([statistic, *others], request))
        self.volumes = rounded(totals[statistic.name]["volumes"])
        self.any_unplaced, self.any_waiting = (totals[statistic.name]["sites"] > 0.5).tolist()
        return totals.get(GroupLinks().name, {})


def place_nodes(server: Server, stage: KeptCommunities) -> None:
    """Have sites recall their nodes' communities, and place new nodes among those."""
    Groups(server, stage.token, torch.ones(len(stage.anchors)), 1).place()


def rounded(total: Tensor) -> Tensor:
    """So that the last digits, in which a secure sum differs from a plain one, break no tie."""
    return (total * 1021).round() / 1021
