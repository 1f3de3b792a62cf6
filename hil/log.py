"""The log: hil's own lines and pyOCD's, from this process and from every board's process."""

import contextlib
import logging
import os
import platform
import shlex
import sys
import time
from collections.abc import Callable, Mapping
from logging.handlers import QueueHandler, RotatingFileHandler
from pathlib import Path
from typing import TextIO

from hil.paths import log_dir

KEPT_LOGS = 10
PART_BYTES = 1 << 20  # a kept log holds its latest two parts of this size
_LOGGERS = ("hil", "pyocd")
_FORMAT = logging.Formatter("%(asctime)s [%(process)d] %(levelname)s %(name)s: %(message)s")


def show(level: int) -> None:
    """Sends lines of this level and above to standard error."""
    handler = logging.StreamHandler()
    handler.setLevel(level)
    _add(handler)


def write_to(stream: TextIO) -> None:
    """Sends every line to a stream."""
    _add(logging.StreamHandler(stream))


def keep() -> Path | None:
    """Starts this command's log, and deletes the oldest. None if that cannot be done."""
    folder = log_dir()
    path = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _add(
            RotatingFileHandler(path, maxBytes=PART_BYTES, backupCount=1, encoding="utf-8", errors="replace")
        )
    except OSError:
        return None
    with contextlib.suppress(OSError):  # another command may be deleting them too
        others = sorted(set(folder.glob("*.log")) - {path}, key=lambda log: log.stat().st_mtime_ns)
        for old in others[: 1 - KEPT_LOGS]:
            old.with_suffix(".log.1").unlink(missing_ok=True)
            old.unlink()
    return path


def describe_command() -> None:
    from importlib.metadata import version

    logging.getLogger("hil").info(
        "hil %s, pyOCD %s, Python %s on %s %s: %s",
        version("hil"),
        version("pyocd"),
        platform.python_version(),
        sys.platform,
        platform.machine(),
        shlex.join(["hil", *sys.argv[1:]]),
    )


def levels() -> dict[str, int]:
    """The lowest level that this process logs, by logger."""
    return {name: logging.getLogger(name).getEffectiveLevel() for name in _LOGGERS}


def forward(emit: Callable[[logging.LogRecord], None], parent_levels: Mapping[str, int]) -> None:
    """In a board's process: sends each record to the parent, which passes it to `handle_forwarded`."""

    class Forwarder(QueueHandler):
        def enqueue(self, record: logging.LogRecord) -> None:
            emit(record)

    logging.raiseExceptions = False  # the parent may be gone
    logging.getLogger().addHandler(Forwarder(None))  # type: ignore[arg-type]
    for name, level in parent_levels.items():
        logging.getLogger(name).setLevel(level)


def handle_forwarded(record: logging.LogRecord) -> None:
    logger = logging.getLogger(record.name)
    if logger.hasHandlers():  # otherwise Python would print warnings that hil reports in its own words
        logger.handle(record)


def _add(handler: logging.Handler) -> None:
    logging.raiseExceptions = False  # a full disk must stop only the log, not the command
    handler.setFormatter(_FORMAT)
    logging.getLogger().addHandler(handler)
    for name in _LOGGERS:
        logging.getLogger(name).setLevel(logging.DEBUG)
