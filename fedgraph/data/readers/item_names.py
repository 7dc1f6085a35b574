"""The table that says what each shared item is called."""

from collections import Counter
from dataclasses import replace

from fedgraph.data import layout as usual
from fedgraph.data.account import NOT_USED
from fedgraph.data.layout import Layout
from fedgraph.data.names import role_key, value_key
from fedgraph.data.readers.related import CAPTION_NAMES
from fedgraph.data.readers.tables import Table
from fedgraph.data.site_data import SiteData
from fedgraph.errors import require

OF_ITEMS = " (items)"


def item_columns(graph: SiteData, table: Table, layout: Layout) -> tuple[str, str] | None:
    """A table's columns of the items and of their names, if it has one row for each item."""
    items = set(graph.vocabulary)
    for key in table.usual([role_key(layout.item_column or ""), *usual.ID_NAMES, "column1"]):
        ids = table.columns[key]
        others = [name for name in table.columns if name != key]
        named = [name for word in CAPTION_NAMES for name in others if role_key(name).endswith(word)]
        captions = named or others * (len(others) == 1)
        known = sum(value_key(text) in items for text in ids.texts)
        once_each = 2 * len(ids.values) > len(table.rows)
        if captions and once_each and 2 * known >= min(len(ids.values), len(items)):
            return key, captions[0]
    return None


def with_item_names(graph: SiteData, table: Table, layout: Layout) -> SiteData:
    """The graph with the names that its report shows. They change no cluster."""
    found, events = item_columns(graph, table, layout), graph.events
    require(
        found,
        f"{table.where} needs a row for each item, with its '{layout.item_column}' as in the log "
        "and a column such as name, title or description.",
    )
    assert found and events
    for name, column in table.columns.items():
        use = dict(zip(found, ("item id", "item name"), strict=True)).get(name, NOT_USED)
        why = "an item table gives only names" * (use == NOT_USED)
        graph.account.column(column.name + OF_ITEMS, use, why)
    ids, captions = (table.columns[name] for name in found)
    pairs = zip(ids.codes.tolist(), captions.codes.tolist(), strict=True)
    named = [(value_key(ids.texts[item]), captions.texts[caption]) for item, caption in pairs]
    given = {item: caption for item, caption in reversed(named) if caption}
    if unnamed := sum(item not in given for item in events.items):
        graph.account.notes.append(
            f"{table.where}: {unnamed:,} items have no name, and show as ids."
        )
    names = list(map(given.get, events.items, events.item_names))
    uses = Counter(names)
    distinct = tuple(
        name if uses[name] == 1 else f"{name} ({item})"
        for name, item in zip(names, events.item_names, strict=True)
    )
    return replace(graph, events=replace(events, item_names=distinct))
