"""How names and values are compared, and the advice for a name that matches nothing."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any, TypeVar

T = TypeVar("T")

# Graph databases put a type after a column's name, as in `weight:float` or `tags:string[]`.
TYPE_SUFFIX = re.compile(
    r"(?<=.):(int|long|short|byte|float|double|bool|boolean|char|string|(local)?(date|time)+)(\[\])?$"
)
ROLE_SUFFIX = re.compile(r":((start_|end_)?id)(\(.*\))?$")
WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
# Marks between words. Between two digits they matter: `x1_2` is not `x12`.
BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W_])|(?<=\d)[\s_.-]+(?=[^\W\d_])")


def column_key(name: str) -> str:
    """A name as one table tells it from others: in one Unicode form, without case or padding."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def untyped(key: str) -> str:
    return TYPE_SUFFIX.sub("", key)


def spelling_of(header: str, key: str) -> str:
    """The name to show for a column: its header, without any type that its key lacks."""
    spellings = (header.strip(), header.strip().rpartition(":")[0])
    return next((name for name in spellings if column_key(name) == key), key)


def words_key(name: str) -> str:
    """A name as sites compare it: `Team Size`, `team_size` and `TeamSize` are the same."""
    return BETWEEN_WORDS.sub("", column_key(name))


class Named(dict[str, T]):
    """Things by column name, which are also found under another site's spelling of it.

    Once it has been searched, it must not be changed.
    """

    def alike(self, name: str) -> list[str]:
        """The key that is the name but for its case or, without one, those with its words."""
        keys = self._by_words.get(words_key(name), [])
        return [key for key in keys if column_key(key) == column_key(name)] or keys

    def find(self, name: str) -> str | None:
        """The one key that a name stands for, if there is one."""
        keys = [name] if super().__contains__(name) else self.alike(name)
        return keys[0] if len(keys) == 1 else None

    @cached_property
    def _by_words(self) -> dict[str, list[str]]:
        keys = defaultdict(list)
        for key in self:
            keys[words_key(key)].append(key)
        return keys

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.find(name) is not None

    def __missing__(self, name: str) -> T:
        if (key := self.find(name)) is None:
            raise KeyError(name)
        return self[key]

    def get(self, name: str, default: Any = None) -> Any:
        return default if (key := self.find(name)) is None else self[key]


def across_sites(held: Mapping[str, Mapping[str, T]]) -> dict[str, dict[str, T]]:
    """Turn what each site holds by column into, for each column, what the sites hold.

    A column takes its commonest spelling. Names that one site has side by side stay apart.
    """
    counts = (Counter(map(words_key, names)) for names in held.values())
    side_by_side = {key for keys in counts for key, count in keys.items() if count > 1}
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for site in held:
        for name in held[site]:
            key = words_key(name)
            spellings[column_key(name) if key in side_by_side else key][site] = name
    columns = {}
    for names in spellings.values():
        commonest = Counter(sorted(names.values())).most_common(1)[0][0]
        columns[commonest] = {site: held[site][name] for site, name in names.items()}
    return {name: columns[name] for name in sorted(columns, key=column_key)}


def role_key(name: str) -> str:
    """A column name as it is compared with the usual names: `~id` and `Node Id` both fit."""
    key = untyped(column_key(name))
    role = ROLE_SUFFIX.search(key)
    return re.sub(r"[\W_]", "", role[1] if role else key)


@lru_cache(4096)  # Sites' names come up in every letter.
def value_key(value: str) -> str:
    """A category or label as sites compare it. `1.0` is `1`, and `Inc.` is `inc`."""
    key = " ".join(column_key(value).split())
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
    whole = WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name that is nearest, or else with the first few."""
    names = list(known)
    keys = {column_key(known_name): known_name for known_name in names}
    if close := get_close_matches(column_key(name), keys, n=1, cutoff=0.6):
        return f"Did you mean '{keys[close[0]]}'?"
    return f"There are: {', '.join(names[:8])}{', ...' * (len(names) > 8)}." if names else ""
