"""The one message between neighbours: a group's number for each node on an edge that they share."""

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.site import Site
from fedgraph.core.statistic import Letters, Shapes
from fedgraph.data.graph import UNKNOWN
from fedgraph.data.names import value_key

# What a site has heard of the final model.
CLUSTERS = "clusters"


def by_site_key(letters: dict[str, Tensors]) -> dict[str, Tensors]:
    """Letters under their senders' names as `RemoteEdges` spells them, if they are tensors."""
    return {
        value_key(sender): letter
        for sender, letter in letters.items()
        if isinstance(letter, dict) and all(isinstance(part, Tensor) for part in letter.values())
    }


class Telling(Letters):
    """Base class. A letter holds no ids: both sites know its nodes, and their order."""

    def groups(self, site: Site, request: Tensors) -> Tensor:
        """The group of each of the site's nodes, or `UNKNOWN` where it may not be named."""
        raise NotImplementedError

    def subject(self, site: Site, request: Tensors) -> tuple[str, int]:
        """The name under which a site keeps what it hears, and the number of groups."""
        raise NotImplementedError

    def write(self, site: Site, request: Tensors) -> dict[str, Tensors]:
        if not ((remote := site.prepared.remote) and site.tells_neighbours):
            return {}
        groups = self.groups(site, request).short().cpu().numpy()
        routes = remote.routes.items()
        return {name: {"groups": torch.from_numpy(groups[route.told])} for name, route in routes}

    def compute(self, site: Site, request: Tensors) -> Tensors:
        self.listen(site, request)
        return {"answered": torch.tensor(1)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"answered": ()}

    def listen(self, site: Site, request: Tensors) -> None:
        """Keep the remote nodes' groups. A missing or malformed letter costs only its own edges."""
        if not (remote := site.prepared.remote):
            return
        (name, count), letters = self.subject(site, request), by_site_key(self.read(site))
        heard = np.full(len(remote.ids), UNKNOWN, np.int16)
        for sender, route in remote.routes.items():
            groups = letters.get(sender, {}).get("groups")
            if groups is not None and groups.shape == route.heard.shape:
                heard[route.heard] = groups.short().numpy()
        heard[(heard < 0) | (heard >= count)] = UNKNOWN
        site.heard[name] = torch.from_numpy(heard)


class NeighbourClusters(Telling):
    """For each neighbouring site, the clusters of the nodes that link to it."""

    def groups(self, site: Site, request: Tensors) -> Tensor:
        clusters, count = site.received.clusters, len(site.received.anchors)
        return clusters.where(site.large_enough(clusters, count)[clusters], UNKNOWN)

    def subject(self, site: Site, request: Tensors) -> tuple[str, int]:
        return CLUSTERS, len(site.received.anchors)
