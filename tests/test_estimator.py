from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from torch_geometric.data import Data

from fedgraph import FederatedClustering, FedGraphError
from fedgraph.data.npz import write_npz
from tests.helpers import clusters_of, command, fit, planted_sites, rows_of

# Named as the estimator names its sites, since a site's draws depend on its name.
*MEMBERS, OUTSIDER = (replace(s, name=f"site_{k}") for k, s in enumerate(planted_sites(4, 60, 3)))


def as_pyg(site):
    return Data(torch.tensor(site.matrix), torch.tensor(np.array(site.adjacency.nonzero())))


def as_networkx(site):
    graph = nx.from_scipy_sparse_array(site.adjacency)
    nx.set_node_attributes(graph, dict(enumerate(site.matrix)), "x")
    return graph


@pytest.mark.parametrize("convert", [as_pyg, as_networkx])
def test_it_is_the_same_loop_and_writes_nothing(convert):
    model = clone(FederatedClustering(rounds=2)).fit([convert(site) for site in MEMBERS])
    assert model.n_clusters_ == 3
    assert [own.tolist() for own in model.labels_] == clusters_of(fit(MEMBERS))
    predicted = np.concatenate([model.labels_[0], *model.predict([convert(OUTSIDER)])])
    assert adjusted_rand_score(np.concatenate([MEMBERS[0].labels, OUTSIDER.labels]), predicted) == 1
    assert np.linalg.norm(model.transform([convert(OUTSIDER)])[0], axis=1) == pytest.approx(1, 1e-5)
    assert not list(Path.cwd().iterdir())


def test_its_run_folder_serves_the_command_line():
    model = FederatedClustering(2, rounds=1, output_dir=".").fit([as_pyg(site) for site in MEMBERS])
    write_npz(Path("new.npz"), OUTSIDER)
    checkpoint = "lightning_logs/version_0/checkpoints/last.ckpt"
    run = command("predict", "--ckpt_path", checkpoint, "--data.source", "new.npz")
    clusters = [int(row["cluster"]) for row in rows_of(run / "assignments.csv")]
    assert clusters == model.predict([as_pyg(OUTSIDER)])[0].tolist() and model.n_clusters_ == 2


def test_a_bare_graph_is_refused():
    with pytest.raises(FedGraphError, match="Give a list"):
        FederatedClustering().fit(as_pyg(OUTSIDER))
