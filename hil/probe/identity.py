"""Which chip is behind a probe, and whether it is the one that a board should carry."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from hil.errors import RigError
from hil.target.board import Board
from hil.target.chip import Chip, Die
from hil.target.core import DSCSR, DSCSR_CDS, Core
from hil.target.families import LEFT_OUT, all_dies, find_die, left_out_family
from hil.target.family import Family, bits

_VIRTUAL_MARK = b"VIRT"  # starts a virtual chip's UID, where ST puts the die's place on its wafer
_FLASH_SIZES_KIB = range(8, 0xFFFF)  # early parts read 0xFFFF, and some L1s hold a code of 0 or 1


@dataclass(frozen=True)
class ChipIdentity:
    dev_id: int
    rev_id: int
    flash_kib: int | None  # None if the chip does not say
    uid: bytes  # as in memory; empty if only a reset would show it, and the chip must not be disturbed
    die: Die | None = field(default=None, compare=False)  # its row in the chip table

    def __str__(self) -> str:
        flash = f"{self.flash_kib} KiB of flash" if self.flash_kib else "flash of unknown size"
        return f"device ID 0x{self.dev_id:03X} with {flash}"

    @property
    def is_virtual(self) -> bool:
        return self.uid.startswith(_VIRTUAL_MARK)

    @property
    def assumed(self) -> Chip | None:
        """The part that hil assumes when no board names one."""
        return self.die.assumed_part(self.flash_kib) if self.die else None

    def can_be(self, board: Board) -> bool:
        """Whether the board's images would run here. Spare flash does no harm."""
        enough_flash = self.flash_kib is None or self.flash_kib >= board.chip.flash_kib
        # A few part numbers are made from two dies, as the STM32L151RB and the later STM32L151RB-A are.
        same_part = not board.has_file and self.die and self.die.part(board.chip.name.removeprefix("STM32"))
        return (self.dev_id == board.chip.dev_id or bool(same_part)) and enough_flash


class ChipRefused(RigError):
    """The chip answered clearly, so connecting in another way would not help."""


class NoAnswer(Exception):
    """The debug port is up but the chip's bus is not, as when its firmware sleeps."""


def read_identity(target: Any, boards: Iterable[Board], *, may_reset: bool) -> ChipIdentity:
    """Identifies the chip. It writes nothing, but may reset one whose firmware hides its UID.

    The boards' chips add to the chip table, and the first one's address is tried first.
    """
    core = target.selected_core
    chips = [board.chip for board in boards if board.chip.core.part_number == core.core_type]
    dies = [die for die in all_dies() if die.core.part_number == core.core_type]
    idcodes = []
    for address in dict.fromkeys([c.family.debug.base for c in chips] + [d.family.debug.base for d in dies]):
        if (idcode := _read_if_present(target, address)) is None:
            continue
        die = find_die(bits(idcode, 11, 0), core.core_type)
        known = die or next((chip for chip in chips if chip.dev_id == bits(idcode, 11, 0)), None)
        if known:
            _refuse_locked_chip(target, known.family, known.core)
            flash_kib, uid = _read_signature(target, known.family, may_reset)
            return ChipIdentity(known.dev_id, bits(idcode, 31, 16), flash_kib, uid, die)
        idcodes.append(idcode)
    if idcodes and not any(idcodes):
        raise NoAnswer("the chip's device ID reads as 0")
    raise _unknown_chip(core, bits(next(filter(None, idcodes), 0), 11, 0))


def _read_if_present(target: Any, address: int) -> int | None:
    """Reads a word that may not exist.

    Chips with one core have DBGMCU at different addresses, and the wrong one may fault.
    """
    from pyocd.core.exceptions import TransferFaultError

    try:
        return int(target.read32(address))
    except TransferFaultError:
        return None


def _unknown_chip(core: Any, dev_id: int) -> ChipRefused:
    found = f"a {core.name}" + (f" with device ID 0x{dev_id:03X}" if dev_id else "")
    if name := left_out_family(dev_id, core.core_type):
        return ChipRefused(
            f"The chip is {found}: an STM32{name}, which hil does not support. Nothing was written.",
            "Use a board of another STM32 family.",
        )
    return ChipRefused(
        f"The chip is {found}, which is not an STM32 that hil knows. Nothing was written.",
        f"Check which board the probe is wired to. These STM32s are not supported: {', '.join(LEFT_OUT)}.",
    )


def _read_signature(target: Any, family: Family, may_reset: bool) -> tuple[int | None, bytes]:
    """Returns the size of the flash, and the UID."""
    if family.hiding_cache and target.read32(family.hiding_cache) & 1:
        if not may_reset:
            return None, b""
        target.selected_core.reset_and_halt()
    return _read_flash_kib(target, family), _read_uid(target, family)


