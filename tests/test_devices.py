from dataclasses import replace

import pytest
import scipy.sparse as sp
import torch
from lightning.pytorch.strategies import SingleDeviceStrategy

from fedgraph.losses import CommunityLoss
from fedgraph.run.collect import collect
from fedgraph.steps.anchors.lloyd import ClusterSums
from tests.helpers import ROOT, build, toy_sites, train
from tests.other_device import OTHER, OtherDevice, WrongDevice

METHODS = [*sorted(path.stem for path in (ROOT / "configs/methods").glob("*.yaml")), "paper/cora"]
METHODS.remove("private")  # It has no rounds, and a test of its own below.


def sparse_sites():
    sites = [
        replace(site, matrix=sp.csr_array(site.matrix.clip(min=0.5) - 0.5)) for site in toy_sites()
    ]
    sites[0].adjacency.data[:] = 2
    return sites[:2]


def on_the_other_device(config, sites, **model):
    federation = build(config, max_clusters=4, local_steps=1, **model)
    with OtherDevice() as mode:
        train(federation, sites, rounds=2, accelerator="cpu", strategy=SingleDeviceStrategy(OTHER))
        outcome = collect(federation)
        assert federation.sites[0].graph.device == OTHER and federation.anchors.is_cpu
    assert mode.moves > 10
    return outcome.summary


@pytest.mark.parametrize("config", METHODS)
def test_every_method_keeps_its_tensors_on_one_device(config):
    count = {} if config.startswith(("default", "paper")) else {"num_clusters": 3}
    summary = on_the_other_device(config, sparse_sites(), **count)
    assert not any("left out" in warning for warning in summary.warnings)


def test_the_private_method_does_too():
    federation = build("private", epsilon=500)
    with OtherDevice():
        train(
            federation, sparse_sites(), 0, accelerator="cpu", strategy=SingleDeviceStrategy(OTHER)
        )
        assert collect(federation).summary.scores["pooled/nmi"] > 0.4
        assert federation.sites[0].graph.device == OTHER and federation.anchors.is_cpu


def test_dense_features_and_a_probe_do_too():
    assert on_the_other_device("fedavg", toy_sites()[:2]).num_clusters == 3


@pytest.mark.parametrize(
    ("owner", "name", "fault", "words"),
    [
        (CommunityLoss, "forward", lambda _, b: (b.h * torch.ones(b.h.shape)).sum(), "two devices"),
        (ClusterSums, "compute", lambda _, site, __: site.received.h.numpy(), "numpy"),
        (ClusterSums, "compute", lambda _, site, __: site.received.h.cumsum(0), "deterministic"),
    ],
)
def test_a_planted_fault_is_caught(owner, name, fault, words, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(WrongDevice, match=words):
        on_the_other_device("default", toy_sites()[:2], batched=False)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("config", METHODS)
def test_every_method_gives_the_cpus_score_on_a_gpu(config, precision):
    def nmi(**flags):
        federation = train(build(config, max_clusters=4), toy_sites(), **flags)
        assert not any("left out" in key for key in federation.state.warnings)
        return collect(federation).summary.scores["pooled/nmi"]

    assert nmi(accelerator="cuda", precision=precision) == pytest.approx(
        nmi(accelerator="cpu"), abs=0.1
    )
