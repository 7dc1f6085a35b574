"""What a loss is, and what it receives."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fedgraph.core.messages import Tensors
from fedgraph.data.graph import Graph
from fedgraph.errors import FedGraphError
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.encoders import Encoder
from fedgraph.protocol.needs import Need


@dataclass(eq=False)
class Batch:
    """All that a loss can see during one local step. In clustering it holds no labels.

    Attributes:
        graph: The site's graph.
        nodes: The nodes of this step, shape (b,); all of them if the client has no batch size.
        encoder: The encoder being trained.
        received: All nodes, and their clusters, under the weights that this round began with.
        shared: The federation-wide values that the server broadcast.
        generator: The source of this site's random draws in this round. It is on the CPU.
        round: The round, counted from 1.
        parameters: The parameters that the site shares with the server, by name.
        step_length: The round's number of steps times the learning rate.
    """

    graph: Graph
    nodes: Tensor
    encoder: Encoder
    received: Embedding
    shared: Tensors
    generator: torch.Generator
    round: int
    parameters: Tensors = field(default_factory=dict)
    step_length: float = 1.0

    @cached_property
    def h(self) -> Tensor:
        """The topology view of the batch, shape (b, d)."""
        return self._views[0].float()

    @cached_property
    def z(self) -> Tensor:
        """The feature view of the batch, shape (b, d)."""
        z = self._views[1]
        return (self.encoder.unfiltered(self.graph, self._subset) if z is None else z).float()

    @property
    def anchors(self) -> Tensor:
        """The federation's anchors, shape (k, d). They carry no gradient."""
        return self.received.anchors

    def embed(self, nodes: Tensor) -> Tensor:
        """The topology view of any of the site's nodes, shape (*nodes.shape, d)."""
        if self._subset is None:
            return self.h.index_select(0, nodes.flatten()).unflatten(0, nodes.shape)
        return self.encoder(self.graph, nodes.flatten()).float().unflatten(0, nodes.shape)

    def unit(self, embeddings: Tensor) -> Tensor:
        """The encoder's embeddings with length 1, so that their products are cosines."""
        return embeddings if self.encoder.unit_length else normalize(embeddings, dim=-1)

    def need(self, key: str, callback: str) -> Tensor:
        """A shared value, or an error that names the server callback that provides it."""
        if key not in self.shared:
            raise FedGraphError(f"A loss needs '{key}': add {callback} to model.server.")
        return self.shared[key]

    @cached_property
    def _views(self) -> tuple[Tensor, Tensor | None]:
        return self.encoder.views(self.graph, self._subset)

    @property
    def _subset(self) -> Tensor | None:
        return None if len(self.nodes) == self.graph.num_nodes else self.nodes


class Loss(nn.Module):
    """One term of the local objective (Eq. 10). Subclass it and write `forward`.

    Each site has its own copy. Its parameters are trained and shared as the encoder's are.
    Tensors that it puts into `memory` stay at the site between rounds, and survive a resume.
    From `build` on, `num_clusters` is the count that `DefaultCount` fixed, or else 0.
    `needs` lists what the method must have for the loss to work.

    Args:
        weight: The term's weight in the objective, lambda.
    """

    needs: tuple[Need, ...] = ()

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.memory: Tensors = {}
        self.num_clusters = 0

    def build(self, encoder: Encoder, in_channels: int) -> None:
        """Create any parameters, now that the encoder is built."""

    def runs_in(self, round: int) -> bool:
        """Whether the loss and its hooks take part in a round. Override it to train in phases."""
        return True

    def on_round_start(self, batch: Batch) -> None:
        """Called without gradient before the local steps, with all of the site's nodes."""

    def forward(self, batch: Batch) -> Tensor:
        """The loss, as a scalar."""
        raise NotImplementedError

    def on_round_end(self, batch: Batch) -> None:
        """Called without gradient after the local steps, with all of the site's nodes."""

    def get_extra_state(self) -> Tensors:
        return self.memory

    def set_extra_state(self, state: Tensors) -> None:
        self.memory = dict(state)


class ContrastiveLoss(Loss):
    """A loss on cosines divided by a temperature.

    Args:
        weight: The term's weight in the objective, lambda.
        temperature: The divisor of cosines, tau.
    """

    def __init__(self, weight: float = 1.0, temperature: float = 1.0) -> None:
        super().__init__(weight)
        if temperature <= 0:
            raise FedGraphError(f"temperature must be positive, not {temperature}.")
        self.temperature = temperature
