"""A method as a plain object: it checks its parts, and builds servers, clients and sites."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from fedgraph.core.callback import ServerCallback
from fedgraph.core.client import Client, OptimizerFactory, loss_names
from fedgraph.core.loss import Loss
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Settings
from fedgraph.data.declared import read_alone
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require
from fedgraph.losses.stacked import fit_together
from fedgraph.nn.encoders import Encoder, SpectralEncoder
from fedgraph.privacy.budget import DELTA, Budget
from fedgraph.privacy.columns import DeclaredAgreement
from fedgraph.privacy.guard import NoiseGuard, check_bounded
from fedgraph.privacy.ledger import Ledger
from fedgraph.privacy.settings import PrivateSettings, refuse_unusable
from fedgraph.protocol.needs import AGGREGATION, ANCHORS, BUDGET, CENTRING, LOCAL_STEPS, Need
from fedgraph.results.activity.step import DescribeActivity
from fedgraph.results.closing.step import DescribeClusters
from fedgraph.results.refresh.carry import CarryOver
from fedgraph.run.config import DEFAULT, read_config
from fedgraph.seeding import seeded
from fedgraph.steps.columns.agreement import ColumnAgreement, is_open

CPU = torch.device("cpu")
HALF_TYPES = {"32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
DEFAULT_RATE, ADAM_RATE = read_config(DEFAULT)["model"]["optimizer"]["init_args"]["lr"], 0.003
STEP_SIZES = ("local_steps", "batch_size")
CLIPPERS = {"norm": torch.nn.utils.clip_grad_norm_, "value": torch.nn.utils.clip_grad_value_}


@dataclass(frozen=True)
class StepFlags:
    """The Trainer flags that act on a site's local steps, under the Trainer's names."""

    precision: str = "32-true"
    gradient_clip_val: float | None = None
    gradient_clip_algorithm: str | None = None

    def __post_init__(self) -> None:
        choices = " or ".join(HALF_TYPES)
        require(self.precision in HALF_TYPES, f"--trainer.precision must be {choices}.")
        require((self.gradient_clip_val or 0) >= 0, "--trainer.gradient_clip_val must be positive.")

    def clip(self, parameters: Iterable[Tensor]) -> None:
        CLIPPERS[self.gradient_clip_algorithm or "norm"](parameters, self.gradient_clip_val)  # type: ignore[operator]


def suited_optimizer(optimizer: OptimizerFactory, encoder: Encoder) -> OptimizerFactory:
    """The given optimiser, unless it is the default's and the encoder is not.

    A linear map between unit vectors takes steps that would wreck a deeper network.
    """
    probe = optimizer([torch.nn.Parameter(torch.zeros(1, 1))])
    is_defaults = type(probe) is torch.optim.SGD and probe.defaults["lr"] == DEFAULT_RATE
    if is_defaults and not isinstance(encoder, SpectralEncoder):
        return partial(torch.optim.Adam, lr=ADAM_RATE)
    return optimizer


class Method:
    """A federated clustering method: an encoder, its losses and the server's callbacks.

    Args:
        encoder: Turns a site's graph into embeddings.
        losses: The terms of each site's objective.
        server: The server's steps, in the order in which they run.
        optimizer: Each site's optimiser. The default's suits its own encoder only, so any other
            encoder gets Adam in its place.
        local_steps: Optimiser steps at each site in a round.
        batch_size: Nodes in a step; null takes all of a site's nodes.
        log_uploads: Write a log of each site's uploads to uploads/SITE.jsonl in the run folder.
        client: The class of each site's LightningModule.
        batched: Run all sites' local steps together, where the method's parts allow it. False
            takes one site and one step at a time, which gives the same model up to rounding.
        stop_when_settled: End the rounds once the server finds that more would be of no use.
            False runs all of --trainer.max_epochs.
        epsilon: Give each node differential privacy at this cost, in all that leaves a site. It
            needs a method whose uploads all state their sensitivity: --config private.
        delta: The delta of that guarantee.
        column_bounds: With epsilon, the range of each column of numbers or times, as
            {age: [0, 120]}. The name `matrix` stands for all columns of a feature matrix.
        expected_nodes: With epsilon, about how many nodes all sites have together, if that is
            public. If they are too few for the budget, the run stops before it spends any.
    """

    def __init__(
        self,
        encoder: Encoder,
        losses: list[Loss],
        server: list[ServerCallback],
        optimizer: Callable[[Iterable], Optimizer],
        local_steps: int = 4,
        batch_size: int | None = 128,
        log_uploads: bool = False,
        client: type[Client] = Client,
        batched: bool = True,
        stop_when_settled: bool = True,
        epsilon: float | None = None,
        delta: float = DELTA,
        column_bounds: dict[str, list[float | str] | str] | None = None,
        expected_nodes: int | None = None,
        **settings: Any,
    ) -> None:
        require(local_steps >= 0, "--model.local_steps must not be negative.")
        require(batch_size is None or batch_size > 0, "--model.batch_size must be at least 1.")
        self.encoder, self.losses, self.client = encoder, losses, client
        self.optimizer = suited_optimizer(optimizer, encoder)
        self.local_steps, self.batch_size, self.log_uploads = local_steps, batch_size, log_uploads
        self.batched, self.stop_when_settled = batched, stop_when_settled
        self.settings = Settings(**settings)
        self.budget = None if epsilon is None else Budget(float(epsilon), delta)
        if self.budget:
            bounds = column_bounds or {}
            self.settings = PrivateSettings(
                **vars(self.settings),
                budget=self.budget,
                column_bounds=bounds,
                expected_nodes=expected_nodes,
            )
            # The closing steps upload exact totals, so a private method describes its own clusters.
            self.agreement: ColumnAgreement = DeclaredAgreement(bounds)
            self.callbacks = [self.agreement, *server]
            check_bounded(self.make_server().statistics)
            refuse_unusable(self._changed_flags())
        else:
            require(
                delta == DELTA and not column_bounds and expected_nodes is None,
                "--model.delta, --model.column_bounds and --model.expected_nodes are for a private "
                "run. It needs a budget too, as in --config private --model.epsilon 4.",
            )
            self.agreement = ColumnAgreement()
            describe = DescribeClusters(by_site=not self.settings.secure_aggregation)
            self.callbacks = [self.agreement, *server, CarryOver(), describe, DescribeActivity()]

    @property
    def classes(self) -> list[type]:
        """The class of each part."""
        return [self.client, *map(type, [self.encoder, *self.losses, *self.callbacks])]

    def check_needs(self, trains: bool, clusters: bool = True) -> None:
        """Refuse a method in which a component lacks what it needs, or runs before it."""
        for position, step in enumerate(self.callbacks):
            for later in self.callbacks[position + 1 :]:
                provided = {need for prior in self.callbacks[:position] for need in prior.provides}
                require(
                    not (set(step.after) - provided) & set(later.provides),
                    f"{type(step).__name__} must follow {type(later).__name__} in model.server.",
                )
        parts: list[Encoder | Loss | ServerCallback] = [self.encoder, *self.losses, *self.callbacks]
        wanted: list[tuple[str, Need]] = [(type(p).__name__, n) for p in parts for n in p.needs]
        if clusters:
            wanted.append(("There are no anchors. Clustering", ANCHORS))
        if trains and self.losses and self.local_steps:
            wanted.append(("Training", AGGREGATION))
        if self.settings.center_per_site:
            wanted.append(("--model.center_per_site", CENTRING))
        met = {need for step in self.callbacks for need in step.provides}
        if not all(map(_says_what_it_provides, self.callbacks)):
            met |= {need for _, need in wanted} - {LOCAL_STEPS}
        if self.local_steps:
            met.add(LOCAL_STEPS)
        met = met | {BUDGET} if self.budget else met - {BUDGET}
        unmet = {need: who for who, need in reversed(wanted) if need not in met}
        problems = (f"{who} needs {need.name}: {need.remedy}." for need, who in unmet.items())
        require(not unmet, " ".join(problems))

    def make_server(self) -> Server:
        server = Server(self.callbacks, self.settings, loss_names(self.losses), self.make_client)
        single = [s.name for s in server.statistics if not (s.additive or is_open([s.name]))]
        require(
            not (self.settings.secure_aggregation and single),
            f"This method needs each site's own upload ({', '.join(single)}), so it cannot run "
            "with --model.secure_aggregation.",
        )
        return server

    def make_client(
        self,
        in_channels: int,
        num_clusters: int,
        device: torch.device = CPU,
        flags: StepFlags = StepFlags(),
    ) -> Client:
        parts = (self.encoder, self.losses, self.optimizer)
        sizes = (in_channels, num_clusters, self.local_steps, self.batch_size)
        steps = (
            HALF_TYPES[flags.precision],
            device,
            flags.clip if flags.gradient_clip_val else None,
        )
        # The same seed everywhere, so that parameters which stay private start alike too.
        with seeded(device, self.settings.seed, "weights"), torch.inference_mode(False):
            return self.client(*(*parts, *sizes, *steps))

    def make_site(
        self,
        data: SiteData,
        device: torch.device = CPU,
        upload_log: Path | None = None,
        flags: StepFlags = StepFlags(),
        ledger: Ledger | None = None,
        kind: type[Site] = Site,
    ) -> Site:
        """A site that runs this method. Under a budget, a real one needs its lasting `ledger`."""
        make_client = partial(self.make_client, device=device, flags=flags)
        statistics = self.make_server().statistics
        data = read_alone(data) if self.budget else data
        site = kind(data, make_client, statistics, self.settings.min_group_size, device, upload_log)
        protects = self.settings.protect_nodes
        if not self.budget:  # Under a budget, no node may change another's row.
            site.tighten(1, self.settings.withhold_rare_words or protects, protects)
        site.joint_steps = fit_together if self.batched else None
        if isinstance(self.settings, PrivateSettings):
            terms = (self.settings.budget, self.settings.column_bounds)
            site.guard = NoiseGuard(*terms, ledger or Ledger(), self.job)
        return site

    @property
    def job(self) -> str:
        """Its name in a ledger. Run again under the same name, it gets the same replies."""
        settings, statistics = self.settings, self.make_server().statistics
        uploads = [(statistic.name, vars(statistic)) for statistic in statistics]
        digest = hashlib.sha256(repr((self.budget, uploads)).encode()).hexdigest()
        return f"seed {settings.seed}, settings {digest[:16]}"

    def _changed_flags(self) -> list[str]:
        """The flags of `model` that are not at their plain values."""
        plain: dict[str, Any] = vars(Settings()) | {"losses": []}
        plain |= {key: signature(Method).parameters[key].default for key in STEP_SIZES}
        given = vars(self) | vars(self.settings)
        return [f"model.{key}" for key, value in plain.items() if given[key] != value]


def _says_what_it_provides(step: ServerCallback) -> bool:
    """A user's callback need not. It might provide anything, so the run itself must tell."""
    return type(step).__module__.startswith("fedgraph.") or "provides" in vars(type(step))
