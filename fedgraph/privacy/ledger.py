"""A site's record of what it has released, and of what that cost."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from fedgraph.errors import FedGraphError, refuse_unless
from fedgraph.privacy.budget import DELTA, Budget, epsilon_of

TABLE = """CREATE TABLE IF NOT EXISTS releases (
    key TEXT PRIMARY KEY, job TEXT NOT NULL, statistic TEXT NOT NULL, rho REAL NOT NULL,
    time TEXT DEFAULT CURRENT_TIMESTAMP, data TEXT, reply BLOB
)"""
# For the rounding in a sum of shares. A `Budget` leaves room for it.
SLACK = 1 + 1e-9
WAIT_SECONDS = 60


class Ledger:
    """An SQLite file, so that a charge survives a crash, and two processes can share it.

    Args:
        path: The file. Without one, the ledger lasts as long as this object: use that only where
            the uploads go nowhere, as in a simulation or a preview.
        total: The most that all jobs together may cost. Without it, each keeps to its own budget.
    """

    def __init__(self, path: Path | None = None, total: Budget | None = None) -> None:
        self.path, self.total = path, total
        self._memory = None if path else sqlite3.connect(":memory:", check_same_thread=False)

    def spent(self) -> float:
        """The epsilon of all releases so far, at the total's delta."""
        with self._transaction() as book:
            return epsilon_of(_cost(book), self.total.delta if self.total else DELTA)

    def admit(self, job: str, budget: Budget) -> None:
        """Refuse a job unless the total has room for all that it has not been charged yet."""
        with self._transaction() as book:
            self._admit(book, job, budget)

    def charge(
        self, key: str, job: str, budget: Budget, statistic: str, rho: float
    ) -> bytes | None:
        """Pay for a release, unless that was done before. Return its reply, if it has one."""
        with self._transaction() as book:
            if row := book.execute("SELECT reply FROM releases WHERE key = ?", [key]).fetchone():
                return row[0]
            self._admit(book, job, budget)
            refuse_unless(
                _cost(book, job) + rho <= budget.rho * SLACK,
                f"{statistic} would take the job over its epsilon of {budget.epsilon:g}. A job "
                "that is run again may only repeat its requests. To start anew, at a new cost, "
                "give it another seed.",
            )
            book.execute(
                "INSERT INTO releases (key, job, statistic, rho) VALUES (?, ?, ?, ?)",
                [key, job, statistic, rho],
            )
            return None

    def keep(self, key: str, reply: bytes, data: str) -> bytes:
        """Save a release's reply and a digest of its data. Send what this returns: the first."""
        with self._transaction() as book:
            book.execute(
                "UPDATE releases SET reply = ?, data = ? WHERE key = ? AND reply IS NULL",
                [reply, data, key],
            )
            return book.execute("SELECT reply FROM releases WHERE key = ?", [key]).fetchone()[0]

    def used_other_data(self, job: str, data: str) -> bool:
        """Whether any of a job's replies was made from data with another digest."""
        with self._transaction() as book:
            other = "SELECT 1 FROM releases WHERE job = ? AND data != ?"
            return bool(book.execute(other, [job, data]).fetchone())

    def _admit(self, book: sqlite3.Connection, job: str, budget: Budget) -> None:
        if not (total := self.total):
            return
        spent, due = _cost(book), budget.rho - _cost(book, job)
        if due > budget.rho * (SLACK - 1):  # A job that is paid for in full may always be repeated.
            left = (
                math.floor(100 * epsilon_of(total.rho * SLACK - spent, budget.delta) + 0.01) / 100
            )
            refuse_unless(
                spent + due <= total.rho * SLACK,
                f"A job with epsilon {budget.epsilon:g} is over the site's total privacy budget "
                f"of epsilon {total.epsilon:g}. What is left allows a new one of epsilon {left:g}.",
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, on disk when the block ends, and one process at a time."""
        try:
            with nullcontext(self._memory) if self._memory else closing(self._open()) as book, book:
                book.execute("BEGIN IMMEDIATE")
                book.execute(TABLE)
                yield book
        except (sqlite3.Error, OSError) as error:
            raise FedGraphError(
                f"The privacy ledger {self.path} cannot be used, so nothing is sent: {error}"
            ) from error

    def _open(self) -> sqlite3.Connection:
        assert self.path
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)
        return sqlite3.connect(self.path, timeout=WAIT_SECONDS)


def _cost(book: sqlite3.Connection, job: str | None = None) -> float:
    """The rho of one job's releases, or of all."""
    query = "SELECT total(rho) FROM releases WHERE job = coalesce(?, job)"
    return book.execute(query, [job]).fetchone()[0]
