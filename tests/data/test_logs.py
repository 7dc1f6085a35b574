"""An edge table as a log. Each test runs on a table in memory, and through DuckDB."""

from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pytest

from fedgraph.data.loader import SiteLoader
from fedgraph.data.logs.times import as_moments
from fedgraph.data.readers import folders, relations
from fedgraph.errors import FedGraphError
from tests.data.helpers import NODES, account, files
from tests.helpers import command, refusal

PURCHASES = (
    "Customer ID,product,quantity,country\n"
    "ann,tea,2,UK\nann,Tea,1,UK\nann,jam,1,France\nbob,tea,5,uk\nbob,jam,2,UK\nbob,jam,-2,UK\n"
    "cy,jam,1,France\n,jam,9,France\n"
)


@pytest.fixture(autouse=True, params=["in memory", "out of core"])
def either_reader(request, monkeypatch):
    if request.param == "out of core":
        monkeypatch.setattr(folders, "LARGE_BYTES", 0)


def load(source="sites", **flags):
    return SiteLoader(source, **{"num_clients": 1} | flags).load()


def weights(site):
    """Each edge's weight, under its two ids in order."""
    edges = site.adjacency.tocoo()
    pairs = zip(site.ids[edges.row], site.ids[edges.col], edges.data.tolist(), strict=True)
    return {first + second: weight for first, second, weight in pairs if first < second}


def read_edges(text, **flags):
    files(nodes_csv=NODES, edges_csv=text)
    return load(**flags)[0]


def test_repeats_add_up_in_either_direction_unless_the_largest_is_asked_for():
    log = "source,target,weight\n" + "1,2,10\n" * 99 + "2,1,10\n2,3,50\n3,3,7\n"
    assert weights(read_edges(log)) == {"12": 1000, "23": 50}
    assert "99 rows repeat" in account()[1] and "1 rows join a node to itself" in account()[1]
    assert weights(read_edges(log, repeats="max")) == {"12": 10, "23": 50}
    bare = "source,target\n1,2\n1,2\n2,3\n"
    assert weights(read_edges(bare)) == {"12": 2, "23": 1}
    assert weights(read_edges(bare, repeats="max")) == {"12": 1, "23": 1}


def test_pairs_with_no_positive_total_are_dropped_and_counted():
    log = "source,target,weight\n1,2,5\n2,1,-2\n2,3,-1\n1,3,0.1\n1,3,0.2\n3,1,-0.3\n"
    assert weights(read_edges(log)) == {"12": 3}
    assert "2 pairs have no positive total" in account()[1]


@pytest.mark.parametrize("name", ["value", "Amount", "count", "quantity"])
def test_an_amount_is_the_weight_under_its_usual_names(name):
    log = f"source,target,{name}\n1,2,7\n2,3,\n"
    assert weights(read_edges(log)) == {"12": 7, "23": 1} and "1 empty weights" in account()[1]
    for flags in ({"weight_column": "none"}, {"repeats": "max"}):
        assert weights(read_edges(log, **flags)) == {"12": 1, "23": 1}


def test_excluding_a_logs_column_names_the_flag_that_does():
    with pytest.raises(FedGraphError, match="weight_column none"):
        read_edges("source,target,amount\n1,2,7\n", exclude_columns=["amount"])


def test_the_only_number_under_another_name_is_named_with_its_flag():
    assert weights(read_edges("source,target,km\n1,2,7\n2,3,2\n")) == {"12": 1, "23": 1}
    assert "--data.weight_column km" in account()[2]
    assert not account(weight_column="none")[2]


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["$1,200.50", "$3"], None, [1200.5, 3]),
        (["1,5", "1.200,25"], None, [1.5, 1200.25]),
        (["1.200", "3"], "numeric-comma", [1200, 3]),
    ],
)
def test_amounts_are_spelled_as_any_other_number(cells, kind, expected):
    log = 'source,target,amount\n1,2,"{}"\n2,3,"{}"\n'.format(*cells)
    site = read_edges(log, column_kinds=kind and {"amount": kind})
    assert list(weights(site).values()) == expected


def test_a_bad_cell_far_down_is_named_with_its_row():
    rows = "1,2,3\n" * 300
    with pytest.raises(FedGraphError, match="row 302: 'many' in column 'amount' is not a number"):
        read_edges(f"source,target,amount\n{rows}2,3,many\n")
    with pytest.raises(FedGraphError, match="row 302: '9' in column 'target' is not in the node"):
        read_edges(f"source,target,amount\n{rows}2,9,1\n")


