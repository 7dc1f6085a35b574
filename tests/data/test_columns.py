"""Each kind of column: how it is told, what it becomes, and how sites agree on it."""

import shlex
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.data.helpers import account, followed, numbers, read, site, tokens
from tests.helpers import command, refusal, rows_of

CHECK = ("check", "--data.source", "sites")


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1.5", "-2", "1e3"], "numeric", [1.5, -2, 1000]),
        (["1,5", "\u22122", "1.200,25"], "numeric", [1.5, -2, 1200.25]),
        (["1,200.50", "7", "1,000"], "numeric", [1200.5, 7, 1000]),
        (["1,000,000", "7", "2,000"], "numeric", [1e6, 7, 2000]),
        (["\uff11\uff0e\uff15", "2"], "numeric", [1.5, 2]),
        (["1 200", "1'300.5", "4"], "numeric", [1200, 1300.5, 4]),
        (["1.234", "2.500", "3.125"], "numeric", [1.234, 2.5, 3.125]),
        (["$12.50", "($3.00)", "-$1,000.00"], "numeric", [12.5, -3, -1000]),
        (["12,50 €", "3 €", "-"], "numeric", [12.5, 3, 7.75]),
        (["12%", "7.5 %", "N/A"], "numeric", [12, 7.5, 9.75]),
        (["72.5 kg", "80kg", "65 KG"], "numeric", [72.5, 80, 65]),
        (["Yes", "no", "TRUE"], "boolean", [1, 0, 1]),
        (["2020-01-02", "2020-01-01T12:00:00Z", "2020-01-01T12:00+06:00"], "time", [1, 0.5, 0.25]),
        (["02/01/2020", "31/01/2020", "1/2/20"], "time", [1, 30, 31]),
        (["02/01/2020", "01/31/2020", "1/2/2020 6:00 PM"], "time", [31, 30, 1.75]),
        (["02.01.2020", "3 Jan 2020", "February 1, 2020"], "time", [1, 2, 31]),
        (["06:00", "12:00:00", "6:00 pm"], "time", [0.25, 0.5, 0.75]),
        (["06:00 CET", "08:00 CEST", "13:00 GMT+1"], "time", [5 / 24, 0.25, 0.5]),
        (["01.01.75", "01.01.57", "01.01.21"], "time", [-16436, -23010, 366]),
        (["[1, 2]", "[3 4]", "(5.5; 6)"], "vector", [[1, 2], [3, 4], [5.5, 6]]),
        (["0.5 1.5", "0x1p+1, 3.0", ""], "vector", [[0.5, 1.5], [2, 3], [1.25, 2.25]]),
    ],
)
def test_measured_columns(cells, kind, expected):
    site(c=cells)
    assert account()[0]["c"] == kind
    np.testing.assert_allclose(numbers()[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["Red", " red ", "N/A"], "categorical", [{"red"}, {"red"}, set()]),
        (["NA", "EU", "AS"], "categorical", [{"na"}, {"eu"}, {"as"}]),
        (["3A", "3B", "4A"], "categorical", [{"3a"}, {"3b"}, {"4a"}]),
        (["F", "F", "M"], "categorical", [{"f"}, {"f"}, {"m"}]),
        (["02139", "2139", "60601"], "categorical", [{"2139"}, {"2139"}, {"60601"}]),
        (["Bend, OR", "Reno, NV"], "categorical", [{"bend, or"}, {"reno, nv"}]),
        (["ml; NLP", "nlp", "a b|ml"], "tags", [{"ml", "nlp"}, {"nlp"}, {"a b", "ml"}]),
        (["['a', 'b']", "[]", '["c"]'], "tags", [{"a", "b"}, set(), {"c"}]),
        (["a, b, c", "b", "c,a"], "tags", [{"a", "b", "c"}, {"b"}, {"a", "c"}]),
        (["[1, 2]", "[7]"], "tags", [{"1", "2"}, {"7"}]),
        (["नई किताब पढ़ते", "किताब कुतुब हैं"], "text", [{"नई", "किताब", "पढ़ते"}, {"किताब", "कुतुब", "हैं"}]),
        (
            ["申请房屋贷款", "用 GPU 冻结账户"],
            "text",
            [{"申请", "请房", "房屋", "屋贷", "贷款"}, {"用", "gpu", "冻结", "结账", "账户"}],
        ),
    ],
)
def test_hashed_columns(cells, kind, expected):
    site(c=cells)
    assert (account()[0]["c"], tokens()) == (kind, expected)


