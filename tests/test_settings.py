"""A setting is applied or refused, and a run records only what it did."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fedgraph import Client, FedGraphError, Graph, Statistic
from fedgraph.losses import NodeLoss
from fedgraph.nn import Encoder, SpectralEncoder
from fedgraph.run.build import resolve, resolve_flags
from fedgraph.run.checkpoint import read_checkpoint
from fedgraph.run.config import read_config, stack
from fedgraph.server import ServerCallback
from tests.helpers import (
    FEDGRAPH,
    QUICK,
    ROOT,
    build,
    command,
    fit,
    planted_sites,
    randn,
    refusal,
    rows_of,
    small_graph,
    summary_of,
    toy_sites,
    train,
    warned,
    write_sites,
)

CHECKPOINT = "checkpoints/last.ckpt"
FIRST = "default-0.1"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("fedgraph.run.callbacks.results.write_report", lambda *_: None)


@pytest.fixture(scope="module")
def saved(toy_folder, tmp_path_factory):
    root = tmp_path_factory.mktemp("saved")
    command(
        "fit", "-c", FIRST, "--data.source", toy_folder, *QUICK, "--trainer.default_root_dir", root
    )
    return root / "lightning_logs/version_0" / CHECKPOINT


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def weights_of(run):
    return read_checkpoint(run / CHECKPOINT)["final"]["weights"]["encoder.weight"]


def steps(*names):
    return [{"class_path": f"fedgraph.server.{name}"} for name in names]


@pytest.mark.parametrize("name", ["fit", "test", "predict"])
@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--model.num_clusters=2", "--model.num_clusters is None in the checkpoint"),
        ("--model.center_per_site=true", "--model.center_per_site is False"),
        ("--data.hash_width=8", "--data.hash_width is 16384"),
        ("--model.server+=AnchorStart", "AnchorStart in --model.server differs"),
        ("--config=kfed", "start a new fit"),
    ],
)
def test_what_set_up_has_settled_cannot_change(saved, name, flag, words):
    assert words in refusal(name, "--ckpt_path", saved, flag)
    assert not list(Path().glob("lightning_logs/*"))


def test_a_resume_refuses_what_its_state_does_not_fit(saved):
    resume = ("fit", "--ckpt_path", saved)
    assert "--model.optimizer is torch.optim.SGD" in refusal(*resume, "--model.optimizer=Adam")
    assert "is at round 2" in refusal(*resume, "--trainer.max_epochs=1")
    decoder = "--model.losses+=fedgraph.methods.networks.ReconstructionLoss"
    assert "has no losses.3.decoder.weight" in refusal(*resume, decoder)


def test_a_resume_applies_what_can_change(saved):
    resume = ("fit", "--ckpt_path", saved, "--trainer.max_epochs=3")
    changes = ["--model.optimizer.lr=0.01", "--model.local_steps=1", "--model.losses.weight=9"]
    plain = weights_of(command(*resume))
    assert all(not torch.equal(weights_of(command(*resume, flag)), plain) for flag in changes)


def test_predict_names_the_training_flags_and_records_the_checkpoints(saved, capsys):
    run = command(
        "predict", "--ckpt_path", saved, "--model.local_steps=9", "--trainer.max_epochs=7"
    )
    assert "--model.local_steps is not used" in capsys.readouterr().out
    assert (config_of(run)["model"]["local_steps"], config_of(run)["trainer"]["max_epochs"]) == (
        4,
        2,
    )


@pytest.mark.parametrize(
    "flag", ["precision=bf16-mixed", "precision=16-mixed", "gradient_clip_val=0.01"]
)
def test_a_flag_of_the_local_steps_applies_and_survives_a_resume(flag, toy_folder, saved):
    flags = ("fit", "-c", FIRST, "--data.source", toy_folder, *QUICK, f"--trainer.{flag}")
    unbroken, half = command(*flags), command(*flags, "--trainer.max_epochs=1")
    resumed = command("fit", "--ckpt_path", half / CHECKPOINT, "--trainer.max_epochs=2")
    assert torch.equal(weights_of(resumed), weights_of(unbroken))
    assert not torch.equal(weights_of(unbroken), weights_of(saved.parents[1]))
    key, value = flag.split("=")
    assert str(config_of(resumed)["trainer"][key]) == value


def test_clipping_bounds_each_local_step():
    federation = build(FIRST, num_clusters=3, local_steps=1)
    train(federation, toy_sites()[:1], rounds=1, gradient_clip_val=0.01)
    moved = federation.state.weights["encoder.weight"] - torch.eye(9)
    assert float(moved.norm()) == pytest.approx(0.25 * 0.01, rel=0.01)


def test_float16_skips_no_step():
    federation = build("paper/cora", local_steps=3, encoder={"init_args": {"width": 16}})
    train(federation, planted_sites(1, 300, 3), precision="16-mixed", accelerator="cpu")
    client = federation.sites[0].client
    assert client.scaler.get_scale() < 2**16  # A gradient did overflow.
    assert [int(state["step"]) for state in client.optimizer.state.values()] == [6, 6]


def test_tensorboard_has_the_sites_rate_and_the_settings(toy_folder):
    monitor = ("--trainer.callbacks=LearningRateMonitor", "--model.optimizer=Adam")
    run = command("fit", "--data.source", toy_folder, *QUICK, *monitor, "--model.optimizer.lr=0.02")
    rates = [event.value for event in EventAccumulator(str(run)).Reload().Scalars("lr-Adam")]
    assert rates == pytest.approx([0.02, 0.02])
    assert yaml.safe_load((run / "hparams.yaml").read_text())["model"]["max_clusters"] == 8


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--trainer.accelerator=mps"], "mps has neither"),
        (["--trainer.accumulate_grad_batches=2"], "would have no effect"),
        (["--trainer.limit_train_batches=0"], "would have no effect"),
        (["--trainer.callbacks=LearningRateFinder"], "LearningRateFinder would have no effect"),
        (["--config=scaffold", "--model.local_steps=0"], "needs local steps"),
        (["--config=feddc", "--model.local_steps=0"], "needs local steps"),
        (["--config=paper/cora", "--model.center_per_site=true"], "center_per_site needs"),
        (["--data.source=nowhere"], "no file or folder"),
        (["--model.min_group_size=9999"], "No site has"),
    ],
)
def test_a_refused_fit_leaves_no_run_folder(flags, words):
    assert words in refusal("fit", *flags)
    assert not list(Path().glob("lightning_logs/*"))


def test_a_run_never_overwrites_a_config():
    Path("config.yaml").write_text("model: {}")
    assert "has a config.yaml already" in refusal("fit", "--trainer.logger=false")
    assert Path("config.yaml").read_text() == "model: {}"


def test_a_count_that_comes_back_lower_is_warned_of():
    outcome = fit(planted_sites(3, 60, 3, noise=0.01), num_clusters=16, min_group_size=8)
    found = outcome.summary.num_clusters
    assert found < 16 and warned(outcome, f"There are {found} clusters, not the 16")


def test_training_that_nothing_keeps_is_refused_or_else_warned_of():
    class Unknown(ServerCallback):
        pass

    server = steps("FeatureScaling", "SpectralStart", "EvidenceMerging", "EmbeddingMoments")
    with pytest.raises(FedGraphError, match="add FedAvg"):
        fit(toy_sites(), server=server)
    assert warned(fit(toy_sites(), server=[*server, Unknown()]), "left the shared weights")


def test_steps_in_the_wrong_order_are_refused():
    with pytest.raises(FedGraphError, match="SpectralStart must follow FeatureScaling"):
        fit(toy_sites(), server=steps("SpectralStart", "FeatureScaling"))


def test_two_statistics_cannot_share_a_name_and_two_losses_are_logged_apart():
    class ClusterSums(Statistic):
        pass

    class Asks(ServerCallback):
        each_round = (ClusterSums(),)

    with pytest.raises(FedGraphError, match="Two different statistics are named ClusterSums"):
        build(FIRST, **{"server+": [Asks()]})
    last = fit(toy_sites(), **{"losses+": [NodeLoss(temperature=2)]}).summary.history[-1]
    assert last["loss/NodeLoss"] != last["loss/NodeLoss_2"] != 0


def test_without_edges_no_channel_remembers_them():
    plain, encoder = small_graph(), SpectralEncoder(3)
    graph = Graph(plain.x, plain.adjacency, {"smoothed": randn(12, 5)})
    encoder.build(5)
    assert torch.equal(Encoder.unfiltered(encoder, graph), encoder.unfiltered(graph))
    assert graph.without_edges().edge_index.shape == (2, 0)


def test_a_new_site_takes_the_mean_of_the_private_layers(toy_folder):
    run = command(
        "fit", "-c", "fedper", "--data.source", toy_folder, *QUICK, "--model.num_clusters=3"
    )
    new = write_sites(Path("new"), planted_sites(4, 60, 3)[3:])
    flags = ("--ckpt_path", run / CHECKPOINT, "--data.source", new, "--save_embeddings=true")
    predicted = command("predict", *flags)
    assert "took the mean of the others'" in summary_of(predicted)["warnings"][-1]

    checkpoint = torch.load(run / CHECKPOINT, weights_only=True)
    sites = checkpoint["fedgraph"]["sites"]
    modules = [site["client"]["module"] for site in sites.values()]
    for name in ("encoder.layers.1.weight", "encoder.layers.1.bias"):
        modules[0][name] = sum(module[name] for module in modules) / 3
    sites["site3"] = sites["site0"]
    torch.save(checkpoint, run / CHECKPOINT)
    known = command("predict", *flags)
    assert rows_of(known / "assignments.csv") == rows_of(predicted / "assignments.csv")

    checkpoint["fedgraph"]["sites"] = {}  # As a deployment saves it.
    torch.save(checkpoint, run / CHECKPOINT)
    assert "Only the sites that trained" in refusal("predict", *flags)


@pytest.mark.processes
def test_a_run_of_ones_own_classes_reopens_from_anywhere(toy_folder):
    def fresh(*args):
        return subprocess.run([*FEDGRAPH, *map(str, args)], capture_output=True, text=True)

    own = shutil.copytree(ROOT / "docs/examples", "own")
    done = fresh("fit", "-c", f"{own}/my_model.yaml", "--data.source", toy_folder, *QUICK)
    run = Path("lightning_logs/version_0")
    assert summary_of(run)["scores"]["pooled/nmi"] > 0.9, done.stderr
    assert config_of(run)["import_from"] == [str(Path(own).absolute())]
    assert fresh("test", "--ckpt_path", run / CHECKPOINT, "--import_from", own).returncode == 0
    Path(own).rename("moved")
    assert "--import_from DIR" in fresh("fit", "--config", run / "config.yaml").stderr
    again = command("fit", "--config", run / "config.yaml", "--import_from", "moved")
    assert rows_of(again / "assignments.csv") == rows_of(run / "assignments.csv")


def test_a_base_lies_under_a_config_and_cannot_loop():
    Path("own.yaml").write_text("{base: kfed, model: {num_clusters: 3}}")
    assert read_config("own.yaml")["trainer"] == {"max_epochs": 0}
    Path("own.yaml").write_text("base: own.yaml")
    assert "leads back to itself" in refusal("fit", "-c", "own.yaml")


def test_a_config_that_names_a_part_gives_the_method_that_the_same_flag_gives():
    Path("narrow.yaml").write_text("model: {encoder: {init_args: {width: 7}}}")
    by_config = resolve(read_config("narrow.yaml"))
    assert by_config == resolve_flags(stack(), ["--model.encoder.width=7"])
    assert by_config["model"]["server"] == resolve({})["model"]["server"]


def test_a_config_keeps_public_paths_however_it_named_its_classes():
    steps = ["FeatureScaling", "fedgraph.server.aggregation.fedavg.FedAvg"]
    model = {"server": steps, "client": "fedgraph.site.client.Client"}
    Path("old.yaml").write_text(yaml.safe_dump({"model": model}))
    model = resolve(read_config("old.yaml"))["model"]
    paths = [step["class_path"] for step in model["server"]]
    assert paths == ["fedgraph.server.FeatureScaling", "fedgraph.server.FedAvg"]
    assert model["client"] == "fedgraph.Client"


class Chatty(Client):
    def training_step(self, batch, batch_idx):
        self.log_dict({"step": batch_idx, "nodes": batch.graph.num_nodes}, prog_bar=True)
        return super().training_step(batch, batch_idx)


def test_what_a_client_logs_reaches_tensorboard_as_a_mean_over_steps_and_nodes():
    sites = toy_sites()
    sites[0] = sites[0].subgraph("site0", np.arange(30))
    train(build(client=Chatty, local_steps=3), sites, rounds=1, output=".")
    events = EventAccumulator("lightning_logs/version_0").Reload()
    assert [(event.step, event.value) for event in events.Scalars("step")] == [(1, 1)]
    assert events.Scalars("nodes")[0].value == pytest.approx((30**2 + 2 * 60**2) / 150)


def test_a_config_is_parsed_anew_when_a_users_class_changes(monkeypatch):
    from fedgraph.losses import NodeLoss
    from fedgraph.run.build import resolve

    for default in (1.0, 2.0):

        class Changing(NodeLoss):
            def __init__(self, weight: float = default):
                super().__init__(weight)

        Changing.__module__, Changing.__qualname__ = "notebook", "Changing"
        monkeypatch.setitem(sys.modules, "notebook", SimpleNamespace(Changing=Changing))
        config = resolve({"model": {"losses": ["notebook.Changing"]}})
        assert config["model"]["losses"][0]["init_args"] == {"weight": default}
    resolve()["model"]["losses"].clear()
    assert len(resolve()["model"]["losses"]) == 3
