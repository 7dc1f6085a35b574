"""The federated loop as a LightningModule: one epoch is one round."""

import signal
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer

from fedgraph import checkpoint as stored
from fedgraph.client import Client
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.site_data import SiteData
from fedgraph.errors import RunStopped, require
from fedgraph.losses.base import Loss
from fedgraph.messages import Tensors
from fedgraph.nn.embedding import Embedding, existing
from fedgraph.nn.encoders import Encoder
from fedgraph.seeding import seeded
from fedgraph.server.base import ServerCallback, ServerState, Settings
from fedgraph.server.coordinator import Server
from fedgraph.server.runtime import Runtime
from fedgraph.server.summary import Summary
from fedgraph.simulation import Simulation, gather
from fedgraph.site import Site

HALF_TYPES = {"32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


class Federation(LightningModule):
    """A federated clustering method: an encoder, its losses and the server's callbacks.

    Args:
        encoder: Turns a site's graph into embeddings.
        losses: The terms of each site's objective.
        server: The server's steps, in the order in which they run.
        optimizer: Each site's optimiser.
        local_steps: Optimiser steps at each site in a round.
        batch_size: Nodes in a step; null takes all of a site's nodes.
        num_clusters: The number of communities, if you know it.
        min_clusters: The fewest communities to consider.
        max_clusters: The most communities to consider.
        center_per_site: Remove each site's own mean from its features. Use it when sites share
            communities but measure features differently.
        min_group_size: The fewest nodes that an uploaded centroid or per-cluster sum may cover.
        participation: The share of the sites that train in each round.
        late_share: The chance that a site's update arrives a round late, to simulate slow sites.
        quorum: The share of the asked sites that must answer, or the run saves and stops.
        secure_aggregation: Let the server see only totals. A simulation checks that the method
            needs no more; a deployment also masks the uploads.
        log_uploads: Write a log of each site's uploads to uploads/SITE.jsonl in the run folder.
        seed: The seed of all draws in set-up and training.
    """

    _site_class = Site
    _needs_anchors = True

    def __init__(
        self,
        encoder: Encoder,
        losses: list[Loss],
        server: list[ServerCallback],
        optimizer: Callable[[Iterable], Optimizer],
        local_steps: int = 4,
        batch_size: int | None = 128,
        num_clusters: int | None = None,
        min_clusters: int = 2,
        max_clusters: int = 64,
        center_per_site: bool = False,
        min_group_size: int = 5,
        participation: float = 1.0,
        late_share: float = 0.0,
        quorum: float = 0.5,
        secure_aggregation: bool = False,
        log_uploads: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require(local_steps >= 0, "--model.local_steps must not be negative.")
        require(batch_size is None or batch_size > 0, "--model.batch_size must be at least 1.")
        settings = Settings(
            num_clusters=num_clusters,
            min_clusters=min_clusters,
            max_clusters=max_clusters,
            center_per_site=center_per_site,
            min_group_size=min_group_size,
            participation=participation,
            late_share=late_share,
            quorum=quorum,
            secure_aggregation=secure_aggregation,
            seed=seed,
        )
        callbacks = [*server, Summary(by_site=not secure_aggregation)]
        self.server = Server(callbacks, settings, [type(loss).__name__ for loss in losses])
        # Clients stay outside the module tree, or DDP would average different sites' gradients.
        self._client_parts = (encoder, losses, optimizer)
        self._client_steps = {"local_steps": local_steps, "batch_size": batch_size}
        self.log_uploads = log_uploads
        self.half_dtype: torch.dtype | None = None
        self.sites: list[Site] = []
        self.remote: Runtime | None = None
        self.config: dict[str, Any] = {}
        self.final: ServerState | None = None
        self._stop_asked = False
        self._frozen = ""

        # The only parameter. One step on it per round makes `global_step` count rounds.
        self.clock = nn.Parameter(torch.zeros(()))
        self.automatic_optimization = False

    @property
    def state(self) -> ServerState:
        """The final model once there is one, and until then the latest round's."""
        return self.final or self.server.state

    @property
    def anchors(self) -> Tensor:
        return existing(self.state.anchors)

    @property
    def data(self) -> FederatedGraphs:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def make_site(
        self, data: SiteData, device: torch.device, upload_log: Path | None = None
    ) -> Site:
        """A site that runs this method."""
        make_client = partial(self._make_client, device=device)
        min_group_size = self.server.settings.min_group_size
        arguments = (data, make_client, self.server.statistics, min_group_size, device, upload_log)
        return self._site_class(*arguments)

    def embed(self, site: Site) -> Embedding:
        """A site's nodes under the model in `state`."""
        site.receive(self.server.broadcast(site.name, self.state))
        return site.received

    def gather(self, work: Callable[[], list[Any]]) -> list[Any]:
        """Join the lists that `work` returns in each process."""
        return gather(work, self.trainer.strategy.root_device)

    def finish(self) -> ServerState:
        """The final model, which is made on the first call after training."""
        if self.final is None:
            self.final = self.server.finish()
        return self.final

    def setup(self, stage: str) -> None:
        precision, device = self.trainer.precision, self.trainer.strategy.root_device
        require(precision in HALF_TYPES, f"--trainer.precision must be {' or '.join(HALF_TYPES)}.")
        self.half_dtype = HALF_TYPES[precision]
        self.server.settings = replace(self.server.settings, hash_width=self.data.hash_width)
        if self.remote:
            self.server.connect(self.remote)
            return
        # Gathered, so that bad input in one process stops them all.
        self.gather(lambda: [len(self.data.load(self.global_rank, self.trainer.world_size))])
        uploads = Path(self.trainer.log_dir or ".", "uploads") if self.log_uploads else None
        self.sites = [
            self.make_site(data, device, uploads and uploads / f"{data.name}.jsonl")
            for data in self.data.sites
        ]
        self.server.connect(Simulation(self.sites, self.data.names, device))

    def on_fit_start(self) -> None:
        self.final = None
        if not self.server.state.history:
            self.server.set_up(self._starting_model)
        if self._needs_anchors:
            existing(self.state.anchors)  # Say so before the rounds, and not after them.

    def on_train_start(self) -> None:
        # Lightning's own handler issues a collective from inside the handler, which can hang.
        self._stop_asked = False
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_stop_asked", True))

    def training_step(self, batch: Any) -> None:
        if self.trainer.strategy.reduce_boolean_decision(self._stop_asked, all=False):
            raise RunStopped(f"Stopped by a signal after round {self.server.state.round}.")
        # Lightning autocasts the whole step; only the clients' local steps may be.
        with torch.autocast(self.device.type, enabled=False):
            self.server.run_round()
        self.manual_backward(self.clock * 0)
        self.optimizers().step()  # type: ignore[union-attr]
        self.log_dict(self.server.state.history[-1], logger=False, batch_size=1)

    def on_fit_end(self) -> None:
        self.finish()

    def test_step(self, batch: Any) -> None:
        self.predict_step(batch)

    def predict_step(self, batch: Any) -> dict[str, Tensor]:
        """The clusters of this process's sites."""
        with torch.autocast(self.device.type, enabled=False):
            self.gather(lambda: [len(self.embed(site).clusters) for site in self.sites])
        return {site.name: site.received.clusters for site in self.sites}

    def configure_optimizers(self) -> Optimizer:
        return torch.optim.SGD([self.clock], lr=0.0)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        def describe(site: Site) -> tuple[str, dict[str, Any]]:
            self.embed(site)  # A site that has sat out every round must know the schema too.
            client = site.export_state(self.server.state.weights)
            return site.name, {"fingerprint": site.fingerprint, "client": client}

        checkpoint[stored.KEY] = {
            "format": stored.FORMAT,
            "config": self.config,
            "frozen": self._frozen,
            "server": vars(self.server.state),
            "final": vars(self.final) if self.final else None,
            "sites": dict(self.gather(lambda: [describe(site) for site in self.sites])),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = stored.own_part(checkpoint)
        self.server.state = ServerState(**saved["server"])
        self.final = ServerState(**saved["final"]) if saved["final"] else None
        if saved.get("frozen"):
            self._starting_model(*self.server.model_sizes)
            require(
                self._frozen == saved["frozen"],
                "The encoder's frozen weights are not those that the checkpoint was made with.",
            )
        for site in self.sites:
            site.import_state(saved["sites"].get(site.name, {}).get("client"))
        if self.trainer.state.fn == "fit" and not self.remote:
            self._check_same_data(
                {name: site["fingerprint"] for name, site in saved["sites"].items()}
            )

    def _check_same_data(self, saved: dict[str, str]) -> None:
        def describe(site: Site) -> tuple[str, str]:
            site.receive(replace(site.broadcast, schema=self.state.schema))
            return site.name, site.fingerprint

        found = dict(self.gather(lambda: [describe(site) for site in self.sites]))
        changed = sorted(name for name in saved | found if saved.get(name) != found.get(name))
        require(
            not changed,
            f"The checkpoint comes from other data or another split: {', '.join(changed[:5])} "
            "differ. Resume with the same data, or use predict to assign new data.",
        )

    def _make_client(self, in_channels: int, num_clusters: int, device: torch.device) -> Client:
        # The same seed everywhere, so that parameters which stay private start alike too.
        with seeded(device, self.server.settings.seed, "weights"), torch.inference_mode(False):
            return Client(
                *self._client_parts,
                in_channels,
                num_clusters,
                **self._client_steps,  # type: ignore[arg-type]
                half_dtype=self.half_dtype,
                device=device,
            )

    def _starting_model(self, in_channels: int, num_clusters: int) -> tuple[Tensors, int]:
        client = self._make_client(in_channels, num_clusters, torch.device("cpu"))
        self._frozen = client.frozen_fingerprint()
        return client.weights(), client.encoder.width
