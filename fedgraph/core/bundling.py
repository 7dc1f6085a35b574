"""Keep a site's nodes in the same bundles for as long as its model stays the same."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from fedgraph.core.messages import Tensors
from fedgraph.core.prepared import PreparedGraph, are_equal
from fedgraph.nn.bundles import bundles_of

# A deployed site is built anew for each message, and keeps only its prepared graph.
_BUNDLES: WeakKeyDictionary[PreparedGraph, tuple[Tensors, Tensor]] = WeakKeyDictionary()


def kept_bundles(prepared: PreparedGraph, weights: Tensors, embed: Callable[[], Tensor]) -> Tensor:
    """Each node's bundle. They are made anew, from `embed`, only if the weights are new."""
    if prepared not in _BUNDLES or not are_equal(_BUNDLES[prepared][0], weights):
        order = prepared.raw.in_order(torch.arange(prepared.data.num_nodes))
        bundles = bundles_of(embed()[order], prepared.data.blur_below)
        _BUNDLES[prepared] = weights, bundles[order.argsort()]
    return _BUNDLES[prepared][1]
