"""The local steps of many sites as one computation, for the default's encoders and losses.

`Client.fit_round` is the reference: this makes the same draws, and takes the same steps. A site is
padded to a shape that depends on it alone, and is stacked only with sites of that shape. The other
sites of its process change its result only by rounding, since a library may multiply a stack of
matrices in another order than one matrix.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import pad

from fedgraph.core.client import MAX_FLOAT16_TRIES, OVERFLOW, Client, LocalRound, loss_names
from fedgraph.core.messages import Broadcast, Tensors
from fedgraph.data.graph import SMOOTHED, Graph
from fedgraph.errors import FedGraphError
from fedgraph.losses.community import CommunityLoss, community_terms
from fedgraph.losses.negatives import MEAN, SECOND_MOMENT, log_mean_similarity
from fedgraph.losses.node import NodeLoss, node_terms
from fedgraph.losses.topology import TopologyLoss, topology_terms
from fedgraph.nn.encoders import MixingEncoder, SpectralEncoder
from fedgraph.nn.walks import draw_walks, follow

# Batches and tables are padded to multiples of these, so that sites of like size share a stack.
BATCH_MULTIPLE, TABLE_MULTIPLE = 32, 64
# The rows that a stack reads in one step, which bounds its memory.
STACK_ROWS = {"cpu": 2**15, "cuda": 2**19}
FIRST_SCALE = 2.0**12


def can_stack(client: Client, graph: Graph, broadcast: Broadcast) -> bool:
    """Whether `fit_together` does all that this client's `fit_round` would. No subclass counts."""
    kinds = [type(loss) for loss in client.terms]
    if not (client.local_steps and type(client.optimizer) is torch.optim.SGD):
        return False
    settings, *others = client.optimizer.param_groups
    return (
        type(client) is Client
        and type(client.encoder) in (SpectralEncoder, MixingEncoder)
        and len(kinds) == len({CommunityLoss, NodeLoss, TopologyLoss}.intersection(kinds))
        and not (others or settings["momentum"] or settings["weight_decay"] or settings["maximize"])
        and not client.clip
        and SMOOTHED in graph.channels
        and graph.x.layout == torch.strided
        and (kinds == [CommunityLoss] or {MEAN, SECOND_MOMENT} <= broadcast.shared.keys())
    )


