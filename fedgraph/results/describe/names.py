"""A short name for each cluster, from what sets it apart."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fedgraph.data.columns.category import Category
from fedgraph.data.columns.tags import Tags
from fedgraph.data.columns.text import Text, words

PARTS, PART_LENGTH = 3, 32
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


def name_parts(found: Findings, numbers: Findings) -> list[str]:
    """What a name can be made of, best first, with no word twice."""
    # A tag such as "volume rendering" reads better than its words alone.
    phrases = [
        word["value"] for word in found if word["kind"] == Tags.name and " " in word["value"]
    ]
    ranked = [
        (NUMBER_WEIGHT * number["effect"] ** 2, f"{number['direction']} {number['column']}")
        for number in numbers
        if abs(number["effect"]) >= MIN_NUMBER_EFFECT
    ]
    said: set[str] = set()
    for word in found:
        part = word["value"]
        if word["kind"] == Category.name:
            ranked.append((CATEGORY_WEIGHT * word["effect"], f"{word['column']} {part}"))
        elif not (_stems(part) <= said or (word["kind"] == Text.name and _is_filler(part))):
            if word["kind"] == Text.name:
                part = next((tag for tag in phrases if part in words(tag)), part)
            ranked.append((word["effect"], part))
            said |= _stems(part)
    ranked.sort(key=lambda pair: -pair[0])
    return [
        one_line(part, PART_LENGTH)
        for effect, part in ranked
        if effect >= MIN_RELATIVE_EFFECT * ranked[0][0]
    ]


def cluster_names(
    parts: Sequence[list[str]], kinds: Sequence[str], ids: Sequence[int]
) -> list[str]:
    """A different name for each cluster."""
    names = [
        LEFT_OVER.get(kind) or ", ".join(ranked[:PARTS]) or f"cluster {number}"
        for ranked, kind, number in zip(parts, kinds, ids, strict=True)
    ]
    uses = Counter(names)
    return [
        name if uses[name] == 1 else f"{name} ({number})"
        for name, number in zip(names, ids, strict=True)
    ]


def _is_filler(word: str) -> bool:
    """Whether it is a word such as "how", which may mark a cluster but cannot name one."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # Slow, and only text needs it.

    return word in ENGLISH_STOP_WORDS


def _stems(text: str) -> set[str]:
    stems = {word.removesuffix("s")[:STEM] if word.isalpha() else word for word in words(text)}
    return stems or {text}


def one_line(text: str, length: int) -> str:
    return clip(" ".join(text.split()), length)


def clip(text: object, length: int = 80) -> str:
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"
