"""A site runs only its own code, and only a job that its policy allows."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import yaml

pytest.importorskip("flwr", reason="needs the flower extra")

from fedgraph.core.messages import Broadcast, tensor_to_json
from fedgraph.core.space import FeatureSpace
from fedgraph.deploy import wire
from fedgraph.deploy.coordinator import make_job
from fedgraph.deploy.member import Member
from fedgraph.errors import FedGraphError, Refusal
from fedgraph.run.build import build, resolve
from fedgraph.run.config import merge
from fedgraph.run.method import Method
from tests.deploy.federation import SHORT, Direct, deploy, hosts_for, joined, roster_of

TRAP = "from pathlib import Path\nPath('imported').touch()\nclass Trap: ...\n"
OWN_LOSS = "from fedgraph.losses import NodeLoss\nclass Own(NodeLoss): ...\n"


def job_of(*layers):
    config = resolve({"model": {"secure_aggregation": True, "withhold_rare_words": True}}, *layers)
    return make_job("job", config, build(config, Method)[0])


@pytest.fixture(scope="module")
def job():
    return job_of()


@pytest.fixture
def source(toy_folder):
    return toy_folder / "site0"


def ask(site, job, **broadcast):
    arguments = {"broadcast": Broadcast(space=FeatureSpace(), **broadcast).to_plain()}
    request = {
        "step": "plain",
        "job": vars(job) | {"roster": roster_of([site])},
        "arguments": arguments,
    }
    return wire.decode(Member(site).handle(wire.encode(request)))


def test_a_job_with_changed_code_or_another_version_is_refused_by_name(source, job):
    site = joined(source)
    changed = job.code | {"fedgraph.losses.node": "0" * 16, "fedgraph.spy": "0" * 16}
    with pytest.raises(Refusal, match=r"in fedgraph\.losses\.node, fedgraph\.spy\. "):
        site.work_on(replace(job, code=changed))
    with pytest.raises(Refusal, match=r"the job needs 0\.0\.1"):
        site.work_on(replace(job, version="0.0.1"))
    with pytest.raises(Refusal, match="name"):
        site.work_on(replace(job, name="../outside"))
    assert site.work_on(job).method.settings.secure_aggregation


def test_a_sites_own_class_must_be_listed_and_be_the_coordinators(source, monkeypatch):
    site = joined(source)
    (site.path / "own_loss_file.py").write_text(OWN_LOSS)
    job = job_of({"model": {"losses+": ["own_loss_file.Own"]}})
    with pytest.raises(Refusal, match=r"no method or class with own_loss_file\.Own"):
        site.work_on(job)
    site = joined(source, classes=["own_loss_file.Own"])
    assert type(site.work_on(job).method.losses[-1]).__name__ == "Own"
    with pytest.raises(Refusal, match="differs from the code installed here, in own_loss_file"):
        site.work_on(replace(job, code=job.code | {"own_loss_file": "0" * 16}))
    del sys.modules["own_loss_file"]


@pytest.mark.parametrize(
    "change",
    [
        {"model": {"encoder": {"class_path": "trap.Trap"}}},
        {"model": {"losses+": ["trap.Trap"]}},
        {"model": {"client": "trap.Trap"}},
        {"model": {"optimizer": "{class_path: trap.Trap}"}},
        {"model": "site0/trap.yaml"},
        {"model.encoder": "trap.Trap"},
        {"trainer": {"callbacks": [{"class_path": "trap.Trap"}]}},
        {"data": {"perturb": {"class_path": "trap.Trap"}}},
        {"data": {"column_kinds": {"class_path": "trap.Trap"}, "text_model": "trap"}},
        {"model": {"encoder": {"init_args": {"column_bounds": {"class_path": "trap.Trap"}}}}},
        {"model": {"column_bounds": {"class_path": "trap.Trap"}, "client": "os.system"}},
        {"base": "site0/trap.yaml"},
        {"import_from": ["site0"]},
    ],
    ids=str,
)
def test_a_job_cannot_make_a_site_import_anything(source, job, change):
    site = joined(source)
    (site.path / "trap.py").write_text(TRAP)
    (site.path / "trap.yaml").write_text("model: {encoder: trap.Trap}\nencoder: trap.Trap")
    with pytest.raises(Refusal):
        site.work_on(replace(job, config=merge(job.config, change)))
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("policy", "change", "words"),
    [
        ({"min_group_size": 10}, {}, "--model.min_group_size 10"),
        ({}, {"model": {"secure_aggregation": False}}, "--model.secure_aggregation true"),
        ({"methods": ["kfed"]}, {}, "fedgraph.nn.MixingEncoder"),
        ({}, {"model": {"losses+": ["PaperNodeLoss"]}}, "fedgraph.losses.PaperNodeLoss"),
        ({"exclude_columns": ["F3"]}, {"data": {"column_kinds": {"f3": "text"}}}, "to read f3"),
        ({}, {"data": {"categorical_columns": ["label"]}}, "to read label"),
        (
            {"data": {"column_kinds": {"f3": "ignore"}}},
            {"data": {"column_kinds": {"f3": "ignore", "F3": "categorical"}}},
            "to read f3",
        ),
        ({}, {"data": {"nodes_file": "../site1/nodes.csv"}}, "data.nodes_file"),
        ({}, {"data": {"source": "elsewhere"}}, "data.source"),
        ({}, {"data": {"id_column": "f0"}}, "data.id_column"),
        ({"approved_jobs": []}, {}, "approved_jobs"),
        ({}, {"model": {"withhold_rare_words": False}}, "--model.withhold_rare_words true"),
        ({"require_privacy": True, "privacy_budget": 4}, {}, "--config private"),
    ],
)
def test_a_job_outside_the_policy_is_refused_by_name(source, job, policy, change, words):
    reply = ask(joined(source, **policy), replace(job, config=merge(job.config, change)))
    assert words in reply["refused"]


def test_a_change_of_the_policy_applies_to_a_running_job(source, job):
    site = joined(source, approved_jobs=[job.fingerprint])
    site.work_on(job)
    joined(source, approved_jobs=["another"])
    with pytest.raises(Refusal, match=job.fingerprint):
        site.work_on(job)


@pytest.mark.parametrize(
    "policy", [{"exclude_columns": ["F3"]}, {"data": {"column_kinds": {"f3": "ignore"}}}]
)
def test_a_site_sends_nothing_unmasked_unknown_or_excluded(source, job, policy):
    site, width = joined(source, **policy), {"hash_width": torch.tensor(8)}
    assert "has 15 rounds" in ask(site, job, round=16)["refused"]
    assert "unmasked upload" in ask(site, job, requests={"WeightSums": {}})["refused"]
    plain = replace(job, config=merge(job.config, {"model": {"secure_aggregation": False}}))
    columns = ask(site, job, requests={"Columns": width})["answer"]["Columns"]["schema"]
    assert list(json.loads(tensor_to_json(columns))["columns"]) == [
        f"f{k}" for k in range(8) if k != 3
    ]
    site = joined(source, exclude_columns=["diagnosis"])
    assert ask(site, job, requests={"Columns": width}) == {"failed": True}
    site = joined(source, secure_aggregation=False)
    assert "no upload Surrogates" in ask(site, plain, requests={"Surrogates": {}})["refused"]


def test_an_error_that_could_quote_data_stays_at_the_site(source, job, caplog):
    joined(source)  # Or `join` would name the column first.
    site = joined(source, data={"id_column": "patient_number"})
    assert ask(site, job, requests={"Columns": {}}) == {"failed": True}
    assert "patient_number" in caplog.text


def test_one_refusal_stops_the_job_before_any_upload(toy_folder):
    link = Direct(hosts_for(toy_folder, SHORT, site1={"min_group_size": 20}))
    with pytest.raises(FedGraphError, match=r"Site 'site1': it refuses the job\. Its min_group"):
        deploy(link, SHORT)
    assert not list(Path().glob("site*/results/job/uploads.jsonl"))
    (record,) = Path("site1/results/job").glob("job-*.yaml")
    assert yaml.safe_load(record.read_text())["model"]["num_clusters"] == 3
    assert "min_group_size 20" in link.members["site1"].ended


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("min_group_sise: 9", "min_group_sise"),
        ("exclude_columns: [a]\nexclude_columns: []", "duplicate key"),
        ("secure_aggregation:", "`secure_aggregation` has no value"),
        ("secure_aggregation: maybe", "secure_aggregation"),
        ("secure_aggregation: false\nmin_sites: 3", "no effect"),
        ("methods: [defualt]", "no config 'defualt'"),
        ("require_privacy: true", "needs a `privacy_budget`"),
        ("privacy_budget: -1", "epsilon must be"),
        ("min_sites: 1", "at least 2"),
        ("- a list", "policy.yaml"),
    ],
)
def test_a_faulty_policy_is_an_error_that_names_the_fault(source, line, words):
    site = joined(source)
    with (site.path / "policy.yaml").open("a") as file:
        file.write(line)
    with pytest.raises(FedGraphError, match=words):
        _ = site.policy
