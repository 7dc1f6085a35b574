"""What a simulation's sites need in order to apply a model that they did not just fit."""

from copy import copy

import torch
from torch import Tensor

from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import ServerState
from fedgraph.data.graph import UNKNOWN
from fedgraph.data.inventory import Gather, alone
from fedgraph.errors import require
from fedgraph.results.refresh.retelling import retell
from fedgraph.run.checkpoint import Checkpoint
from fedgraph.steps.bare.membership import KeptCommunities
from fedgraph.steps.between.meeting import BetweenSites, meet

KEPT_AT_SITES = (
    "This model was made from edges alone, so only the sites know which node is in which cluster. "
    "A coordinator's checkpoint cannot assign nodes. Run a job with --warm_start."
)
NO_KNOWN_NODE = (
    "This model was made from edges alone, so it knows nodes by their ids, and places new ones by "
    "their edges to those. It knows none of these nodes, or no site has --model.min_group_size."
)


def catch_up(server: Server, saved: Checkpoint, sites: list[Site], gather: Gather = alone) -> None:
    """Have the sites compare their edges, and tell each other the anchors of a saved model."""
    state, scratch = saved.server, copy(server)
    scratch.connect(server.runtime)
    scratch.state = ServerState(schema=state.schema)
    answering = gather(
        lambda: [bool(s.data.remote) for s in sites if s.num_nodes >= s.min_group_size]
    )
    meets = any(answering) and any(isinstance(step, BetweenSites) for step in server.callbacks)
    linked, memberships = meets and meet(scratch).used, state.space.find(KeptCommunities)
    remind(sites, saved)
    if linked or (memberships and answering):
        retell(scratch, state.schema, state.space)
    if memberships:
        heard = [site.heard.get(memberships.subject) for site in sites]
        known = gather(
            lambda: [found is not None and bool((found != UNKNOWN).any()) for found in heard]
        )
        require(any(known), NO_KNOWN_NODE)


def remind(sites: list[Site], saved: Checkpoint) -> None:
    """Let the sites recall the communities that a run on edges alone gave their nodes."""
    if not (memberships := saved.server.space.find(KeptCommunities)):
        return
    kept = {name: site.members for name, site in saved.sites.items() if site.members is not None}
    require(kept, KEPT_AT_SITES)
    pooled = torch.cat(list(kept.values()), 1)
    pooled = pooled[:, pooled[0].argsort()]
    # If no id occurs at two sites, it does not matter where a node is now.
    are_unique = bool(pooled[0].diff().all())
    for site in sites:
        members: Tensor | None = pooled if are_unique else kept.get(site.name)
        site.recall = {memberships.subject: members}.get
