"""Takes a CMSIS-NN tree out of a .pack, .zip, wheel or .tar.gz. Nothing else in the archive is written."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from hil.errors import InputError
from hil.toolchain.cache import scratch_folder

MAIN_HEADER = "Include/arm_nnfunctions.h"
MAX_TREE_BYTES = 64 << 20  # 7.0.0 has under 2 MiB

# No part may start with a dot or hold a backslash or colon, so no name can lead out of the folder.
_PART = r"\w[\w.+-]*"
_WANTED = re.compile(rf"(Include|Source)(/{_PART})+\.[ch]|{_PART}\.pdsc")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


class _Member(NamedTuple):
    size: int
    open: Callable[[], IO[bytes] | None]


def unpack_tree(archive: Path, root: Path) -> None:
    files = _read_tree(archive)
    with scratch_folder() as scratch:
        for name, content in files.items():
            path = scratch / "tree" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        shutil.rmtree(root, ignore_errors=True)  # what is left of a tree that someone half deleted
        (scratch / "tree").replace(root)


def _read_tree(archive: Path) -> dict[str, bytes]:
    try:
        with _members(archive) as members:
            tree = _tree_among(members, archive)
            return {name: file.read() for name, member in tree.items() if (file := member.open())}
    except _DAMAGE as error:
        raise InputError(
            f"{archive} is damaged, or is not a .pack, .zip or .tar.gz of CMSIS-NN.",
            "Download it again, or name the unpacked folder.",
        ) from error


@contextmanager
def _members(archive: Path) -> Iterator[dict[str, _Member]]:
    """Lists the plain files only: a link could point anywhere."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            yield {m.filename: _Member(m.file_size, partial(zipped.open, m)) for m in zipped.infolist()}
    else:
        with tarfile.open(archive) as tar:
            yield {m.name: _Member(m.size, partial(tar.extractfile, m)) for m in tar if m.isfile()}


def _tree_among(members: dict[str, _Member], archive: Path) -> dict[str, _Member]:
    headers = [name for name in members if f"/{name}".endswith(f"/{MAIN_HEADER}")]
    prefix = min(headers, key=len, default="").removesuffix(MAIN_HEADER)
    inside = {name.removeprefix(prefix): m for name, m in members.items() if name.startswith(prefix)}
    tree = {name: member for name, member in inside.items() if _WANTED.fullmatch(name)}
    if MAIN_HEADER not in tree or not any(name.startswith("Source/") for name in tree):
        raise InputError(
            f"No CMSIS-NN in {archive}: it lacks {MAIN_HEADER} or Source/.",
            "Name the ARM.CMSIS-NN pack, or an archive of a CMSIS-NN release.",
        )
    if sum(member.size for member in tree.values()) > MAX_TREE_BYTES:
        raise InputError(
            f"The sources in {archive} unpack to more than {MAX_TREE_BYTES >> 20} MiB.",
            "Check that it is CMSIS-NN, or name the unpacked folder.",
        )
    return tree
