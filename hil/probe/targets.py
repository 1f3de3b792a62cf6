"""pyOCD targets made from our chip table, so that no CMSIS pack is ever downloaded."""

from typing import Any

from hil.target.board import Board, known_boards
from hil.target.chip import FLASH_BASE, RAM_BASE, Chip

PAGE_BYTES = 4096  # the most that a flash algorithm's RAM buffer takes


def target_name(board: Board) -> str:
    """Returns the board's target name, in the form that pyOCD normalizes names to."""
    return "hil_" + "".join(letter if letter.isalnum() else "_" for letter in board.name)


def register_target(board: Board) -> None:
    from pyocd.target import TARGET

    TARGET[target_name(board)] = _target_class(board)


def register_targets() -> None:
    """Makes every known board a target, also for pyOCD's own commands."""
    for board in known_boards().values():
        register_target(board)


def _target_class(board: Board) -> type:
    from pyocd.coresight.coresight_target import CoreSightTarget

    class Stm32(CoreSightTarget):  # type: ignore[misc]
        VENDOR = "STMicroelectronics"
        PART_NUMBER = board.chip.name
        MEMORY_MAP = _memory_map(board.chip)

        # Unlike the built-in classes this names no SVD file: pyOCD would parse it at each connect.
        def __init__(self, session: Any) -> None:
            super().__init__(session, self.MEMORY_MAP)

    return Stm32


def _memory_map(chip: Chip) -> Any:
    from pyocd.core.memory_map import FlashRegion, MemoryMap, RamRegion

    regions = [
        RamRegion(
            name=f"ram_{ram.start:08x}", start=ram.start, length=len(ram), is_default=ram.start == RAM_BASE
        )
        for ram in chip.rams
    ]
    start = FLASH_BASE
    for count, kib in chip.erase_units:
        regions.append(
            FlashRegion(
                name=f"flash_{start:08x}",
                start=start,
                length=count * kib * 1024,
                sector_size=kib * 1024,
                page_size=min(kib * 1024, PAGE_BYTES),
                is_boot_memory=start == FLASH_BASE,
                algo=chip.flash_family.flash_algorithm(chip),
            )
        )
        start += count * kib * 1024
    return MemoryMap(regions)
