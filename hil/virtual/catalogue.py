"""Finds a virtual chip or board by its name."""

import re
from dataclasses import replace
from typing import cast

from hil.errors import InputError
from hil.target.board import known_boards, listed_boards
from hil.virtual.families import FAMILIES
from hil.virtual.model import BoardModel, ChipModel
from hil.virtual.peripherals.flash import FlashController
from hil.virtual.probe_id import ProbeId

CHIPS: dict[str, ChipModel] = {chip.name: chip for family in FAMILIES for chip in family.CHIPS}
BOARDS: dict[str, BoardModel] = {name: board for family in FAMILIES for name, board in family.BOARDS.items()}

_SECURE_RAM, _SECURE_FLASH = 0x1000_0000, 0x0C00_0000  # an offset, and an address


def model_for(probe_id: ProbeId) -> BoardModel:
    """The board, with the changes that the options of its ID ask for."""
    board = _find_board(probe_id.board)
    chip = _find_chip(probe_id.chip) if probe_id.chip else board.chip
    if "wrong-chip" in probe_id.faults:
        chip = CHIPS["STM32F401RE" if chip.name == "STM32F411RE" else "STM32F411RE"]
    offered = cast(type[FlashController], chip.blocks["FLASH"].kind).SETTINGS
    if missing := probe_id.option_bytes - offered.keys():
        raise InputError(
            f"The virtual {chip.name} has no option-byte setting {min(missing)!r}.",
            f"Its settings are {', '.join(offered)}.",
        )
    return replace(
        board,
        chip=_with_trustzone(chip) if "trustzone" in probe_id.option_bytes else chip,
        hse_hz=None if "no-hse" in probe_id.faults else probe_id.hse_hz or board.hse_hz,
        reports_flash_size="no-flash-size" not in probe_id.faults,
    )


def _find_chip(name: str) -> ChipModel:
    if chip := _matching_chip(name):
        return chip
    raise InputError(f"There is no virtual {name}.", f"The virtual chips are {', '.join(CHIPS)}.")


def _matching_chip(name: str) -> ChipModel | None:
    """Finds a chip in any package, whose letter is the last but one: STM32F407ZG and STM32F407xG give the
    F407VG.
    """
    name = name.upper()
    pattern = f"{re.escape(name[:-2])}.{re.escape(name[-1:])}"
    return CHIPS.get(name) or next(
        (chip for chip in CHIPS.values() if re.fullmatch(pattern, chip.name)), None
    )


def _find_board(name: str) -> BoardModel:
    """One of ours, a chip with no board, or a user's board, whose file is trusted for its wiring only."""
    if name in BOARDS:
        return BOARDS[name]
    boards = known_boards()
    if name in boards:
        clock, uart = boards[name].clock, boards[name].uart
        board = BoardModel(_find_chip(boards[name].chip.name), not clock.hse_bypass, clock.hse_hz)
        return replace(board, tx=uart.tx, rx=uart.rx) if uart else board
    listed = {board.name: board.chip.name for board in listed_boards().values()}
    if chip := _matching_chip(listed.get(name, name)):
        return BoardModel(chip, hse_is_crystal=True, hse_hz=None)
    raise InputError(
        f"There is no virtual board {name!r}.", f"Pick one of {', '.join(sorted({*BOARDS, *boards}))}."
    )


def _with_trustzone(chip: ChipModel) -> ChipModel:
    """Enables TrustZone. After a reset all memory is secure, so RAM answers only at its secure address."""
    return replace(
        chip,
        is_secure=True,
        ram=tuple(ram._replace(base=ram.base + _SECURE_RAM) for ram in chip.ram),
        unmodelled=(*chip.unmodelled, *(range(ram.base, ram.base + 1024 * ram.kib) for ram in chip.ram)),
        flash_aliases=(_SECURE_FLASH,),
        boot_address=_SECURE_FLASH,
    )
