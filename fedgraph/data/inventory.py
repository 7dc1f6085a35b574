"""The account of a whole federation's input, as `check`, `fit` and the report show it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fedgraph.data.account import NOT_USED, Account, Entry, listed, tabulate
from fedgraph.data.codes import compare_sites, profile
from fedgraph.data.columns import DECLARABLE
from fedgraph.data.columns.kind import Hashed, Measured
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData
from fedgraph.data.type_weights import weights_of
from fedgraph.errors import require

Gather = Callable[[Callable[[], list[Any]]], list[Any]]
GIVEN = "its kind was given"


def alone(work: Callable[[], list[Any]]) -> list[Any]:
    """Gathering, in a run of one process."""
    return work()


def inventory(
    sites: list[SiteData],
    schema: Schema,
    source: Account,
    gather: Gather = alone,
    neighbours: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """The table of files and columns as `input`, with the `notes` and the `warnings`.

    Args:
        sites: This process's sites.
        schema: The agreed columns.
        source: What was found outside the sites.
        gather: Joins the lists of all processes.
        neighbours: By site, how many a run linked each node to. None stands for no run yet.
    """
    found = gather(lambda: [_of_site(site, schema, neighbours) for site in sites])
    found.sort(key=lambda site: site["name"])
    entries = [("", entry) for entry in source.entries]
    entries += [(site["name"], Entry(**entry)) for site in found for entry in site["entries"]]
    notes = _once([*source.notes, *(note for site in found for note in site["notes"])])
    warnings = _once([*source.warnings, *(w for site in found for w in site["warnings"])])
    if len(found) > 1 and not source.simulated:
        codes = compare_sites(gather(lambda: [profile(site, schema) for site in sites]))
        notes, warnings = notes + codes.notes, warnings + codes.warnings
    gaps, lacking = Counter[str](), defaultdict(list)
    for site in found:
        gaps.update(site["gaps"])
        for start, end in site["lacks"]:
            lacking[start, end].append(f"'{site['name']}'")
    for (start, end), names in lacking.items():  # One warning serves all the sites.
        warnings.append(f"{start} site{'s' * (len(names) > 1)} {listed(names, 5)}{end}")
    if linked := [f"'{site['name']}'" for site in found if site["linked"]]:
        done = "the default links each node" if neighbours is None else "each node was linked"
        notes.append(
            f"There are no edges at {listed(linked, 5)}, so {done} to its nearest neighbours in "
            "the features. Links and modularity are those of these edges."
        )
    if gaps := +gaps:
        counted = listed([f"{count:,} in '{name}'" for name, count in sorted(gaps.items())], 6)
        notes.append(f"Empty cells: {counted}. A node is placed by what it has.")
    if weights := {name: weight for site in found for name, weight in site["types"]}:
        ranked = sorted(weights, key=lambda name: (-weights[name], name))
        named = listed([f"'{name}' {weights[name]:.2g}" for name in ranked], 8)
        notes.append(f"Each type of edge weighs by how alike the nodes are that it joins: {named}.")
    return {"input": tabulate(entries, len(found)), "notes": notes, "warnings": warnings}


def schema_uses(schema: Schema, declared: bool = False) -> list[Entry]:
    """How each column of a schema is used."""
    entries = [
        Entry(
            "column",
            name,
            kind.name if isinstance(kind, Measured | Hashed) else NOT_USED,
            GIVEN if declared else kind.explain(),
        )
        for name, kind in schema.kinds.items()
    ]
    if schema.matrix_width:
        entries.append(
            Entry("column", f"{schema.matrix_width} matrix columns", "aligned by position")
        )
    if schema.long_form:
        name = "shared items" if "items" in schema.log else "long-form features"
        entries.append(Entry("column", name, "aligned by name"))
    return entries


def column_uses(site: SiteData, schema: Schema) -> list[Entry]:
    """How each of a site's possible features is used."""
    uses = {entry.name: entry for entry in schema_uses(schema)}
    for lacking in [name for name in schema.columns if name not in site.columns]:
        del uses[lacking]
    for key, column in site.columns.items():
        if not (name := schema.kinds.find(key)):
            why = column.aside or "it is not in the model"
            uses[column.name] = Entry("column", column.name, NOT_USED, why)
        elif key in site.account.joined and uses[name].use != NOT_USED:
            uses[name] = replace(uses[name], why=site.account.joined[key])
        elif column.declared and uses[name].use != NOT_USED:
            require(
                isinstance(schema.kinds[name], DECLARABLE[column.declared])
                or schema.details is None,
                f"Column '{name}' is {uses[name].use} in the model, and not {column.declared}.",
            )
            uses[name] = replace(uses[name], why=GIVEN)
    return list(uses.values())


def _of_site(
    site: SiteData, schema: Schema, neighbours: Mapping[str, int] | None
) -> dict[str, Any]:
    gaps, lacks, notes = {}, [], list(site.account.notes)
    empty = []
    for name, kind in (schema.of_kind(Measured) | schema.of_kind(Hashed)).items():
        column = site.columns[name]
        filled = column.has(measured=isinstance(kind, Measured))
        gaps[name] = site.num_nodes - int(filled[column.codes].sum())
        notes += kind.remarks(column)
        if gaps[name] == site.num_nodes:
            empty.append(f"'{name}'")
    if empty:
        subject = f"Column {empty[0]} is" if len(empty) == 1 else f"Columns {listed(empty, 5)} are"
        lacks.append([f"{subject} empty at", ", whose nodes are placed by the other columns."])
    has_edges = site.degrees.any()
    linked = not has_edges if neighbours is None else bool(neighbours.get(site.name))
    if not (has_edges or linked):
        lacks.append(["There are no edges at", ", so features alone place those nodes."])
    types: tuple[str, ...] = ()
    weights = []
    if schema.type_weights and site.events and site.events.types is not None:
        types = site.events.type_names
        weights = weights_of(types, schema.type_weights)[0].tolist()
    entries = [*site.account.entries, *column_uses(site, schema)]
    return {
        "name": site.name,
        "entries": [vars(entry) for entry in entries],
        "notes": notes,
        "warnings": site.account.warnings,
        "lacks": lacks,
        "linked": linked,
        "gaps": gaps,
        "types": list(zip(types, weights, strict=True)),
    }


def _once(lines: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(lines))
