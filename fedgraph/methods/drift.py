"""What the federated optimisers share: they correct a site's drift from the received weights."""

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors
from fedgraph.losses import Batch, Loss


def flat(parameters: Tensors) -> Tensor:
    """The parameters as one vector, in the order of their names."""
    return torch.cat([parameters[name].flatten() for name in sorted(parameters)])


class DriftLoss(Loss):
    """A term on the shared parameters, which therefore combines with any other losses."""

    def on_round_start(self, batch: Batch) -> None:
        self.received = flat(batch.parameters)

    def drift(self, batch: Batch) -> Tensor:
        """How far the parameters have moved in this round: theta - theta_g."""
        return flat(batch.parameters) - self.received

    def kept(self, key: str) -> Tensor:
        """A vector from the site's memory; it starts at zero."""
        return self.memory.get(key, torch.zeros_like(self.received))
