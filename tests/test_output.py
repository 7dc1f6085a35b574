"""What reaches the terminal, and what a failed write leaves behind."""

import errno
import io
import sys
from pathlib import Path

import pytest

from fedgraph.output import show, write_rows
from tests.data.helpers import files, site
from tests.helpers import command, refusal, rows_of

CHECK = ("check", "--data.source", "sites")


def test_control_characters_in_names_and_cells_are_spelled_out(capsys):
    site("a\x9b2J", **{"x\x1b[31m": [1, 2, 3]})
    command(*CHECK)
    printed = capsys.readouterr().out
    assert "a\\x9b2J" in printed and "x\\x1b[31m" in printed
    site("a\x9b2J", x=[1, 2, "\x1b]0;title\x07"])
    message = refusal(*CHECK)
    assert "'\\x1b]0;title\\x07'" in message and message.isprintable()


def test_a_name_outside_the_terminals_encoding_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    show("počet é")
    assert sys.stdout.buffer.getvalue().strip() == b"po\\u010det \xe9"


def test_a_failed_write_names_the_file_and_keeps_the_earlier_one():
    def rows():
        yield ["new"]
        raise OSError(errno.ENOSPC, "No space left on device")

    write_rows(Path("table.csv"), [["old", 1]])
    with pytest.raises(OSError, match=r"table\.csv cannot be written: No space"):
        write_rows(Path("table.csv"), rows())
    assert [path.read_bytes() for path in Path().iterdir()] == [b"old,1\n"]


def test_an_id_with_a_line_break_comes_back_whole():
    ids = ["a\rb", "c\nd", "e\r\nf", *"ghijklmno"]
    nodes = "".join(f'"{node}",{row % 2},{row % 3}\n' for row, node in enumerate(ids))
    files(a__nodes_csv="id,x,y\n" + nodes, a__edges_csv='source,target\n"a\rb",g\n')
    run = command("fit", *CHECK[1:], "--model.num_clusters=2", "--trainer.max_epochs=0")
    command("export", run, "--format=csv")
    assert [row["node"] for row in rows_of(run / "assignments.csv")] == ids
    assert [row["id"] for row in rows_of(run / "export/a.csv")] == ids
