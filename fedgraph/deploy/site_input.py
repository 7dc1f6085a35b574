"""A deployed site's data, and its account of how that was read."""

from pathlib import Path
from typing import Any

from fedgraph.data.codes import compare_with_totals
from fedgraph.data.inventory import inventory
from fedgraph.data.layout import Layout
from fedgraph.data.readers.sources import read_graph
from fedgraph.data.recode import absent_sites, recoded
from fedgraph.data.schema import Schema
from fedgraph.data.site_data import SiteData


def read_site(source: Path, layout: Layout, name: str) -> SiteData:
    data, recode = read_graph(source, layout, name), layout.recode or {}
    data.account.notes += absent_sites(recode, [name])
    return recoded(data, recode)


def site_inventory(
    data: SiteData, schema: Schema, min_group_size: int, neighbours: dict[str, int] | None = None
) -> dict[str, Any]:
    """The site's `inventory`. Its categories are compared with the federation's here alone."""
    codes = compare_with_totals(data, schema, min_group_size)
    return inventory([data], schema, codes, neighbours=neighbours)
