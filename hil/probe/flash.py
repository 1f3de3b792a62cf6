"""Putting an image on a board, and putting back what it replaced."""

from dataclasses import dataclass
from pathlib import Path

from hil.elf.file import Elf
from hil.errors import InputError, RigError
from hil.probe.backup_policy import ERASED, hand_back, is_blank, save_before_writing
from hil.probe.backups import Backup, Sectors, backup_paths, backups_dir, chip_folder, read_backup
from hil.probe.connection import Device
from hil.probe.programming import holds, write_sectors
from hil.target.board import Board


class NoBackup(InputError):
    """Nothing of this chip was ever saved here."""


@dataclass(frozen=True)
class FlashOutcome:
    skipped: bool  # it was there already
    backup: Path | None  # where something was saved this time


def flash_image(device: Device, elf: Path) -> FlashOutcome:
    """Leaves the core halted."""
    image = Elf(elf)
    image.check_flash_bounds(device.slot.board)
    device.halt()
    if all(holds(device, segment.address, segment.data) for segment in image.segments):
        return FlashOutcome(skipped=True, backup=None)
    return _replace(device, _lay_out(image, device.slot.board))


def find_backup(device: Device, number: int | None = None) -> Backup:
    """One of this chip's backups; by default the latest."""
    paths = backup_paths(chip_folder(device.identity.uid))
    chip = f"the {device.slot.board.name} with UID {device.identity.uid.hex()}"
    if not paths:
        raise NoBackup(
            f"There is no backup of {chip} in {backups_dir()}.",
            "hil saves only firmware that it overwrites, on the machine that does so.",
        )
    if number is not None and number not in paths:
        raise InputError(f"There is no backup {number} of {chip}.", f"It has: {', '.join(map(str, paths))}.")
    return read_backup(paths[max(paths) if number is None else number])


def restore_backup(device: Device, backup: Backup) -> FlashOutcome:
    """Puts the saved sectors back, verified, and resets the chip into them."""
    if backup.uid != device.identity.uid.hex():
        raise InputError(f"{backup.path} is from the chip with UID {backup.uid}, not from this one.")
    sizes = {sector.start: len(sector) for sector in device.slot.board.chip.sectors}
    if any(sizes.get(address) != len(data) for address, data in backup.sectors.items()):
        raise InputError(
            f"The sectors in {backup.path} are not those of {device.slot.board.name}.",
            f"Pass --board {backup.board}, which it was saved from.",
        )
    device.halt()
    if all(holds(device, address, data) for address, data in backup.sectors.items()):
        outcome = FlashOutcome(skipped=True, backup=None)
    else:
        outcome = _replace(device, backup.sectors)
    hand_back(device.identity.uid, backup.sectors)
    device.reset_and_halt()
    return outcome


def _lay_out(image: Elf, board: Board) -> Sectors:
    """Each sector that the image touches, as it will read once programmed."""
    sectors: dict[int, bytearray] = {}
    for segment in image.segments:
        for sector in board.chip.sectors:
            start = max(sector.start, segment.address)
            stop = min(sector.stop, segment.address + len(segment.data))
            if start < stop:
                content = sectors.setdefault(sector.start, bytearray(ERASED * len(sector)))
                part = segment.data[start - segment.address : stop - segment.address]
                content[start - sector.start : stop - sector.start] = part
    return {address: bytes(content) for address, content in sectors.items()}


def _replace(device: Device, intended: Sectors) -> FlashOutcome:
    device.reset_and_halt()  # the old firmware may have left DMA, a watchdog or the flash cache running
    present = {address: _read_for_keeping(device, address, len(data)) for address, data in intended.items()}
    try:
        backup = save_before_writing(device.slot, device.identity.uid, present, intended, device.read)
    except OSError as error:
        raise RigError(
            f"Cannot save the chip's firmware in {backups_dir()}: {error}. Nothing was erased.",
            "Make room there, or move hil's data with HIL_HOME.",
        ) from error
    if backup:
        device.notes.append(
            f"Saved the firmware that was on the chip ({backup.size // 1024} KiB) as {backup.path}; "
            "`hil restore` puts it back."
        )
    write_sectors(device, intended, present)
    return FlashOutcome(skipped=False, backup=backup.path if backup else None)


def _read_for_keeping(device: Device, address: int, size: int) -> bytes:
    """Twice, since SWD's one parity bit a word lets some errors through, and this may be the only copy."""
    content = device.read(address, size)
    if not is_blank(content) and device.read(address, size) != content:
        raise RigError(
            f"Two reads of the flash at 0x{address:08X} differ, so it cannot be saved. Nothing was erased.",
            "Check the board's power and the SWD wires, and keep the wires short.",
        )
    return content
