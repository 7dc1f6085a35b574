"""Random walks over a sparse adjacency."""

import torch
from torch import Tensor

from fedgraph.data.graph import Graph


def random_walks(
    graph: Graph, nodes: Tensor, num_walks: int, length: int, generator: torch.Generator
) -> Tensor:
    """The nodes visited from each start, shape (len(nodes), num_walks * length).

    A step takes an edge in proportion to its weight. A walk from an isolated node stays there.
    """
    return follow(graph, nodes, draw_walks(graph, nodes, num_walks, length, generator))


def draw_walks(
    graph: Graph, nodes: Tensor, num_walks: int, length: int, generator: torch.Generator
) -> Tensor:
    """A uniform draw for each step of each walk, shape (length, len(nodes), num_walks)."""
    draws = torch.rand(length, len(nodes), num_walks, generator=generator, dtype=torch.float64)
    # A batch of all nodes is in the order of the rows, which must not matter.
    return draws[:, graph.ranks.cpu()] if len(nodes) == graph.num_nodes else draws


def follow(graph: Graph, nodes: Tensor, draws: Tensor) -> Tensor:
    """The `random_walks` that the given draws stand for."""
    current, visited = nodes.unsqueeze(1).expand(draws.shape[1:]), []
    for draw in draws.to(nodes.device):
        current = _step(graph, current, draw)
        visited.append(current)
    return torch.stack(visited, dim=2).flatten(1)


def sample_outside(excluded: Tensor, num_nodes: int, generator: torch.Generator) -> Tensor:
    """For each row, as many uniform draws from the nodes that the row does not list.

    A row that lists every node has none to draw from, and gets -1.
    """
    ordered = excluded.sort(dim=1).values
    repeats = torch.nn.functional.pad(ordered.diff(dim=1) == 0, (1, 0))
    available = num_nodes - (~repeats).sum(1, keepdim=True)
    uniform = torch.rand(excluded.shape, generator=generator, dtype=torch.float64)
    draws = (uniform.to(excluded.device) * available).long()
    # Turn a rank among the allowed nodes into a node, by stepping over each excluded one.
    for skipped in ordered.masked_fill(repeats, num_nodes).T:
        draws += draws >= skipped.unsqueeze(1)
    return draws.masked_fill(available == 0, -1)


def _step(graph: Graph, nodes: Tensor, draw: Tensor) -> Tensor:
    offsets, neighbours = graph.adjacency.crow_indices(), graph.neighbours[0]
    if not len(neighbours):
        return nodes
    first, end = offsets.take(nodes).long(), offsets[1:].take(nodes).long()
    running = graph.cumulative_weight
    if running is None:
        entries = first + (draw * (end - first)).long()
    else:
        position = running[first].lerp(running[end], draw)
        entries = (torch.searchsorted(running, position, right=True) - 1).clamp(min=first)
    return torch.where(end > first, neighbours.take(entries.minimum(end - 1)), nodes)
