"""One lock per probe, across processes. The system frees it when its holder dies."""

import hashlib
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel

from hil.errors import RigError
from hil.files import write_atomically
from hil.paths import data_dir


class Holder(BaseModel, frozen=True):
    format: Literal[1] = 1
    pid: int
    command: str
    since: str
    board: str | None

    def __str__(self) -> str:
        return f"process {self.pid} (`{self.command}`) since {self.since}"


class ProbeBusy(RigError):
    """Another process is using the probe."""


@contextmanager
def probe_lock(probe_id: str, *, wait_s: float = 0, board: str | None = None) -> Iterator[None]:
    """Holds a probe. A process may take it again, so that a slot can be held across reconnects."""
    lock = _lock_at(_path(probe_id, ".lock"))
    try:
        lock.acquire(timeout=wait_s)
    except Timeout:
        raise ProbeBusy(
            f"Probe {probe_id} is in use by {last_holder(probe_id) or 'another hil process'}.",
            "Wait for that process to finish, or stop it.",
        ) from None
    try:
        if lock.lock_counter == 1:
            write_atomically(_path(probe_id, ".json"), _this_process(board).model_dump_json())
        yield
    finally:
        lock.release()


def last_holder(probe_id: str) -> Holder | None:
    """Returns the process that took the lock last, which is its holder while it is busy."""
    try:
        return Holder.model_validate_json(_path(probe_id, ".json").read_bytes())
    except (OSError, ValueError):
        return None


def _this_process(board: str | None) -> Holder:
    program, *arguments = sys.argv
    name = Path(program).parent.name if Path(program).name == "__main__.py" else Path(program).name
    command = shlex.join([name, *arguments]).encode(errors="replace").decode()
    return Holder(pid=os.getpid(), command=command, since=f"{datetime.now():%Y-%m-%d %H:%M:%S}", board=board)


def _path(probe_id: str, suffix: str) -> Path:
    # IDs hold characters that file names cannot.
    name = hashlib.sha256(probe_id.encode(errors="replace")).hexdigest()[:16]
    return data_dir() / "locks" / (name + suffix)


@cache
def _lock_at(path: Path) -> BaseFileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path, thread_local=False)
