"""Writing files: atomically where the path is a plain file, and straight through where it is a stream."""

import contextlib
import errno
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

READER_TIMEOUT_S = 30
FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def write_atomically(path: Path, content: bytes | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Gives a new folder to fill, which then takes the place of `folder`.

    No portable call swaps two folders, so the old one is renamed, and put back if the move fails.
    """
    target = folder.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    previous = draft.with_suffix(".old")
    try:
        draft.mkdir(parents=True)
        yield draft
        if target.exists():
            target.rename(previous)
        draft.rename(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(previous, ignore_errors=True)


def is_stream(path: Path) -> bool:
    """Whether the path is a FIFO, a device or an open descriptor, which must be written and not replaced."""
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    is_descriptor = path.as_posix().startswith(("/dev/fd/", "/dev/std", "/proc/"))
    return not stat.S_ISDIR(mode) and (is_descriptor or not stat.S_ISREG(mode))


def write_to_stream(path: Path, content: bytes) -> None:
    """Writes to a FIFO or a device. A plain open would wait for ever for a FIFO's reader."""
    flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0)
    give_up_at = time.monotonic() + READER_TIMEOUT_S
    while True:
        try:
            descriptor = os.open(path, flags)
            break
        except OSError as error:
            if error.errno != errno.ENXIO or not path.is_fifo():
                raise
            if time.monotonic() > give_up_at:
                raise TimeoutError(f"No program opened {path} to read in {READER_TIMEOUT_S} s.") from None
            time.sleep(0.05)
    with os.fdopen(descriptor, "wb") as stream:
        if os.name == "posix":
            os.set_blocking(descriptor, True)
        stream.write(content)
