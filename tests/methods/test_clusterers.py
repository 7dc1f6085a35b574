import pytest
import torch
from torch.testing import assert_close

from fedgraph.data.module import FederatedGraphs
from fedgraph.errors import FedGraphError
from fedgraph.methods.fedncn import Surrogates, mend, self_training_loss
from fedgraph.methods.kfed import farthest_first, local_centres
from fedgraph.run.config import read_config
from tests.helpers import ROOT, build, fit, planted_sites, randn, shared, toy_sites, train

METHODS = sorted(path.stem for path in (ROOT / "configs/methods").glob("*.yaml"))
METHODS.remove("private")  # Cora is too small for it.
SUPERVISED = [name for name in METHODS if "PseudoLabels" in str(read_config(name))]


def test_kfed_adds_the_farthest_centre_each_time():
    pool = torch.tensor([[0.0], [1.0], [10.0], [4.0], [9.0]])
    assert farthest_first(pool, pool[:1], 3).flatten().tolist() == [0, 10, 4]


def test_kfeds_local_centres_are_the_means_of_separated_groups():
    points = 5 * randn(3, 6, seed=1).repeat(20, 1) + 0.1 * randn(60, 6)
    centres = local_centres(points, 3, torch.Generator().manual_seed(0))
    assert torch.cdist(points.view(20, 3, 6).mean(0), centres).amin(1).max() < 1e-4


def test_a_method_takes_the_given_count_or_else_the_defaults_estimate():
    sites = planted_sites(3, 150, 5, features=40, noise=1.5)
    estimated, given = fit(sites, 0, "kfed").summary, fit(sites, 0, "kfed", num_clusters=4).summary
    assert estimated.evidence == fit(sites, 0, "default-0.1").summary.evidence
    assert (estimated.evidence["chosen"], estimated.count_source) == (5, "default's estimate")
    assert (given.num_clusters, given.count_source) == (4, "given")


def test_fedncns_upload_reveals_feature_rows_so_a_site_can_refuse_it():
    site = train(build("fedncn", num_clusters=3), toy_sites(), rounds=0).sites[0]
    upload = Surrogates(share=0.05).compute(site, {})
    recovered = upload["noise"] @ upload["map"]
    assert (recovered[:, None] - site.graph.x).norm(dim=2).amin(1).max() < 1e-4
    with pytest.raises(FedGraphError, match="reveals single feature rows"):
        fit(toy_sites(), 0, "fedncn", min_group_size=5)


def test_mending_links_a_group_only_to_its_best_match_at_the_other_site():
    groups = torch.arange(4).repeat_interleave(3)
    x = torch.tensor([[1, 0.3], [0.3, 1], [0.3, 1], [1, 0.3]])[groups] + 0.01 * randn(12, 2)
    adjacency = mend(x, groups // 2, groups).adjacency.to_dense()
    linked = {(int(groups[u]), int(groups[v])) for u, v in adjacency.nonzero() if u < v}
    assert (
        {(0, 0), (1, 1), (2, 2), (3, 3)}
        < linked
        <= {(0, 0), (1, 1), (2, 2), (3, 3), (0, 3), (1, 2)}
    )


def test_self_training_loss_matches_a_loop():
    h, centres = randn(7, 3), randn(2, 3, seed=1)
    q = torch.tensor([[1 / (1 + (row - c).square().sum()) for c in centres] for row in h])
    q, expected = q / q.sum(1, keepdim=True), 0
    for row in q:
        p = row**2 / q.sum(0) / (row**2 / q.sum(0)).sum()
        expected += (p * (p / row).log()).sum() / 7
    assert_close(self_training_loss(h, centres), expected)


@pytest.mark.processes
@pytest.mark.parametrize(
    "method",
    [name for name in METHODS if not name.startswith("default") and name not in SUPERVISED],
)
def test_each_method_finds_more_than_noise_on_cora_in_five_rounds(method):
    sites = FederatedGraphs(str(shared("graphs/cora.npz"))).load()
    nmi = fit(sites, 5, method, max_clusters=10).summary.scores["pooled/nmi"]
    print(method, nmi)
    assert nmi > 0.08  # Random clusters score 0.005.


@pytest.mark.processes
@pytest.mark.parametrize("method", SUPERVISED)
def test_each_supervised_method_clusters_cora_with_no_labels(method):
    sites = FederatedGraphs(str(shared("graphs/cora.npz"))).load()
    rounds = read_config(method)["trainer"]["max_epochs"]
    assert fit(sites, rounds, method).summary.scores["per_client/nmi"] > 0.2
