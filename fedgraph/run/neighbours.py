"""What sites must tell each other before they can apply a model that they did not just fit."""

from copy import copy
from dataclasses import replace

from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import ServerState
from fedgraph.data.inventory import Gather, alone
from fedgraph.steps.between.meeting import BetweenSites, meet
from fedgraph.steps.filter.retelling import retell


def catch_up(server: Server, state: ServerState, sites: list[Site], gather: Gather = alone) -> None:
    """Have a simulation's sites compare their edges, and tell each other a model's anchors."""
    linked = gather(lambda: [bool(s.data.remote) for s in sites if s.num_nodes >= s.min_group_size])
    if any(linked) and any(isinstance(step, BetweenSites) for step in server.callbacks):
        scratch = copy(server)
        scratch.connect(server.runtime)
        scratch.state = replace(ServerState(), schema=state.schema)
        if meet(scratch).used:
            retell(scratch, state.schema, state.space)
