"""A statistic that says how far one node can move it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch

from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.statistic import Shapes, Statistic
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.errors import refuse_unless

if TYPE_CHECKING:
    from fedgraph.core.site import Site

Arrays = dict[str, np.ndarray]


class BoundedStatistic(Statistic):
    """The only kind that a site uploads under `--model.epsilon`. The site adds the noise.

    It sees the site's data and the request alone: a feature space from the coordinator could mix
    one node into the rows of others. Its sensitivity must hold for any request that fits.

    Args:
        share: The part of the run's budget that one release costs.

    Attributes:
        arguments: The shape of each tensor of a request, with a letter for each dimension.
        reply: The same for the reply.
    """

    arguments: ClassVar[Mapping[str, str]] = {}
    reply: ClassVar[Mapping[str, str]]

    def __init__(self, share: float) -> None:
        self.share = share

    def exact(self, data: SiteData, schema: Schema, request: Arrays) -> Arrays:
        """The values before noise."""
        raise NotImplementedError

    def sensitivity(self, request: Tensors) -> float:
        """The most that adding a node with all its edges can move them, as one vector's length."""
        raise NotImplementedError

    def compute(self, site: Site, request: Tensors) -> Tensors:
        arrays = {key: value.cpu().double().numpy() for key, value in request.items()}
        values = self.exact(site.data, Schema.from_json(site.broadcast.schema), arrays)
        return {key: torch.as_tensor(value, dtype=torch.float64) for key, value in values.items()}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        sizes = self.sizes(request)
        return {
            key: tuple(sizes[letter] for letter in letters) for key, letters in self.reply.items()
        }

    def sizes(self, request: Tensors) -> dict[str, int]:
        """The size of each dimension, or a refusal of a request that does not fit.

        Whether it fits must not depend on the data. A NaN, or a shape that NumPy would match with
        the number of nodes, could otherwise tell about the nodes through an error.
        """
        refuse_unless(
            request.keys() == self.arguments.keys(), f"{self.name} was sent the wrong arguments."
        )
        sizes: dict[str, int] = {}
        for key, letters in self.arguments.items():
            value = request[key]
            found = [sizes.setdefault(*pair) for pair in zip(letters, value.shape, strict=False)]
            refuse_unless(
                value.ndim == len(letters)
                and list(value.shape) == found
                and value.float().isfinite().all(),
                f"The '{key}' of {self.name} has the wrong shape, or is not finite.",
            )
        return sizes