def test_identifiers_are_left_out_and_one_setting_brings_any_back():
    rows = np.random.default_rng(0).permutation(30)
    site(
        x=rows,
        row=range(500, 530),
        mail=[f"u{k}@x.example" for k in rows],
        who=[f"Person {k}" for k in rows],
        patient_id=7 * rows,
        ward_id=rows % 3,
        zip=60601 + rows % 2,
    )
    uses = account()[0]
    assert [uses[name] for name in ("row", "mail", "who", "patient_id")] == ["left out"] * 4
    assert [uses[name] for name in ("x", "ward_id", "zip")] == ["numeric", *["categorical"] * 2]
    uses = account(column_kinds={"Row": "numeric", "who": "text", "x": "ignore"})[0]
    assert [uses[name] for name in ("row", "who", "x")] == ["numeric", "text", "left out"]


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (["0", "1"], ["False", "True"], "boolean"),
        (["n", "y"], ["f", "t"], "boolean"),
        (["0", "1"], ["0 kg", "1 kg"], "numeric"),
        (["02139", "10001"], ["2139.0", "10001.0"], "categorical"),
        (["a;b", "c"], ["b | a", "C"], "tags"),
        (["[1.0, 2.0]", "[3.0, 4.0]"], ["1.0 2.0", "3.0 4.0"], "vector"),
    ],
)
def test_sites_agree_on_a_kind_and_on_its_spelling(first, second, kind):
    site("a", c=first)
    site("b", c=second)
    found = tokens() if kind in ("categorical", "tags") else numbers()
    assert account()[0]["c"] == kind and found[: len(found) // 2] == found[len(found) // 2 :]


def test_a_column_that_is_empty_at_one_site_takes_the_federations_mean():
    site("a", c=range(0, 20, 2))
    site("b", c=[""] * 6)
    assert numbers()[1] == [9] * 6 and "'c' is empty at site 'b'" in account()[2]
    run = command("fit", *CHECK[1:], "--model.num_clusters=2", "--trainer.max_epochs=0")
    assert len(rows_of(run / "assignments.csv")) == 16


@pytest.mark.parametrize(
    ("sites", "words", "expected"),
    [
        ([["1,200", "950"]], "row 2: '1,200'", [[1200, 950]]),
        ([["950", "1.200"]], "row 3: '1.200'", [[950, 1200]]),
        ([["1200", "3400"], ["1.200", "3.400"]], "whole numbers at site 'a'", [[1200, 3400]] * 2),
        ([["02/01/2020", "01/02/2020"]], "day or the month", [[1, 31]]),
        ([["1", "2", "old"]], "'old' in column 'c' is not a number", None),
        ([["01.01.29", "01.01.30"]], "read as 1930 to 2029", None),
        ([["09:30", "10:30", "09:30 IST"]], "the time zone 'IST'", None),
        ([["70 kg", "160 lb"]], "another unit than 'kg'", None),
        ([["2020-01-01", "2020-02-30", "2020-01-03"]], "not a date", None),
        ([["1", "2"], ["red", "blue"]], "numeric at site 'a' and categorical at site 'b'", None),
    ],
)
def test_a_doubt_is_refused_and_the_advice_settles_it(sites, words, expected):
    for name, cells in zip("ab", sites, strict=False):
        site(name, c=cells, **({} if expected else {"x": range(len(cells))}))
    kinds = yaml.safe_load(followed(words))
    assert expected is None or numbers(column_kinds=kinds) == expected


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (["1 kg", "2 kg"], ["1 lb", "2 lb"], "'kg' at site 'a' and 'lb' at site 'b'"),
        (["12%", "5%"], ["0.12", "0.05"], "the unit '%' at site 'a'"),
        (["[1.0, 2]"] * 2, ["[1.0, 2, 3]"] * 2, "the lengths 2 at site 'a' and 3"),
        (["[1.0, 2]"] * 2, ["[1.0, 2]", "[1.0 ... 3]"], "row 3"),
        (["13/01/2020", "01/13/2020"], ["2020-01-01"] * 2, "does not have the day first"),
    ],
)
def test_a_conflict_is_refused(first, second, words):
    site("a", c=first)
    site("b", c=second)
    assert words in refusal(*CHECK)


