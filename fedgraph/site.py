"""One site: it holds a graph and a client, and answers the server's broadcasts."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fedgraph.client import Client
from fedgraph.data.features import build_graph
from fedgraph.data.graph import Graph, to_matrix
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData, fingerprint
from fedgraph.errors import require
from fedgraph.messages import Broadcast, Tensors, Update
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.encoders import Encoder, SpectralEncoder
from fedgraph.nn.kmeans import group_sums
from fedgraph.nn.space import fixed_count, prepare, scale_features
from fedgraph.seeding import make_generator, seeded
from fedgraph.statistic import Statistic


class Site:
    """The site's side of every exchange, the same in a simulation and in a deployment.

    A statistic reads `graph`, `received`, `trained`, `client`, `broadcast` and `generator`, and
    passes anything that it sums by cluster through `group_sums` or `large_enough`.

    Args:
        data: The site's data. Its labels are dropped.
        make_client: Builds the client, given the numbers of features and of clusters.
        statistics: All that the site is willing to compute.
        min_group_size: The fewest nodes that any upload may cover.
        device: Where to compute.
        upload_log: A file to which to append a line for every uploaded tensor.
    """

    def __init__(
        self,
        data: SiteData,
        make_client: Callable[[int, int], Client],
        statistics: Iterable[Statistic],
        min_group_size: int,
        device: torch.device | str = "cpu",
        upload_log: Path | None = None,
    ) -> None:
        self.name, self.num_nodes, self.data = data.name, data.num_nodes, data.without_labels()
        self.min_group_size, self.upload_log = min_group_size, upload_log
        self.device = torch.device(device)
        self.broadcast = Broadcast()
        self.space: Tensors = {}
        self.losses: Tensors = {}
        self.generator = torch.Generator()
        self._make_client = make_client
        self._statistics = {statistic.name: statistic for statistic in statistics}
        self._saved_client: dict[str, Any] | None = None
        self._received: Embedding | None = None

    def answer(self, broadcast: Broadcast) -> Update:
        """Train if asked to, and compute the requested statistics."""
        self.receive(broadcast)
        if self.num_nodes < self.min_group_size:
            return Update(self.name)
        unknown = sorted(broadcast.requests.keys() - self._statistics.keys())
        require(not unknown, f"Site '{self.name}' knows no statistic named {', '.join(unknown)}.")
        keys = (broadcast.seed, broadcast.round, self.name)
        self.generator = make_generator(*keys, broadcast.train)
        if broadcast.train:
            arguments = (self.graph, self.received, broadcast, self.generator)
            with seeded(self.device, *keys), torch.enable_grad():
                self.losses = self.client.fit_round(*arguments)
        values = {}
        with torch.no_grad():
            for name, request in broadcast.requests.items():
                reply = self._statistics[name].compute(self, self._placed(request))
                values[name] = {key: value.detach().cpu() for key, value in reply.items()}
        self._log_upload(values)
        return Update(self.name, values)

    def receive(self, broadcast: Broadcast) -> None:
        """Take on the broadcast's feature space, weights and anchors."""
        previous, self.broadcast = self.broadcast, broadcast
        if broadcast.space is not None and not _same(broadcast.space, self.space):
            self.space, self._received = broadcast.space, None
            self._forget("scaled", "graph")
        has_trained = previous.train and self.client.optimizer is not None
        if has_trained or not _same(broadcast.weights, previous.weights):
            self._received = None
        elif self._received and broadcast.anchors is not previous.anchors:
            self._received = self._embedding(self._received.h)
        self._forget("trained")
        if broadcast.weights:
            self.client.load_weights(broadcast.weights)

    @cached_property
    def raw(self) -> Graph:
        """The graph with its features as given."""
        return build_graph(self.data, Schema.from_json(self.broadcast.schema)).to(self.device)

    @cached_property
    def scaled(self) -> Graph:
        """The graph with scaled features, before any projection."""
        return scale_features(self.raw, self.space)

    @cached_property
    def graph(self) -> Graph:
        """The graph that the encoder receives."""
        return prepare(self.raw, self._placed(self.space))

    @cached_property
    def client(self) -> Client:
        client = self._make_client(self.graph.x.shape[1], fixed_count(self.space))
        if self._saved_client:
            client.import_state(self._saved_client)
        return client

    @property
    def encoder(self) -> Encoder:
        """The client's encoder or, in a space that asks for a probe, the untrained default one."""
        if "probe" not in self.space:
            return self.client.encoder
        probe = SpectralEncoder(int(self.space["probe"]))
        probe.build(self.graph.x.shape[1])
        return probe.to(self.device)

    @property
    def received(self) -> Embedding:
        """All nodes under the broadcast weights."""
        if self._received is None:
            self._received = self._embed()
        return self._received

    @cached_property
    def trained(self) -> Embedding:
        """All nodes under the site's own weights, after this round's local steps."""
        return self._embed()

    def large_enough(self, groups: Tensor, num_groups: int) -> Tensor:
        """A mask of the groups that have enough nodes to be uploaded."""
        return groups.bincount(minlength=num_groups) >= self.min_group_size

    def group_sums(self, values: Tensor, groups: Tensor, num_groups: int) -> tuple[Tensor, Tensor]:
        """Each group's sum of rows and its size. Both are zero for a group that is too small."""
        allowed = self.large_enough(groups, num_groups)
        sums = group_sums(values, groups, num_groups) * allowed.unsqueeze(1)
        return sums, groups.bincount(minlength=num_groups) * allowed

    def sample_nodes(self, count: int) -> Tensor:
        """All nodes or, of a larger site, a random `count` of them."""
        nodes = torch.arange(self.num_nodes)
        if count < len(nodes):
            nodes = torch.randperm(len(nodes), generator=self.generator)[:count]
        return nodes.to(self.device)

    def sample_edges(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge once or, of more, about `count` of them, weighted to stand for all."""
        stored = self.raw.adjacency.values().numel()
        entries = None
        if stored > 2 * count:
            entries = torch.randint(stored, (2 * count,), generator=self.generator).unique()
        sources, targets, weights = self.raw.edges(
            None if entries is None else entries.to(self.device)
        )
        once = sources < targets
        return sources[once], targets[once], weights[once] * (stored / max(len(weights), 1))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(to_matrix(self.raw.x), to_matrix(self.raw.adjacency))

    def export_state(self, shared_names: Iterable[str]) -> dict[str, Any] | None:
        """The part of the client's state that the server does not hold."""
        built = "client" in vars(self)
        return self.client.export_state(shared_names) if built else self._saved_client

    def import_state(self, state: dict[str, Any] | None) -> None:
        self._saved_client, self._received = state, None
        self._forget("client")

    @torch.no_grad()
    def _embed(self) -> Embedding:
        return self._embedding(self.encoder(self.graph))

    def _embedding(self, h: Tensor) -> Embedding:
        anchors = self.broadcast.anchors
        return Embedding(h, None if anchors is None else anchors.to(self.device))

    def _placed(self, tensors: Tensors) -> Tensors:
        return {key: value.to(self.device) for key, value in tensors.items()}

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    def _log_upload(self, values: dict[str, Tensors]) -> None:
        if self.upload_log is None:
            return
        self.upload_log.parent.mkdir(parents=True, exist_ok=True)
        with self.upload_log.open("a", encoding="utf-8") as log:
            for name, reply in values.items():
                for key, value in reply.items():
                    entry = {"round": self.broadcast.round, "name": f"{name}.{key}"}
                    size = {"shape": list(value.shape), "bytes": value.nbytes}
                    purpose = {"purpose": self._statistics[name].purpose}
                    print(json.dumps(entry | size | purpose), file=log)


def _same(first: Tensors, second: Tensors) -> bool:
    return first.keys() == second.keys() and all(
        first[key] is second[key] or torch.equal(first[key], second[key]) for key in first
    )