def fit_together(rounds: Sequence[LocalRound]) -> list[Tensors | None]:
    """Run the local steps of sites of one method, and return each one's means of the losses.

    A site whose steps cannot be stacked gets None, and is left as it was.
    """
    plans = [
        _Plan.draw(local) if can_stack(local.client, local.graph, local.broadcast) else None
        for local in rounds
    ]
    alike: dict[tuple[int, ...], list[_Plan]] = defaultdict(list)
    for plan in filter(None, plans):
        alike[plan.table_rows, *plan.visited.shape].append(plan)
    means: dict[_Plan, Tensors] = {}
    for group in alike.values():
        rows = group[0].visited[0].numel()
        size = max(STACK_ROWS[group[0].visited.device.type] // rows, 1)
        for start in range(0, len(group), size):
            stack = group[start : start + size]
            means.update(zip(stack, _fit_stack(stack), strict=True))
    return [means[plan] if plan else None for plan in plans]


@dataclass(frozen=True, eq=False)
class _Plan:
    """All of one site's draws for a round.

    Attributes:
        site: The site's round.
        visited: For each step, the batch and then the r nodes on each one's walks. Shape
            (steps, 1 + r, b), padded with node 0.
        shares: Each node's share of a step's mean, shape (b,); 0 for padding.
        table_rows: If a step visits more nodes than the site has, it is cheaper to embed them all:
            then their number after padding, and otherwise 0.
    """

    site: LocalRound
    visited: Tensor
    shares: Tensor
    table_rows: int

    @classmethod
    def draw(cls, site: LocalRound) -> "_Plan":
        client, graph, generator = site.client, site.graph, site.generator
        walker = next((loss for loss in client.terms if isinstance(loss, TopologyLoss)), None)
        batches, draws = [], []
        for _ in range(client.local_steps):
            batches.append(client.draw_nodes(graph, generator))
            if walker is not None:
                sizes = (walker.num_walks, walker.walk_length)
                draws.append(draw_walks(graph, batches[-1], *sizes, generator))
        nodes, size = torch.cat(batches), len(batches[0])
        visited = nodes.unsqueeze(1)
        if draws:
            walks = follow(graph.extended, nodes, torch.cat(draws, dim=1))
            visited = torch.cat([visited, walks], dim=1)
        padding = (0, -size % BATCH_MULTIPLE)
        visited = pad(visited.view(len(batches), size, -1).mT, padding)
        shares = pad(torch.full((size,), 1 / size, device=graph.device), padding)
        rows = graph.extended.num_nodes + -graph.extended.num_nodes % TABLE_MULTIPLE
        return cls(site, visited, shares, rows if rows < visited[0].numel() else 0)


@torch.enable_grad()
def _fit_stack(plans: list[_Plan]) -> list[Tensors]:
    clients, device = [plan.site.client for plan in plans], plans[0].visited.device
    losses, half = clients[0].terms, clients[0].half_dtype
    parameters = [client.encoder.get_parameter("weight") for client in clients]
    weights = torch.stack([*parameters]).detach().requires_grad_()
    rates = [client.optimizer.param_groups[0]["lr"] for client in clients if client.optimizer]
    step_sizes = torch.tensor(rates, device=device).view(-1, 1, 1)
    loss_weights = torch.tensor([loss.weight for loss in losses], device=device).unsqueeze(1)
    stack = _Stack(plans)

    totals = torch.zeros(len(plans), len(losses), device=device)
    for step in range(clients[0].local_steps):
        with torch.autocast(device.type, half, enabled=half is not None):
            terms = stack.terms(step, weights)
        gradient = _gradient(terms, weights, loss_weights * stack.shares, half == torch.float16)
        with torch.no_grad():
            weights -= step_sizes * gradient
            totals += (terms * stack.shares).sum(2)
    with torch.no_grad():
        for parameter, trained in zip(parameters, weights, strict=True):
            parameter.copy_(trained)
    names, means = loss_names(losses), (totals / clients[0].local_steps).cpu()
    return [dict(zip(names, values, strict=True)) for values in means]


def _gradient(terms: Tensor, weights: Tensor, factors: Tensor, scaled: bool) -> Tensor:
    """The gradient of each site's weighted terms. In float16, each site has a scale of its own."""
    if not scaled:
        return torch.autograd.grad(terms, weights, factors)[0]
    scales = torch.full((len(weights), 1, 1), FIRST_SCALE, device=weights.device)
    for _ in range(MAX_FLOAT16_TRIES):
        gradient = torch.autograd.grad(terms, weights, factors * scales, retain_graph=True)[0]
        overflows = terms.isfinite().all((1, 2)) & ~gradient.isfinite().all((1, 2))
        if not overflows.any():
            return gradient / scales
        scales[overflows] /= 2
    raise FedGraphError(OVERFLOW)


class _Stack:
    """What the losses read in a round, for S sites of one shape."""

    def __init__(self, plans: list[_Plan]) -> None:
        self.sites, self.table_rows = [plan.site for plan in plans], plans[0].table_rows
        self.losses, self.device = self.sites[0].client.terms, plans[0].visited.device
        self.visited = torch.stack([plan.visited for plan in plans], dim=1)
        self.shares = torch.stack([plan.shares for plan in plans]).unsqueeze(1)
        self.filtered = [site.graph.extended.channels[SMOOTHED] for site in self.sites]
        self.shared = {
            key: torch.stack([site.broadcast.shared[key] for site in self.sites]).to(self.device)
            for key in {MEAN, SECOND_MOMENT} & self.sites[0].broadcast.shared.keys()
        }
        if self.table_rows:
            self.table = self.filtered[0].new_zeros(
                len(plans), self.table_rows, self.filtered[0].shape[1]
            )
            for rows, filtered in zip(self.table, self.filtered, strict=True):
                rows[: len(filtered)] = filtered
        for loss in self.losses:
            if isinstance(loss, CommunityLoss):
                received = [site.received for site in self.sites]
                self.anchors = torch.stack([nodes.anchors for nodes in received])
                self.clusters = self._of_batches([nodes.clusters for nodes in received])
                self.confident = self._of_batches(
                    [nodes.confident(loss.share) for nodes in received]
                )

    def terms(self, step: int, weights: Tensor) -> Tensor:
        """Each loss of each node in the step's batches, shape (S, losses, b)."""
        visited = self.visited[step]
        embed_filtered = self._filtered_view(weights)
        h = embed_filtered(visited[:, 0])
        log_d_h = cache(lambda temperature: self._log_d(h, temperature))
        terms = []
        for loss in self.losses:
            if isinstance(loss, CommunityLoss):
                targets = (self.anchors, self.clusters[step], self.confident[step])
                terms.append(community_terms(h, *targets, loss.temperature))
            elif isinstance(loss, NodeLoss):
                z = _embed(_rows([site.graph.x for site in self.sites], visited[:, 0]), weights)
                log_ds = (self._log_d(z, loss.temperature), log_d_h(loss.temperature))
                terms.append(node_terms(z, h, *log_ds, loss.temperature))
            else:
                assert isinstance(loss, TopologyLoss)
                positives, log_d = embed_filtered(visited[:, 1:]), log_d_h(loss.temperature)
                terms.append(topology_terms(h, positives, log_d, loss.temperature))
        return torch.stack(terms, dim=1).float()

    def _filtered_view(self, weights: Tensor) -> Callable[[Tensor], Tensor]:
        """A function from each site's nodes, shape (S, ...), to their embeddings."""
        if not self.table_rows:
            return lambda nodes: _embed(_rows(self.filtered, nodes.flatten(1)), weights).view(
                *nodes.shape, -1
            )
        everyone = _embed(self.table, weights).flatten(0, 1)
        starts = self.table_rows * torch.arange(len(weights), device=self.device).unsqueeze(1)
        return lambda nodes: everyone.index_select(0, (nodes.flatten(1) + starts).flatten()).view(
            *nodes.shape, -1
        )

    def _log_d(self, u: Tensor, temperature: float) -> Tensor:
        mean, second_moment = self.shared[MEAN].unsqueeze(1), self.shared[SECOND_MOMENT]
        return log_mean_similarity(u, mean, second_moment, temperature)

    def _of_batches(self, values: list[Tensor]) -> Tensor:
        """From each site's value for each node, those of the batches, shape (steps, S, b)."""
        batches = self.visited[:, :, 0].unbind(1)
        return torch.stack([value.take(b) for value, b in zip(values, batches, strict=True)], dim=1)


def _rows(matrices: list[Tensor], nodes: Tensor) -> Tensor:
    """Each site's given rows of its matrix, shape (S, rows, F)."""
    found = matrices[0].new_empty(*nodes.shape, matrices[0].shape[1])
    for matrix, rows, out in zip(matrices, nodes, found, strict=True):
        torch.index_select(matrix, 0, rows, out=out)
    return found


def _embed(rows: Tensor, weights: Tensor) -> Tensor:
    """As `SpectralEncoder`. This form of `normalize` has the cheaper gradient."""
    product = torch.bmm(rows, weights).float()
    return product * (product * product).sum(-1, keepdim=True).clamp(min=1e-24).rsqrt()
