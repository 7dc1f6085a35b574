"""The federated loop as a LightningModule: one epoch is one round."""

import logging
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import ConstantLR

from fedgraph.core.client import Client
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.core.runtime import Runtime
from fedgraph.core.shared import ClusterIds
from fedgraph.core.site import Site
from fedgraph.core.state import ServerState
from fedgraph.data.features import refuse_doubts
from fedgraph.data.module import FederatedGraphs
from fedgraph.data.site_data import SiteData
from fedgraph.errors import FedGraphError, require
from fedgraph.nn.embedding import Embedding, require_anchors
from fedgraph.privacy.settings import refuse_unusable, too_few_nodes
from fedgraph.run.checkpoint import KEY, Checkpoint, SavedSite, project_part
from fedgraph.run.config import Config
from fedgraph.run.method import Method, StepFlags
from fedgraph.run.neighbours import catch_up, remind
from fedgraph.run.signals import StopOnSignal
from fedgraph.run.simulation import Simulation, gather
from fedgraph.steps.bare.membership import KeptCommunities, to_recall

log = logging.getLogger("fedgraph")


class Federation(LightningModule):
    """A federated clustering method, for a Trainer to drive. It takes the arguments of `Method`."""

    _site_class = Site
    _needs_anchors = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        # Clients stay outside the module tree, or DDP would average different sites' gradients.
        self.method = Method(*args, **kwargs)
        self.server = self.method.make_server()
        self.step_flags = StepFlags()
        self.sites: list[Site] = []
        self.remote: Runtime | None = None
        self.config: Config = {}
        self.final: ServerState | None = None
        self.earlier: Checkpoint | None = None
        self._frozen = ""
        # The only parameter. One step on it per round makes `global_step` count rounds.
        self.clock = nn.Parameter(torch.zeros(()))

    @property
    def state(self) -> ServerState:
        """The final model once there is one, and until then the latest round's."""
        return self.final or self.server.state

    @property
    def anchors(self) -> Tensor:
        return require_anchors(self.state.anchors)

    @property
    def data(self) -> FederatedGraphs:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def make_site(
        self, data: SiteData, device: torch.device, upload_log: Path | None = None
    ) -> Site:
        """A site that runs this method."""
        return self.method.make_site(
            data, device, upload_log, self.step_flags, kind=self._site_class
        )

    def model_for(self, site: Site) -> Broadcast:
        """The model in `state`, as a site receives it."""
        return self.server.broadcast(site.name, self.state)

    def embed(self, site: Site) -> Embedding:
        """A site's nodes under the model in `state`."""
        return site.embed_privately(self.model_for(site))

    def gather(self, work: Callable[[], list[Any]]) -> list[Any]:
        """Join the lists that `work` returns in each process."""
        return gather(work, self.trainer.strategy.root_device)

    def finish(self) -> ServerState:
        """The final model, which is made on the first call after training."""
        if self.final is None:
            self._warn_of_lost_training()
            self.final = self.server.finish()
        return self.final

    def size_warning(self) -> str:
        """In a simulation, whether the sites are too small for the budget. It is not private."""
        if self.remote or not self.method.budget:
            return ""
        nodes = sum(self.gather(lambda: [site.num_nodes for site in self.sites]))
        return too_few_nodes(self.server, nodes, "there are")

    def checkpoint(self) -> Checkpoint:
        """The run as it stands. Under DDP, every process must call this."""
        state = self.server.state

        def saved(site: Site) -> tuple[str, str, dict[str, Any] | None, Tensor | None]:
            fingerprint, stage = self._fingerprint(site), state.space.find(KeptCommunities)
            members = to_recall(site, stage) if stage else None
            return site.name, fingerprint, site.snapshot(state.weights), members

        everyone = self.gather(lambda: [saved(site) for site in self.sites])
        sites = {name: SavedSite(*rest) for name, *rest in everyone}
        config = self._stored_config(self.trainer.max_epochs)
        return Checkpoint(config, self._frozen, state, self.final, sites)

    def setup(self, stage: str) -> None:
        trainer, device = self.trainer, self.trainer.strategy.root_device
        algorithm = trainer.gradient_clip_algorithm and trainer.gradient_clip_algorithm.value
        self.step_flags = StepFlags(trainer.precision, trainer.gradient_clip_val, algorithm)
        if stage == "fit":
            self.method.check_needs(trains=trainer.max_epochs != 0, clusters=self._needs_anchors)
            refuse_unusable(self._changed_flags() if self.method.budget else ())
        self.method.agreement.hash_width = self.data.hash_width
        if self.remote:
            self.server.connect(self.remote)
            return
        self.data.load(self.global_rank, self.gather)
        uploads = Path(trainer.log_dir or ".", "uploads") if self.method.log_uploads else None
        self.sites = [
            self.make_site(data, device, uploads and uploads / f"{data.name}.jsonl")
            for data in self.data.sites
        ]
        if self.earlier:
            remind(self.sites, self.earlier)
        self.server.connect(Simulation(self.sites, self.data.names, device))

    def configure_callbacks(self) -> Callback:
        return StopOnSignal()

    def configure_optimizers(self) -> Any:
        # It steps the clock only. The idle scheduler tells LearningRateMonitor what to call the
        # rate, which `_show_the_sites_rate` sets.
        clock = torch.optim.SGD([self.clock])
        theirs = self.method.optimizer([nn.Parameter(torch.zeros(1, 1))])
        clock.param_groups[0]["lr"] = theirs.param_groups[0]["lr"]
        idle = {"scheduler": ConstantLR(clock, 1.0), "name": f"lr-{type(theirs).__name__}"}
        return {"optimizer": clock, "lr_scheduler": idle}

    def on_fit_start(self) -> None:
        self.final = None
        if not self.server.state.history:
            if warning := self.size_warning():
                log.warning(f"Warning: {warning}")
            try:
                self.server.set_up(self._starting_model)
            except FedGraphError:
                if not self.method.budget:  # A site stops at its first doubt; name them all.
                    refuse_doubts(self.data.sites)
                raise
        if self._needs_anchors:
            require_anchors(self.state.anchors)  # Say so before the rounds, and not after them.
        self._show_the_sites_rate()
        self._stop_if_settled()

    def training_step(self, batch: Any) -> Tensor:
        # Lightning autocasts the whole step; only the clients' local steps may be.
        with torch.autocast(self.device.type, enabled=False):
            self.server.run_round()
        self.server.state.history[-1] |= self._logged_by_clients()
        self._show_the_sites_rate()
        self._stop_if_settled()
        self.log_dict(self.server.state.history[-1], logger=False, batch_size=1)
        return self.clock * 0

    def on_fit_end(self) -> None:
        self.finish()

    def test_step(self, batch: Any) -> None:
        self.predict_step(batch)

    def predict_step(self, batch: Any) -> dict[str, Tensor]:
        """The clusters of this process's sites."""
        with torch.autocast(self.device.type, enabled=False):
            self.gather(lambda: [len(self.embed(site).clusters) for site in self.sites])
            ids = ClusterIds.of_model(self.anchors, self.state.shared).ids.to(self.device)
            return {site.name: ids[self.embed(site).clusters] for site in self.sites}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = self.checkpoint().to_plain()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = Checkpoint.from_plain(project_part(checkpoint))
        # The clock's hold only a rate, and today's applies.
        checkpoint["optimizer_states"] = checkpoint["lr_schedulers"] = []
        self.server.state, self.final, self._frozen = saved.server, saved.final, saved.frozen
        if not self.remote:
            catch_up(self.server, saved, self.sites, self.gather)
        if self.trainer.state.fn == "fit":
            self._check_resumable(saved)
        sites = {site.name: site for site in self.sites}
        for warning in self.gather(lambda: saved.restore(self.method, sites)):
            self.state.warnings["private"] = warning

    def _stored_config(self, rounds: int | None) -> Config:
        # Only the flags that shape the model: the others belong to one machine, or to one command.
        flags = {key: value for key, value in vars(self.step_flags).items() if value is not None}
        trainer = {"max_epochs": rounds} | flags
        keys = ("seed_everything", "import_from", "model", "data")
        config = {key: self.config[key] for key in keys if key in self.config}
        return config and config | {"trainer": trainer}

    def _check_resumable(self, saved: Checkpoint) -> None:
        rounds, done = self.trainer.max_epochs, saved.server.round
        require(
            rounds in (None, -1) or done <= (rounds or 0),
            f"The checkpoint is at round {done}, past --trainer.max_epochs {rounds}.",
        )
        require(
            not saved.has_new_edits,
            "More rounds would find the clusters anew, and lose this run's edits. To keep them, "
            "give the checkpoint as --warm_start.",
        )
        advice = "Resume with the same data, or use predict to assign new data."
        self._check_same_data(saved, advice)

    def _check_same_data(self, saved: Checkpoint, advice: str) -> None:
        if self.remote:
            return
        found = dict(
            self.gather(lambda: [(site.name, self._fingerprint(site)) for site in self.sites])
        )
        stored = {name: site.fingerprint for name, site in saved.sites.items()}
        changed = sorted(name for name in stored | found if stored.get(name) != found.get(name))
        require(
            not changed,
            f"The checkpoint comes from other data or another split: {', '.join(changed[:5])} "
            f"differ. {advice}",
        )

    def _fingerprint(self, site: Site) -> str:
        if self.method.budget:  # A digest would tell whether a node is there.
            return ""
        return site.prepare(self.server.broadcast(site.name)).fingerprint

    def _changed_flags(self) -> list[str]:
        """The flags of the Trainer and the data that shape the model, and are not at rest."""
        flags, plain = vars(self.step_flags), vars(StepFlags())
        changed = {f"trainer.{key}": flags[key] != plain[key] for key in flags}
        changed["trainer.max_epochs above 0"] = self.trainer.max_epochs != 0
        changed["data.largest_component"] = self.data.largest_component
        return [flag for flag, is_changed in changed.items() if is_changed]

    def _logged_by_clients(self) -> dict[str, float]:
        """What clients gave `self.log` this round, as means over the nodes. It is not uploaded."""
        if self.remote or self.method.client is Client:
            return {}
        round = self.server.state.round
        trained = [site for site in self.sites if site.trained_in == round]
        rows = self.gather(
            lambda: [
                (name, fmean(values), site.num_nodes)
                for site in trained
                for name, values in site.client.logged.items()
            ]
        )
        means = {}
        for name, group in groupby(sorted(rows), key=itemgetter(0)):
            require(
                name not in self.server.state.history[-1],
                f"A client logs '{name}', which fedgraph logs too. Give it another name.",
            )
            _, values, nodes = zip(*group, strict=True)
            means[name] = fmean(values, nodes)
        return means

    def _starting_model(self, in_channels: int, num_clusters: int) -> tuple[Tensors, int]:
        client = self.method.make_client(in_channels, num_clusters)
        self._frozen = client.frozen_fingerprint()
        return client.weights(), client.encoder.width

    def _stop_if_settled(self) -> None:
        may_stop = self.method.stop_when_settled or not self.server.schema.width
        self.trainer.should_stop |= self.server.state.settled and may_stop

    def _show_the_sites_rate(self) -> None:
        """A client may choose its own rate, or change it."""
        for site in self.sites[:1]:
            site.prepare(self.model_for(site))
            if theirs := site.client.optimizer:
                self.trainer.optimizers[0].param_groups[0]["lr"] = theirs.param_groups[0]["lr"]

    def _warn_of_lost_training(self) -> None:
        state, method = self.server.state, self.method
        trained = state.round and method.local_steps and any(loss.weight for loss in method.losses)
        if trained and state.weights and not state.site_weights:
            start = self._starting_model(*self.server.model_sizes)[0]
            if all(torch.equal(start[name], value) for name, value in state.weights.items()):
                state.warnings["untrained"] = (
                    "The rounds left the shared weights as they started. Check the learning rate, "
                    "and that model.server has a step such as FedAvg."
                )
