"""Small sites from lists of cells, and ways to read them and to follow an error's advice."""

import csv
import re
import shlex
from pathlib import Path

from fedgraph.data.features import build_features, feature_names, pooled_schema
from fedgraph.data.inventory import inventory
from fedgraph.data.loader import SiteLoader
from tests.helpers import command, refusal

NODES, EDGES = "id,x\n1,1\n2,2\n3,3\n", "source,target\n1,2\n2,3\n"


def files(**contents):
    """Write files under `sites`. In a name, `__` is a folder's end, and the last `_` the point."""
    for name, content in contents.items():
        path = Path("sites", ".".join(name.replace("__", "/").rsplit("_", 1)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def site(name="a", **columns):
    files(**{f"{name}__edges_csv": "source,target\nn0,n1\n"})
    ids = [f"n{row}" for row in range(len(next(iter(columns.values()))))]
    with Path("sites", name, "nodes.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", *columns], *zip(ids, *columns.values(), strict=True)])


def read(source="sites", **flags):
    data = SiteLoader(str(source), **{"num_clients": 1} | flags)
    return data, pooled_schema(data.load(), 2**20)


def account(source="sites", **flags):
    """Each file's and column's use, and the notes and warnings as two texts."""
    data, schema = read(source, **flags)
    found = inventory(data.sites, schema, data.account)
    uses = {row["name"]: row["use"] for row in found["input"]}
    return uses, " ".join(found["notes"]), " ".join(found["warnings"])


def numbers(**flags):
    data, schema = read(**flags)
    return [build_features(part, schema).squeeze().tolist() for part in data.sites]


def tokens(**flags):
    """Each node's tokens, without their column's name, site after site."""
    data, schema = read(**flags)
    rows = [
        row.indices for part in data.sites for row in build_features(part, schema).tolil().tocsr()
    ]
    names = feature_names(schema, {int(k) for row in rows for k in row}, data.sites)
    return [{re.sub(r"^c(:| =) ", "", names[k]) for k in row} for row in rows]


def followed(words, source="sites"):
    """The refusal must hold `words`, and pass the check once its first flag is added."""
    flags = ("check", "--data.source", source, "--data.num_clients", 1)
    message = refusal(*flags)
    assert words in message and "\n" not in message, message
    advice = shlex.split(re.search(r"--data\.\w+ ('.*?'|[\w.-]+)", message)[0])
    command(*flags, *advice)
    return advice[1]
