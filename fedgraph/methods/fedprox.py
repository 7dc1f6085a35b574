"""FedProx (Li et al., MLSys 2020)."""

from torch import Tensor

from fedgraph.losses import Batch
from fedgraph.methods.drift import DriftLoss


class ProximalLoss(DriftLoss):
    """Half the squared distance from the received parameters. Its weight is mu."""

    def forward(self, batch: Batch) -> Tensor:
        return self.drift(batch).square().sum() / 2
