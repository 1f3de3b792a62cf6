"""Flash contents on disk, a folder a chip: zip files of one .bin a sector, which any flasher can use."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from hil.errors import InputError
from hil.files import write_atomically
from hil.paths import data_dir
from hil.target.board import MAX_FLASH_KIB

FORMAT = 1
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

    @property
    def number(self) -> int:
        return int(self.path.stem.removeprefix("backup-"))

    @property
    def size(self) -> int:
        return sum(map(len, self.sectors.values()))


def backups_dir() -> Path:
    return data_dir() / "backups"


def chip_folder(uid: bytes) -> Path:
    return backups_dir() / uid.hex()


def backup_paths(folder: Path) -> dict[int, Path]:
    """A chip's backups by number, oldest first."""
    numbered = ((path.stem.removeprefix("backup-"), path) for path in folder.glob("backup-*.zip"))
    return dict(sorted((int(number), path) for number, path in numbered if number.isdecimal()))


def read_backup(path: Path) -> Backup:
    manifest, sectors = read_archive(path)
    try:
        return Backup(path, manifest["uid"], manifest["board"], manifest["probe"], manifest["saved"], sectors)
    except KeyError as error:
        raise _damaged(path, error) from error


def new_backup(uid: bytes, board: str, probe_id: str, sectors: Sectors) -> Backup:
    folder = chip_folder(uid)
    path = folder / f"backup-{max(backup_paths(folder), default=0) + 1}.zip"
    return save_backup(
        Backup(path, uid.hex(), board, probe_id, f"{datetime.now():%Y-%m-%d %H:%M:%S}", sectors)
    )


def save_backup(backup: Backup) -> Backup:
    manifest = {"uid": backup.uid, "board": backup.board, "probe": backup.probe_id, "saved": backup.saved}
    write_archive(backup.path, manifest, backup.sectors)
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
    """Reading a member checks its CRC."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_ARCHIVE_BYTES:
                raise ValueError("it holds more than any chip")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {manifest['format']}; this hil reads {FORMAT}.", "Upgrade hil."
                )
            return manifest, {int(Path(name).stem, 16): archive.read(name) for name in manifest["sectors"]}
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        KeyError,
        TypeError,
    ) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is damaged: {error}.", "Put an intact copy in its place, or move it elsewhere."
    )
