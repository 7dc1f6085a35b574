"""A site with other codes hears of it, maps them, and then gets everyone's clusters."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import adjusted_rand_score

from tests.deploy.federation import SHORT, Direct, deploy, hosts_for
from tests.helpers import command, rows_of, summary_of

COLUMNS = ("a", "b", "c")
RECODE = {"site1": {name: {k: f"v{k}" for k in range(3)} for name in COLUMNS}}
KINDS = dict.fromkeys(COLUMNS, "categorical")
GROUPS = np.arange(60) // 20


@pytest.fixture
def sites():
    for index, prefix in enumerate(["v", "", "v"]):
        (folder := Path(f"sites/site{index}")).mkdir(parents=True)
        nodes = pd.DataFrame({name: [f"{prefix}{k}" for k in GROUPS] for name in COLUMNS})
        nodes.loc[0, "a"] = "77"
        nodes.to_csv(folder / "nodes.csv", index_label="id")
        ring = pd.DataFrame({"target": GROUPS * 20 + (np.arange(60) + 1) % 20})
        ring.to_csv(folder / "edges.csv", index_label="source")
    return Path("sites")


def clusters(*folders):
    return [
        row["cluster"] for folder in folders for row in rows_of(Path(folder, "assignments.csv"))
    ]


def test_a_deployed_site_is_told_from_a_secure_total_and_maps_in_its_policy(sites):
    model, names = SHORT | {"secure_aggregation": True}, ("site0", "site1", "site2")

    def warnings(job, **data):
        policies = {name: {"data": {"column_kinds": KINDS}} for name in names}
        policies["site1"]["data"] |= data
        federation = deploy(Direct(hosts_for(sites, model, **policies)), model, 0, job)
        assert [count for _, count in federation.server.schema.holders["a"]].count(3) == 3 * bool(
            data
        )
        return [" ".join(summary_of(Path(name, "results", job))["warnings"]) for name in names]

    found = warnings("first")
    assert ["barely overlap" in text for text in found] == [False, True, False]
    assert "'b' ('0', '1', '2')" in found[1]
    assert not any("barely overlap" in text for text in warnings("next", recode=RECODE))
    found = clusters(*(f"{name}/results/next" for name in names))
    assert adjusted_rand_score(np.tile(GROUPS, 3), found) == 1


def test_a_checkpoint_keeps_the_mapping_for_predict_and_a_refresh(sites):
    data = {"source": "sites", "recode": RECODE, "column_kinds": KINDS}
    Path("job.yaml").write_text(yaml.safe_dump({"data": data}))
    run = command("fit", "-c", "job.yaml", "--trainer.max_epochs=0", "--model.num_clusters=3")
    assert adjusted_rand_score(np.tile(GROUPS, 3), clusters(run)) == 1
    saved = run / "checkpoints/last.ckpt"
    predicted = command("predict", "--ckpt_path", saved, "--data.source=sites/site1")
    assert clusters(predicted) == clusters(run)[60:120]
    assert clusters(command("fit", "--warm_start", saved)) == clusters(run)
