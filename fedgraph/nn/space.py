"""Put a site's features into the federation's feature space.

A space is a dictionary of tensors that server callbacks fill in during set-up:

    columns, shift, scale, standardised   from FeatureScaling
    basis, filter, means                  from SpectralStart
    per_site                              whether each site centres by its own means
    count                                 the number of clusters, if fixed before the model
    probe                                 embed by this many leading directions, with no model
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedgraph.data.graph import Graph, Matrix, to_matrix, to_tensor
from fedgraph.messages import Tensors
from fedgraph.nn.filter import low_pass
from fedgraph.nn.sparse import matmul


def scaled_width(space: Tensors, num_features: int) -> int:
    """The number of features that scaling keeps."""
    return len(space["columns"]) if "columns" in space else num_features


def space_width(space: Tensors, num_features: int) -> int:
    """The number of features that the encoder receives."""
    return space["basis"].shape[1] if "basis" in space else scaled_width(space, num_features)


def fixed_count(space: Tensors) -> int:
    """The number of clusters that the model is built for, or 0 if the count is still open."""
    return int(space.get("count", 0))


def scale_features(graph: Graph, space: Tensors) -> Graph:
    """Select, shift and scale the columns, then give each row length 1. Sparse stays sparse."""
    if "columns" not in space:
        return graph
    x = to_matrix(graph.x)
    columns, shift, scale = (space[key].cpu().numpy() for key in ("columns", "shift", "scale"))
    count = int(space["standardised"])  # These columns come first.
    dense = x[:, columns[:count]]
    dense = dense if isinstance(dense, np.ndarray) else dense.toarray()
    dense -= dense.mean(0, dtype=np.float64) if space["per_site"] else shift[:count]
    dense *= scale[:count]
    scaled: Matrix = dense
    if count < len(columns):
        sparse = sp.csr_array(x[:, columns[count:]])
        roots = np.sign(sparse.data) * np.sqrt(np.abs(sparse.data))
        sparse.data = roots * scale[count:][sparse.indices]
        scaled = sp.hstack([sp.csr_array(dense), sparse], format="csr")
    return replace(graph, x=_unit_rows(to_tensor(scaled)).to(graph.device))


def project_views(graph: Graph, basis: Tensor, filter_settings: Tensor, per_site: bool) -> Graph:
    """Both views of the scaled features in the given basis, with rows of length 1."""
    alpha, depth = filter_settings.tolist()
    projected = matmul(graph.x, basis)
    if per_site:
        projected -= projected.mean(0)
    smoothed = low_pass(graph, projected, alpha, int(depth))
    return replace(graph, x=_unit_rows(projected), smoothed=_unit_rows(smoothed))


def prepare(graph: Graph, space: Tensors) -> Graph:
    """The graph that the encoder receives."""
    graph = scale_features(graph, space)
    if "basis" not in space:
        return graph
    graph = project_views(graph, space["basis"], space["filter"], bool(space["per_site"]))
    assert graph.smoothed is not None
    for view, mean in zip((graph.x, graph.smoothed), space["means"], strict=True):
        view -= view.mean(0) if space["per_site"] else mean
    return graph


def _unit_rows(x: Tensor) -> Tensor:
    if not x.is_sparse_csr:
        return normalize(x, out=x)
    rows = torch.repeat_interleave(x.crow_indices().diff().long())
    lengths = torch.zeros(x.shape[0]).index_add_(0, rows, x.values().square()).sqrt()
    x.values().div_(lengths.clamp(min=1e-12)[rows])
    return x
