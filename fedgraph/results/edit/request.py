"""What a person asks for, and the checks that it needs."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from fedgraph.data.account import listed
from fedgraph.errors import require, visible

NAME_LENGTH = 100
RENAME_FORM = "Give the names by cluster id, as in {0: Optics, 2: 'Ships, ports'}."
MERGE_FORM = "Give the clusters to merge as groups of two or more ids, as in [[1, 2], [4, 5, 6]]."
SPLIT_FORM = "Give the clusters to split as ids, as in [3], or with their counts, as in {3: 2}."


@dataclass(frozen=True)
class Request:
    """Edits to make at once. All ids are those of the model as it stands.

    Attributes:
        names: New names, by id.
        groups: The ids of each group of clusters to merge.
        counts: For each cluster to split, its number of parts, or None for the best.
    """

    names: dict[int, str]
    groups: list[list[int]]
    counts: dict[int, int | None]

    @classmethod
    def of(cls, rename: Any = None, merge: Any = None, split: Any = None) -> Self:
        """From a user's values. An id may be a number or its digits."""
        request = cls(_names(rename), _groups(merge), _counts(split))
        require(any(vars(request).values()), "There is nothing to rename, merge or split.")
        for group in request.groups:
            if both := [number for number in group if number in request.counts]:
                require(False, f"Cluster {both[0]} cannot be merged and split in one edit.")
            require(
                len({request.names[number] for number in group if number in request.names}) < 2,
                f"Clusters {in_words(group)} become one, so give them one name.",
            )
        return request

    @property
    def reshapes(self) -> bool:
        return bool(self.groups or self.counts)

    def check_ids(self, ids: list[int]) -> None:
        named = {*self.names, *self.counts, *(number for group in self.groups for number in group)}
        unknown, known = (list(map(str, sorted(part))) for part in (named - set(ids), ids))
        require(
            not unknown,
            f"There is no cluster {listed(unknown)}. The ids of the main level are "
            f"{listed(known, 40)}.",
        )


def in_words(ids: Iterable[int]) -> str:
    *others, last = sorted(ids)
    return f"{', '.join(map(str, others))} and {last}"


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _numbers(values: Iterable[Any], form: str) -> list[int]:
    texts = list(map(str, values))
    for text in texts:
        require(text.isdecimal() and len(text) < 10, f"'{text}' is no cluster id or count. {form}")
    return list(map(int, texts))


def _once(ids: list[int], verb: str) -> None:
    for number, uses in Counter(ids).items():
        require(uses == 1, f"Cluster {number} is listed twice among those to {verb}.")


def _names(given: Any) -> dict[int, str]:
    given = {} if given is None else given
    require(isinstance(given, Mapping), RENAME_FORM)
    _once(ids := _numbers(given, RENAME_FORM), "rename")
    for number, name in zip(ids, given.values(), strict=True):
        whose = f"The name for cluster {number}"
        require(isinstance(name, str), f"{whose} must be text, not {name!r}.")
        kinds = {unicodedata.category(letter) for letter in name}
        require(
            visible(name) == name and not kinds & {"Cc", "Cs", "Cn", "Zl", "Zp"},
            f"{whose} must be one line of text, with no control characters.",
        )
        require(kinds - {"Zs", "Cf"}, f"{whose} is empty.")
        require(len(name.strip()) <= NAME_LENGTH, f"{whose} has over {NAME_LENGTH} characters.")
    return dict(zip(ids, map(str.strip, given.values()), strict=True))


def _groups(given: Any) -> list[list[int]]:
    require(given is None or _is_list(given), MERGE_FORM)
    groups = [] if given is None else list(given)
    if groups and not any(map(_is_list, groups)):
        groups = [groups]
    require(all(map(_is_list, groups)), MERGE_FORM)
    groups = [_numbers(group, MERGE_FORM) for group in groups]
    require(all(len(group) > 1 for group in groups), MERGE_FORM)
    _once([number for group in groups for number in group], "merge")
    return groups


def _counts(given: Any) -> dict[int, int | None]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [(number, None) for number in (given if _is_list(given) else [given])]
    _once(ids := _numbers((number for number, _ in pairs), SPLIT_FORM), "split")
    counts = [
        None if count in (None, "") else _numbers([count], SPLIT_FORM)[0] for _, count in pairs
    ]
    require(all(count is None or count > 1 for count in counts), "A split needs 2 or more parts.")
    return dict(zip(ids, counts, strict=True))
