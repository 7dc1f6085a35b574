"""Merge and divide the clusters of a tree. Every other node keeps its cluster."""

import torch
from torch import Tensor

from fedgraph.nn.borders import Borders
from fedgraph.nn.kmeans import group_means, nearest
from fedgraph.nn.levels import Tree


def flat_tree(anchors: Tensor) -> Tree:
    """The tree of a model that has no hierarchy."""
    clusters = torch.arange(len(anchors))
    return Tree(anchors, anchors, clusters, clusters.unsqueeze(1), torch.tensor(False))


def merged(tree: Tree, heirs: Tensor, sizes: Tensor) -> Tree:
    """Each cluster k becomes part of `heirs[k]`, and joins it at the coarser levels too."""
    positions, main = heirs.unique(return_inverse=True)[1], _main_column(tree)
    coarse = tree.paths.new_zeros(len(heirs), main)
    coarse[tree.parents] = tree.paths[:, :main]
    parents = positions[tree.parents]
    return Tree(
        group_means(tree.anchors, sizes, positions),
        tree.leaves,
        parents,
        _paths(coarse[heirs[tree.parents]], parents, tree.paths[:, main + 1 :]),
        tree.assigns,
        _borders(tree).renumbered(positions),
    )


def divided(tree: Tree, cluster: int, centres: Tensor) -> Tree:
    """The first of the centres takes the cluster's position, and the others follow the last."""
    count, main = len(tree.anchors), _main_column(tree)
    parts = torch.tensor([cluster, *range(count, count + len(centres) - 1)])
    anchors = torch.cat([tree.anchors, centres[1:]])
    anchors[cluster] = centres[0]

    inside, parents = tree.parents == cluster, tree.parents.clone()
    parents[inside] = parts[nearest(tree.leaves[inside], centres)[0]]
    bare = ~torch.isin(parts, parents)
    parents = torch.cat([parents, parts[bare]])
    paths = torch.cat([tree.paths, tree.paths[inside][:1].repeat(int(bare.sum()), 1)])
    return Tree(
        anchors,
        torch.cat([tree.leaves, centres[bare]]),
        parents,
        _paths(paths[:, :main], parents, paths[:, main + 1 :]),
        tree.assigns,
        _borders(tree).divided(cluster, centres, parts),
    )


def _borders(tree: Tree) -> Borders:
    return tree.borders or Borders.nearest_of(tree.anchors, torch.arange(len(tree.anchors)))


def _main_column(tree: Tree) -> int:
    return int((tree.paths == tree.parents.unsqueeze(1)).all(0).long().argmax())


def _paths(coarser: Tensor, parents: Tensor, finer: Tensor) -> Tensor:
    """Nested levels around the clusters, without one that has become the same as the next."""
    within = finer * len(parents) + parents.unsqueeze(1)
    others = [level.unique(return_inverse=True)[1] for level in (*coarser.T, *within.T)]
    by_count = {int(level.max()): level for level in others if level.any()}
    by_count[int(parents.max())] = parents
    return torch.stack([by_count[count] for count in sorted(by_count)], dim=1)
