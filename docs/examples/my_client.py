import torch

from fedgraph import Client
from fedgraph.losses import Batch


class DecayClient(Client):
    """Train with momentum, and keep the encoder's weights small."""

    def training_step(self, batch: Batch, batch_idx: int) -> torch.Tensor:
        size = sum(weight.square().sum() for weight in self.encoder.parameters())
        self.log("weight_size", size)
        return super().training_step(batch, batch_idx) + 1e-3 * size

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.05, momentum=0.9)
