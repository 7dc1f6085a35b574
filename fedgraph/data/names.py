"""How names and values are compared, and the advice for a name that matches nothing."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

# Graph databases put a type after a column's name, as in `weight:float` or `tags:string[]`.
TYPE_SUFFIX = re.compile(
    r"(?<=.):(int|long|short|byte|float|double|bool|boolean|char|string|(local)?(date|time)+)(\[\])?$"
)
ROLE_SUFFIX = re.compile(r":((start_|end_)?id)(\(.*\))?$")
WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def column_key(name: str) -> str:
    """A name as sites compare it: in one Unicode form, without case or padding."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def untyped(key: str) -> str:
    return TYPE_SUFFIX.sub("", key)


def role_key(name: str) -> str:
    """A column name as it is compared with the usual names: `~id` and `Node Id` both fit."""
    key = untyped(column_key(name))
    role = ROLE_SUFFIX.search(key)
    return re.sub(r"[\W_]", "", role[1] if role else key)


def value_key(value: str) -> str:
    """A category or label as sites compare it. `1.0` is `1`, and `Inc.` is `inc`."""
    key = " ".join(column_key(value).split())
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key
    whole = WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name that is nearest, or else with the first few."""
    names = list(known)
    if close := get_close_matches(column_key(name), names, n=1, cutoff=0.6):
        return f"Did you mean '{close[0]}'?"
    return f"There are: {', '.join(names[:8])}{', ...' * (len(names) > 8)}." if names else ""
