"""Replace the values that one site spells in its own way, as `--data.recode` says."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fedgraph.data.account import listed
from fedgraph.data.columns.column import Column
from fedgraph.data.names import Named, column_key, nearest, untyped, value_key, words_key
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

# By site, column and value, the value to read in its place.
Recode = Mapping[str, Mapping[str, Mapping[Any, Any]]]
# YAML reads these words as true and false, so a config cannot tell them apart.
TRUTHS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def recoded(site: SiteData, recode: Recode) -> SiteData:
    """The site with its values replaced. An entry that changes nothing is named."""
    maps = Named({_column(name): values for name, values in recode.get(site.name, {}).items()})
    for name in [name for name in maps if name not in site.columns]:
        require(
            words_key(name) in map(words_key, site.account.column_names),
            f"--data.recode names '{name}', but site '{site.name}' has no such column. "
            f"{nearest(name, site.columns)}",
        )
        site.account.warnings.append(f"--data.recode is not used for '{name}': it is no feature.")
    # Sites that come from one table share its values, so each must forget those of the others.
    changed = {
        name: _replaced(site.columns[name], maps.get(name, {}), site)
        for name in _named_columns(site, recode)
    }
    return replace(site, columns=site.columns | changed)


def recoded_as_sites(
    whole: SiteData, sites: Sequence[SiteData], rows: Sequence[np.ndarray], recode: Recode
) -> SiteData:
    """The graph from which the sites were split, with their recoded values at their `rows`."""
    columns = dict(whole.columns)
    for name in _named_columns(whole, recode):
        cells = columns[name].cells()
        for site, held in zip(sites, rows, strict=True):
            cells[held] = site.columns[name].cells()
        columns[name] = _with_cells(columns[name], cells)
    return replace(whole, columns=columns)


def absent_sites(recode: Recode, names: Iterable[str]) -> list[str]:
    """A note on the entries for other sites. One config may serve all sites, and later data."""
    present = sorted(names)
    absent = [f"'{site}'" for site in recode if site not in present]
    note = f"--data.recode has values for {listed(absent)}, but here the sites are: "
    return [f"{note}{listed(present)}."] if absent else []


def _replaced(column: Column, values: Mapping[Any, Any], site: SiteData) -> Column:
    where = f"--data.recode, site '{site.name}', column '{column.name}'"
    cells: dict[str, str] = {}
    for old, new in values.items():
        require(
            not isinstance(new, bool | list | dict),
            f"{where}: '{old}' needs one text or number. Put a word such as yes or no in quotes.",
        )
        cell = "" if new is None else str(new)
        require(cells.setdefault(_key(old), cell) == cell, f"{where}: '{old}' is given twice.")
    keys = list(map(_key, column.values))
    present = {keys[code] for code in np.unique(column.codes)}
    if unused := [f"'{old}'" for old in values if _key(old) not in present]:
        site.account.notes.append(f"{where}: no cell is {listed(unused)}.")
    new_values = np.array(list(map(cells.get, keys, column.values)), object)
    return _with_cells(column, new_values[column.codes])


def _named_columns(site: SiteData, recode: Recode) -> list[str]:
    named = {words_key(_column(name)) for columns in recode.values() for name in columns}
    return [name for name in site.columns if words_key(name) in named]


def _with_cells(column: Column, cells: np.ndarray) -> Column:
    fresh = Column.of(column.name, cells, column.where, column.first_rows[column.codes])
    return replace(
        fresh, declared=column.declared, aside=column.aside, text_model=column.text_model
    )


def _column(name: str) -> str:
    return untyped(column_key(name))


def _key(value: object) -> str:
    key = value_key(str(value))
    return (key.lstrip("0") or "0") if key.isdecimal() else TRUTHS.get(key, key)
