"""Name the categorical columns whose values at one site barely overlap with the others'.

Other codes for the same things look just like other things. So a finding is a warning only where
both sides have a short list of values, and the site's numbers are like everyone's. Any other
finding is a note.
"""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import mmh3
import numpy as np

from fedgraph.data.account import Account, listed
from fedgraph.data.columns.category import Category
from fedgraph.data.features import measures
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData

# Two sites overlap in a column if this share of either's cells has values that the other has.
MIN_OVERLAP = 0.25
# A column whose values have fewer nodes each, on average, holds identifiers.
MIN_NODES_PER_VALUE = 5
# The most values that a site compares, and the most that a list of codes is likely to have.
MAX_VALUES, MAX_CODES = 200, 30
# A site whose commonest value has this share of the cells has, in effect, only that one.
ONE_VALUE = 0.9
# A site's mean is apart from everyone's by this many of its deviations, and of standard errors.
MIN_SHIFT, MIN_ERRORS = 0.25, 4
SLOTS, VALUES_SHOWN, COLUMNS_SHOWN = 2**11, 4, 6


@dataclass(frozen=True)
class Apart:
    """Sites whose values in a column are not the others'. `theirs` is empty if it is not known."""

    sites: tuple[str, ...]
    column: str
    values: Counter[str]
    theirs: Counter[str]
    like_codes: bool


def value_counts(site: SiteData, schema: Schema) -> dict[str, Counter[str]]:
    """For each categorical column, the site's nodes with each value."""
    found: dict[str, Counter[str]] = {}
    for name, kind in schema.of_kind(Category).items():
        column, found[name] = site.columns[name], Counter()
        nodes = np.bincount(column.codes, minlength=len(column.values)).tolist()
        for terms, count in zip(kind.terms(column), nodes, strict=True):
            if terms and count:
                found[name][terms[0]] += count
    return found


def common_slots(values: Counter[str], min_group_size: int) -> set[int]:
    """What a site uploads of a column: the hashes of its values. A rare one changes nothing."""
    common = [value for value, count in values.items() if count >= min_group_size]
    return set(map(_slot, common)) if len(common) <= MAX_VALUES else set()


def profile(site: SiteData, schema: Schema) -> dict[str, Any]:
    """What `compare_sites` needs of a site."""
    counts = _comparable(site, schema)
    return {"name": site.name, "counts": counts, "unusual": bool(counts) and _unusual(site, schema)}


def compare_sites(profiles: list[dict[str, Any]]) -> Account:
    """The findings where all values are at hand. Sites that spell alike form a group."""
    found, unusual = [], {site["name"] for site in profiles if site["unusual"]}
    for column in sorted({column for site in profiles for column in site["counts"]}):
        counts = {site["name"]: site["counts"].get(column) for site in profiles}
        (_, theirs), *others = _groups({name: values for name, values in counts.items() if values})
        for sites, values in others:
            like_codes = _is_list(values) and _is_list(theirs) and unusual.isdisjoint(sites)
            found.append(Apart(sites, column, values, theirs, like_codes))
    return _account(found)


def compare_with_totals(site: SiteData, schema: Schema, min_group_size: int) -> Account:
    """A deployed site's findings, from the number of sites that have each hashed value."""
    found = []
    for column, values in _comparable(site, schema).items():
        sent = common_slots(values, min_group_size)
        holders = (schema.holders or {}).get(column, ())
        theirs = {slot for slot, sites in holders if sites > (slot in sent)}
        shared = [value for value in values if _slot(value) in theirs]
        if 2 * len(shared) < len(theirs) and _share(values, shared) < MIN_OVERLAP:
            like_codes = _is_list(values) and len(theirs) > 1 and not _unusual(site, schema)
            found.append(Apart((site.name,), column, values, Counter(), like_codes))
    return _account(found)


def _comparable(site: SiteData, schema: Schema) -> dict[str, Counter[str]]:
    """The counts of the columns that are neither empty nor identifiers."""
    return {
        name: counts
        for name, counts in value_counts(site, schema).items()
        if 0 < len(counts) <= min(MAX_VALUES, counts.total() / MIN_NODES_PER_VALUE)
    }


def _slot(value: str) -> int:
    return mmh3.hash(value.encode(errors="surrogatepass")) % SLOTS


def _groups(counts: Mapping[str, Counter[str]]) -> list[tuple[tuple[str, ...], Counter[str]]]:
    """The sites that overlap, with their values. The group of most sites and nodes comes first."""
    groups: list[tuple[tuple[str, ...], Counter[str]]] = []
    for site, values in sorted(counts.items()):
        sites: tuple[str, ...] = (site,)
        for group in [group for group in groups if _overlap(values, group[1])]:
            groups.remove(group)
            sites, values = (*group[0], *sites), group[1] + values
        groups.append((sites, values))
    return sorted(groups, key=lambda group: (-len(group[0]), -group[1].total()))


def _overlap(first: Counter[str], second: Counter[str]) -> bool:
    return max(_share(first, second), _share(second, first)) >= MIN_OVERLAP


def _share(values: Counter[str], among: Collection[str]) -> float:
    return sum(count for value, count in values.items() if value in among) / values.total()


def _is_list(values: Counter[str]) -> bool:
    return len(values) <= MAX_CODES and max(values.values()) < ONE_VALUE * values.total()


def _unusual(site: SiteData, schema: Schema) -> bool:
    """Whether most numeric columns set the site apart too, as other communities would."""
    apart = []
    for cells, overall in zip(measures(site, schema).T, schema.means or (), strict=False):
        if len(known := cells[~np.isnan(cells)].astype(float)) and np.ptp(known):
            least = max(MIN_SHIFT, MIN_ERRORS / len(known) ** 0.5)
            apart.append(abs(known.mean() - overall) > least * known.std())
    return 2 * sum(apart) > len(apart)


def _account(found: list[Apart]) -> Account:
    """One warning for each group of sites, and one note for the rest."""
    account, alarming = Account(), defaultdict(list)
    for apart in found:
        if apart.like_codes:
            alarming[apart.sites].append(apart)
    account.warnings = [_warning(sites, columns) for sites, columns in alarming.items()]
    if rest := [_described(apart, apart.sites) for apart in found if not apart.like_codes]:
        account.notes.append(
            f"Some values occur only at some sites: {listed(rest, 3)}. That is expected where "
            "sites hold different communities. If they are other codes, use --data.recode."
        )
    return account


def _warning(sites: tuple[str, ...], columns: list[Apart]) -> str:
    first = columns[0]
    example = {sites[0]: {first.column: {first.values.most_common(1)[0][0]: "THEIR VALUE"}}}
    return (
        f"The values at site{'s' * (len(sites) > 1)} {_quoted(sites)} barely overlap with the "
        f"other sites' in {listed([_described(apart) for apart in columns], COLUMNS_SHOWN)}. The "
        "data cannot tell other codes from other things, so they count as other things, which "
        "sets these nodes apart. If they are other codes, map them, as in --data.recode "
        f"{shlex.quote(json.dumps(example, ensure_ascii=False))}"
    )


def _described(apart: Apart, sites: tuple[str, ...] = ()) -> str:
    here, there = (_quoted(sorted(values)) for values in (apart.values, apart.theirs))
    at = f" at {_quoted(sites)}" * bool(sites)
    return f"'{apart.column}'{at} ({here}{f'; elsewhere {there}' * bool(there)})"


def _quoted(names: Iterable[str]) -> str:
    return listed([repr(name[:40]) for name in names], VALUES_SHOWN)
