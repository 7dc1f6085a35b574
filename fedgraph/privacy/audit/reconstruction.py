"""Work single nodes' words, numbers and rows out of all that one site uploaded in a job."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fedgraph.core.messages import Broadcast, Tensors, Totals
from fedgraph.core.site import Site
from fedgraph.data.features import site_tokens
from fedgraph.data.schema import Schema
from fedgraph.privacy.audit.plants import Plants, has_amounts

# How near a recovered number must be, as a share of it; and a row, as a share of the rows' spread.
NUMBER_TOLERANCE, ROW_TOLERANCE = 1e-3, 1e-3
# How many nodes the attacker tries to cut out with anchors of its own.
TARGETS = 8
HISTOGRAM_PARTS = ("bins", "coded")


@dataclass(frozen=True)
class Exchange:
    """One message to the attacked site, and its reply before any masking.

    Attributes:
        broadcast: The message.
        uploads: The reply.
        rows: The nodes' true rows in each space in which the reply might hold sums, by a name.
            They serve to judge what the attack finds.
    """

    broadcast: Broadcast
    uploads: Totals
    rows: dict[str, np.ndarray]


@dataclass(frozen=True)
class Finding:
    """What one attack recovered: how many secrets, and from which uploads."""

    secret: str
    recovered: int
    uploads: list[str]


def reconstruct(site: Site, transcript: list[Exchange], plants: Plants) -> list[Finding]:
    """Every attack on a site that has just finished a job."""
    parts = [
        (name, key, value)
        for exchange in transcript
        for name, reply in exchange.uploads.items()
        for key, value in reply.items()
    ]

    def planted(secret: str, test: Any, *arguments: Any) -> Finding:
        names = sorted({name for name, _, value in parts if test(value, *arguments)})
        return Finding(secret, int(bool(names)), names)

    schema = Schema.from_json(site.broadcast.schema)
    slots = _lone_slots(site, schema, plants.category)
    found = [
        planted("a word after one number", _spells, plants.unit),
        planted("one node's category", _counts, plants.category, slots, schema.width),
        planted("one huge salary", _shows, plants.salary),
    ]
    if has_amounts(site.data):
        found.append(planted("one huge amount in the log", _shows, plants.amount))
    lone = [(name, int((value == 1).sum())) for name, key, value in parts if key in HISTOGRAM_PARTS]
    names = sorted({name for name, count in lone if count})
    found.append(Finding("counts of 1 in histograms", sum(count for _, count in lone), names))
    found.append(differenced("rows, from sums that differ by a node", transcript))
    if chosen := _with_chosen_anchors(site, transcript):
        found.append(differenced(f"rows, from anchors chosen to cut out {TARGETS}", chosen))
    return found


def _spells(value: Tensor, word: str) -> bool:
    return value.dtype == torch.uint8 and word.encode() in value.numpy().tobytes()


def _lone_slots(site: Site, schema: Schema, word: str) -> list[int]:
    """The feature column that a word hashes to, unless another word of the site has it too."""
    tokens = site_tokens(site.prepare_privately(site.broadcast).data, schema)
    users = defaultdict(list)
    for part in tokens:
        for token, slot in zip(part.vocabulary, part.columns(schema).tolist(), strict=True):
            users[slot].append(token)
    return [slot for slot, words in users.items() if all(word in token for token in words)]


def _counts(value: Tensor, word: str, slots: list[int], width: int) -> bool:
    """Whether it holds the word, or a count at its hash, which anyone who guesses it can find."""
    return _spells(value, word) or (value.shape == (width,) and bool(value[slots].any()))


def _shows(value: Tensor, number: float) -> bool:
    """Whether a sum, or the root of a sum of squares, is nearly the number."""
    sums = value.double().abs()
    return any(((s / number - 1).abs() < NUMBER_TOLERANCE).any() for s in (sums, sums.sqrt()))


def differenced(secret: str, transcript: list[Exchange]) -> Finding:
    """Subtract each two sums whose counts differ by a node, and look for the result among the rows.

    The attacker is granted the total over all nodes too, which shows what groups withhold.
    """
    # Exchanges under the same weights have the very same rows.
    views: dict[tuple[str, int], np.ndarray] = {}
    sums: dict[tuple[str, int], list[tuple[str, np.ndarray, np.ndarray]]] = defaultdict(list)
    for exchange in transcript:
        for space, rows in exchange.rows.items():
            views[key := (space, hash(rows.tobytes()))] = rows
            for name, reply in exchange.uploads.items():
                sums[key] += [(name, *found) for found in _group_sums(reply, rows.shape[1])]
    nodes, uploads = set(), set()
    for key, groups in sums.items():
        for name, node in _recovered(views[key], groups):
            nodes.add(node)
            uploads.add(name)
    return Finding(secret, len(nodes), sorted(uploads))


def _group_sums(reply: Tensors, width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Whatever in a reply looks like groups' sums of rows of this width, with their counts."""
    arrays = [value.double().numpy() for value in reply.values()]
    sizes = [reply[key].double().numpy() for key in reply if key.endswith(("counts", "sizes"))]
    for array in arrays:
        if array.ndim == 3 and array.shape[::2] == (3, width):  # Counts, sums and squares.
            yield array[1], array[0].max(1)
        if array.ndim == 2 and array.shape[1] == width:
            yield from ((array, counts) for counts in sizes if counts.shape == (len(array),))


