"""The build cache. Entries are named by what made them and appear atomically, so processes can share it."""

import hashlib
import json
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hil.errors import RigError
from hil.files import write_atomically
from hil.paths import cache_dir

# The layout's version is in the folder's name: another version of hil keeps its own entries.
_FOLDER = "build-1"
_LOCK_TIMEOUT_S = 600

NEVER_MATCHES = ""  # in place of a digest, it makes an entry stale at once


def cache_folder(*parts: str) -> Path:
    return cache_dir().resolve().joinpath(_FOLDER, *parts)


@contextmanager
def cache_errors() -> Iterator[None]:
    """Turns the errors of a full or read-only disk into rig errors."""
    try:
        yield
    except OSError as error:
        raise RigError(
            f"Cannot build in {cache_dir()}: {error}.", "Make room there, or move it with HIL_HOME."
        ) from error


def key_of(*ingredients: object) -> str:
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()[:24]


def store_texts(texts: Mapping[str, str]) -> Path:
    """Returns a folder that holds these files, named by their digest."""
    folder = cache_folder("generated", key_of(sorted(texts.items())))
    for name, text in texts.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != text.encode():
            write_atomically(path, text)
    return folder


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder on the cache's file system, so that a finished file can be renamed into place."""
    parent = cache_folder("scratch")
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def cache_lock(entry: Path) -> Iterator[None]:
    """Locks an entry that is too slow to make twice. The system frees the lock if its holder is killed."""
    from filelock import FileLock, Timeout

    entry.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(f"{entry}.lock", timeout=_LOCK_TIMEOUT_S):
            yield
    except Timeout as error:
        raise RigError(
            f"Another process has been making {entry} for {_LOCK_TIMEOUT_S} s.", "Stop it and try again."
        ) from error


def digest_of(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def digests_of(paths: Iterable[Path], read_since_ns: int | None = None) -> dict[str, str]:
    """Returns digests by path.

    A file saved during compilation gets NEVER_MATCHES: either text may have been used.
    """

    def digest(path: Path) -> str:
        found = digest_of(path)
        if found and read_since_ns and read_since_ns < path.stat().st_mtime_ns <= time.time_ns():
            return NEVER_MATCHES
        return found or NEVER_MATCHES

    return {str(path): digest(path) for path in paths}


def merged(digests: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Joins digests. A header that two compilations saw in two versions gets NEVER_MATCHES."""
    result: dict[str, str] = {}
    for each in digests:
        for path, digest in each.items():
            result[path] = digest if result.get(path, digest) == digest else NEVER_MATCHES
    return result


def put(record: Path, value: Mapping[str, Any], files: Mapping[str, str]) -> None:
    """Stores a value with the digests of the files that it depends on."""
    write_atomically(record, json.dumps({"value": value, "files": files}))


def get(record: Path) -> tuple[dict[str, Any], dict[str, str]] | None:
    """The stored value and its files, if none of them has changed."""
    try:
        stored = json.loads(record.read_bytes())
        value, files = stored["value"], stored["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    unchanged = all(digest_of(Path(path)) == digest for path, digest in files.items())
    return (value, files) if unchanged else None
