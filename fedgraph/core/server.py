"""The server: set-up, rounds and the finish, over any runtime."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace

import torch

from fedgraph.core.callback import ServerCallback
from fedgraph.core.client import Client
from fedgraph.core.loss_totals import LossTotals
from fedgraph.core.messages import Broadcast, Tensors, Totals, count_bytes
from fedgraph.core.runtime import Runtime, fault
from fedgraph.core.space import FeatureSpace
from fedgraph.core.state import ServerState, Settings
from fedgraph.core.statistic import Letters, Statistic, check_names
from fedgraph.data.account import listed
from fedgraph.data.schema import Schema
from fedgraph.errors import RunStopped, require, visible
from fedgraph.nn.embedding import require_anchors
from fedgraph.seeding import make_generator

log = logging.getLogger("fedgraph")

Requests = Mapping[Statistic, Tensors]


class Server:
    """Runs the callbacks, and is all that they see: `state`, `settings` and `exchange`.

    Args:
        callbacks: The method's server steps, in order.
        settings: The choices that hold for any method.
        loss_names: The names under which sites report their losses.
        make_client: Builds the sites' model, given the numbers of features and of clusters.
    """

    runtime: Runtime

    def __init__(
        self,
        callbacks: Sequence[ServerCallback],
        settings: Settings,
        loss_names: list[str],
        make_client: Callable[[int, int], Client] | None = None,
    ) -> None:
        self.callbacks, self.settings, self._make_client = callbacks, settings, make_client
        self.state = ServerState()
        self._losses = LossTotals(loss_names)
        self._each_round: list[Statistic] = [self._losses] if loss_names else []
        self._each_round += [statistic for step in callbacks for statistic in step.each_round]
        self._space_held: dict[str, FeatureSpace] = {}
        check_names(self.statistics)

    @property
    def statistics(self) -> list[Statistic]:
        """Everything that this server may ask of a site."""
        on_demand = [statistic for step in self.callbacks for statistic in step.on_demand]
        return [*self._each_round, *on_demand]

    @property
    def anchors(self) -> torch.Tensor:
        return require_anchors(self.state.anchors)

    @property
    def sites(self) -> list[str]:
        """The sites that upload."""
        return [name for name in self.runtime.site_names() if name not in self.state.too_small]

    @property
    def schema(self) -> Schema:
        """The agreed feature columns."""
        return Schema.from_json(self.state.schema)

    @property
    def model_sizes(self) -> tuple[int, int]:
        """The numbers of features and of clusters that the model is built for."""
        return self.state.space.width(self.schema.width), self.state.space.count

    def model(self, weights: Tensors | None = None) -> Client:
        """A new copy of the sites' model on the CPU, with the given weights or the shared ones."""
        require(self._make_client, "This server has no model. Make it with Method.make_server.")
        assert self._make_client
        model = self._make_client(*self.model_sizes)
        model.load_weights(self.state.weights if weights is None else weights)
        return model

    def connect(self, runtime: Runtime) -> None:
        self.runtime, self._space_held = runtime, {}

    def set_up(self, starting_model: Callable[[int, int], tuple[Tensors, int]]) -> None:
        """Settle the columns and the feature space, and start the weights and the anchors.

        Args:
            starting_model: Gives the first weights and the embedding width, for the numbers of
                features and of clusters.
        """
        self._start(starting_model)
        self._record({})

    def probe(
        self, callbacks: Sequence[ServerCallback], space: FeatureSpace | None = None
    ) -> ServerState:
        """Set other callbacks up on scratch state, and return it. Only warnings and costs remain.

        They add to `space`. There is no model yet, so it must end in a stage with a fixed encoder.
        """
        nested = copy(self)
        nested.callbacks = callbacks
        space = FeatureSpace() if space is None else space
        nested.state = replace(self.state, space=space, shared={}, memory={})
        nested._start(lambda width, _: ({}, nested.state.space.encoder().width))  # type: ignore[union-attr]
        self.state.take_costs(nested.state)
        return nested.state

    def run_round(self) -> None:
        """One round: broadcast, local training, gather, then the server callbacks."""
        self.state.round += 1
        for callback in self._active():
            callback.on_round_start(self)
        sites, late_sites = self._draw_participants()
        due = {s.name: s for s in self._each_round if s.runs_in(self.state.round)}
        requests: Requests = {statistic: {} for statistic in due.values()}
        replies = self._gather(sites, requests, train=True)
        totals = _combine(self._arrivals(replies, late_sites), requests)
        for callback in self._active():
            callback.on_round_end(self, totals)
        self._record(self._losses.means(totals))

    def finish(self) -> ServerState:
        """The final model, delivered to the sites. `state` stays as the last round left it."""
        resumable, self.state = self.state, deepcopy(self.state)
        self.state.space = resumable.space  # The same object, so that it is not sent again.
        try:
            for callback in self._active():
                callback.on_finish(self)
            self._gather(self.runtime.site_names(), {}, deliver=True)
            return self.state
        finally:
            self.state = resumable

    def exchange(self, statistic: Statistic, **request: torch.Tensor) -> Tensors:
        """Ask every site for a statistic now, and return the combined replies."""
        return self.exchange_all({statistic: request})[statistic.name]

    def exchange_all(self, requests: Requests) -> Totals:
        """Ask for several statistics in one exchange, and return the totals of each by name."""
        return _combine(self._gather(self.sites, requests), requests)

    def generator(self, purpose: str) -> torch.Generator:
        """A source of draws for this run, round and purpose."""
        return make_generator(self.settings.seed, self.state.round, purpose)

    def broadcast(self, site: str, state: ServerState | None = None) -> Broadcast:
        """The model as one site receives it."""
        state = state or self.state
        personal = state.site_shared.get(site)
        return Broadcast(
            round=state.round,
            seed=self.settings.seed,
            schema=state.schema,
            space=state.space,
            weights=state.site_weights.get(site, state.weights),
            width=state.width,
            anchors=state.anchors,
            shared=state.shared | personal if personal else state.shared,
        )

    def _active(self) -> Iterator[ServerCallback]:
        """The callbacks that apply. The first settles the columns, which decide for the rest."""
        for callback in self.callbacks:
            if not (callback.needs_features and self.state.schema) or self.schema.width:
                yield callback

    def _start(self, starting_model: Callable[[int, int], tuple[Tensors, int]]) -> None:
        for callback in self._active():
            callback.on_prepare(self)
        self.state.weights, self.state.width = starting_model(*self.model_sizes)
        for callback in self._active():
            callback.on_setup(self)

    def _gather(
        self, sites: list[str], requests: Requests, train: bool = False, deliver: bool = False
    ) -> dict[str, Totals]:
        """The usable replies, in the order of site names. Below the quorum, the run stops."""
        named = {statistic.name: request for statistic, request in requests.items()}
        broadcasts, kinds = {}, dict[tuple[str | None, bool], tuple[Broadcast, int]]()
        sent, letters = 0, any(isinstance(statistic, Letters) for statistic in requests)
        for site in sites:  # Most sites get the same message, which is made and measured once.
            holds_space = self._space_held.get(site) is self.state.space
            personal = site in self.state.site_weights or site in self.state.site_shared
            kind = (site if personal else None, holds_space)
            if kind not in kinds:
                space = None if holds_space else self.state.space
                message = replace(
                    self.broadcast(site),
                    space=space,
                    train=train,
                    deliver=deliver,
                    requests=named,
                    letters=letters,
                )
                kinds[kind] = message, count_bytes(message)
            broadcasts[site], size = kinds[kind]
            sent += size
        expected = {
            s.name: s.shapes(self.broadcast(""), request) for s, request in requests.items()
        }
        updates = {update.site: update for update in self.runtime.exchange(broadcasts, expected)}
        self.state.exchanges += 1
        self.state.bytes_down += sent
        self.state.bytes_up += sum(map(count_bytes, updates.values()))

        replies, faults = {}, []
        for site in sorted(sites):
            update = updates.get(site)
            if update and requests and not update.values and not update.error:
                self._note_too_small(site)
            elif problem := fault(update, expected):
                faults.append(self._leave_out(site, problem))
            elif update:
                replies[site], self._space_held[site] = update.values, self.state.space
        require(
            replies or faults,
            f"No site has the {self.settings.min_group_size} nodes that an upload must cover "
            "(--model.min_group_size). Use fewer clients, or lower that setting.",
        )
        asked = len(replies) + len(faults)
        if len(replies) < self.settings.quorum * asked:
            raise RunStopped(
                f"Only {len(replies)} of {asked} sites gave a usable answer, below the quorum of "
                f"{self.settings.quorum:.0%} (--model.quorum). {' '.join(faults[:3])}"
            )
        return replies

    def _draw_participants(self) -> tuple[list[str], list[str]]:
        """The sites that train this round, and those of them whose reply will be late."""
        generator = self.generator("participants")
        free = [site for site in self.sites if site not in self.state.late] or self.sites
        count = math.ceil(round(self.settings.participation * len(self.sites), 6))
        chosen = [free[index] for index in torch.randperm(len(free), generator=generator)[:count]]
        delayed = torch.rand(len(chosen), generator=generator) < self.settings.late_share
        return chosen, [site for site, late in zip(chosen, delayed, strict=True) if late]

    def _arrivals(self, replies: dict[str, Totals], late_sites: list[str]) -> dict[str, Totals]:
        """Hold back the late replies, and add last round's. A round waits for one fresh reply."""
        late = [site for site in late_sites if site in replies][: len(replies) - 1]
        usable = [statistic.name for statistic in self._each_round if statistic.usable_late]
        arrived = self.state.late | {site: replies[site] for site in replies if site not in late}
        self.state.late = {s: {k: replies[s][k] for k in usable if k in replies[s]} for s in late}
        return dict(sorted(arrived.items()))

    def _note_too_small(self, site: str) -> None:
        self.state.too_small.append(site)
        names = listed([f"'{name}'" for name in sorted(self.state.too_small)], 5)
        self.state.warnings["too small"] = (
            f"A site with fewer nodes than its min_group_size uploads nothing: {names}. Its nodes "
            "still get clusters."
        )

    def _leave_out(self, site: str, problem: str) -> str:
        self._space_held.pop(site, None)
        when = f"round {self.state.round}" if self.state.round else "set-up"
        message = f"Site '{site}' was left out of {when}: {problem}."
        log.warning(visible(message))
        self.state.warnings[f"left out: {site}"] = message
        return message

    def _record(self, losses: dict[str, float]) -> None:
        sent = {"bytes/up": self.state.bytes_up, "bytes/down": self.state.bytes_down}
        count = 0 if self.state.anchors is None else len(self.anchors)
        self.state.history.append({"anchors": count} | sent | losses)


def _combine(replies: dict[str, Totals], requests: Requests) -> Totals:
    totals = {}
    for statistic in requests:
        name = statistic.name
        totals[name] = statistic.combine({s: r[name] for s, r in replies.items() if name in r})
    return totals
