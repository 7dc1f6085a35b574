"""MOON (Li, He and Song, CVPR 2021)."""

from torch import Tensor, cosine_similarity
from torch.func import functional_call
from torch.nn.functional import softplus

from fedgraph.core.loss import Batch, ContrastiveLoss


class ModelContrastLoss(ContrastiveLoss):
    """Keep embeddings near the received model's, and away from those of the site's previous one."""

    def on_round_start(self, batch: Batch) -> None:
        if self.memory:
            self.previous = functional_call(batch.encoder, self.memory, (batch.graph,))

    def forward(self, batch: Batch) -> Tensor:
        if not self.memory:
            return batch.h.new_zeros(())
        towards = cosine_similarity(batch.h, batch.received.h[batch.nodes])
        away = cosine_similarity(batch.h, self.previous[batch.nodes])
        return softplus((away - towards) / self.temperature).mean()

    def on_round_end(self, batch: Batch) -> None:
        self.memory = {name: p.detach().clone() for name, p in batch.encoder.named_parameters()}
