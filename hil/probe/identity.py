"""Which chip is behind a probe, and whether it is the one that a board should carry."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hil.errors import RigError
from hil.target.board import Board

DBGMCU_IDCODE = 0xE004_2000  # DEV_ID in bits 11:0, REV_ID in bits 31:16
_FLASH_SIZE = {"f1": 0x1FFF_F7E0, "f4": 0x1FFF_7A22}
_UID = {"f1": 0x1FFF_F7E8, "f4": 0x1FFF_7A10}
_UID_BYTES = 12
_VIRTUAL_MARK = b"VIRT"  # starts a virtual chip's UID, where ST puts the die's place on its wafer

_F1_FLASH_OBR = 0x4002_201C
_F1_RDPRT = 1 << 1
_F1_FLASH_WRPR = 0x4002_2020  # a 0 protects 4 KiB
_F4_FLASH_OPTCR = 0x4002_3C14  # RDP in bits 15:8; from bit 16, a 0 protects a sector
_F4_RDP_OPEN = 0xAA

_CORE_PART_NUMBERS = {"cortex-m3": 0xC23, "cortex-m4": 0xC24}
_DEV_ID_F2 = 0x411
_DEV_ID_F407 = 0x413
_ST_F1_DPIDR = 0x1BA0_1477
_GD32_REV_ID = 0x1303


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
        return self.can_be(board) and (self.flash_kib == board.chip.flash_kib or board.chip.family == "f1")


class ChipRefused(RigError):
    """The chip answered clearly, so connecting in another way would not help."""


class NoAnswer(Exception):
    """The debug port is up but the chip's bus is not, as when its firmware sleeps."""


def read_dev_id(target: Any) -> int:
    dev_id: int = target.read32(DBGMCU_IDCODE) & 0xFFF
    # Revision A of the F407 reports the F2's ID, but the F2 is a Cortex-M3.
    is_m4 = target.selected_core.core_type == _CORE_PART_NUMBERS["cortex-m4"]
    return _DEV_ID_F407 if dev_id == _DEV_ID_F2 and is_m4 else dev_id


def read_identity(target: Any, boards: Iterable[Board]) -> ChipIdentity:
    """The boards say which family a device ID belongs to, and so where the rest is stored."""
    core = target.selected_core
    # Other cores have nothing, or something else, at DBGMCU's address.
    dev_id = read_dev_id(target) if core.core_type in _CORE_PART_NUMBERS.values() else None
    if dev_id == 0:
        raise NoAnswer("the chip's device ID reads as 0")
    for chip in (board.chip for board in boards):
        if chip.dev_id == dev_id and core.core_type == _CORE_PART_NUMBERS[chip.core]:
            return _read_signature(target, chip.family, chip.dev_id)
    found = f"a {core.name}" + (f" with device ID 0x{dev_id:03X}" if dev_id else "")
    raise ChipRefused(
        f"The chip is {found}, which no known board carries. Nothing was written.",
        "Check which board the probe is wired to. An STM32F1 or F4 board needs only a board file; "
        "`hil boards` says where it goes.",
    )


def _read_signature(target: Any, family: str, dev_id: int) -> ChipIdentity:
    # Protection comes first: it also hides the flash size and the UID.
    _refuse_read_protection(target, family)
    # The F4's size is not word-aligned, and old ST-Link firmware has no 16-bit reads.
    size_word = target.read32(_FLASH_SIZE[family] & ~3)
    flash_kib = size_word >> 8 * (_FLASH_SIZE[family] & 3) & 0xFFFF
    if flash_kib == 0:
        raise NoAnswer("the chip's flash size reads as 0")
    uid = bytes(target.read_memory_block8(_UID[family], _UID_BYTES))
    return ChipIdentity(dev_id, target.read32(DBGMCU_IDCODE) >> 16, flash_kib, uid)


def _refuse_read_protection(target: Any, family: str) -> None:
    if family == "f1":
        protected = bool(target.read32(_F1_FLASH_OBR) & _F1_RDPRT)
    elif options := target.read32(_F4_FLASH_OPTCR):
        protected = options >> 8 & 0xFF != _F4_RDP_OPEN
    else:
        raise NoAnswer("the chip's option bytes read as 0")
    if protected:
        raise ChipRefused(
            "The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. "
            "Nothing was erased.",
            "Removing the protection erases the whole chip for good, so hil never does it. If that firmware "
            "can go, set RDP to level 0 with STM32CubeProgrammer. Either way, power-cycle the board: a "
            "protected chip stops once a debugger has attached.",
        )


def is_write_protected(target: Any, board: Board) -> bool:
    """Whether the option bytes protect any sector of the first bank."""
    if board.chip.family == "f1":
        return bool(target.read32(_F1_FLASH_WRPR) != 0xFFFF_FFFF)
    every_sector = (1 << min(len(board.chip.sectors), 12)) - 1
    return bool(target.read32(_F4_FLASH_OPTCR) >> 16 & every_sector != every_sector)


def confirm_chip(identity: ChipIdentity, board: Board, known: Iterable[Board]) -> None:
    if identity.can_be(board):
        return
    likely = " or ".join(other.name for other in known if identity.suggests(other))
    raise ChipRefused(
        f"Wrong chip: {board.name} carries an {board.chip.name} (device ID 0x{board.chip.dev_id:03X}, "
        f"{board.chip.flash_kib} KiB of flash), but the probe reaches {identity}. Nothing was written.",
        "Check which board the probe is wired to"
        + (f"; if it is {likely}, name it with both --probe and --board." if likely else "."),
    )


def remarks(target: Any, identity: ChipIdentity, board: Board) -> list[str]:
    """What is unusual about a chip that passed for the board's."""
    notes = []
    if board.chip.family == "f1" and identity.rev_id == _GD32_REV_ID:
        notes.append("The chip looks like a GD32F103, a clone: its cycle counts may differ from an STM32's.")
    elif board.chip.family == "f1" and (dpidr := target.dp.dpidr.idr) != _ST_F1_DPIDR:
        notes.append(
            f"The chip looks like a clone such as the CKS32 or CH32 (debug port ID 0x{dpidr:08X}): "
            "its cycle counts may differ from an STM32's."
        )
    if identity.dev_id == _DEV_ID_F407 and target.read32(DBGMCU_IDCODE) & 0xFFF == _DEV_ID_F2:
        notes.append("The chip is an F407 of revision A, whose flash prefetch ST says not to use.")
    if identity.flash_kib > board.chip.flash_kib:
        notes.append(
            f"The chip reports {identity.flash_kib} KiB of flash; hil uses the {board.chip.flash_kib} KiB "
            f"that the {board.chip.name} is specified for."
        )
    return notes
