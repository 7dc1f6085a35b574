from torch import Tensor

from fedgraph.losses import Batch, Loss


class SpreadLoss(Loss):
    """Keep every embedding column in use, by penalising those that vary too little."""

    def __init__(self, weight: float = 1.0, floor: float = 0.2) -> None:
        super().__init__(weight)
        self.floor = floor

    def forward(self, batch: Batch) -> Tensor:
        deviation = (batch.h.var(dim=0, correction=0) + 1e-6).sqrt()
        return (self.floor - deviation).relu().mean()