@pytest.mark.parametrize("row", ["Total,,7", ",Grand Total,7", "TOTAL,all,seven", "\\N,2,1", ",,7"])
def test_a_total_or_a_row_without_an_end_is_left_out_and_counted(row):
    assert weights(read_edges(f"source,target,weight\n1,2,3\n2,3,4\n{row}\n")) == {"12": 3, "23": 4}
    assert "1 of 3 rows are left out" in account()[2]


def test_a_row_that_only_the_reader_in_memory_takes_is_read_and_listed_once():
    site = read_edges("source,target\n" + "1,2\n" * 200 + "2,3,,\n")
    assert weights(site) == {"12": 200, "23": 1}
    assert len(site.account.entries) == len(set(site.account.entries))


def test_a_node_may_be_called_total_or_null():
    files(nodes_csv="id,x\ntotal,1\nnull,2\n", edges_csv="source,target\ntotal,null\n")
    assert weights(load()[0]) == {"nulltotal": 1}


@pytest.mark.parametrize(
    "spell",
    [
        lambda moment: moment.isoformat(" "),
        lambda moment: f"{moment + timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00",
        lambda moment: f"{moment:%d.%m.%Y %H:%M}",
        lambda moment: f"{moment:%m/%d/%Y %I:%M %p}",
        lambda moment: round((moment - datetime(1970, 1, 1)).total_seconds()),
        lambda moment: round((moment - datetime(1970, 1, 1)).total_seconds() * 1000),
    ],
)
def test_a_window_covers_all_of_the_days_and_months_that_it_names(spell):
    moments = ["2024-01-31 23:59", "2024-02-01 00:00", "2024-02-29 23:59", "2024-03-01 00:00"]
    rows = [f"1,2,{2**k},{spell(datetime.fromisoformat(m))}\n" for k, m in enumerate(moments)]
    log = "source,target,amount,timestamp\n" + "".join(rows) + "1,2,16,\n"
    assert weights(read_edges(log)) == {"12": 31}
    assert weights(read_edges(log, since="2024-02-01")) == {"12": 14}
    site = read_edges(log, since="2024-02", until="2024-02")
    assert weights(site) == {"12": 6}
    kept = as_moments(site.events.times.values[site.events.times.codes]).astype("datetime64[m]")
    assert sorted(kept.astype(str)) == ["2024-02-01T00:00", "2024-02-29T23:59"]
    assert (
        "2 rows lie in the window" in site.account.notes[0] and "other 3" in site.account.notes[0]
    )


def test_a_window_of_numbers_and_those_that_cannot_be_used():
    log = "source,target,step\n1,2,1\n2,3,2\n1,3,3\n"
    assert weights(read_edges(log, since=2, until=2.0)) == {"23": 1}
    for flags, words in [
        ({"since": "2024-01-01"}, "must be a number"),
        ({"since": 3, "until": 1}, "is after"),
        ({"since": 9}, "none of its 3 rows"),
        ({"since": 1, "time_column": "none"}, "no column of times"),
    ]:
        with pytest.raises(FedGraphError, match=words):
            read_edges(log, **flags)


def test_times_that_cannot_be_read_stop_a_run_only_if_it_asked_for_them():
    log = "source,target,date\n1,2,01/02/2024\n2,3,03/02/2024\n"
    assert len(weights(read_edges(log))) == 2 and "time-dmy" in account()[2]
    assert "time-dmy" in refusal("check", "--data.source", "sites", "--data.until", "2024-02-02")
    assert weights(read_edges(log, until="2024-02-02", column_kinds={"date": "time-dmy"})) == {
        "12": 1
    }


def test_items_are_features_and_links_and_the_log_names_the_sites():
    files(
        edges_csv=PURCHASES, goods_csv="product,price,description\nTEA,2,Green tea\ncake,3,Cake\n"
    )
    (whole,) = load(item_column="product")
    assert whole.ids.tolist() == ["ann", "bob", "cy"] and whole.vocabulary == ("jam", "tea")
    # Bob has sent his jam back.
    assert whole.entries.toarray().tolist() == [[1, 1], [0, 1], [1, 0]]
    assert weights(whole).keys() == {"annbob", "anncy"}
    assert load(item_column="product", items_file="goods.csv")[0].events.item_names == (
        "jam",
        "Green tea",
    )
    france, uk = load(item_column="product", site_column="country")
    assert (france.ids.tolist(), uk.name, weights(uk).keys()) == (["cy"], "UK", {"annbob"})
    assert any("1 nodes have several values of 'country'" in note for note in uk.account.notes)


