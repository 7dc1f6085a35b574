"""The weight of each type of edge, from the totals of how alike its ends are."""

from dataclasses import replace

import numpy as np

from fedgraph.core.callback import ServerCallback
from fedgraph.core.server import Server
from fedgraph.data.type_weights import OTHER_TYPES, TypeWeights
from fedgraph.steps.edge_types.likeness import TypeLikeness

# In standard errors: the likeness that shows that some type tells, and that a given one does.
SIGNIFICANT, LIKELY = 4.0, 2.0


def type_weights(
    pairs: np.ndarray,
    log_totals: np.ndarray,
    weights: np.ndarray,
    products: np.ndarray,
    squares: np.ndarray,
) -> TypeWeights | None:
    """Each type's weight and typical total, or None if no type joins nodes that are alike.

    The most telling type weighs 1, and another the square of its share of that likeness. A type
    with few pairs is drawn towards the mean of all. One that is shown to say next to nothing gets
    0, since enough of its edges would drown the others at any weight.
    """
    slots = np.flatnonzero((pairs > 0.5) & (squares > 0))
    likeness, error = products[slots] / weights[slots], np.sqrt(squares[slots]) / weights[slots]
    telling = likeness > SIGNIFICANT * error
    if not telling.any():
        return None
    spread = likeness[telling].max() / 2
    trust = spread**2 / (spread**2 + error**2)
    mean = np.average(likeness, weights=trust)
    expected = trust * likeness + (1 - trust) * mean
    silent = (likeness < SIGNIFICANT * error) & (likeness + LIKELY * error < spread)
    shares = np.append(np.where(silent, 0, expected), mean) / expected[telling].max()
    logs = np.append(log_totals[slots] / pairs[slots], log_totals.sum() / pairs.sum())
    # Rounded, so that the order in which sites are added up does not show in the graph.
    found = zip(shares.clip(0, 1) ** 2, np.exp(logs), strict=True)
    rounded = [[round(float(weight), 3), float(f"{typical:.3g}")] for weight, typical in found]
    return dict(zip([*map(str, slots), OTHER_TYPES], rounded, strict=True))


class EdgeTypeWeighing(ServerCallback):
    """Weigh each type of edge by how alike the nodes are that it joins, in one exchange.

    The weights become part of the schema, so every later step sees the weighed graph. With one
    type or none, it does nothing.
    """

    on_demand = (TypeLikeness(),)

    def on_prepare(self, server: Server) -> None:
        if "types" in server.schema.log:
            totals = {key: sums.numpy() for key, sums in server.exchange(TypeLikeness()).items()}
            schema = replace(server.schema, type_weights=type_weights(**totals))
            server.state.schema = schema.to_json()
