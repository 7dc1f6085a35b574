"""Have sites tell each other the anchors of a finished model, as for new data."""

from copy import copy
from dataclasses import replace

from fedgraph.core.server import Server
from fedgraph.core.space import FeatureSpace
from fedgraph.steps.bare.groups import place_nodes
from fedgraph.steps.bare.membership import KeptCommunities
from fedgraph.steps.between.anchors import StandIns, as_tensors
from fedgraph.steps.between.hops import NeighbourAnchors
from fedgraph.steps.filter.gaps import Filling
from fedgraph.steps.filter.projection import Projection


def retell(server: Server, schema: str, space: FeatureSpace) -> None:
    """One exchange for each hop of a model's filter or, with no features, a few to place nodes."""
    # The anchors were made before any empty cell was filled.
    stages = tuple(s for s in space.up_to_mixing().stages if not isinstance(s, Filling))
    nested = copy(server)
    nested.state = replace(
        server.state, schema=schema, space=FeatureSpace(stages), weights={}, site_weights={}
    )
    if memberships := space.find(KeptCommunities):
        place_nodes(nested, memberships)
    elif projection := space.find(Projection):
        hops = StandIns.each_of(projection.stand_ins)
        for hop in range(len(hops)):
            nested.exchange(NeighbourAnchors(), **projection.request, **as_tensors(hops[: hop + 1]))
    server.state.take_costs(nested.state)
