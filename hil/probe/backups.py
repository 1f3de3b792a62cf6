"""Flash contents on disk, in one folder per chip: zip files with one .bin per sector, for any flasher."""

import io
import json
import logging
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from hil.errors import InputError
from hil.files import write_atomically
from hil.paths import data_dir
from hil.target.board import MAX_FLASH_KIB

log = logging.getLogger(__name__)

FORMAT = 1
ERASED = b"\xff"
_MANIFEST = "manifest.json"
_MAX_ARCHIVE_BYTES = 2 * MAX_FLASH_KIB * 1024

Sectors = dict[int, bytes]  # whole erase units, by address


@dataclass(frozen=True)
class Backup:
    path: Path
    uid: str
    board: str
    probe_id: str
    saved: str  # local time
    sectors: Sectors
    by_number_only: bool = False  # a plain `hil restore` skips it

    @property
    def number(self) -> int:
        return int(self.path.stem.removeprefix("backup-"))

    @property
    def size(self) -> int:
        return sum(map(len, self.sectors.values()))

    def fits(self, sectors: Iterable[range]) -> bool:
        """Whether each saved sector is one of these."""
        sizes = {sector.start: len(sector) for sector in sectors}
        return all(sizes.get(address) == len(data) for address, data in self.sectors.items())


def is_blank(content: bytes) -> bool:
    return not content.strip(ERASED)


def backups_dir() -> Path:
    return data_dir() / "backups"


def chip_folder(uid: bytes) -> Path:
    return backups_dir() / uid.hex()


def backup_paths(folder: Path) -> dict[int, Path]:
    """A chip's backups by number, oldest first."""
    numbered = ((path.stem.removeprefix("backup-"), path) for path in folder.glob("backup-*.zip"))
    return dict(sorted((int(number), path) for number, path in numbered if number.isdecimal()))


def read_backup(path: Path) -> Backup:
    with damage_as_input_error(path):
        manifest, sectors = read_archive(path)
        if not sectors:
            raise ValueError("it holds no sector")
        uid, board, probe_id, saved = (str(manifest[key]) for key in ("uid", "board", "probe", "saved"))
        return Backup(path, uid, board, probe_id, saved, sectors, bool(manifest.get("by_number_only")))


def default_backup(uid: bytes) -> Backup | None:
    """The backup that a plain `hil restore` puts back: the latest of the user's own firmware."""
    newest_first = map(read_backup, reversed(backup_paths(chip_folder(uid)).values()))
    return next((backup for backup in newest_first if not backup.by_number_only), None)


def new_backup(uid: bytes, board: str, probe_id: str, sectors: Sectors, *, by_number_only: bool) -> Backup:
    folder = chip_folder(uid)
    path = folder / f"backup-{max(backup_paths(folder), default=0) + 1}.zip"
    now = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
    return save_backup(Backup(path, uid.hex(), board, probe_id, now, sectors, by_number_only))


def save_backup(backup: Backup) -> Backup:
    manifest = {
        "uid": backup.uid,
        "board": backup.board,
        "probe": backup.probe_id,
        "saved": backup.saved,
        "by_number_only": backup.by_number_only,
    }
    write_archive(backup.path, manifest, backup.sectors)
    log.info("Saved %d sectors (%d bytes) in %s", len(backup.sectors), backup.size, backup.path)
    return backup


def write_archive(path: Path, manifest: dict[str, Any], sectors: Sectors) -> None:
    content = io.BytesIO()
    names = {f"0x{address:08X}.bin": data for address, data in sorted(sectors.items())}
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_MANIFEST, json.dumps({"format": FORMAT, **manifest, "sectors": [*names]}, indent=1))
        for name, data in names.items():
            archive.writestr(name, data)
    write_atomically(path, content.getvalue())


def read_archive(path: Path) -> tuple[dict[str, Any], Sectors]:
    """Returns the manifest and the sectors, each checked by its CRC. Call it within damage_as_input_error."""
    if not path.is_file():
        raise ValueError("it is not a file")
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_ARCHIVE_BYTES:
            raise ValueError("it holds more than any chip")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{path} has format {manifest['format']}; this hil reads {FORMAT}.", "Upgrade hil."
            )
        return manifest, {int(Path(name).stem, 16): archive.read(name) for name in manifest["sectors"]}


@contextmanager
def damage_as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile, its codecs and a wrong manifest raise exceptions of every kind
        raise InputError(
            f"{path} is damaged: {error}.", "Put an intact copy in its place, or move it elsewhere."
        ) from error
