"""One site: it holds a graph and a client, and answers the server's broadcasts."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.func import functional_call

from fedgraph.core.bundling import kept_bundles
from fedgraph.core.client import Client, LocalRound
from fedgraph.core.messages import Broadcast, Tensors, Totals, Update
from fedgraph.core.prepared import EDGE_FATES, PreparedGraph, are_equal
from fedgraph.core.space import FeatureSpace
from fedgraph.core.statistic import Letters, Statistic
from fedgraph.core.upload_log import log_upload
from fedgraph.data.columns.text import Embedded
from fedgraph.data.graph import Graph
from fedgraph.data.logs.blur import blurred_events, without_far_amounts
from fedgraph.data.names import value_key
from fedgraph.data.site_data import SiteData
from fedgraph.errors import refuse_unless, require
from fedgraph.nn.bundles import bundle_means
from fedgraph.nn.embedding import Embedding
from fedgraph.nn.encoders import Encoder
from fedgraph.nn.kmeans import group_sums
from fedgraph.nn.levels import Tree
from fedgraph.seeding import make_generator, seeded

# Runs several sites' local steps at once. For each, it gives the means of the losses, or None if
# that site must take its steps alone.
JointSteps = Callable[[Sequence[LocalRound]], list[Tensors | None]]


class Guard(Protocol):
    """What checks each broadcast that a site receives, and makes each of its uploads."""

    def admit(self, site: "Site", broadcast: Broadcast) -> None:
        """Refuse a broadcast that the site must not answer."""

    def release(self, site: "Site", statistic: Statistic, request: Tensors) -> Tensors:
        """The reply that may leave the site."""

    def warnings(self, site: "Site") -> list[str]:
        """For the site alone to read."""


@dataclass(frozen=True, eq=False)
class _Embedded:
    """The latest result of `Site.embed`, with all that it depends on."""

    prepared: PreparedGraph
    model: Broadcast
    client_version: int
    nodes: Embedding


class Site:
    """The site's side of every exchange, the same in a simulation and in a deployment.

    A statistic reads `graph`, `received`, `trained`, `client`, `broadcast` and `generator`, and
    passes anything that it sums by cluster through `group_sums` or `large_enough`.

    A site that protects its nodes shows a statistic nothing about one of them: `data` and the
    graphs have only numbers that several nodes share, and `received` and `trained` have the nodes
    in bundles. Its own results come from `prepare_privately` and `embed_privately`.

    Args:
        data: The site's data. Its labels are dropped.
        make_client: Builds the client, given the numbers of features and of clusters.
        statistics: All that the site is willing to compute.
        min_group_size: The fewest nodes that any upload may cover.
        device: Where to compute.
        upload_log: A file to which to append a line for every uploaded tensor.

    Attributes:
        shares_words: Whether the site gives a server that asks the words of its clusters.
        tells_neighbours: Whether it tells other sites the anchors of the nodes that link to them.
        trained_in: The last round in which the site took local steps.
        guard: If set, it takes the place of the minimum group size and of withholding rare words.
        joint_steps: A faster way to take the local steps, where the method has one.
        recall: Gives what the site kept of an earlier run under a name, if it did.
        inbox: This exchange's letters by sender, and then by statistic. The runtime sets it.
    """

    shares_words = False
    tells_neighbours = True
    trained_in = 0
    guard: Guard | None = None
    joint_steps: JointSteps | None = None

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
        Embedded.device = str(self.device)
        self.losses: Tensors = {}
        self.inbox: Mapping[str, Totals] = {}
        self.generator = torch.Generator()
        self._make_client = make_client
        self._statistics = {statistic.name: statistic for statistic in statistics}
        self._client_version = 0
        self._embedded: _Embedded | None = None
        self.recall: Callable[[str], Tensor | None] = lambda name: None
        self._whole = PreparedGraph(self.data, self.device)
        self.prepared = self._last_prepared = self._whole
        self.restore(None)
        self.receive(Broadcast())

    def tighten(
        self,
        min_group_size: int = 1,
        withhold_rare_words: bool = False,
        protect_nodes: bool = False,
    ) -> None:
        """Take on these limits where they are stricter. Call it before the first broadcast."""
        self.min_group_size = max(self.min_group_size, min_group_size)
        least, events = self.min_group_size, self._whole.data.events
        data = replace(self.data, far_below=least)
        if withhold_rare_words or data.withhold_below:
            data = replace(data, withhold_below=least)
        if (protect_nodes or data.blur_below) and least > 1:
            data = replace(data, blur_below=least, events=events and blurred_events(events, least))
        elif events:
            data = replace(data, events=without_far_amounts(events, least))
        if not self.guard:
            self.data = data
            self.prepared = self._last_prepared = PreparedGraph(data, self.device, heard=self.heard)

    def answer(self, broadcast: Broadcast) -> Update:
        """Train if asked to, and compute the requested statistics."""
        return self.answer_together({self: broadcast})[0]

    @staticmethod
    def answer_together(asked: Mapping["Site", Broadcast]) -> list[Update]:
        """Each site's `answer`, up to rounding. Together they train faster."""
        uploading = [site for site, broadcast in asked.items() if site._begin(broadcast)]
        training = [site for site in uploading if site.broadcast.train]
        losses: Sequence[Tensors | None] = [None] * len(training)
        if training and (joint_steps := training[0].joint_steps):
            losses = joint_steps([site._local_round() for site in training])
        for site, means in zip(training, losses, strict=True):
            site.losses = site._fit_alone() if means is None else means
            site.trained_in = site.broadcast.round
            site._client_version += 1
        values = {site: site._compute() for site in uploading}
        for site in training:  # Or the next model's embeddings would lie beside these.
            site._unbundled.cache_clear()
            site._received.cache_clear()
        return [Update(site.name, values.get(site, {})) for site in asked]

    def receive(self, broadcast: Broadcast) -> None:
        """Take on the broadcast's feature space, weights and anchors."""
        self.broadcast = broadcast
        self.prepared = self.prepare(broadcast)
        if broadcast.weights:
            self.client.load_weights(broadcast.weights)
        self._unbundled = cache(partial(self.embed, broadcast))
        self._received = cache(lambda: self._bundled(self._unbundled()))
        self._trained = cache(
            lambda: self._bundled(self._assign(self._encode(self.prepared, {}), broadcast))
        )

    def prepare(self, model: Broadcast) -> PreparedGraph:
        """The site's graph in a model's feature space."""
        space = self.prepared.space if model.space is None else model.space
        self._last_prepared = self._last_prepared.under(model.schema, space)
        return self._last_prepared

    def embed(self, model: Broadcast) -> Embedding:
        """All nodes under a model. It changes nothing that the site trains or answers with."""
        prepared, last = self.prepare(model), self._embedded
        if (
            last is None
            or (last.prepared, last.client_version) != (prepared, self._client_version)
            or not are_equal(last.model.weights, model.weights)
        ):
            nodes = self._assign(self._encode(prepared, model.weights), model)
        elif last.model.anchors is not model.anchors:
            nodes = self._assign(last.nodes.h, model)
        else:
            return last.nodes
        self._embedded = _Embedded(prepared, model, self._client_version, nodes)
        return nodes

    def prepare_privately(self, model: Broadcast) -> PreparedGraph:
        """`prepare` on the data as it is, for the site's own results. Upload no value of it."""
        shown = self.prepare(model)
        if not (self.data.withhold_below or self.data.blur_below or shown.far):
            return shown
        self._whole = self._whole.under(model.schema, shown.space, shown)
        return self._whole

    def embed_privately(self, model: Broadcast) -> Embedding:
        """`embed` on that graph."""
        if (whole := self.prepare_privately(model)) is self.prepare(model):
            return self.embed(model)
        return self._assign(self._encode(whole, model.weights), model)

    def embed_anew(self, model: Broadcast) -> Embedding:
        """`received` under another run's model, which has its own columns and feature space."""
        other = Site(self.data, self._make_client, (), self.min_group_size, self.device)
        other.heard.update(self.heard)
        return self._bundled(other.embed(model))

    def snapshot(self, shared_names: Iterable[str]) -> dict[str, Any] | None:
        """The part of the client's state that the server does not hold, as plain data."""
        return self._client.export_state(shared_names) if self._client else self._snapshot

    def restore(
        self, snapshot: dict[str, Any] | None, prepared: PreparedGraph | None = None
    ) -> None:
        """Go on from a `snapshot` and, if it was kept, from the graph that was prepared then."""
        self._snapshot = snapshot
        self._client: Client | None = None
        self._client_version += 1
        if prepared:
            self.prepared = self._last_prepared = prepared
            self._whole = replace(self._whole, heard=prepared.heard)

    @torch.no_grad()
    def write_letters(self, broadcast: Broadcast, receivers: Collection[str]) -> dict[str, Totals]:
        """What the requested `Letters` send, by receiver, and then by statistic."""
        refuse_unless(not self.guard, "A private job sends no letters.")
        letters: dict[str, Totals] = {}
        addresses = {spell(name): name for spell in (value_key, str) for name in receivers}
        for name, request in broadcast.requests.items() if self._begin(broadcast) else ():
            if isinstance(statistic := self._statistics[name], Letters):
                placed = {key: value.to(self.device) for key, value in request.items()}
                for address, letter in statistic.write(self, placed).items():
                    if to := addresses.get(address):
                        copy = {key: value.to("cpu", copy=True) for key, value in letter.items()}
                        letters.setdefault(to, {})[name] = copy
                        self._log_upload({name: copy}, to=to)
        return letters

    def hear_edges(self, fates: Tensor) -> None:
        """Learn what becomes of each edge to another site. The graphs are built anew."""
        self.heard[EDGE_FATES] = fates
        self._whole = replace(self._whole)
        self.prepared = self._last_prepared = replace(self.prepared)

    @property
    def heard(self) -> Tensors:
        """What other sites have told this one, by subject."""
        return self.prepared.heard

    @property
    def space(self) -> FeatureSpace:
        return self.prepared.space

    @property
    def given(self) -> Graph:
        return self.prepared.given

    @property
    def raw(self) -> Graph:
        return self.prepared.raw

    @property
    def scaled(self) -> Graph:
        return self.prepared.scaled

    @property
    def graph(self) -> Graph:
        return self._graph_of(self.prepared)

    @property
    def fingerprint(self) -> str:
        return self.prepared.fingerprint

    @property
    def client(self) -> Client:
        if self._client is None:
            prepared = self._last_prepared
            self._client = self._make_client(prepared.graph.x.shape[1], prepared.space.count)
            if self._snapshot:
                self._client.import_state(self._snapshot)
        return self._client

    @property
    def encoder(self) -> Encoder:
        """The client's encoder or, before there is a model, the feature space's fixed one."""
        fixed = self.space.encoder()
        return self.client.encoder if fixed is None else fixed.to(self.device)

    @property
    def received(self) -> Embedding:
        """All nodes under the broadcast weights."""
        return self._received()

    @property
    def unbundled(self) -> Embedding:
        """`received` with each node in its own place. Upload no sum over groups chosen by it."""
        return self._unbundled()

    @property
    def trained(self) -> Embedding:
        """All nodes under the site's own weights, after this round's local steps."""
        return self._trained()

    def large_enough(self, groups: Tensor, num_groups: int) -> Tensor:
        """A mask of the groups that have enough nodes to be uploaded."""
        return groups.bincount(minlength=num_groups) >= self.min_group_size

    def group_sums(
        self, values: Tensor, groups: Tensor, num_groups: int, weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each group's sum of rows and its size. Both are zero for a group that is too small."""
        sizes = groups.bincount(minlength=num_groups)
        allowed = sizes >= self.min_group_size
        if weights is not None:
            values, sizes = values * weights.unsqueeze(1), group_sums(weights, groups, num_groups)
        return group_sums(values, groups, num_groups) * allowed.unsqueeze(1), sizes * allowed

    def sample_nodes(self, count: int) -> Tensor:
        """All nodes or, of a larger site, a random `count` of them."""
        positions = torch.arange(self.num_nodes)
        if count < len(positions):
            positions = torch.randperm(len(positions), generator=self.generator)[:count]
        return self.raw.in_order(positions)

    def sample_edges(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge once or, of more, `count` of them, weighted to stand for all."""
        return self.graph.sample_edges(count, self.generator)

    def _begin(self, broadcast: Broadcast) -> bool:
        """Receive a broadcast, and tell whether the site is large enough to upload."""
        if self.guard:
            self.guard.admit(self, broadcast)
        self.receive(broadcast)
        if self.num_nodes < self.min_group_size and not self.guard:  # Silence would tell its size.
            return False
        unknown = sorted(broadcast.requests.keys() - self._statistics.keys())
        require(not unknown, f"Site '{self.name}' knows no statistic named {', '.join(unknown)}.")
        # Not by the site's name, since names set the order of the sites.
        keys = (broadcast.round, self.num_nodes, broadcast.train)
        self.generator = make_generator(broadcast.seed, *keys)
        return True

    def _local_round(self) -> LocalRound:
        return LocalRound(self.client, self.graph, self.unbundled, self.broadcast, self.generator)

    def _fit_alone(self) -> Tensors:
        client, *arguments = self._local_round()
        keys = (self.broadcast.seed, self.broadcast.round, self.num_nodes)
        with seeded(self.device, *keys), torch.enable_grad():
            return client.fit_round(*arguments)  # type: ignore[arg-type]

    @torch.no_grad()
    def _compute(self) -> Totals:
        values = {}
        for name, request in self.broadcast.requests.items():
            placed = {key: value.to(self.device) for key, value in request.items()}
            statistic, guard = self._statistics[name], self.guard
            reply = (
                guard.release(self, statistic, placed) if guard else statistic.compute(self, placed)
            )
            values[name] = {key: value.detach().cpu() for key, value in reply.items()}
        self._log_upload(values)
        return values

    @torch.no_grad()
    def _encode(self, prepared: PreparedGraph, weights: Tensors) -> Tensor:
        if (fixed := prepared.space.encoder()) is not None:
            return fixed.to(self.device)(prepared.graph)
        return functional_call(
            self.client, self.client.fitting(weights), (self._graph_of(prepared),)
        )

    @torch.no_grad()
    def _bundled(self, nodes: Embedding) -> Embedding:
        """Each node at the mean of its bundle, so that no anchors can tell it from the others."""
        if not self.data.blur_below:
            return nodes
        # Sums over two sets of bundles could differ by a node. So one set serves all the rounds,
        # whose weights change little from one to the next, and one the trained model.
        trained = self.broadcast.round > 0 and not self.broadcast.train
        weights = self.broadcast.weights if trained else {}
        embed = (lambda: self.unbundled.h) if weights else self._starting_embedding
        return nodes.moved_to(bundle_means(nodes.h, kept_bundles(self.prepared, weights, embed)))

    def _starting_embedding(self) -> Tensor:
        start: torch.nn.Module | None = self.space.encoder()
        if start is None:
            start = self._make_client(self.prepared.graph.x.shape[1], self.space.count)
        return start.to(self.device)(self.graph)

    def _graph_of(self, prepared: PreparedGraph) -> Graph:
        """The graph that the client receives, both to train on and to embed."""
        return prepared.graph

    def _assign(self, h: Tensor, model: Broadcast) -> Embedding:
        anchors = None if model.anchors is None else model.anchors.to(self.device)
        return Embedding(h, anchors, Tree.of(model.anchors, model.shared, self.device))

    def _log_upload(self, values: Totals, **address: str) -> None:
        if self.upload_log:
            log_upload(self.upload_log, self.broadcast.round, values, self._statistics, **address)
