"""Sites find out which of their edges to each other both of them list."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedgraph.core.callback import ServerCallback
from fedgraph.core.messages import Broadcast, Tensors, json_to_tensor, tensor_to_json
from fedgraph.core.prepared import EDGE_FATES, WEIGHT_UNIT
from fedgraph.core.server import Server
from fedgraph.core.site import Site
from fedgraph.core.state import Record
from fedgraph.core.statistic import Letters, Shapes
from fedgraph.data.blur import blurred_values
from fedgraph.data.inventory import Gather
from fedgraph.data.names import value_key
from fedgraph.data.remote import FATES, ONE_END, OUTSIDE, UNANSWERED, USED, RemoteEdges
from fedgraph.steps.between.telling import by_site_key

# What a site has heard: the fate that each of its edges has unless the other site lists it too.
WILLING = "willing"


class Willingness(Letters):
    """The edges' number and weight. Each other site is told that this one allows edges to it."""

    any_scale = True

    def write(self, site: Site, request: Tensors) -> dict[str, Tensors]:
        named = site.data.remote.sites if site.data.remote else ()
        others = {*_members(request), *named} - {value_key(site.name)}
        return {name: {} for name in others if site.tells_neighbours}

    def compute(self, site: Site, request: Tensors) -> Tensors:
        if remote := site.data.remote:
            members = _members(request)
            willing = by_site_key(self.read(site)) if site.tells_neighbours else ()
            fates = [
                ONE_END if name in willing else UNANSWERED if name in members else OUTSIDE
                for name in remote.sites
            ]
            site.heard[WILLING] = torch.tensor(fates, dtype=torch.int8)
        return {"weights": _total_weight(site)}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"weights": (2,)}


def _members(request: Tensors) -> set[str]:
    return set(map(value_key, tensor_to_json(request["sites"])))


def _total_weight(site: Site) -> Tensor:
    """So that an edge weighs the same at both its ends, sites that share any agree on a unit."""
    if not (site.data.remote and site.tells_neighbours):
        return torch.zeros(2).double()
    weights = np.concatenate([site.data.adjacency.data, site.data.remote.weights.data])
    weights = blurred_values(weights, 2 * site.data.blur_below)
    return torch.tensor([weights.sum(dtype=np.float64), len(weights)])


class SharedEdges(Letters):
    """How many edges to other sites are used. Each such site is sent hashes of those to it."""

    def write(self, site: Site, request: Tensors) -> dict[str, Tensors]:
        listed = _listed(site).items()
        return {name: {"hashes": torch.from_numpy(np.sort(keys))} for name, keys in listed}

    def compute(self, site: Site, request: Tensors) -> Tensors:
        counts = [0] * len(FATES)
        if (remote := site.data.remote) and WILLING in site.heard:
            fates = site.heard[WILLING].numpy()[remote.homes][remote.weights.indices]
            letters = by_site_key(self.read(site))
            for name, keys in _listed(site).items():
                theirs = letters.get(name, {}).get("hashes", torch.zeros(0)).flatten().numpy()
                fates[remote.by_site[name][_among(keys, theirs)]] = USED
            site.heard[WEIGHT_UNIT] = request["unit"].cpu()
            site.hear_edges(torch.from_numpy(fates))
            counts = np.bincount(fates, minlength=len(FATES)).tolist()
        return {"edges": torch.tensor(counts) * site.tells_neighbours}

    def shapes(self, broadcast: Broadcast, request: Tensors) -> Shapes:
        return {"edges": (len(FATES),)}


def _listed(site: Site) -> dict[str, np.ndarray]:
    """The keys of the edges to each site that allows them."""
    if not ((remote := site.data.remote) and site.tells_neighbours and WILLING in site.heard):
        return {}
    fates = dict(zip(remote.sites, site.heard[WILLING].tolist(), strict=True))
    keys = remote.edge_keys(site.name).view(np.int64)
    return {name: keys[edges] for name, edges in remote.by_site.items() if fates[name] == ONE_END}


def _among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """A mask of the keys that are in a sorted list. Mostly, both sites list the same."""
    if np.array_equal(np.sort(keys), ordered):
        return np.ones(len(keys), bool)
    return np.isin(keys, ordered)


@dataclass(frozen=True)
class EdgesBetween(Record):
    """How many edges between sites had each fate.

    Attributes:
        used: Both sites list them.
        one_end: Only one does.
        unanswered: One of the two sites declined, was too small, or was lost.
        outside: They name a site that is not in the federation.
    """

    key = "between"

    used: int
    one_end: int
    unanswered: int
    outside: int

    def describe(self) -> str:
        unused = {
            "are listed at one end only": self.one_end,
            "join a site that did not answer or lacks tell_neighbours": self.unanswered,
            "lead outside the federation": self.outside,
        }
        rest = ", ".join(f"{count:,} {why}" for why, count in unused.items() if count)
        return f"Edges between sites: {self.used:,} are used." + f" Not used: {rest}." * bool(rest)


def meet(server: Server) -> EdgesBetween:
    """Have the sites compare their edges to each other, in two exchanges."""
    sites = json_to_tensor(server.runtime.site_names())
    weight, count = server.exchange(Willingness(), sites=sites)["weights"]
    totals = server.exchange(SharedEdges(), unit=(weight / count.clamp(min=1)).float())
    used, *others = totals["edges"].round().long().tolist()
    return EdgesBetween(used // 2, *others)


def edges_between(sites: Sequence[Site], gather: Gather) -> dict[str, int] | None:
    """The fields of `EdgesBetween` for the sites at hand, if they have such edges."""
    linked = [(site, remote) for site in sites if (remote := site.data.remote)]
    at_hand = set(gather(lambda: [value_key(site.name) for site, _ in linked]))

    def counts(site: Site, remote: RemoteEdges) -> list[float]:
        fates = site.heard.get(EDGE_FATES, torch.full((remote.weights.nnz,), UNANSWERED)).numpy()
        twice = np.array([name in at_hand for name in remote.sites])[remote.homes]
        shares = np.where(twice[remote.weights.indices] & (fates != ONE_END), 0.5, 1)
        return np.bincount(fates, shares, len(FATES)).tolist()

    totals = np.sum(gather(lambda: [counts(*pair) for pair in linked]), 0)
    return dict(zip(FATES, map(round, totals.tolist()), strict=True)) if at_hand else None


def are_linked(server: Server) -> bool:
    """Whether the run uses any edges between sites."""
    found = EdgesBetween.read(server.state)
    return bool(found and found.used)


class BetweenSites(ServerCallback):
    """Let the later steps use the edges between sites. It costs no exchange if there are none."""

    on_demand = (Willingness(), SharedEdges())
    needs_features = False

    def on_prepare(self, server: Server) -> None:
        if server.schema.remote_edges:
            meet(server).write(server.state)
