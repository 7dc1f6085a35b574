"""A site's model: an encoder, its losses and the local steps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from inspect import signature
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from fedgraph.core.loss import Batch, Loss
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.data.graph import Graph
from fedgraph.data.site_data import fingerprint
from fedgraph.errors import FedGraphError, require
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.encoders import Encoder

OptimizerFactory = Callable[[Iterable], Optimizer]
L = TypeVar("L", bound=Loss)

# Each try halves the scale of the gradient, which starts at 2^16.
MAX_FLOAT16_TRIES = 32
OVERFLOW = "A gradient overflows at any scale. Use another --trainer.precision."


def loss_names(losses: Iterable[Loss]) -> list[str]:
    """The name of each loss in the logs: that of its class and, for a second one, a number."""
    names, seen = [], Counter[str]()
    for name in (type(loss).__name__ for loss in losses):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return names


class Client(LightningModule):
    """One site's trainable model. A subclass may override `training_step` or the optimiser.

    No Trainer drives a client: a Trainer's hooks act on rounds, and `fit_round` runs the steps
    within one. So a client owns its optimiser, autocast and gradient scaler.

    Args:
        encoder: The encoder; the client builds its own copy.
        losses: The terms of the objective; the client builds its own copies.
        optimizer: Makes the optimiser from the parameters.
        in_channels: The number of features.
        num_clusters: The number of clusters, or 0 if it is still open.
        local_steps: Optimiser steps in a round.
        batch_size: Nodes in a step, or None for all.
        half_dtype: The type to autocast local steps to, or None for full precision.
        device: Where to compute.
        clip: Limits the gradients of the given parameters before each step.

    Attributes:
        logged: What `self.log` was given in the latest round's steps, by name.
    """

    def __init__(
        self,
        encoder: Encoder,
        losses: Sequence[Loss],
        optimizer: OptimizerFactory,
        in_channels: int,
        num_clusters: int,
        local_steps: int,
        batch_size: int | None,
        half_dtype: torch.dtype | None = None,
        device: torch.device | str = "cpu",
        clip: Callable[[Iterable[Tensor]], object] | None = None,
    ) -> None:
        super().__init__()
        self.local_steps, self.batch_size = local_steps, batch_size
        self.half_dtype, self.clip, self.make_optimizer = half_dtype, clip, optimizer
        self.encoder = deepcopy(encoder)
        self.encoder.build(in_channels)
        self.encoder.build_for_count(num_clusters)
        self.terms = [deepcopy(loss) for loss in losses]
        for loss in self.terms:
            loss.num_clusters = num_clusters
            loss.build(self.encoder, in_channels)
        self.losses = nn.ModuleList(self.terms)
        self.to(device).eval()
        self.optimizer = self.configure_optimizers()
        require(
            isinstance(self.optimizer, Optimizer | None),
            f"{type(self).__name__}.configure_optimizers must return one optimiser. For a "
            "schedule, set its rate from batch.round in training_step.",
        )
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=half_dtype == torch.float16)
        self._loss_names = loss_names(self.terms)
        self._loss_means: Tensors = {}
        self.logged: dict[str, list[float]] = {}

    def forward(self, graph: Graph) -> Tensor:
        return self.encoder(graph)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        """The objective of one local step: the weighted sum of the losses (Eq. 10)."""
        weighted = []
        for name, loss in zip(self._loss_names, self.terms, strict=True):
            if loss.runs_in(batch.round):
                value = loss(batch)
                self._loss_means[name] += value.detach() / self.local_steps
                weighted.append(loss.weight * value)
        return torch.stack(weighted).sum()

    def log(  # type: ignore[override]
        self, name: str, value: Tensor | float, *_: Any, reduce_fx: str = "mean", **__: Any
    ) -> None:
        """Log a number's mean over the steps and sites of a round. It is never uploaded."""
        require(
            isinstance(value, Tensor | Real) and torch.as_tensor(value).numel() == 1,
            f"self.log('{name}') needs a single number.",
        )
        require(
            reduce_fx == "mean", f"self.log('{name}') gives a round's mean, not its {reduce_fx}."
        )
        self.logged.setdefault(name, []).append(float(torch.as_tensor(value).detach()))

    def log_dict(self, dictionary: Mapping[str, Any], *_: Any, **options: Any) -> None:  # type: ignore[override]
        for name, value in dictionary.items():
            self.log(name, value, **options)

    def configure_optimizers(self) -> Optimizer | None:
        """The site's optimiser, or None if there is nothing to train."""
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return self.make_optimizer(trainable) if trainable and self.terms else None

    def weights(self) -> Tensors:
        """A copy of the trainable parameters, and of any buffers that travel, on the CPU."""
        trainable = {name: p for name, p in self.named_parameters() if p.requires_grad}
        travelling = trainable | self._shared_buffers()
        return {name: value.detach().to("cpu", copy=True) for name, value in travelling.items()}

    def frozen_fingerprint(self) -> str:
        """A digest of the parameters that do not train, or "" if all do."""
        frozen = [p.cpu().numpy() for p in self.parameters() if not p.requires_grad]
        return fingerprint(*frozen) if frozen else ""

    def fitting(self, weights: Tensors) -> Tensors:
        """The given parameters on the client's device, or an error if they are not its own."""
        return {
            name: value.to(self._counterpart(name, value).device) for name, value in weights.items()
        }

    def load_weights(self, weights: Tensors) -> None:
        """Overwrite the named parameters. The others stay the site's own."""
        for name, value in weights.items():
            self._counterpart(name, value).detach().copy_(value.detach())

    def term(self, kind: type[L]) -> L:
        """The client's loss of the given class, for a statistic that uploads its memory."""
        for loss in self.terms:
            if isinstance(loss, kind):
                return loss
        raise FedGraphError(f"A server callback needs {kind.__name__} in model.losses.")

    def draw_nodes(self, graph: Graph, generator: torch.Generator) -> Tensor:
        """The nodes of one local step. Every step of a round has equally many."""
        if self.batch_size and self.batch_size < graph.num_nodes:
            drawn = torch.randint(graph.num_nodes, (self.batch_size,), generator=generator)
            return graph.in_order(drawn)
        return torch.arange(graph.num_nodes, device=graph.device)

    def fit_round(
        self, graph: Graph, received: Embedding, broadcast: Broadcast, generator: torch.Generator
    ) -> Tensors:
        """Run the local steps, and return the mean of each loss, by name."""
        self.logged = {}
        terms = [loss for loss in self.terms if loss.runs_in(broadcast.round)]
        if self.optimizer is None or not self.local_steps or (self.terms and not terms):
            return {}
        buffers = self._shared_buffers()
        for loss in self.terms:
            loss.memory = {key: value.to(graph.device) for key, value in loss.memory.items()}
        batch_of = partial(
            Batch,
            graph,
            encoder=self.encoder,
            received=received,
            shared={key: value.to(graph.device) for key, value in broadcast.shared.items()},
            generator=generator,
            round=broadcast.round,
            parameters={k: self.get_parameter(k) for k in broadcast.weights if k not in buffers},
            step_length=self.local_steps * self.optimizer.param_groups[0]["lr"],
        )
        everyone = torch.arange(graph.num_nodes, device=graph.device)
        with torch.no_grad():
            for loss in terms:
                loss.on_round_start(batch_of(everyone))
        self.train()
        self._loss_means = defaultdict(lambda: torch.zeros((), device=graph.device))
        num_arguments = len(signature(self.training_step).parameters)  # The index is optional.
        half = self.half_dtype
        for index in range(self.local_steps):
            nodes = self.draw_nodes(graph, generator)
            arguments: tuple[Any, ...] = (batch_of(nodes), index)
            with torch.autocast(graph.device.type, half, enabled=half is not None):
                objective = self.training_step(*arguments[:num_arguments])
            if objective.requires_grad:
                self._descend(objective, self.optimizer)
        self.eval()
        with torch.no_grad():
            for loss in terms:
                loss.on_round_end(batch_of(everyone))
        means, self._loss_means = dict(self._loss_means), {}
        return means

    def export_state(self, shared_names: Iterable[str]) -> dict[str, Any]:
        """What the site needs to resume, other than the parameters that the server holds."""
        shared = set(shared_names)
        return {
            "module": {k: v for k, v in self.state_dict().items() if k not in shared},
            "optimizer": self.optimizer.state_dict() if self.optimizer else None,
            "scaler": self.scaler.state_dict(),
        }

    def import_state(self, state: dict[str, Any]) -> None:
        self.load_state_dict(state["module"], strict=False)
        if self.optimizer and state["optimizer"]:
            # The moments carry over, but the learning rate is that of today's config.
            groups = self.optimizer.state_dict()["param_groups"]
            self.optimizer.load_state_dict(deepcopy(state["optimizer"]) | {"param_groups": groups})
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])

    def _shared_buffers(self) -> Tensors:
        buffers = self.encoder.named_buffers("encoder") if self.encoder.shares_buffers else ()
        return {name: buffer for name, buffer in buffers if buffer.is_floating_point()}

    def _counterpart(self, name: str, value: Tensor) -> Tensor:
        buffers = self._shared_buffers()
        with suppress(AttributeError):
            held = buffers[name] if name in buffers else self.get_parameter(name)
            if held.shape == value.shape:
                return held
        raise FedGraphError(
            f"The saved or broadcast '{name}' does not fit this config's model. A checkpoint "
            "needs the encoder and losses that it was made with."
        )

    def _descend(self, objective: Tensor, optimizer: Optimizer) -> None:
        """One optimiser step. If a float16 gradient overflows, it is taken again, scaled down."""
        for _ in range(MAX_FLOAT16_TRIES):
            scale = self.scaler.get_scale()
            optimizer.zero_grad()
            self.scaler.scale(objective).backward(retain_graph=self.scaler.is_enabled())
            if self.clip:
                self.scaler.unscale_(optimizer)
                self.clip(self.parameters())
            self.scaler.step(optimizer)
            self.scaler.update()
            if self.scaler.get_scale() >= scale or not objective.isfinite():
                return
        raise FedGraphError(OVERFLOW)


class LocalRound(NamedTuple):
    """A client, and the arguments of its `fit_round`."""

    client: Client
    graph: Graph
    received: Embedding
    broadcast: Broadcast
    generator: torch.Generator
