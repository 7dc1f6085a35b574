"""A checkpoint or a run folder from someone else imports nothing that the user has not named."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

from fedgraph import FederatedClustering, FedGraphError
from fedgraph.run.build import resolve
from fedgraph.run.config import SHIPPED, read_config
from fedgraph.run.trust import check_imports
from tests.helpers import command, refusal

STORED = Path(__file__).parent / "release/0.2"
CHECKPOINT = "run/checkpoints/last.ckpt"
LOSS = """
open("imported", "w").close()
from fedgraph.losses import NodeLoss
class Loss(NodeLoss):
    pass
"""


@pytest.fixture(autouse=True)
def sent(in_scratch_folder, monkeypatch):
    """A run that came with a module, which leaves a file behind if it is imported."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    shutil.copytree(STORED / "runs/default", "run")
    shutil.copytree(STORED / "sites", "sites")
    Path("run/guest.py").write_text(LOSS)
    yield
    sys.modules.pop("guest", None)


def rewrite(change):
    saved = torch.load(CHECKPOINT, weights_only=True)
    saved["fedgraph"]["config"]["import_from"] = ["run"]
    change(saved["fedgraph"]["config"])
    torch.save(saved, CHECKPOINT)


def with_guest(config):
    config["model"]["losses"][1]["class_path"] = "guest.Loss"


@pytest.mark.parametrize("start", ["predict --ckpt_path", "test --ckpt_path", "fit --warm_start"])
def test_a_command_names_the_class_and_the_flag_that_allows_it(start):
    rewrite(with_guest)
    problem = refusal(*start.split(), CHECKPOINT, "--import_from", "sites")
    assert problem.endswith("guest.Loss. If you trust it, add --import_from run")
    assert not Path("imported").exists() and str(Path("run").absolute()) not in sys.path


def test_that_flag_allows_it():
    rewrite(with_guest)
    run = command("predict", "--ckpt_path", CHECKPOINT, "--import_from", "run")
    assert (run / "assignments.csv").exists() and Path("imported").exists()


def test_the_estimator_loads_it_only_when_told():
    rewrite(with_guest)
    shutil.copy("run/guest.py", ".")  # Not even from the working folder.
    with pytest.raises(FedGraphError, match=r"import_from=\['run'\]"):
        FederatedClustering.load(CHECKPOINT)
    assert not Path("imported").exists()
    assert FederatedClustering.load(CHECKPOINT, import_from=["."]).n_clusters_ == 3


def test_an_export_reads_only_the_plain_data_settings():
    config = yaml.safe_load((path := Path("run/config.yaml")).read_text())
    config["data"] |= {"perturb": {"class_path": "guest.Loss"}, "text_model": "run"}
    path.write_text(yaml.safe_dump(config | {"import_from": ["sites"], "base": "nowhere"}))
    before = {*sys.path, str(Path.cwd())}
    command("export", "run", "--output=out")
    assert Path("out/north.csv").exists() and not Path("imported").exists()
    assert set(sys.path) <= before


@pytest.mark.parametrize(
    "config",
    [
        {"model": {"client": "guest.Loss"}},
        {"model": {"losses+": ["guest.Loss"]}},
        {"model": {"encoder.class_path": "guest.Loss"}},
        {"model": {"encoder": "{class_path: guest.Loss}"}},
        {"model": {"encoder": " 'guest.Loss'"}},
        {"model": {"encoder": "inner"}},
        {
            "model": {
                "encoder": {"class_path": "fedgraph.nn.Encoder", "init_args": {"a": "guest.b"}}
            }
        },
        {"model": {"optimizer": {"class_path": "subprocess.Popen"}}},
        {"model": {"optimizer": "fedgraph.deploy.store.shutil.rmtree"}},
        {"model": {"optimizer": "fedgraph.run.config.Path"}},
        {"model": "inner"},
        {"data": {"perturb": {"class_path": "guest.Loss"}}},
        {"data": {"text_model": "run"}},
        {"trainer": {"logger": "WandbLogger"}},
        {"base": "inner"},
    ],
    ids=str,
)
def test_no_other_way_of_naming_code_passes(config):
    sys.path.append(str(Path("run").absolute()))
    Path("inner").write_text("class_path: guest.Loss")
    Path("sites/subprocess.py").touch()
    with pytest.raises(FedGraphError, match=r"outside fedgraph|no run records|malformed"):
        check_imports(config, ["sites"])
    assert not Path("imported").exists()


def test_a_package_a_class_or_a_text_model_can_be_named_itself():
    config = {"model": {"client": "this.Client"}, "data": {"text_model": "some/model"}}
    with pytest.raises(FedGraphError, match="add --import_from this --import_from some/model"):
        check_imports(config, [])
    check_imports(config, ["this", "some/model"])
    check_imports(config, [], given=["this.Client", "some/model"])


@pytest.mark.processes
def test_no_shipped_method_needs_to_be_named():
    for folder in ("methods", "ablations", "classification"):
        for path in (SHIPPED / folder).iterdir():
            check_imports({"model": resolve({"model": read_config(path)["model"]})["model"]}, [])
