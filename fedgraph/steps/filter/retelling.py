"""Have sites tell each other the anchors of a finished model, as for new data."""

from copy import copy
from dataclasses import replace

from fedgraph.core.server import Server
from fedgraph.core.space import FeatureSpace
from fedgraph.steps.between.anchors import StandIns, as_tensors
from fedgraph.steps.between.hops import NeighbourAnchors
from fedgraph.steps.filter.gaps import Filling
from fedgraph.steps.filter.projection import Projection


def retell(server: Server, schema: str, space: FeatureSpace) -> None:
    """One exchange for each hop of a model's filter. Nothing is uploaded."""
    if not (projection := space.find(Projection)):
        return
    # The anchors were made before any empty cell was filled.
    stages = tuple(s for s in space.up_to_mixing().stages if not isinstance(s, Filling))
    nested, hops = copy(server), StandIns.each_of(projection.stand_ins)
    nested.state = replace(
        server.state, schema=schema, space=FeatureSpace(stages), weights={}, site_weights={}
    )
    for hop in range(len(hops)):
        nested.exchange(NeighbourAnchors(), **projection.request, **as_tensors(hops[: hop + 1]))
    server.state.take_costs(nested.state)
