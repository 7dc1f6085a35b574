import pickle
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
from fedgraph.data.readers.npz import write_npz
from fedgraph.losses import Loss, NodeLoss
from tests.helpers import QUICK, clusters_of, command, fit, planted_sites, rows_of, toy_sites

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


def test_named_sites_and_a_folder_give_the_commands_result(toy_folder):
    rows = rows_of(command("fit", "--data.source", toy_folder, *QUICK) / "assignments.csv")
    model = FederatedClustering(rounds=2, config={"model": {"max_clusters": 8}})
    for sites in (toy_folder, {site.name: as_pyg(site) for site in toy_sites()[::-1]}):
        found = model.fit(sites).labels_
        assert [c for name in sorted(found) for c in found[name]] == [
            int(r["cluster"]) for r in rows
        ]
        assert model.predict(sites)["site1"].tolist() == found["site1"].tolist()
    assert pickle.loads(pickle.dumps(model)).n_clusters_ == 3


def test_loss_objects_train_and_their_checkpoint_loads():
    class Local(Loss):
        def forward(self, batch):
            return batch.h.mean()

    graphs = [as_pyg(site) for site in MEMBERS]
    for version, losses in enumerate([[NodeLoss(temperature=2.0)], [NodeLoss(), Local(0.1)]]):
        model = clone(FederatedClustering(3, rounds=1, losses=losses, output_dir=".")).fit(graphs)
        logged = [key for key in model.summary_["history"][-1] if key.startswith("loss/")]
        assert logged == [f"loss/{type(loss).__name__}" for loss in losses]
        path = f"lightning_logs/version_{version}/checkpoints/last.ckpt"
        loaded = FederatedClustering.load(path, losses if version else None)
        assert np.array_equal(loaded.transform(graphs), model.transform(graphs))
        assert loaded.config["model"]["losses"][0]["init_args"]["temperature"] == 2 - version


def test_trainer_keys_are_applied_or_refused():
    def embeddings(**trainer):
        model = FederatedClustering(3, rounds=1, config={"trainer": trainer})
        return model.fit([as_pyg(OUTSIDER)]).transform([as_pyg(OUTSIDER)])

    assert not np.array_equal(embeddings(precision="bf16-mixed"), embeddings())
    for trainer in ({"precision": "nonsense"}, {"nonsense": 1}, {"devices": 2}):
        with pytest.raises(FedGraphError, match=r"nonsense|several devices"):
            embeddings(**trainer)
