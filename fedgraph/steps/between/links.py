"""The edges to other sites, for the steps that count edges. Each site counts half of one."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fedgraph.core.site import Site
from fedgraph.data.graph import UNKNOWN, Graph, to_matrix
from fedgraph.data.inventory import Gather
from fedgraph.data.names import value_key
from fedgraph.nn.sparse import link_table


def sample_edges(site: Site, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """`Site.sample_edges` with the edges to other sites. Its nodes are those of `extended`."""
    within, border = site.sample_edges(count), site.graph.border
    if not border or border.nearest is None:
        return within
    edges = border.to_groups(border.nearest, site.graph.extended.num_nodes)
    nodes = site.sample_nodes(max(2 * count * site.num_nodes // edges.values().numel(), 1))
    rows = sp.coo_array(to_matrix(edges)[nodes.cpu().numpy()])
    rows.eliminate_zeros()
    places, anchors, weights = (
        torch.from_numpy(part).to(site.device) for part in (rows.row, rows.col, rows.data)
    )
    across = nodes[places], anchors.long(), weights * (site.num_nodes / len(nodes) / 2)
    sources, targets, weights = map(torch.cat, zip(within, across, strict=True))
    return sources, targets, weights


def remote_links(graph: Graph, groups: Tensor, theirs: Tensor | None, count: int) -> Tensor:
    """The weight from each of the site's groups to each of the remote nodes', in float64.

    Shape (count, count + 1). The last column is for the remote nodes whose group is unknown.
    """
    if not graph.border or theirs is None:
        return torch.zeros(count, count + 1, dtype=torch.float64, device=graph.device)
    theirs = theirs.to(graph.device).long()
    ends = theirs.where(theirs != UNKNOWN, count)
    return link_table(groups.to(graph.device), graph.border.adjacency, count + 1, ends)[:-1]


def at_remote_ends(
    sites: Sequence[Site], groups: Sequence[Tensor], gather: Gather
) -> list[Tensor | None]:
    """For each site of a simulation, its remote nodes' groups. That is no message of a method."""
    linked = {value_key(site.name): site.prepared.remote for site in sites if site.prepared.remote}

    def write() -> list[tuple[str, list[str], list[int], Tensor]]:
        # One tensor for each sender: with a hundred sites, one for each pair would take longer.
        sent = []
        for site, found in zip(sites, groups, strict=True):
            if remote := site.prepared.remote:
                told = [route.told for route in remote.routes.values()]
                joined = torch.from_numpy(found.cpu().numpy().take(np.concatenate(told)))
                sent.append((value_key(site.name), [*remote.routes], [*map(len, told)], joined))
        return sent

    heard = {name: np.full(len(remote.ids), UNKNOWN) for name, remote in linked.items()}
    for sender, receivers, lengths, joined in gather(write):
        told = joined.numpy()
        for receiver, length, end in zip(receivers, lengths, accumulate(lengths), strict=True):
            if receiver in linked and (route := linked[receiver].routes.get(sender)):
                heard[receiver][route.heard] = told[end - length : end]
    names = (value_key(site.name) for site in sites)
    return [torch.from_numpy(heard[name]) if name in heard else None for name in names]