@pytest.mark.parametrize("name", ["check", "fit"])
def test_every_doubt_is_named_at_once_with_one_flag_for_all(name):
    good = {"issue": ["1", "2", "3"], "day": ["2020-01-01"] * 3, "paid": ["1,200"] * 3}
    site("a", **good | {"issue": ["1", "2", "3-4"]}, size=["1", "2", "3"])
    site("b", **good | {"day": ["01/02/2020"] * 3}, size=["S", "M", "M"])
    message = refusal(name, *CHECK[1:], "--data.column_kinds={paid: numeric-point}")
    assert "3 columns" in message and "'3-4'" in message and "'01/02/2020'" in message
    command(*CHECK, *shlex.split(message[message.index("--data.column_kinds") :]))


def test_times_do_not_depend_on_the_machines_zone(monkeypatch):
    monkeypatch.setattr(time, "tzname", ("CET", "IST"))
    site(c=["09:30", "10:30", "09:30 IST"])
    assert "time zone 'IST'" in refusal(*CHECK)


def test_the_century_of_two_digit_years_is_said():
    site(c=["14.03.57", "14.03.75", "14.03.1920"])
    assert "read as 1957 to 1975" in account()[1]


def test_a_vector_past_the_limit_is_refused():
    site(c=["0.5 " * (2**16 + 1)] * 2)
    assert "65,537 numbers; the limit is 65,536" in refusal(*CHECK)


def test_check_writes_a_config_that_can_be_edited_and_used(capsys):
    site(c=["a;b", "b"], x=["1,200", "7"], secret=[1, 2])
    flags = ("--data.exclude_columns=[secret]", "--data.column_kinds={x: numeric-point}")
    command(*CHECK, *flags, "--write_config=columns.yaml")
    kinds = {"c": "tags", "x": "numeric-point"}
    config = Path("columns.yaml")
    assert yaml.safe_load(config.read_text()) == {
        "data": {"exclude_columns": ["secret"], "column_kinds": kinds}
    }
    config.write_text(config.read_text().replace("c: tags", "c: categorical"))
    command(*CHECK, "--config", config)
    assert "c categorical its kind was given" in " ".join(capsys.readouterr().out.split())
    assert "exists" in refusal(*CHECK, *flags, "--write_config=columns.yaml")
    assert "is no kind" in refusal(*CHECK, "--data.column_kinds={c: colour}")


@pytest.mark.processes
def test_a_language_model_aligns_short_texts_that_share_no_word():
    pytest.importorskip("sentence_transformers", reason="needs the text extra")
    site("a", c=["a small dog barks", "the stock market fell"])
    site("b", c=["shares lost value", "puppy"])
    model = "sentence-transformers/all-MiniLM-L6-v2"
    first, second = map(np.array, numbers(text_model=model))
    assert first.shape == (2, 384) and (first @ second.T).argmax(1).tolist() == [1, 0]
    assert read(text_model=model)[1].columns == {"c": "embedded"}
    site("b", c=["shares lost value " * 100, "puppy"])
    assert "256 tokens of a text, so 1 texts in column 'c'" in account(text_model=model)[1]
    assert "cannot be loaded" in refusal(*CHECK, "--data.text_model", Path.cwd())
