"""Tables with many rows for a node, and columns that identify a person."""

import shlex
from pathlib import Path

import pytest

from fedgraph.data.readers.identifying import identifies
from tests.data.helpers import account, files, read
from tests.helpers import command, refusal

PATIENTS = "id,age\n1,30\n2,40\n3,50\n"
VISITS = (
    "id,patient,day,cost,description\n"
    "1,2,2024-01-05,10,Flu\n2,1,2024-03-01,30,Cough\n3,1,2024-02-01,,Flu\n4,1,,20,Flu\n"
)
CHECK = ("check", "--data.source", "sites", "--data.num_clients", 1)


def test_a_nodes_rows_become_its_values_its_mean_and_its_latest_time():
    files(nodes_csv=PATIENTS, visits_tsv=VISITS.replace(",", "\t"))
    data, schema = read(related={"visits.csv": ["Description", "cost", "day"]})
    found = {name: column.cells().tolist() for name, column in data.sites[0].columns.items()}
    assert found["visits.description"] == ["Cough;Flu;", "Flu;", ""]
    assert found["visits.cost"] == ["25", "10", ""]
    assert found["visits.day"] == ["2024-03-01T00:00:00", "2024-01-05T00:00:00", ""]
    kinds = [schema.columns[f"visits.{name}"] for name in ("description", "cost", "day")]
    assert kinds == ["tags", "numeric", "time"]


def test_sites_agree_on_a_related_column_though_each_would_read_it_its_own_way():
    few = "patient,note,dose\n1,a long and rare sort of cough,5 mg\n2,fell off a high ladder,2 mg\n"
    many = "patient,note,dose\n" + "1,common cold in the head,1 {}\n" * 9
    files(a__nodes_csv=PATIENTS, a__visits_csv=few, b__nodes_csv=PATIENTS)
    files(b__visits_csv=many.replace("{}", "mg"))
    related = {"visits.csv": ["note", "dose"]}
    assert account(related=related)[0]["visits.dose"] == "numeric"
    files(b__visits_csv=many.replace("{}", "g"))
    assert "'mg' at site 'a' and 'g'" in refusal(*CHECK, "--data.related", related)


def test_check_prints_the_flag_for_a_table_and_uses_none_unasked(capsys):
    files(nodes_csv=PATIENTS, visits_csv=VISITS, prices_csv="thing,price\nx,7\n", bad_csv=b"\xff\0")
    uses, notes, _ = account()
    assert uses["visits.csv"] == "left out" and "prices" not in notes
    command(*CHECK, *shlex.split(notes[notes.index("--data.related") :])[:2])
    printed = capsys.readouterr().out
    assert "visits.description" in printed and "--data.related '" not in printed


@pytest.mark.parametrize(
    ("related", "words"),
    [
        ("{visit.csv: [cost]}", "Did you mean 'visits.csv'?"),
        ("{visits.csv: [costs]}", "Did you mean 'cost'?"),
        ("{visits.csv: []}", "lists no column"),
        ("{prices.csv: [price]}", "no column that holds the ids"),
        ("{strangers.csv: [cost]}", "row 3: '9' in column 'patient' is not in the node table"),
    ],
)
def test_a_related_table_that_does_not_fit_is_refused(related, words):
    files(nodes_csv=PATIENTS, visits_csv=VISITS, prices_csv="thing,price\nx,7\n")
    files(strangers_csv="patient,cost\n1,5\n9,5\n")
    assert words in refusal(*CHECK, "--data.related", related)


def test_a_private_run_takes_only_what_each_node_decides_alone():
    files(nodes_csv=PATIENTS, visits_csv=VISITS)
    private = (*CHECK, "--config", "private", "--model.column_bounds", "{age: [0, 99]}")
    related = ("--data.related", "{visits.csv: [description]}", "--data.column_kinds")
    assert "'visits.description'" in refusal(*private, *related, "{age: numeric}")
    command(*private, *related, "{age: numeric, visits.description: tags}")
    items = ("--data.edges_file", "visits.csv", "--data.source_column", "patient")
    assert "other holders" in refusal(*private, *items, "--data.item_column", "description")
    files(edges_csv="source,target\n1,2\n")
    Path("sites/nodes.csv").unlink()
    assert "needs a node table" in refusal(*private, *related, "{visits.description: tags}")


def test_columns_that_identify_a_person_are_left_out_though_their_values_repeat():
    rows = "".join(f"{k},{k % 7},Smith,1 Elm St,X{k % 2},5{k % 3},Leeds\n" for k in range(30))
    files(nodes_csv=f"id,age,Surname,Home Address,passport_no,lat,city\n{rows}")
    uses = account()[0]
    left_out = {name for name, use in uses.items() if use == "left out"}
    assert {name.lower() for name in left_out} == {"surname", "home address", "passport_no", "lat"}
    assert account(column_kinds={"lat": "numeric"})[0]["lat"] == "numeric"


@pytest.mark.parametrize("name", ["last", "lat", "name", "product_name", "address_type", "city"])
def test_columns_that_only_resemble_them_stay(name):
    assert not identifies(name, ["id", name, "address"])
