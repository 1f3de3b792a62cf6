"""What a family's option bytes say about its flash."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from hil.target.board import FLASH_BASE, Chip

ReadWord = Callable[[int], int]


class FlashController(ABC):
    def unhandled_setting(self, read: ReadWord, chip: Chip) -> str | None:
        """Names an option that gives the flash other sectors or addresses than `chip.sectors`."""
        return None

    @abstractmethod
    def protected_sectors(self, read: ReadWord, chip: Chip) -> list[range]:
        """The sectors that cannot be erased or programmed."""


class F1Flash(FlashController):
    WRPR = 0x4002_2020  # a 0 protects 4 KiB; the last bit stands for all the rest

    def protected_sectors(self, read: ReadWord, chip: Chip) -> list[range]:
        writable = read(self.WRPR)
        return [
            each for each in chip.sectors if not writable >> min((each.start - FLASH_BASE) // 4096, 31) & 1
        ]


class F4Flash(FlashController):
    OPTCR, OPTCR1 = 0x4002_3C14, 0x4002_3C18  # from bit 16, a 0 protects a sector of bank 1, of bank 2
    SPRMOD = 1 << 31  # turns those bits round: a 1 protects, against reading too

    def protected_sectors(self, read: ReadWord, chip: Chip) -> list[range]:
        optcr = read(self.OPTCR)
        writable = optcr >> 16 & 0xFFF
        if len(chip.sectors) > 12:
            writable |= (read(self.OPTCR1) >> 16 & 0xFFF) << 12
        if optcr & self.SPRMOD:
            writable = ~writable
        return [each for number, each in enumerate(chip.sectors) if not writable >> number & 1]


def flash_controller(chip: Chip) -> FlashController:
    return F1Flash() if chip.family == "f1" else F4Flash()
