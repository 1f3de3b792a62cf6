"""Which chip is behind a probe, and whether it is the one that a board should carry."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hil.errors import RigError
from hil.target.board import Board
from hil.target.chip import Chip
from hil.target.families import all_dies, find_die
from hil.target.family import Family, bits

log = logging.getLogger(__name__)

_UID_WORDS = 3
_VIRTUAL_MARK = b"VIRT"  # starts a virtual chip's UID, where ST puts the die's place on its wafer


@dataclass(frozen=True)
class ChipIdentity:
    dev_id: int
    rev_id: int
    flash_kib: int
    uid: bytes  # as in memory

    def __str__(self) -> str:
        return f"device ID 0x{self.dev_id:03X} with {self.flash_kib} KiB of flash"

    @property
    def is_virtual(self) -> bool:
        return self.uid.startswith(_VIRTUAL_MARK)

    def can_be(self, board: Board) -> bool:
        """Whether the board's images would run here. Spare flash does no harm."""
        return self.dev_id == board.chip.dev_id and self.flash_kib >= board.chip.flash_kib

    def suggests(self, board: Board) -> bool:
        """Stricter than can_be, for guessing. Many F103C8s report the 128 KiB of an F103RB."""
        return self.can_be(board) and (self.flash_kib == board.chip.flash_kib or self.dev_id == 0x410)


class ChipRefused(RigError):
    """The chip answered clearly, so connecting in another way would not help."""


class NoAnswer(Exception):
    """The debug port is up but the chip's bus is not, as when its firmware sleeps."""


class Idcode(NamedTuple):
    value: int  # DBGMCU_IDCODE: DEV_ID in bits 11:0, REV_ID in bits 31:16
    dev_id: int  # corrected, for a revision that reports another chip's
    family: Family | None


def read_idcode(target: Any, chips: Sequence[Chip]) -> Idcode:
    """Tries each address at which a chip with this core has DBGMCU. The chips add to the chip table."""
    from pyocd.core.exceptions import TransferFaultError

    core = target.selected_core.core_type
    chips = [chip for chip in chips if chip.core.part_number == core]
    families = [chip.family for chip in chips] + [d.family for d in all_dies() if d.core.part_number == core]
    unknown = 0
    for address in dict.fromkeys(family.debug.base for family in families):
        try:
            value = target.read32(address)
        except TransferFaultError:
            continue
        dev_id = bits(value, 11, 0)
        known = next((chip for chip in chips if chip.dev_id == dev_id), None) or find_die(dev_id, core)
        if known:
            return Idcode(value, known.dev_id, known.family)
        unknown = unknown or value
    return Idcode(unknown, bits(unknown, 11, 0), None)


def read_identity(target: Any, boards: Iterable[Board]) -> ChipIdentity:
    core = target.selected_core
    idcode = read_idcode(target, [board.chip for board in boards])
    if idcode.family:
        return _read_signature(target, idcode.family, idcode)
    if idcode.value == 0 and any(die.core.part_number == core.core_type for die in all_dies()):
        raise NoAnswer("the chip's device ID reads as 0")
    found = f"a {core.name}" + (f" with device ID 0x{idcode.dev_id:03X}" if idcode.dev_id else "")
    raise ChipRefused(
        f"The chip is {found}, which is not an STM32 that hil knows. Nothing was written.",
        "Check which board the probe is wired to.",
    )


def _read_signature(target: Any, family: Family, idcode: Idcode) -> ChipIdentity:
    # Protection comes first: it also hides the flash size and the UID.
    _refuse_read_protection(target, family)
    # Only words are read: old ST-Link firmware has no 16-bit reads, and the H5 faults on smaller ones.
    address = family.flash_size_address or 0
    flash_kib = target.read32(address & ~3) >> 8 * (address & 3) & 0xFFFF
    if flash_kib == 0:
        raise NoAnswer("the chip's flash size reads as 0")
    words = target.read_memory_block32(family.uid_address, _UID_WORDS)
    uid = b"".join(word.to_bytes(4, "little") for word in words)
    return ChipIdentity(idcode.dev_id, bits(idcode.value, 31, 16), flash_kib, uid)


def _refuse_read_protection(target: Any, family: Family) -> None:
    options = target.read32(family.option_bytes.register)
    if options == 0 and family.option_bytes.is_read_protected(options):
        raise NoAnswer("the chip's option bytes read as 0")
    if family.option_bytes.is_read_protected(options):
        raise ChipRefused(
            "The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. "
            "Nothing was erased.",
            "Removing the protection erases the whole chip for good, so hil never does it. If that firmware "
            "can go, set RDP to level 0 with STM32CubeProgrammer. Either way, power-cycle the board: a "
            "protected chip stops once a debugger has attached.",
        )


def confirm_chip(identity: ChipIdentity, board: Board, known: Iterable[Board]) -> None:
    if identity.can_be(board):
        return
    log.info("Refusing %s for %s", identity, board.name)
    likely = " or ".join(other.name for other in known if identity.suggests(other))
    raise ChipRefused(
        f"Wrong chip: {board.name} carries an {board.chip.name} (device ID 0x{board.chip.dev_id:03X}, "
        f"{board.chip.flash_kib} KiB of flash), but the probe reaches {identity}. Nothing was written.",
        "Check which board the probe is wired to"
        + (f"; if it is {likely}, name it with both --probe and --board." if likely else "."),
    )


def remarks(target: Any, identity: ChipIdentity, board: Board) -> list[str]:
    """What is unusual about a chip that passed for the board's."""
    family = board.chip.family
    notes = list(family.remarks(target.read32(family.debug.base), target.dp.dpidr.idr))
    if identity.flash_kib > board.chip.flash_kib:
        notes.append(
            f"The chip reports {identity.flash_kib} KiB of flash; hil uses the {board.chip.flash_kib} KiB "
            f"that the {board.chip.name} is specified for."
        )
    return notes
