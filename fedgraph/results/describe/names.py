"""A short name for each cluster, from what sets it apart."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any

from fedgraph.data.columns.category import Category
from fedgraph.data.columns.tags import Tags
from fedgraph.data.columns.text import Text, words
from fedgraph.results.describe.filler import Prose, is_filler

PARTS, PART_LENGTH, NAME_LENGTH = 3, 40, 72
# Words that share this many first letters are taken for forms of one.
STEM = 5
# In standard deviations.
MIN_NUMBER_EFFECT = 0.5
# A later part must mark the cluster at least this well, relative to the first.
MIN_RELATIVE_EFFECT = 0.1
# These put numbers and categories on the scale of words, which say most about a cluster.
NUMBER_WEIGHT, CATEGORY_WEIGHT = 0.2, 0.5
LEFT_OVER = {"isolated": "isolated nodes", "empty": "nodes with empty cells"}

Findings = Sequence[dict[str, Any]]
# What a name can be made of, best first, each with how well it marks the cluster.
Parts = list[tuple[float, str]]


def name_parts(found: Findings, numbers: Findings, prose: Prose) -> Parts:
    """No word is there twice, and none that is filler or, in its column, `prose`."""
    # A tag such as "volume rendering" reads better than its words alone.
    phrases = [
        word["value"] for word in found if word["kind"] == Tags.name and " " in word["value"]
    ]
    ranked = [
        (NUMBER_WEIGHT * number["effect"] ** 2, _number_part(number))
        for number in numbers
        if abs(number["effect"]) >= MIN_NUMBER_EFFECT
    ]
    said: set[str] = set()
    for word in found:
        part = word["value"]
        is_text = word["kind"] == Text.name
        if is_text and (is_filler(part) or part in prose.get(word["column"], ())):
            continue
        if word["kind"] == Category.name:
            ranked.append((CATEGORY_WEIGHT * word["effect"], f"{word['column']} {part}"))
        elif not _stems(part) <= said:
            if is_text:
                part = next((tag for tag in phrases if part in words(tag)), part)
            ranked.append((word["effect"], part))
            said |= _stems(part)
    ranked.sort(key=lambda pair: -pair[0])
    return [
        (effect, _shortened(part))
        for effect, part in ranked
        if effect > MIN_RELATIVE_EFFECT * ranked[0][0]
    ]


def cluster_names(
    parts: Sequence[Parts],
    kinds: Sequence[str],
    ids: Sequence[int],
    taken: Collection[str] = (),
) -> list[str]:
    """A different name for each cluster.

    A part opens only the name of the cluster that it marks best, and none if it is `taken`.
    """
    openings, used = dict[int, str](), set(taken)
    claims = [(effect, k, part) for k, ranked in enumerate(parts) for effect, part in ranked]
    for _, k, part in sorted(claims, key=lambda claim: -claim[0]):
        if k not in openings and part not in used and kinds[k] not in LEFT_OVER:
            openings[k] = part
            used.add(part)
    names = []
    for k, (ranked, kind, number) in enumerate(zip(parts, kinds, ids, strict=True)):
        chosen = dict.fromkeys([*filter(None, [openings.get(k)]), *(part for _, part in ranked)])
        names.append(LEFT_OVER.get(kind) or ", ".join(_fitting(chosen)) or f"cluster {number}")
    return distinct(names, ids)


def distinct(names: Sequence[str], ids: Sequence[int]) -> list[str]:
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name} ({number})"
        for name, number in zip(names, ids, strict=True)
    ]


def opening(name: str) -> str:
    return name.partition(", ")[0]


def joint_name(names: Sequence[str]) -> str:
    """The name of a group of clusters, from their `names` or openings, largest first."""
    shown = _fitting(names)
    rest = len(names) - len(shown)
    return " + ".join(shown) + f" + {rest} more" * (rest > 0)


def _fitting(parts: Iterable[str]) -> list[str]:
    """The first part, and those after it that a short name has room for."""
    chosen = list(islice(parts, PARTS))
    while len(chosen) > 1 and sum(map(len, chosen)) > NAME_LENGTH:
        chosen.pop()
    return chosen


def _number_part(number: dict[str, Any]) -> str:
    if number["direction"] in ("early", "late"):
        return f"{number['column']} around {number['shown'].partition('.')[0]}"
    return f"{number['direction']} {number['column']}"


def _shortened(part: str) -> str:
    """Cut between words, where it has several."""
    short = one_line(part, PART_LENGTH)
    is_cut = short != " ".join(part.split()) and " " in short[PART_LENGTH // 2 :]
    return short.rpartition(" ")[0] + "…" if is_cut else short


def _stems(text: str) -> set[str]:
    stems = {word.removesuffix("s")[:STEM] if word.isalpha() else word for word in words(text)}
    return stems or {text}


def one_line(text: str, length: int) -> str:
    return clip(" ".join(text.split()), length)


def clip(text: object, length: int = 80) -> str:
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"
