"""Puts an image on a board, and puts back what it replaced."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hil.elf.file import Elf
from hil.errors import InputError, RigError
from hil.probe.backup_policy import BackupPolicy
from hil.probe.backups import (
    ERASED,
    Backup,
    Sectors,
    backup_paths,
    backups_dir,
    chip_folder,
    default_backup,
    is_blank,
    read_backup,
)
from hil.probe.connection import Device
from hil.probe.drivers import STALE_DATA, UPGRADE_CURE
from hil.probe.programming import check_writable, holds, write_sectors
from hil.probe.write_record import has_mark
from hil.target.board import Board

log = logging.getLogger(__name__)


class NoBackup(InputError):
    """Nothing of this chip was ever saved here."""


@dataclass(frozen=True)
class FlashOutcome:
    skipped: bool  # it was there already
    backup: Path | None  # where something was saved this time


def flash_image(device: Device, elf: Path) -> FlashOutcome:
    """Programs and verifies an image, after saving what it replaces. Leaves the core halted.

    An image that is linked for RAM touches no flash: each Device.reset_and_halt loads it from now on.
    """
    image = Elf(elf)
    image.check_bounds(device.slot.board)
    device.halt()
    device.ram_image = image if image.runs_from_ram else None
    if device.ram_image:
        return FlashOutcome(skipped=False, backup=None)
    _check_probe_sees_ram(device, image)
    if all(holds(device, segment.address, segment.data) for segment in image.segments):
        log.info("The flash already holds %s", elf)
        return FlashOutcome(skipped=True, backup=None)
    intended = _lay_out(image, device.slot.board)
    present = _read_sectors_to_replace(device, intended)
    policy = BackupPolicy(device.slot, device.identity.uid, device.notes)
    with _saving():
        backup = policy.save_before_flashing(present, device.read)
        policy.record.begin(present, intended)
    write_sectors(device, intended, present)
    policy.record.finish(intended)
    _store_record(policy)
    return FlashOutcome(skipped=False, backup=backup.path if backup else None)


def find_backup(device: Device, number: int | None = None) -> Backup:
    """Reads the chip's backup of that number, or else its default one."""
    uid = device.identity.uid
    paths = backup_paths(chip_folder(uid))
    chip = f"the {device.slot.board.name} with UID {uid.hex()}"
    if not paths:
        raise NoBackup(
            f"There is no backup of {chip} in {backups_dir()}.",
            "hil saves only firmware that it overwrites, on the machine that does so.",
        )
    if number in paths:
        return read_backup(paths[number])
    choices = f"Choose one with --backup: {', '.join(map(str, paths))}."
    if number is not None:
        raise InputError(f"There is no backup {number} of {chip}.", choices)
    if backup := default_backup(uid):
        return backup
    raise InputError(f"No backup of {chip} is known to hold your firmware.", choices)


def restore_backup(device: Device, backup: Backup) -> FlashOutcome:
    """Puts the saved sectors back, verified, and resets the chip into them."""
    if backup.uid != device.identity.uid.hex():
        raise InputError(f"{backup.path} is from the chip with UID {backup.uid}, not from this one.")
    if not backup.fits(device.slot.board.chip.sectors):
        raise InputError(
            f"The sectors in {backup.path} are not those of {device.slot.board.name}.",
            f"Pass --board {backup.board}, which it was saved from.",
        )
    device.reset_and_halt()  # running firmware may have swapped the banks, and both may hold the same image
    policy = BackupPolicy(device.slot, device.identity.uid, device.notes)
    skipped = all(holds(device, address, data) for address, data in backup.sectors.items())
    saved = None
    if not skipped:
        present = _read_sectors_to_replace(device, backup.sectors)
        with _saving():
            saved = policy.save_before_restoring(present, backup.sectors)
            policy.record.begin(present, backup.sectors)
        write_sectors(device, backup.sectors, present)
    policy.record.forget(backup.sectors)  # they are the user's again
    _store_record(policy)
    device.reset_and_halt()
    return FlashOutcome(skipped, saved.path if saved else None)


def _check_probe_sees_ram(device: Device, image: Elf) -> None:
    """Refuses early what Device would refuse after flashing: hil's images always turn the data cache on."""
    if has_mark(image.segments[0].data) and device.may_be_stale(image.ram_end - 1):
        raise RigError(
            f"The image uses more than the first {device.slot.board.chip.dtcm_kib} KiB of RAM, and the rest "
            f"is cached. {STALE_DATA} Nothing was erased.",
            UPGRADE_CURE,
        )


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


def _read_sectors_to_replace(device: Device, intended: Sectors) -> Sectors:
    """Returns their present content. Refuses if one that must change cannot."""
    device.reset_and_halt()  # the old firmware may have left DMA, a watchdog or the flash cache running
    present = {address: _read_twice(device, address, len(data)) for address, data in intended.items()}
    check_writable(device, [address for address, data in intended.items() if data != present[address]])
    return present


@contextmanager
def _saving() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RigError(
            f"Cannot save the chip's firmware in {backups_dir()}: {error}. Nothing was erased.",
            "Make room there, or move hil's data with HIL_HOME.",
        ) from error


def _store_record(policy: BackupPolicy) -> None:
    """Stores the write record. The flash is correct by now, so a failure here does not stop the run."""
    try:
        policy.record.save()
    except OSError as error:
        log.warning("Cannot update %s: %s", policy.record.path, error)


def _read_twice(device: Device, address: int, size: int) -> bytes:
    """Reads flash twice and compares: SWD's parity bit misses some errors, and this may be the only copy."""
    content = device.read(address, size)
    if not is_blank(content) and device.read(address, size) != content:
        raise RigError(
            f"Two reads of the flash at 0x{address:08X} differ, so it cannot be saved. Nothing was erased.",
            "Check the board's power and the SWD wires, and keep the wires short.",
        )
    return content
