"""A site's nodes under fixed weights."""

from functools import cached_property

from torch import Tensor

from fedgraph.errors import FedGraphError
from fedgraph.nn.kmeans import confidence, nearest, nearest_share
from fedgraph.nn.levels import Tree, nearest_leaves


def require_anchors(anchors: Tensor | None) -> Tensor:
    """The anchors, or an error that says how a method gets some."""
    if anchors is None:
        raise FedGraphError(
            "There are no anchors: model.server needs a callback that starts them, such as "
            "EvidenceMerging or AnchorStart, before those that use them."
        )
    return anchors


class Embedding:
    """The topology view of all of a site's nodes, without gradient, and what follows from it.

    Args:
        h: The embeddings, shape (n, d).
        anchors: The anchors to assign nodes to, shape (k, d), if there are any yet.
        tree: The final model's hierarchy, if it has one.
    """

    def __init__(self, h: Tensor, anchors: Tensor | None, tree: Tree | None = None) -> None:
        self.h, self.tree = h, tree
        self._anchors = anchors
        self._confident: dict[float, Tensor] = {}

    def moved_to(self, h: Tensor) -> "Embedding":
        """Other embeddings under the same anchors."""
        return Embedding(h, self._anchors, self.tree)

    @property
    def anchors(self) -> Tensor:
        return require_anchors(self._anchors)

    @property
    def clusters(self) -> Tensor:
        """Each node's nearest anchor (Eq. 4), or the cluster within whose borders it lies."""
        return self._nearest[0]

    @cached_property
    def confidence(self) -> Tensor:
        return self._bordered[2] if self._bordered else confidence(self.h, self.anchors)

    @property
    def levels(self) -> Tensor:
        """Each node's cluster at every level, shape (n, levels). With no tree there is one."""
        if not (tree := self.tree):
            return self.clusters.unsqueeze(1)
        return tree.paths[nearest_leaves(self.h, self.clusters, tree.leaves, tree.parents)]

    def confident(self, share: float) -> Tensor:
        """A mask of the given share of each cluster that is nearest its anchor."""
        if share not in self._confident:
            self._confident[share] = nearest_share(*self._nearest, share)
        return self._confident[share]

    @cached_property
    def _nearest(self) -> tuple[Tensor, Tensor]:
        return self._bordered[:2] if self._bordered else nearest(self.h, self.anchors)

    @cached_property
    def _bordered(self) -> tuple[Tensor, Tensor, Tensor] | None:
        borders = self.tree.borders if self.tree else None
        return borders.assign(self.h) if borders else None
