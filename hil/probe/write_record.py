"""What hil has written to a chip's flash: `written.zip`, beside the chip's backups."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from hil.probe.backups import ERASED, Sectors, chip_folder, damage_as_input_error, read_archive, write_archive
from hil.target.board import FLASH_BASE

MARK = b"hil-img1"
MARK_OFFSET = 0x1C  # in words of the vector table that Arm reserves; the image's end address follows
_FILE_NAME = "written.zip"


def has_mark(first_sector: bytes) -> bool:
    """Whether the flash starts like an image that hil built."""
    return first_sector[MARK_OFFSET:].startswith(MARK)


@dataclass
class WriteRecord:
    """The record of one chip.

    It is stored before erasing and after verifying, so it shows an interrupted write.
    """

    path: Path
    sectors: Sectors = field(default_factory=dict)
    # Sectors whose last write is not verified. Each has the hash of hil's own content before it, or "".
    unfinished: dict[int, str] = field(default_factory=dict)

    @classmethod
    def load(cls, uid: bytes) -> Self:
        """Reads the record. Raises InputError if the file is damaged."""
        path = chip_folder(uid) / _FILE_NAME
        with damage_as_input_error(path):
            if not path.exists():
                return cls(path)
            manifest, sectors = read_archive(path)
            if "unfinished" not in manifest:
                return cls(path, _within_last_image(sectors))
            return cls(path, sectors, {int(key): digest for key, digest in manifest["unfinished"].items()})

    @classmethod
    def start_again(cls, uid: bytes) -> Self:
        """An empty record. The file that could not be read is kept under another name."""
        path = chip_folder(uid) / _FILE_NAME
        with suppress(OSError):
            path.replace(path.with_suffix(".unreadable"))
        return cls(path)

    def is_ours(self, address: int, content: bytes) -> bool:
        written = self.sectors.get(address, b"")
        if content == written:
            return True
        if address not in self.unfinished or len(content) != len(written):
            return False
        # The erase never began, or programming stopped part of the way: it goes from low addresses to high.
        return _digest(content) == self.unfinished[address] or written.startswith(content.rstrip(ERASED))

    def knows_image(self, first_sector: bytes) -> bool:
        """Whether the flash starts with the recorded image, whatever was written behind it since."""
        recorded = self.sectors.get(FLASH_BASE, b"").rstrip(ERASED)
        return self.is_ours(FLASH_BASE, first_sector) or (
            bool(recorded) and first_sector.startswith(recorded)
        )

    def begin(self, present: Sectors, intended: Sectors) -> None:
        for address, content in present.items():
            self.unfinished[address] = _digest(content) if self.is_ours(address, content) else ""
        self.sectors |= intended
        self.save()

    def finish(self, addresses: Iterable[int]) -> None:
        for address in addresses:
            del self.unfinished[address]

    def forget(self, addresses: Iterable[int]) -> None:
        for address in list(addresses):
            self.sectors.pop(address, None)
            self.unfinished.pop(address, None)

    def save(self) -> None:
        write_archive(self.path, {"unfinished": self.unfinished}, self.sectors)


def _within_last_image(sectors: Sectors) -> Sectors:
    """A record without `unfinished` may also list sectors that hil only found behind its mark."""
    first = sectors.get(FLASH_BASE, b"")
    if not has_mark(first):
        return sectors
    end = int.from_bytes(first[MARK_OFFSET + len(MARK) :][:4], "little")
    return {address: content for address, content in sectors.items() if address < end}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
