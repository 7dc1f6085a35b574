"""Choose the graph filter from the data."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from fedgraph.core.server import Server
from fedgraph.core.state import Record, ServerState
from fedgraph.steps.between.hops import over_whole_graph
from fedgraph.steps.filter.clumps import Clumps, edges_are_made, has_clumps
from fedgraph.steps.filter.edge_moments import Covariances, EdgeMoments
from fedgraph.steps.filter.opposites import Opposites
from fedgraph.steps.filter.spectral import SpectralStart

Links = Literal["alike", "unlike", "silent"]

WEIGHT, OWN_WEIGHT, CONSTANT = "encoder.weight", "encoder.own_weight", "encoder.constant"
# The encoder's constant is this share of the nodes' deviation, in this many directions.
CONSTANT_SHARE, SPREAD_DIRECTIONS = 1.0, 32
# A direction with more than this share of the variance would make the steps overshoot. Larger
# starting weights give the same embeddings, and smaller steps.
STEADY_SHARE = 0.15
# In a plain table, distances are all there is, and a larger constant bends them less.
TABLE_SHARE = 2.5
LEADING, MIN_LEADING_SIGNAL = 16, 0.1
# In standard errors. Shuffled features pass it in about 1 run in 30,000.
SIGNIFICANT = 4.0
# With this much, it does not matter that the main direction shows nothing.
OVERWHELMING = 20.0
MAX_OWN_WEIGHT = 2.0
# How much more the neighbours' prediction of a value counts than the value itself.
PREDICTION_WEIGHT = 3.0


@dataclass(frozen=True)
class ChosenFilter(Record):
    """What the edges say, and so how the features are filtered.

    Attributes:
        links: Whether linked nodes are alike or unlike, or the edges are silent.
        deviations: How much more alike linked nodes are than by chance, in standard errors.
        stand_in: The share of a node's signal that its neighbours could tell.
        own_weight: The weight of a node's own features, where its filtered ones have 1.
        constant: The encoder's constant coordinate.
        start_scale: The factor of the encoder's starting weights.
        capped_edges: How many edges were so heavy that their weight was capped.
        made_edges: Whether most edges join nearest neighbours, for want of real ones.
    """

    key = "filter"

    links: Links
    deviations: float
    stand_in: float
    own_weight: float
    constant: float = 0.0
    start_scale: float = 1.0
    capped_edges: int = 0
    made_edges: bool = False

    def describe(self) -> str:
        if self.links == "silent" and self.made_edges:
            return "No site's rows form clear clumps, so nodes are clustered on their own features."
        if self.links == "silent":
            return "The edges say too little, so nodes are clustered on their own features."
        if self.links == "unlike":
            return (
                "Links join unlike nodes, so a node's features are set against its neighbours', "
                "and the count comes from the features."
            )
        added = f", and its own features are added with weight {self.own_weight:.2f}"
        return (
            "Linked nodes are alike, so each node is smoothed over its neighbourhood"
            f"{added * (self.own_weight >= 0.005)}."
        )


def what_links_say(leading: Covariances, stand_in: float) -> Links:
    """Smoothing needs likeness in the main direction, neighbours that tell most, or a lot of it."""
    pooled = leading.pooled_deviations()
    enough = leading.deviations()[0] > SIGNIFICANT or stand_in > 0.5 or pooled > OVERWHELMING
    if pooled > SIGNIFICANT and enough:
        return "alike"
    return "unlike" if pooled < -SIGNIFICANT else "silent"


def telling_first(everything: Covariances, axes: Tensor) -> Tensor:
    """The principal axes in their order, unless the leading ones hold next to no signal.

    In a large corpus they can be single common words, which vary much and say nothing.
    """
    signal = everything.along(axes).signal(axes.shape[1]).clamp(min=0)
    if signal[:LEADING].sum() >= MIN_LEADING_SIGNAL * signal.sum():
        return axes
    return axes[:, signal.argsort(descending=True, stable=True)]


def own_weight(stand_in: float) -> float:
    """A node's own features count as far as its neighbours cannot stand in for them."""
    return MAX_OWN_WEIGHT * (1 - stand_in) ** 2


