"""Categories that one site spells in its own way: when they are named, and how they are mapped."""

from pathlib import Path

import numpy as np
import pytest

from tests.data.helpers import account, numbers, site, tokens
from tests.helpers import refusal

APART = "barely overlap"


def cells(*values, count=60, seed=0):
    return np.random.default_rng(seed).choice(values, count).tolist()


def measured(mean, seed):
    return np.random.default_rng(seed).normal(mean, 1, 60).round(2).tolist()


def test_other_codes_are_named_with_their_values_and_a_flag_that_maps_them():
    site("a", sex=cells("male", "female", "unknown", "male", "female", "male"), x=measured(0, 0))
    site("b", sex=cells("Male", "female"), x=measured(0, 1))
    site("c", sex=[*cells("M", "F", count=55), *["unknown"] * 5], x=measured(0, 2))
    warning = account()[2]
    assert f"site 'c' {APART}" in warning and "cannot tell other codes from other things" in warning
    assert all(f"'{value}'" in warning for value in ("sex", "m", "f", "male", "female"))
    assert """--data.recode '{"c": {"sex": {""" in warning
    assert account(recode={"c": {"Sex": {"m": "male", "F": "female"}}})[1:] == ("", "")


def test_sites_that_spell_alike_are_named_together():
    for name in "abcde":
        site(name, sex=cells("M", "F") if name in "bd" else cells("male", "female"))
    assert f"sites 'b', 'd' {APART}" in account()[2]


@pytest.mark.parametrize(
    ("first", "second", "shift"),
    [
        (cells("p", "q", "r"), cells("s"), 0),  # One community.
        (cells("p", "q"), cells("r", "s"), 3),  # Other communities, by their numbers too.
    ],
)
def test_what_other_communities_explain_is_a_note(first, second, shift):
    site("a", kind=first, x=measured(0, 0), y=measured(0, 1))
    site("b", kind=second, x=measured(shift, 2), y=measured(-shift, 3))
    _, notes, warnings = account()
    assert "only at some sites: 'kind' at 'b'" in notes and not warnings


@pytest.mark.parametrize(
    "columns",
    [
        [cells("p", "q"), cells("q", "r"), cells("r", "s")],
        [["p"] * 55 + ["q"] * 5, ["q"] * 55 + ["p"] * 5],
        [[f"{name}{row // 3}" for row in range(60)] for name in "ab"],
        [cells("p", "q"), [""] * 60],
    ],
    ids=["a chain", "other shares", "households", "empty"],
)
def test_other_shares_and_identifiers_are_not_named(columns):
    for name, column in zip("abc", columns, strict=False):
        site(name, kind=column)
    _, notes, warnings = account(column_kinds={"kind": "categorical"})
    assert "only at some" not in notes and APART not in warnings


def test_a_column_of_sites_is_compared_and_a_simulated_split_is_not():
    site("all", home=["a"] * 60 + ["b"] * 60, kind=cells("p", "q") + cells("r", "s"))
    ring = [f"n{row},n{row // 60 * 60 + (row + 1) % 60}" for row in range(120)]
    Path("sites/all/edges.csv").write_text("\n".join(["source,target", *ring]))
    assert f"site 'b' {APART}" in account("sites/all", site_column="home")[2]
    _, notes, warnings = account("sites/all", num_clients=2, split="metis")
    assert "only at some" not in notes and APART not in warnings


def test_values_are_mapped_before_the_kind_is_told_and_only_at_their_site():
    site("all", home=list("aabbb"), x=["1", "0", "0", "unknown", "4"])
    flags = {"source": "sites/all", "site_column": "home"}
    assert numbers(**flags, recode={"b": {"x": {0: 2, "Unknown": None}}}) == [[1, 0], [2, 1.75, 4]]


def test_values_are_matched_as_yaml_and_spreadsheets_spell_them():
    site("a", c=["01", "2.0", "NO", "p", "q"])
    values = {1: "one", "2": "two", False: "norway", "p": "q", "q": "p"}
    assert tokens(recode={"a": {"c": values}}) == [{"one"}, {"two"}, {"norway"}, {"q"}, {"p"}]


def test_a_mapping_that_changes_nothing_is_named():
    site("a", kind=list("pq"), label=list("pq"))
    _, notes, warnings = account(recode={"a": {"kind": {"z": "p"}, "label": {}}, "A": {}})
    assert "no cell is 'z'" in notes and "values for 'A', but here the sites are: a" in notes
    assert "not used for 'label'" in warnings
    for recode, words in {
        "{a: {knd: {p: q}}}": "Did you mean 'kind'?",
        "{a: {kind: {p: no}}}": "in quotes",
        "{a: {kind: {p: q, P: r}}}": "given twice",
        "{kind: {p: q}}": "recode",
    }.items():
        assert words in refusal("check", "--data.source=sites", "--data.recode", recode)
