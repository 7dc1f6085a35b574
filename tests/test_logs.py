"""A log through the method: its types are weighed, and the results say what each cluster does."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from fedgraph.data.features import build_matrices, pooled_schema
from fedgraph.data.loader import SiteLoader
from fedgraph.data.logs.events import Events
from fedgraph.data.logs.times import Times, as_days
from fedgraph.data.type_weights import weights_of
from fedgraph.results.activity.periods import periods_of
from fedgraph.results.activity.sums import activity_sums, type_sums, withheld
from fedgraph.steps.edge_types.likeness import likeness_sums
from fedgraph.steps.edge_types.weighing import type_weights
from tests.helpers import QUICK, command, rows_of, summary_of

# Each type's events for a node, the share of them that stays in its group, and their amount.
DROWNED = {"wire": (5, 0.95, 10), "<b>card</b>": (50, 0, 5000)}


def write_banks(types, items=False, nodes=90, noise=0.6):
    """Two sites with three groups of nodes. Group k is active in month k + 1."""
    random = np.random.default_rng(0)
    for site in ("a", "b"):
        folder, groups = Path("banks", site), np.arange(nodes) % 3
        folder.mkdir(parents=True)
        x = np.eye(3)[groups] + noise * random.normal(size=(nodes, 3))
        cells = ["" if items else f",{a:.2f},{b:.2f},{c:.2f}" for a, b, c in x]
        rows = [f"{site}{node},{node % 3}{cells[node]}" for node in range(nodes)]
        (folder / "nodes.csv").write_text("\n".join(["id,label" + ",x,y,z" * (not items), *rows]))
        rows = []
        for name, (degree, inside, amount) in types.items():
            for first in np.arange(nodes).repeat(degree):
                group = first % 3 if random.random() < inside else random.integers(3)
                second = f"{'item' if items else site}{3 * random.integers(nodes // 3) + group}"
                rows.append(f"{site}{first},{second},{name},{amount},2024-0{first % 3 + 1}-15")
        (folder / "edges.csv").write_text("\n".join(["source,target,type,amount,date", *rows]))


def weigh(least=5, **flags):
    sites = SiteLoader("banks", **flags).load()
    schema, random = pooled_schema(sites, 2**10), np.random.default_rng(0)
    sums = [likeness_sums(site, schema, least, random) for site in sites]
    return sites, schema, type_weights(**{key: sum(part[key] for part in sums) for key in sums[0]})


@pytest.mark.parametrize("items", [False, True])
def test_a_large_useless_type_is_left_out_of_the_edges_and_the_items(items):
    write_banks(DROWNED, items)
    flags = {"item_column": "target"} if items else {}
    sites, schema, agreed = weigh(**flags)
    assert weights_of(DROWNED, agreed)[0].tolist() == [1, 0]
    schema = replace(schema, type_weights=agreed)
    x, adjacency, _ = build_matrices(sites[0], schema)
    edges = adjacency.tocoo()
    assert np.mean(edges.row % 3 == edges.col % 3) > 0.85
    assert not items or x.nnz <= 5 * 90


def test_types_that_tell_alike_weigh_alike_in_any_unit_and_useless_ones_are_left_alone():
    write_banks({"cents": (8, 0.9, 1e6), "calls": (8, 0.9, 1)})
    weights, typical = weights_of(["cents", "calls", "unseen"], weigh()[2])
    assert weights.min() > 0.6 and typical[0] / typical[1] == pytest.approx(1e6, rel=0.2)
    assert weigh(least=91)[2] is None
    Path("banks").rename("earlier")
    write_banks({"one": (8, 0, 1), "two": (20, 0, 1)})
    assert weigh()[2] is None


@pytest.mark.parametrize("inside", [0, 0.5])
def test_items_tell_only_if_their_holders_are_alike_otherwise(inside):
    """A few nodes buy much, and a few items are popular. That alone is no structure."""
    random, popular = np.random.default_rng(0), 1 / np.arange(5, 305)
    rows = ["customer,item,type"]
    for node in range(1500):
        preferred = popular * (np.arange(300) % 3 == node % 3)
        shares = inside * preferred / preferred.sum() + (1 - inside) * popular / popular.sum()
        rows += [
            f"{node},{k},buy" for k in random.choice(300, int(random.lognormal(2, 1)), p=shares)
        ]
    Path("banks").mkdir()
    Path("banks/edges.csv").write_text("\n".join(rows))
    assert bool(weigh(item_column="item", num_clients=1)[2]) == bool(inside)


@pytest.mark.parametrize("seed", range(3))
def test_the_sums_of_activity_are_those_of_a_plain_loop(seed):
    random = np.random.default_rng(seed)
    sources, targets, counts, types, days = random.integers(
        [0, 0, 1, 0, 0], [30, 30, 4, 2, 7], (150, 5)
    ).T
    amounts, clusters = random.normal(size=150), random.integers(3, size=30)
    times = Times(np.array([0, 1, 2, 3, 4, 99, np.nan]), days, dated=False)
    events = Events(30, sources, targets, counts, amounts, times, types, ("x", "y"))
    sums = activity_sums(events, clusters, 3, np.array([0, 2, 5])) | type_sums(events, clusters, 3)

    totals, covered = defaultdict(lambda: np.zeros(2)), defaultdict(set)
    for first, second, count, amount, kind, day in zip(
        sources, targets, counts, amounts, types, days, strict=True
    ):
        cells = [(("out", clusters[first], 0), first), (("in", clusters[second], 0), second)]
        cells.append((("flows", clusters[first], clusters[second]), first))
        covered["receivers", clusters[first], clusters[second]].add(second)
        for node in (first, second):
            cells.append((("xy"[kind], clusters[node], 0), node))
            cells += [(("timeline", clusters[node], int(day >= 2)), node)] * int(day < 5)
        for cell, node in cells:
            covered[cell].add(node)
        for cell in {cell for cell, _ in cells}:
            totals[cell] += count, amount
    allowed = withheld(sums, 8)
    for name, values in sums.items():
        for place in np.ndindex(values.shape[1:]):
            nodes = len(covered[name, *place])
            nodes = min(nodes, len(covered["receivers", *place])) if name == "flows" else nodes
            assert values[:, *place] == pytest.approx([*totals[name, *place], nodes])
            assert allowed[name][:, *place].any() == (nodes >= 8)


@pytest.mark.parametrize(
    ("first", "last", "name", "start"),
    [
        ("2024-03-14T08", "2024-03-15T18", "hour", "2024-03-14T08:00"),
        ("2024-01-03", "2024-12-31", "week", "2024-01-01"),
        ("2020-02-11", "2024-12-31", "month", "2020-02"),
    ],
)
def test_periods_are_round_and_cover_the_events(first, last, name, start):
    days = np.linspace(*as_days(np.array([first, last], "datetime64[s]")), 500)
    periods = periods_of(np.array([500, days.sum(), days @ days]), dated=True)
    places = np.searchsorted(periods.borders, days, "right") - 1
    assert (periods.name, periods.labels[places[0]]) == (name, start)
    assert places[-1] < len(periods.labels) <= 202


def test_a_fit_weighs_the_types_says_what_each_cluster_does_and_predict_agrees():
    write_banks(DROWNED, noise=0.3)
    run = command("fit", "--data.source", "banks", *QUICK, "--data.until", "2024-12")
    summary, assigned = summary_of(run), rows_of(run / "assignments.csv")
    assert summary["scores"]["pooled/ari"] > 0.9 and "'wire' 1, '<b>card</b>' 0" in str(summary)
    position = {cluster["id"]: index for index, cluster in enumerate(summary["clusters"])}
    cluster = {row["node"]: position[int(row["cluster"])] for row in assigned}
    flows, activity = Counter(), summary["activity"]
    for row in rows_of(Path("banks/a/edges.csv")) + rows_of(Path("banks/b/edges.csv")):
        flows[cluster[row["source"]], cluster[row["target"]]] += float(row["amount"])
    expected = np.array([[flows[first, second] for second in range(3)] for first in range(3)])
    assert np.allclose(activity["flows"]["amount"], expected)
    assert np.allclose([does["amount_in"] for does in activity["clusters"]], expected.sum(0))
    assert activity["clusters"][0]["types"][0]["type"] == "<b>card</b>"
    assert np.count_nonzero(activity["timeline"]["events"], 1).tolist() == [3, 3, 3]
    page = (run / "report.html").read_text()
    assert 'id="flows"' in page and 'id="timeline"' in page and "<b>card" not in page

    # The window was that of the fit. These events are a year later.
    for log in Path("banks").glob("*/edges.csv"):
        log.write_text(log.read_text().replace("2024-", "2025-"))
    saved = run / "checkpoints/last.ckpt"
    assert rows_of(command("predict", "--ckpt_path", saved) / "assignments.csv") == assigned
    refreshed = rows_of(command("fit", "--warm_start", saved) / "assignments.csv")
    assert (
        np.mean([a["cluster"] == b["cluster"] for a, b in zip(refreshed, assigned, strict=True)])
        > 0.95
    )


@pytest.mark.processes
def test_a_deployment_of_item_logs_under_secure_aggregation():
    from tests.deploy.federation import Direct, deploy, joined

    write_banks({"buy": (12, 0.95, 2), "view": (40, 0, 1)}, items=True)
    for folder in Path("banks").iterdir():
        names = "".join(f"item{k},Thing {k} of kind {k % 3}\n" for k in range(90))
        (folder / "catalogue.csv").write_text(f"id,name\n{names}")
    data = {"item_column": "target", "since": date(2024, 1, 1)}
    hosts = [joined(site, data=data) for site in sorted(Path("banks").iterdir())]
    deploy(Direct(hosts), {"secure_aggregation": True, "withhold_rare_words": True})
    (whole,) = Path().glob("lightning_logs/*/summary.json")
    at_sites = [summary_of(host.path / "results/job") for host in hosts]
    activity = json.loads(whole.read_text())["activity"]
    assert sum(does["events_out"] for does in activity["clusters"]) == 2 * 90 * 52
    assert "Thing" not in whole.read_text() and "buy" not in whole.read_text()
    for summary in at_sites:
        assert {cluster["name"][:5] for cluster in summary["clusters"] if cluster["size"]} == {
            "Thing"
        }
        assert "'buy' 1, 'view' 0" in str(summary["notes"])
