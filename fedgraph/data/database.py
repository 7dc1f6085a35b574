"""What the users of DuckDB share."""

from functools import cache
from typing import Any


@cache
def shared_database() -> Any:
    """One for the process, since opening it takes ten times as long as a small query."""
    import duckdb

    return duckdb.connect(config={"threads": 1})


def sql_text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
