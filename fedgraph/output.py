"""Show users' text on a terminal, and write each result file whole or not at all."""

import csv
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from fedgraph.errors import visible


def show(*lines: object) -> None:
    """Print lines, escaping what would steer the terminal or is not in its encoding."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = visible("\n".join(map(str, lines)))
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file if a write fails. The system's error does not, on a full disk."""
    try:
        yield
    except OSError as error:
        raise OSError(f"{path} cannot be written: {error.strerror or error}") from error


@contextmanager
def whole_file(path: Path, encoding: str | None = "utf-8") -> Iterator[IO[Any]]:
    """A file that takes its name only once it is complete. With no encoding, it takes bytes."""
    partial = path.with_name(f".{path.name[:40]}.{os.getpid()}.partial")
    mode, newline = ("w", "") if encoding else ("wb", None)
    try:
        with writing(path), partial.open(mode, encoding=encoding, newline=newline) as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as file:
        file.write(text)


def write_rows(path: Path, rows: Iterable[Iterable[Any]], encoding: str = "utf-8") -> None:
    """Write a CSV file, whose lines end in a line feed."""
    with whole_file(path, encoding) as file:
        # `csv` puts a cell with a carriage return in quotes only if its own lines end in one.
        lines = SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n"))
        csv.writer(lines, lineterminator="\r\n").writerows(rows)
