"""Identifies a rack file: its git commit, and how it is recognized after it has moved."""

import os
import re
import sqlite3
import subprocess
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

from hil.report.wording import printable

_GIT_TIMEOUT_S = 30


def _git(folder: Path, *words: str) -> str | None:
    """Returns what git prints: None if that is nothing, outside a repository, or without git."""
    # In a git hook, these name the repository that runs the hook.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *words],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in inherited},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_GIT_TIMEOUT_S,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip() or None


def revision_of(folder: Path) -> tuple[str | None, bool]:
    """Returns the commit, and whether a tracked file differs from it. Untracked files are not edits."""
    commit = _git(folder, "rev-parse", "--verify", "HEAD")
    return commit, bool(commit and _git(folder, "status", "--porcelain", "--untracked-files=no"))


def _plain_origin(url: str) -> str:
    """Returns the origin in a form that is the same over SSH and HTTPS, without CI's access token."""
    bare = re.sub(r"^([\w+.-]+://)?([^/]*@)?", "", url)
    return re.sub(r":(\d+/)?", "/", bare, count=1).rstrip("/").removesuffix(".git")


@dataclass(frozen=True)
class RackLocation:
    path: str
    path_in_repository: str | None = None
    origin: str | None = None
    first_commit: str | None = None

    @classmethod
    def of(cls, rack_file: Path) -> Self:
        path = rack_file.resolve()
        folder = path.parent
        origin = _git(folder, "config", "--local", "--get", "remote.origin.url")
        # The oldest commit of a shallow clone is a different one every night.
        whole = _git(folder, "rev-parse", "--is-shallow-repository") == "false"
        roots = _git(folder, "rev-list", "--max-parents=0", "--first-parent", "HEAD") if whole else None
        if not origin and not roots:
            return cls(printable(str(path)))
        inside = (_git(folder, "rev-parse", "--show-prefix") or "") + path.name
        return cls(printable(str(path)), printable(inside), origin and _plain_origin(origin), roots)

    def is_same(self, other: "RackLocation") -> bool:
        if not self.path_in_repository or not other.path_in_repository:
            return self.path == other.path
        if self.path_in_repository != other.path_in_repository:
            return False
        related = self.first_commit is not None and self.first_commit == other.first_commit
        if self.origin and other.origin:
            # A fork shares the first commit too. Only in the same folder is it a renamed repository.
            return self.origin == other.origin or (related and self.path == other.path)
        return related


def find_rack(sql: sqlite3.Connection, location: RackLocation) -> int | None:
    rows = sql.execute("SELECT id, path, path_in_repository, origin, first_commit FROM racks ORDER BY id")
    known = {rack: RackLocation(*columns) for rack, *columns in rows}
    same = [rack for rack, other in known.items() if location.is_same(other)]
    return min(same, key=lambda rack: known[rack].origin != location.origin, default=None)


def enter_rack(sql: sqlite3.Connection, location: RackLocation) -> int:
    """Finds or adds the rack, and stores all that is now known about its location."""
    rack = find_rack(sql, location) or sql.execute("INSERT INTO racks (path) VALUES ('')").lastrowid
    assert rack is not None
    sql.execute(
        """UPDATE racks SET path = ?, path_in_repository = coalesce(?, path_in_repository),
               origin = coalesce(?, origin), first_commit = coalesce(?, first_commit) WHERE id = ?""",
        (*astuple(location), rack),
    )
    return rack