def opposites(leading: Covariances, axes: Tensor) -> Opposites:
    """Add to each opposed direction its regression on the neighbours, and keep its variance."""
    directions = torch.linalg.eigh(leading.linked).eigenvectors
    directions = directions[:, leading.along(directions).deviations() < -SIGNIFICANT]
    found = leading.along(directions)
    variance, linked, around = found.own.diag(), found.linked.diag(), found.around.diag()
    weights = PREDICTION_WEIGHT * linked / around
    scale = (variance / (variance + 2 * weights * linked + weights**2 * around)).sqrt()
    return Opposites((axes @ directions).float(), scale.float(), (scale * weights).float())


class FilterChoice(SpectralStart):
    """As `SpectralStart`, but the filter follows how the features vary along the edges.

    Where linked nodes are not alike, the losses would only harm, so the run takes no rounds.

    Args:
        rank: How many directions to keep, at most the number of features.
        steps: Steps of subspace iteration after the choice, one exchange each.
        alpha: The smoothing strength of the filter (Eq. 1).
        depth: The number of hops of the filter.
        first_steps: Steps on the unfiltered features, before the choice.
    """

    on_demand = (*SpectralStart.on_demand, EdgeMoments(), Clumps())

    def __init__(
        self,
        rank: int = 128,
        steps: int = 3,
        alpha: float = 10.0,
        depth: int = 4,
        first_steps: int = 2,
    ) -> None:
        super().__init__(rank, steps, alpha, depth)
        self.first_steps = first_steps

    def on_prepare(self, server: Server) -> None:
        state, unfiltered = server.state, self.filter * torch.tensor([1, 0])
        basis = self.iterate(server, self.first_basis(server), unfiltered, self.first_steps)
        per_site = torch.tensor(server.settings.center_per_site)
        request = {"basis": basis, "filter": unfiltered, "per_site": per_site}
        totals, clumps = over_whole_graph(server, request, EdgeMoments(), Clumps())[1]
        everything = Covariances.from_totals(totals)
        axes = torch.linalg.eigh(everything.own).eigenvectors.flip(1)
        axes = telling_first(everything, axes)[:, :LEADING]
        leading = everything.along(axes)
        stand_in = leading.stand_in(basis.shape[1])
        links, share = what_links_say(leading, stand_in), CONSTANT_SHARE
        if edges_are_made(clumps):
            links, share = "alike" if has_clumps(clumps) else "silent", TABLE_SHARE

        if links == "alike":
            basis = self.iterate(server, basis, self.filter, self.steps)
        smoothing = self.filter if links == "alike" else unfiltered
        projection, variances = self.projection(server, basis, smoothing)
        if len(basis) <= self.rank:  # The encoder's constant needs a direction that no feature has.
            projection = projection.widened()
        state.space, state.settled = state.space.with_stage(projection), links != "alike"
        if links == "unlike":
            rotation = (projection.basis.T @ basis).double()
            state.space = state.space.with_stage(opposites(leading, rotation @ axes))
        spread = float(variances[:SPREAD_DIRECTIONS].sum().clamp(min=1e-12))
        scale = max(float(variances[0]) / spread / STEADY_SHARE, 1) ** 0.5
        ChosenFilter(
            links,
            leading.pooled_deviations(),
            stand_in,
            own_weight(stand_in) if links == "alike" else 0.0,
            share * scale * spread**0.5,
            scale,
            round(float(totals["capped"])),
            edges_are_made(clumps),
        ).write(state)

    def on_setup(self, server: Server) -> None:
        state, chosen = server.state, ChosenFilter.read(server.state)
        assert chosen
        if OWN_WEIGHT in state.weights:
            state.weights = state.weights | {
                OWN_WEIGHT: torch.tensor(chosen.own_weight),
                WEIGHT: state.weights[WEIGHT] * chosen.start_scale,
            }
        else:  # Another encoder, which mixes the views as it likes.
            replace(chosen, own_weight=0.0, constant=0.0, start_scale=1.0).write(state)

    def on_finish(self, server: Server) -> None:
        # Not before, or it would weaken the moments that stand in for the losses' negatives.
        state, chosen = server.state, ChosenFilter.read(server.state)
        if chosen and CONSTANT in state.weights:
            state.weights = state.weights | {CONSTANT: torch.tensor(chosen.constant)}


def links_of(state: ServerState) -> Links:
    """What the edges say. A method that does not test them takes linked nodes to be alike."""
    chosen = ChosenFilter.read(state)
    return chosen.links if chosen else "alike"