def test_nodes_link_to_a_few_that_share_most_of_their_items_in_any_order_of_rows():
    rows = [f"c{customer},{item}\n" for customer in range(300) for item in ("all", customer % 3)]
    found = []
    for order in (rows, rows[::-1]):
        Path("log.csv").write_text("customer,item\n" + "".join(order) + "c300,alone\n")
        found.append(load("log.csv", item_column="item")[0])
    assert weights(found[0]) == weights(found[1]) and 750 <= found[0].num_edges <= 1500
    edges, groups = found[0].adjacency.tocoo(), [int(node[1:]) % 3 for node in found[0].ids]
    assert (np.take(groups, edges.row) == np.take(groups, edges.col)).all()
    assert set(found[0].ids) - set(found[0].ids[edges.row]) == {"c300"}


def random_log(seed):
    random = np.random.default_rng(seed)
    return [
        (f"n{first}", f"n{second}", int(amount), f"2024-{month:02}-15", "ab"[kind], "xy"[first % 2])
        for first, second, amount, month, kind in random.integers(
            [0, 0, -3, 1, 0], [12, 12, 9, 5, 2], (200, 5)
        )
    ]


def event_totals(site):
    events, found = site.events, Counter()
    days = as_moments(events.times.values[events.times.codes]).astype("datetime64[D]").astype(str)
    names = np.array(events.type_names)[events.types]
    keys = zip(site.ids[events.sources], site.ids[events.targets], days, names, strict=True)
    for key, count, amount in zip(keys, events.counts, events.amounts, strict=True):
        found.update({(*key, "events"): count, (*key, "amount"): amount})
    return found


@pytest.mark.parametrize(
    ("seed", "target", "options"),
    [
        (0, "edges.csv.gz", "format csv"),
        (1, "edges.parquet", "format parquet"),
        (2, "edges.jsonl", "format json"),
        (3, "edges", "format parquet, partition_by type"),
    ],
)
def test_each_site_keeps_the_events_that_a_plain_loop_finds(seed, target, options):
    log = random_log(seed)
    header = "sender,receiver,amount,date,type,bank"
    Path("log.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in log)]))
    files(nodes_csv="id,x\n" + "".join(f"n{node},{node}\n" for node in range(12)))
    duckdb.execute(f"copy (from 'log.csv') to 'sites/{target}' ({options})")
    sites = load(site_column="bank")
    assert [site.name for site in sites] == ["x", "y"]
    for site in sites:
        events, totals = Counter(), Counter()
        for first, second, amount, day, kind, _ in log:
            if first in site.ids and second in site.ids:
                key = first, second, day, kind
                events.update({(*key, "events"): 1, (*key, "amount"): amount})
                totals["".join(sorted(key[:2]))] += amount * (first != second)
        assert event_totals(site) == events and weights(site) == +totals


def test_split_writes_each_sites_log(capsys):
    rows = (",".join(map(str, row)) + "\n" for row in random_log(0))
    files(nodes_csv="id,x\n" + "".join(f"n{node},{node}\n" for node in range(12)))
    files(edges_csv="source,target,amount,date,type,bank\n" + "".join(rows))
    for output, flags in {"transfers": {}, "purchases": {"item_column": "target"}}.items():
        given = [part for name, value in flags.items() for part in (f"--data.{name}", value)]
        command(
            "split", "--data.source", "sites", "--data.site_column=bank", "--output", output, *given
        )
        assert ("--data.item_column item" in capsys.readouterr().out) == bool(flags)
        written = load(output, **dict.fromkeys(flags, "item"))
        for before, after in zip(load(site_column="bank", **flags), written, strict=True):
            assert weights(before) == weights(after)
            assert flags or event_totals(before) == event_totals(after)


def test_a_missing_edge_file_is_refused_only_if_something_points_to_one():
    files(nodes_csv=NODES)
    assert load()[0].num_edges == 0
    assert "--data.type_column needs one" in refusal(
        "check", "--data.source", "sites", "--data.type_column", "kind"
    )
    files(links_csv="from,to\n1,2\n")
    assert "links.csv looks like one" in refusal("check", "--data.source", "sites")


def test_a_title_above_a_log_that_has_no_node_table():
    Path("log.csv").write_text("Sales,,,\n,,,\n" + PURCHASES)
    assert load("log.csv", item_column="product")[0].ids.tolist() == ["ann", "bob", "cy"]


def test_a_key_that_first_appears_late_in_json_lines_is_used_or_named(monkeypatch):
    monkeypatch.setattr(relations, "HEAD_BYTES", 64)
    late = '{"source": 2, "target": 3, "weight": 7, "memo": "x"}\n'
    files(nodes_csv=NODES, edges_jsonl='{"source": 1, "target": 2}\n' * 5 + late)
    assert weights(load()[0]) == {"12": 5, "23": 7}
    assert "memo" in " ".join(account()[0])
