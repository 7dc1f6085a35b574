"""What the edges between sites add to a result, and what edges alone leave open."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.messages import Broadcast
from fedgraph.data.graph import UNKNOWN
from fedgraph.data.inventory import Gather
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.levels import Tree
from fedgraph.results.site_view import Outline, SiteView
from fedgraph.steps.bare.membership import KeptCommunities
from fedgraph.steps.between.links import at_remote_ends, remote_links
from fedgraph.steps.between.telling import CLUSTERS


def links_between_sites(
    views: Sequence[SiteView], clusters: Sequence[Tensor], count: int, gather: Gather
) -> np.ndarray:
    """What the edges between sites add to the links. A site alone has half of each of its own."""
    sites = [view.site for view in views]
    theirs = at_remote_ends(sites, clusters, gather)
    if len(gather(lambda: [site.name for site in sites])) == 1:
        theirs = [site.heard.get(CLUSTERS) for site in sites]
    tables = [
        (
            view.site.name,
            remote_links(view.site.prepare_privately(view.model).raw, found, heard, count).cpu(),
        )
        for view, found, heard in zip(views, clusters, theirs, strict=True)
        if heard is not None
    ]
    ordered = sorted(gather(lambda: tables), key=itemgetter(0))
    total = sum((table[:, :-1].numpy() for _, table in ordered), np.zeros((count, count)))
    return (total + total.T) / 2


def unplaced_warnings(views: Sequence[SiteView], model: Broadcast, gather: Gather) -> list[str]:
    """Say if a model on edges alone had nothing to go on for nodes, unless their cluster does."""
    if not (stage := model.space and model.space.find(KeptCommunities)):
        return []
    ids = Outline.of(model).ids
    has_cluster = bool(stage.unplaced.norm() > 0.5)

    def count(view: SiteView) -> int:
        groups = view.site.heard.get(stage.subject, torch.full((view.site.num_nodes,), UNKNOWN))
        return int(((groups == UNKNOWN).numpy() & (view.site.data.degrees >= has_cluster)).sum())

    nodes = sum(gather(lambda: [count(view) for view in views]))
    cluster = ids[
        Embedding(
            stage.unplaced[None], model.anchors, Tree.of(model.anchors, model.shared)
        ).clusters
    ]
    warning = (
        f"No edge that is used ties {nodes:,} of the nodes to a community, and they have no "
        f"features. They are in cluster {int(cluster)}, which says nothing about them."
    )
    return [warning] * bool(nodes)
