"""The SQLite file: its version, its transactions, and what to say when it cannot be used."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from hil.errors import HilError, InputError, RigError
from hil.rack.history.rows import DamagedRow
from hil.report.wording import printable

SCHEMA_VERSION = 2  # version 1 has the same tables, and another form of `jobs.record`
_APPLICATION_ID = int.from_bytes(b"hil!")
_BUSY_TIMEOUT_S = 60  # a transaction takes milliseconds
_DAMAGE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
    sqlite3.SQLITE_MISMATCH,
)


class Database:
    """The history's file.

    It uses SQLite's rollback journal: unlike WAL, that leaves one file for a CI cache.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        with self._explaining_errors():
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
            )

    def close(self) -> None:
        self._connection.close()

    def prepare(self) -> None:
        """Checks the file's version, and gives an empty file its tables."""
        with self.reading() as sql:
            if self._has_tables(sql):
                return
        with self.writing() as sql:
            if self._has_tables(sql):  # another run was quicker
                return
            # executescript would commit, and a kill could then leave half a schema.
            for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
                sql.execute(statement)
            sql.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            sql.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def check_whole(self) -> None:
        """Reads every page, so that nothing is written into a damaged file."""
        with self.reading() as sql:
            (problem,) = sql.execute("PRAGMA quick_check(1)").fetchone()
            is_missing_rows = sql.execute("PRAGMA foreign_key_check(series)").fetchone()
        if problem != "ok":
            raise self._damaged(problem.splitlines()[-1])
        if is_missing_rows:
            raise self._damaged("the job of a baseline is missing")

    def reading(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return self._transaction("DEFERRED")

    def writing(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        """Opens a transaction with the write lock, so that what is read inside is still true at the
        commit.
        """
        return self._transaction("IMMEDIATE")

    @contextlib.contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining_errors(), self._connection:
            self._connection.execute(f"BEGIN {kind}")
            yield self._connection

    def _has_tables(self, sql: sqlite3.Connection) -> bool:
        (application,) = sql.execute("PRAGMA application_id").fetchone()
        (version,) = sql.execute("PRAGMA user_version").fetchone()
        if not application and not sql.execute("SELECT 1 FROM sqlite_master").fetchone():
            return False
        if application != _APPLICATION_ID:
            raise self._damaged("it is some other program's database")
        if version > SCHEMA_VERSION:
            raise InputError(
                f"The history in {self.path} has schema version {version}; this hil reads {SCHEMA_VERSION}.",
                "Upgrade hil, or give this one a folder of its own with HIL_HOME.",
            )
        return True

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except DamagedRow as error:
            raise self._damaged(str(error)) from error
        except UnicodeDecodeError as error:  # of SQLite's own message, when it quotes the damage
            raise self._damaged("it holds text that is not UTF-8") from error
        except sqlite3.DatabaseError as error:
            raise self._explained(error) from error

    def _explained(self, error: sqlite3.DatabaseError) -> HilError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF  # none for bad UTF-8
        if code in _DAMAGE:
            return self._damaged(str(error))
        cure = "Check its permissions and the free space."
        if code == sqlite3.SQLITE_BUSY:
            cure = f"Close the program that has held it for {_BUSY_TIMEOUT_S} s."
        return RigError(f"Cannot use the history in {self.path}: {error}.", cure)

    def _damaged(self, problem: str) -> InputError:
        return InputError(
            f"The history in {self.path} is damaged: {printable(problem)}.",
            "It was left as it is. Restore a copy, or rename it to start again, with new baselines.",
        )
