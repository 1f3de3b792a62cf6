"""pyOCD targets made from board files, so that no CMSIS pack is ever downloaded."""

from typing import Any

from hil.probe.identity import read_dev_id
from hil.target.board import CCM_BASE, FLASH_BASE, RAM_BASE, Board, known_boards

# DBGMCU_CR: DBG_SLEEP, DBG_STOP and DBG_STANDBY keep the debug port alive under firmware that sleeps.
# The register outlives a reset, so it is always written whole, and put back afterwards: with these bits
# set, an F4 may fault on waking from WFI.
DBGMCU_CR = 0xE004_2004
DBGMCU_APB1_FZ = 0xE004_2008
_DEBUG_WHILE_ASLEEP = 0b111
_F1_WATCHDOGS_STOP = 0b11 << 8  # in DBGMCU_CR
_F4_WATCHDOGS_STOP = 0b11 << 11  # in DBGMCU_APB1_FZ
_DEBUG_SETTINGS = {
    "f1": {DBGMCU_CR: _DEBUG_WHILE_ASLEEP | _F1_WATCHDOGS_STOP},
    "f4": {DBGMCU_CR: _DEBUG_WHILE_ASLEEP, DBGMCU_APB1_FZ: _F4_WATCHDOGS_STOP},
}

_SECOND_BANK = FLASH_BASE + 0x10_0000
PAGE_BYTES = 4096  # the most that a flash algorithm's RAM buffer takes


def target_name(board: Board) -> str:
    """In the form that pyOCD normalizes names to."""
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
        MEMORY_MAP = _memory_map(board)

        # Unlike the built-in classes this names no SVD file: pyOCD would parse it at each connect.
        def __init__(self, session: Any) -> None:
            super().__init__(session, self.MEMORY_MAP)
            self.settings_found: dict[int, int] = {}

        def post_connect_hook(self) -> None:
            if read_dev_id(self) != board.chip.dev_id:
                return  # on another chip these addresses may mean something else
            for address, value in _DEBUG_SETTINGS[board.chip.family].items():
                self.settings_found[address] = self.read32(address)
                self.write32(address, value)

    return Stm32


def _memory_map(board: Board) -> Any:
    from pyocd.core.memory_map import FlashRegion, MemoryMap, RamRegion

    chip = board.chip
    regions = [RamRegion(name="ram", start=RAM_BASE, length=chip.ram_kib * 1024, is_default=True)]
    if chip.ccm_kib:
        regions.append(RamRegion(name="ccm", start=CCM_BASE, length=chip.ccm_kib * 1024, is_default=False))
    algorithm = _flash_algorithm(board)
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
                algo=algorithm,
            )
        )
        start += count * kib * 1024
    return MemoryMap(regions)


def _flash_algorithm(board: Board) -> dict[str, Any]:
    from pyocd.target.builtin import target_STM32F103RC, target_STM32F412xx, target_STM32F429xx

    if board.chip.family == "f1":
        return dict(target_STM32F103RC.FLASH_ALGO)
    if FLASH_BASE + board.chip.flash_kib * 1024 > _SECOND_BANK:
        return dict(target_STM32F429xx.FLASH_ALGO)
    return dict(target_STM32F412xx.FLASH_ALGO)
