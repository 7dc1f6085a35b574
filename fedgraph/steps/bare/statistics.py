"""What sites tell each other and upload while their nodes move between groups.

A site uploads nothing about a group unless it knows the minimum number of its nodes: its own, and
the remote ones that those have edges to.
"""

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.graph import UNKNOWN
from fedgraph.data.remote import mixed
from fedgraph.data.votes import members, voted_groups
from fedgraph.steps.bare.membership import Neighbourhood, groups_in, keep_groups, subjects
from fedgraph.steps.bare.rule import best_groups, within_families
from fedgraph.steps.between.telling import Telling

# What a site keeps between votes: its nodes' groups before the last one.
BEFORE_VOTE = "before the vote"


class Degrees(Statistic):
    """The site's nodes that have edges, and sums over their degrees, to size the first groups."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        around = Neighbourhood.of(site)
        parts = around.degrees > 0, around.degrees, around.spread
        return {"sums": torch.tensor([part.sum(dtype=np.float64) for part in parts])}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"sums": (3,)}


class Regrouping(Statistic):
    """Each group's volume, once the groups have been merged, or divided by hashes of the ids.

    Both ends of an edge can work that out, so it takes no letter. Group g of the `earlier`
    numbering becomes `parts[g]` groups from `first[g]`. The last entry is for the unknown group.
    """

    def compute(self, site: Site, request: Tensors) -> Tensors:
        around, earlier = Neighbourhood.of(site), groups_in(site, request["earlier"])
        first, parts = (request[key].cpu().numpy()[earlier] for key in ("first", "parts"))
        groups = first + _draws(around.keys, request["token"]) % parts.clip(min=1)
        for subject in (*subjects(request["earlier"]), BEFORE_VOTE):
            site.heard.pop(subject, None)
        keep_groups(site, request["token"], np.where(around.linked & (parts > 0), groups, UNKNOWN))
        return _volumes(site, request["token"], int(request["count"]))

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return _shapes(int(request["count"]))


class Moves(Telling):
    """Each group's volume, once nodes have moved. Neighbouring sites are told their groups.

    A node may join only a group that has `volumes`, so that is known to cover the minimum size.
    """

    def write(self, site: Site, request: Tensors) -> dict[str, Tensors]:
        volumes, groups = request["volumes"].cpu().numpy(), groups_in(site, request["token"])
        groups[np.append(volumes, 0)[groups] <= 0] = UNKNOWN
        self.move(site, groups, volumes, request)
        keep_groups(site, request["token"], groups)
        return super().write(site, request)

    def move(self, site: Site, groups: np.ndarray, volumes: np.ndarray, request: Tensors) -> None:
        """Change the `groups` of the site's nodes, in place."""
        around = Neighbourhood.of(site)
        # Neighbours that always moved at once could trade places for ever.
        turns = _draws(around.keys[: site.num_nodes], request["draw"]) % 2**16 / 2**16
        if request["mirrored"]:
            turns = 1 - turns
        is_due = (turns < float(request["share"])) | (groups[: site.num_nodes] == UNKNOWN)
        nodes, unit = np.flatnonzero(is_due & (around.degrees > 0)), float(request["unit"])
        links = around.edges[nodes] @ members(groups, len(volumes))
        if "families" in request:
            links = within_families(links, groups[nodes], request["families"].cpu().numpy())
        groups[nodes] = best_groups(
            links, groups[nodes], around.degrees[nodes], volumes * unit, unit
        )

    def groups(self, site: Site, request: Tensors) -> Tensor:
        return site.heard[subjects(request["token"])[0]]

    def subject(self, site: Site, request: Tensors) -> tuple[str, int]:
        return subjects(request["token"])[1], len(request["volumes"])

    def compute(self, site: Site, request: Tensors) -> Tensors:
        self.listen(site, request)
        return _volumes(site, request["token"], len(request["volumes"]))

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return _shapes(len(request["volumes"]))


class Votes(Moves):
    """Each group's volume, once nodes have voted. Neighbouring sites are told their groups."""

    def move(self, site: Site, groups: np.ndarray, volumes: np.ndarray, request: Tensors) -> None:
        around, current = Neighbourhood.of(site), groups[: site.num_nodes]
        earlier = site.heard.get(BEFORE_VOTE, torch.full((site.num_nodes,), UNKNOWN)).numpy()
        voted = voted_groups(around.edges, around.spread, groups, earlier, volumes)
        site.heard[BEFORE_VOTE] = torch.tensor(current)
        np.copyto(current, voted, "unsafe", where=(volumes[voted] > 0) & (around.degrees > 0))


class GroupLinks(Statistic):
    """The edge weight between each two groups, to merge them into communities."""

    def compute(self, site: Site, request: Tensors) -> Tensors:
        groups, count = groups_in(site, request["token"]), int(request["count"])
        groups[~np.append(_large_enough(site, groups, count), False)[groups]] = UNKNOWN
        to_groups = Neighbourhood.of(site).edges @ members(groups, count)
        table = (members(groups[: site.num_nodes], count).T @ to_groups).toarray()
        # Folded, the table does not say which end of an edge is the site's own.
        return {"links": torch.from_numpy((table + table.T)[np.triu_indices(count)] / 2)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        count = int(request["count"])
        return {"links": (count * (count + 1) // 2,)}


def unfolded(links: Tensor, count: int) -> np.ndarray:
    """The symmetric table of a total of `GroupLinks`."""
    table = np.zeros((count, count))
    table[np.triu_indices(count)] = links.numpy()
    return np.maximum(table, table.T)


def _draws(keys: np.ndarray, salt: Tensor) -> np.ndarray:
    return (mixed(keys + np.uint64(int(salt))) >> 32).astype(np.int64)


def _large_enough(site: Site, groups: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(groups + 1, minlength=count + 1)[1:] >= site.min_group_size


def _volumes(site: Site, token: Tensor, count: int) -> Tensors:
    """The weight of the site's edges into each group, which adds up to the group's volume.

    `sites` tells whether any node here is in no group, and whether one of those could join one.
    """
    around, groups = Neighbourhood.of(site), groups_in(site, token)
    volumes = np.bincount(groups + 1, around.reached, count + 1)[1:]
    unplaced = np.flatnonzero(groups[: site.num_nodes] == UNKNOWN)
    waiting = (groups[around.edges[unplaced].indices] != UNKNOWN).any()
    return {
        "volumes": torch.from_numpy(volumes * _large_enough(site, groups, count)),
        "sites": torch.tensor([len(unplaced) > 0, bool(waiting)]).long(),
    }


def _shapes(count: int) -> Shapes:
    return {"volumes": (count,), "sites": (2,)}
