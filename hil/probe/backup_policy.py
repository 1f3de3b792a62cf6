"""Deciding, before anything is erased, what must be saved.

A sector is hil's own if it holds what hil last meant to write there, whole or in part, or lies in an
image with hil's mark. Everything else is somebody's firmware or data.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from hil.probe.backups import (
    Backup,
    Sectors,
    backup_paths,
    chip_folder,
    new_backup,
    read_archive,
    read_backup,
    save_backup,
    write_archive,
)
from hil.probe.slots import Slot
from hil.target.board import FLASH_BASE

MARK = b"hil-img1"
MARK_OFFSET = 0x1C  # in words of the vector table that Arm reserves; the image's end address follows
ERASED = b"\xff"

_T = TypeVar("_T")


@dataclass(frozen=True)
class _Writes:
    """What hil has put on a chip. It is stored before erasing, so that a write cut short is known too."""

    path: Path
    intended: Sectors
    # The hash of hil's own content before each sector's last write, which may never have begun.
    before: dict[int, str]

    @classmethod
    def load(cls, uid: bytes) -> "_Writes":
        path = chip_folder(uid) / "written.zip"
        manifest, sectors = read_archive(path) if path.exists() else ({}, {})
        before = {int(address): digest for address, digest in manifest.get("before", {}).items()}
        return cls(path, sectors, before)

    def save(self) -> None:
        write_archive(self.path, {"before": self.before}, self.intended)

    def explains(self, address: int, content: bytes) -> bool:
        if _digest(content) == self.before.get(address):
            return True
        if len(self.intended.get(address, b"")) != len(content):
            return False
        # Programming only clears bits, so a sector on its way has every bit that the finished one has.
        intended = int.from_bytes(self.intended[address])
        return int.from_bytes(content) & intended == intended


def is_blank(content: bytes) -> bool:
    return not content.strip(ERASED)


def save_before_writing(
    slot: Slot, uid: bytes, present: Sectors, intended: Sectors, read: Callable[[int, int], bytes]
) -> Backup | None:
    """Saves what would be lost of the present sectors; returns the backup if it is new or has grown."""
    writes = _Writes.load(uid)
    own = {address for address, content in present.items() if writes.explains(address, content)}
    marked = _marked_image(slot, present)
    rest = {}
    if any(sector.start in present.keys() - own for sector in marked):
        # Something else flashed it. Its mark is about to go, so the part that stays is noted as ours.
        own |= {sector.start for sector in marked if sector.start in present}
        rest = {each.start: read(each.start, len(each)) for each in marked if each.start not in present}
    backup = _save(slot, uid, present, own)
    before = _without(writes.before, present) | {address: _digest(present[address]) for address in own}
    replace(writes, intended=writes.intended | rest | intended, before=before).save()
    return backup


def hand_back(uid: bytes, restored: Sectors) -> None:
    """After a restore the sectors are the user's again."""
    writes = _Writes.load(uid)
    intended, before = _without(writes.intended, restored), _without(writes.before, restored)
    replace(writes, intended=intended, before=before).save()


def _save(slot: Slot, uid: bytes, present: Sectors, own: set[int]) -> Backup | None:
    foreign = {
        address: content
        for address, content in present.items()
        if address not in own and not is_blank(content)
    }
    paths = backup_paths(chip_folder(uid))
    latest = read_backup(paths[max(paths)]) if paths else None
    if latest is None or min(present) not in own:
        if not foreign or (latest is not None and latest.sectors == present):
            return None
        return new_backup(uid, slot.board.name, slot.probe_id, present)
    # The firmware of the latest backup is still away, and a larger image may reach more of it.
    grown = present | latest.sectors
    if grown | foreign != grown:
        return new_backup(uid, slot.board.name, slot.probe_id, grown | foreign)
    if grown == latest.sectors:
        return None
    backup = save_backup(replace(latest, sectors=grown))
    return backup if foreign.keys() - latest.sectors.keys() else None


def _marked_image(slot: Slot, present: Sectors) -> list[range]:
    """The sectors of an image that hil built, whoever flashed it."""
    label = present.get(FLASH_BASE, b"")[MARK_OFFSET:]
    if not label.startswith(MARK):
        return []
    end, sectors = int.from_bytes(label[len(MARK) :][:4], "little"), slot.board.chip.sectors
    return [sector for sector in sectors if sector.start < end <= sectors[-1].stop]


def _without(by_address: dict[int, _T], sectors: Sectors) -> dict[int, _T]:
    return {address: value for address, value in by_address.items() if address not in sectors}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
