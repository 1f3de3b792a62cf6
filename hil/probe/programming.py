"""Erases, programs and checks flash. pyOCD calls the family's flash algorithm, on the chip's own core.

pyOCD's loader is left out: it verifies nothing, and we have already read what it would read again.
"""

import logging
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

from hil.errors import RigError
from hil.probe.backups import Sectors, is_blank
from hil.probe.connection import Device
from hil.probe.targets import PAGE_BYTES

log = logging.getLogger(__name__)

_ATTEMPTS = 3
_FIRST_LOOK_BYTES = 256
# Reading moves about 100 KB/s through an ST-Link/V2; below this, starting the CRC routine costs more.
_CRC_ABOVE_BYTES = 48 * 1024
# pyOCD's routine takes a block's address divided by its size in 16 bits, which smaller blocks overflow.
_CRC_BLOCK_BYTES = 4096


def holds(device: Device, address: int, data: bytes) -> bool:
    """Whether the flash has these bytes. The chip itself checks a long range, by CRC-32."""
    start = data[:_FIRST_LOOK_BYTES]
    if device.read(address, len(start)) != start:
        return False
    if len(data) <= _CRC_ABOVE_BYTES or not _can_compute_crcs(device):
        return device.read(address, len(data)) == data
    head = -address % _CRC_BLOCK_BYTES
    tail = len(data) - (len(data) - head) % _CRC_BLOCK_BYTES
    if (
        device.read(address, head) != data[:head]
        or device.read(address + tail, len(data) - tail) != data[tail:]
    ):
        return False
    offsets = range(head, tail, _CRC_BLOCK_BYTES)
    with device.rig_errors(), _algorithm(device) as flash:
        flash.init(flash.Operation.VERIFY)
        crcs = flash.compute_crcs([(address + offset, _CRC_BLOCK_BYTES) for offset in offsets])
    return list(crcs) == [zlib.crc32(data[offset : offset + _CRC_BLOCK_BYTES]) for offset in offsets]


def _can_compute_crcs(device: Device) -> bool:
    chip = device.slot.board.chip
    return chip.is_programmable and bool(chip.flash_family.flash_algorithm(chip).get("analyzer_supported"))


def check_writable(device: Device, addresses: Collection[int]) -> None:
    """Refuses unless the option bytes let the sectors at these addresses be erased and programmed."""
    chip = device.slot.board.chip
    family = chip.flash_family
    from_ram = "Run with --from ram, which writes no flash."
    end = max((each.stop for each in chip.sectors if each.start in addresses), default=0)
    if setting := family.unhandled_flash_setting(device.read32, chip, end):
        raise RigError(
            f"hil cannot program this chip, which has {setting}. Nothing was erased.",
            f"{from_ram} hil changes no option byte; STM32CubeProgrammer can.",
        )
    protected = [each for each in family.protected_sectors(device.read32, chip) if each.start in addresses]
    if protected:
        raise RigError(
            f"The option bytes write-protect {len(protected)} of the sectors that must change, the first at "
            f"0x{protected[0].start:08X}. Nothing was erased.",
            f"{from_ram} Or clear the protection (WRP) with STM32CubeProgrammer.",
        )


def write_sectors(device: Device, intended: Sectors, present: Sectors) -> None:
    """Brings each sector from its present content to the intended one, and reads every byte back."""
    from pyocd.core.exceptions import FlashFailure, TargetError

    pending = {address: data for address, data in intended.items() if data != present[address]}
    family = device.slot.board.chip.flash_family
    # A word with ECC may read as erased, and yet have been programmed.
    erased = {address for address in pending if is_blank(present[address]) and not family.ecc_word_bytes}
    for attempt in range(_ATTEMPTS):
        if attempt:
            log.warning("%d sectors read back wrong; trying again at a lower SWD clock", len(pending))
            device.slow_down()
        with device.rig_errors():
            try:
                _program(device, pending, erased)
            except FlashFailure as error:
                log.warning("The flash algorithm failed: %s", error)  # reading back tells which byte
            except TargetError as error:
                log.warning("The flash algorithm did not finish: %s", error)
                if attempt == _ATTEMPTS - 1:
                    raise
        found = {address: device.read(address, len(data)) for address, data in pending.items()}
        pending = {address: data for address, data in pending.items() if data != found[address]}
        if not pending:
            family.after_programming(device)
            device.reset_and_halt()  # locks the flash again, and leaves the algorithm's RAM
            return
        erased = set()
    address = min(pending)
    raise _verification_failed(address, pending[address], found[address])


def _program(device: Device, sectors: Sectors, erased: set[int]) -> None:
    word_bytes = device.slot.board.chip.flash_family.ecc_word_bytes or PAGE_BYTES
    with _algorithm(device) as flash:
        flash.init(flash.Operation.ERASE)
        for address in sorted(sectors.keys() - erased):
            log.info("Erasing %d bytes at 0x%08X", len(sectors[address]), address)
            device.refresh_watchdog()  # the F1's algorithm does not
            flash.erase_sector(address)
        flash.init(flash.Operation.PROGRAM)
        for address, data in sorted(sectors.items()):
            log.info("Programming the sector at 0x%08X", address)
            for offset, piece in _pieces_to_program(data, word_bytes):
                device.refresh_watchdog()
                flash.program_page(address + offset, list(piece))


def _pieces_to_program(data: bytes, word_bytes: int) -> Iterator[tuple[int, bytes]]:
    """Runs of words that are not blank, each within one buffer.

    A blank word with ECC must stay erased: the user's firmware may program it later, as an EEPROM would.
    """
    for page in range(0, len(data), PAGE_BYTES):
        offsets = range(page, min(page + PAGE_BYTES, len(data)), word_bytes)
        for blank, run in groupby(offsets, lambda offset: is_blank(data[offset : offset + word_bytes])):
            if not blank:
                words = list(run)
                yield words[0], data[words[0] : words[-1] + word_bytes]


@contextmanager
def _algorithm(device: Device) -> Iterator[Any]:
    """One algorithm serves every sector.

    pyOCD's algorithms need a reset first: they set zero wait states, and unlock the flash without a check.
    """
    from pyocd.flash.flash import Flash

    device.reset_and_halt()
    region = device.target.memory_map.get_boot_memory()
    flash = Flash(device.target, region.algo)
    flash.region = region
    try:
        yield flash
        flash.cleanup()
    except BaseException:
        _abandon_call(device)
        raise
    finally:
        # Otherwise pyOCD would call into an algorithm that failed, and that the next reset has made stale.
        device.target.session.context_state.current_flash_algo = None


def _abandon_call(device: Device) -> None:
    """Lets a call of the algorithm end, and resets the chip.

    Disconnecting resumes the core. With only some of a call's registers set, it would erase another sector.
    """
    with suppress(RigError):
        device.await_halt("in the flash algorithm")
    with suppress(RigError):
        device.reset_and_halt()


def _verification_failed(start: int, intended: bytes, found: bytes) -> RigError:
    offset = next(offset for offset, byte in enumerate(found) if byte != intended[offset])
    cause = (
        f"Flash did not program at 0x{start + offset:08X}: it reads 0x{found[offset]:02X} "
        f"where 0x{intended[offset]:02X} was written, after {_ATTEMPTS} tries."
    )
    return RigError(
        cause, "Check that the supply is a steady 3.3 V. If it is, the flash is worn: replace the board."
    )
