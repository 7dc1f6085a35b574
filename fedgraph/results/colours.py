"""The colour of a cluster, which is the same in the report and in an export."""

import colorsys
from functools import cache

# Steps of the golden ratio keep the hues of any few clusters far apart.
HUE_STEP = 0.618034
GREY = (190, 190, 190)


@cache
def colour(cluster: int | None) -> tuple[int, ...]:
    """A cluster's red, green and blue. They depend on its id alone, so a refresh keeps them."""
    if cluster is None:
        return GREY
    shares = colorsys.hls_to_rgb(cluster * HUE_STEP % 1, (0.5, 0.38, 0.66)[cluster % 3], 0.7)
    return tuple(round(255 * share) for share in shares)


def hex_colour(cluster: int | None) -> str:
    return f"#{bytes(colour(cluster)).hex()}"