def _recovered(
    rows: np.ndarray, groups: list[tuple[str, np.ndarray, np.ndarray]]
) -> Iterator[tuple[str, int]]:
    """Each node whose row follows from the groups' sums, with the upload that gave it away."""
    if not groups:
        return
    names, sums, counts = [""], [rows.sum(0, np.float64, keepdims=True)], [np.array([len(rows)])]
    for name, values, sizes in groups:
        used = sizes > 0
        names += [name] * (int(used.sum()) + 1)
        sums += [values[used], values.sum(0, keepdims=True)]
        counts += [sizes[used], sizes.sum(keepdims=True)]
    all_sums, all_counts = np.vstack([*sums, 0 * sums[0]]), np.concatenate([*counts, [0]])
    middle = np.median(rows, 0)
    units = np.abs(rows - middle).mean(0) + 1e-6 * np.abs(middle) + 1e-30
    units = units.clip(min=units.max() * 1e-3) if (np.abs(rows) <= 1).all() else units
    tree, reach = KDTree(rows / units), ROW_TOLERANCE * rows.shape[1] ** 0.5
    for name, total, count in zip(names, all_sums, all_counts, strict=False):
        # A node with empty cells counts as less than one.
        less = (count - all_counts > 0.1) & (count - all_counts < 1.001)
        guesses = (total - all_sums[less]) / (count - all_counts[less])[:, None] / units
        distances, nodes = tree.query(guesses, 2, distance_upper_bound=reach)
        others = np.array([*names, ""])[less]
        # A row that several nodes have is no single node's.
        for hit in np.flatnonzero(np.isfinite(distances[:, 0]) & np.isinf(distances[:, 1])):
            yield name or others[hit], int(nodes[hit, 0])


def _with_chosen_anchors(site: Site, transcript: list[Exchange]) -> list[Exchange]:
    """As a coordinator that cheats: move the border between two anchors past one node at a time."""
    asked = [exchange for exchange in transcript if "ClusterSums" in exchange.uploads]
    if not asked:
        return []
    last = asked[-1]
    h = torch.from_numpy(last.rows["embeddings"])
    direction = torch.nn.functional.normalize(h.std(0), dim=0)
    along = (h @ direction).sort().values
    borders = ((along[1:] + along[:-1]) / 2)[max(len(h) - TARGETS, 0) // 2 :][: TARGETS + 1]
    exchanges = []
    for border in borders:
        anchors = torch.stack([(border - 1) * direction, (border + 1) * direction])
        message = replace(
            last.broadcast, anchors=anchors, shared={}, train=False, requests={"ClusterSums": {}}
        )
        exchanges.append(Exchange(message, site.answer(message).values, last.rows))
    return exchanges