def _read_flash_kib(target: Any, family: Family) -> int | None:
    address = family.flash_size_address
    if address is None:
        return None
    # Only words are read: old ST-Link firmware has no 16-bit reads, and the H5 faults on smaller ones.
    kib: int = target.read32(address & ~3) >> 8 * (address & 3) & 0xFFFF
    return kib if kib in _FLASH_SIZES_KIB else None


def _read_uid(target: Any, family: Family) -> bytes:
    words = [target.read32(family.uid_address + offset) for offset in family.uid_offsets]
    if not any(words):
        raise NoAnswer("the chip's UID reads as 0")
    return b"".join(word.to_bytes(4, "little") for word in words)


def _refuse_locked_chip(target: Any, family: Family, core: Core) -> None:
    """Refuses a protected chip. This comes first, since protection also hides the flash size and the UID."""
    # DSCSR alone would miss a core that is running its non-secure application.
    is_secure = core.has_trustzone and target.read32(DSCSR) & DSCSR_CDS
    if is_secure or family.option_bytes.enables_trustzone(target.read32):
        raise ChipRefused(
            f"The STM32{family} has TrustZone enabled, which hil does not support. Nothing was written.",
            "hil changes no option byte. STM32CubeProgrammer can turn TZEN off, which erases the chip.",
        )
    options = target.read32(family.option_bytes.register)
    if not family.option_bytes.is_read_protected(options):
        return
    if options == 0:
        raise NoAnswer("the chip's option bytes read as 0")
    raise ChipRefused(
        "The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. "
        "Nothing was erased.",
        "Removing the protection erases the whole chip permanently, so hil never does it. If that firmware "
        "may be lost, set RDP to level 0 with STM32CubeProgrammer. Either way, power-cycle the board: a "
        "protected chip stops once a debugger has attached.",
    )


def confirm_chip(target: Any, identity: ChipIdentity, board: Board, known: Iterable[Board]) -> None:
    """Refuses a chip on which the board's images would not run."""
    chip = board.chip
    if not identity.can_be(board):
        likely = " or ".join(other.name for other in known if identity.can_be(other))
        likely = likely or (f"an {identity.assumed.name}" if identity.assumed else "")
        raise ChipRefused(
            f"Wrong chip: {board.name} carries an {chip.name} (device ID 0x{chip.dev_id:03X}, "
            f"{chip.flash_kib} KiB of flash), but the probe reaches {identity}. Nothing was written.",
            "Check which board the probe is wired to"
            + (f"; if it is {likely}, name it with both --probe and --board." if likely else "."),
        )
    if identity.die and not _has_flash_of(identity.die, chip):
        raise ChipRefused(
            f"The board file of {board.name} gives another family or other erase units than this chip has, "
            f"which is like the STM32{identity.die.line}. Nothing was written.",
            "Correct the file. With format = 2, it needs only the chip's part number.",
        )
    if not board.has_file and any(_read_if_present(target, ram.stop - 4) is None for ram in chip.rams):
        raise ChipRefused(
            f"The chip has less RAM than the {chip.name} that hil assumed. Nothing was written.",
            "Pass the part number that is printed on it, as in --board stm32f101c8.",
        )
    options = chip.family.option_bytes
    if options.starts_window_watchdog(target.read32(options.register)):
        raise ChipRefused(
            "The option bytes start the window watchdog (WWDG_SW=0). Its period cannot be made long enough, "
            "so it would reset the chip during an erase or a window. Nothing was written.",
            "hil changes no option byte. Set WWDG_SW to 1 with STM32CubeProgrammer.",
        )


def _has_flash_of(die: Die, chip: Chip) -> bool:
    """A board file of format 1 describes its own chip. If it errs, an erase reaches more than was saved."""
    found = replace(die.assumed_part(None), flash_kib=chip.flash_kib)
    return type(found.family) is type(chip.family) and found.sectors == chip.sectors


def chip_notes(target: Any, identity: ChipIdentity, board: Board) -> list[str]:
    """Returns notes on what is unusual about a chip that was accepted for the board."""
    chip = board.chip
    notes = list(chip.family.chip_notes(target.read32(chip.family.debug.base), target.dp.dpidr.idr))
    if len(target.cores) > 1:
        notes.append("The chip's second core starts its own firmware at each reset, and may disturb the run.")
    if board.code_in == "ram":
        return notes
    if identity.flash_kib is None:
        notes.append(f"The chip does not report the size of its flash; hil assumes {chip.flash_kib} KiB.")
    elif identity.flash_kib > chip.flash_kib:
        notes.append(
            f"The chip reports {identity.flash_kib} KiB of flash; hil uses the {chip.flash_kib} KiB "
            f"that the {chip.name} is specified for."
        )
    return notes
