"""Name every column that cannot be read in one message, so that one more run is enough."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from fedgraph.data.columns.column import Doubt, kinds_flag
from fedgraph.errors import FedGraphError

T = TypeVar("T")

MOST_SHOWN = 20


def for_each_column(
    names: Iterable[str], work: Callable[[str], T], declared: Mapping[str, str] | None = None
) -> dict[str, T]:
    """The result of `work` for each column, or one refusal for all that it refuses.

    Args:
        names: The columns.
        work: It may raise a `FedGraphError`.
        declared: The kinds that the user gave. The advice repeats them, since it replaces the flag.
    """
    results: dict[str, T] = {}
    errors: list[FedGraphError] = []
    for name in names:
        try:
            results[name] = work(name)
        except FedGraphError as error:
            errors.append(error)
    if not errors:
        return results
    kinds = {error.column: error.kind for error in errors if isinstance(error, Doubt)}
    flag = kinds_flag({**(declared or {}), **kinds})
    first, *others = errors
    if not others:
        raise FedGraphError(f"{first.problem} {flag}") if isinstance(first, Doubt) else first
    problems = [f"{e.problem} the kind {e.kind}." if isinstance(e, Doubt) else e for e in errors]
    lines = [f"{len(problems):,} columns cannot be read as they are."]
    lines += [f"- {problem}" for problem in problems[:MOST_SHOWN]]
    lines += [f"- and {len(problems) - MOST_SHOWN:,} more."] * (len(problems) > MOST_SHOWN)
    lines += [f"If those kinds are right, one flag gives them all: {flag}"] * bool(kinds)
    raise FedGraphError("\n".join(lines))
