"""The STM32F7 (RM0385, RM0410, RM0431). Its PLL, regulator and pins are those of the F429."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from hil.target.chip import Chip, ClockLimits, Die
from hil.target.core import CCR, CCR_DC, CCR_IC, M7, M7_DOUBLE
from hil.target.families.f4 import F4, FLASH_ACR, FLASH_OPTCR, Stm32F4
from hil.target.family import MHZ, ClockTree, Family, Read32, bits
from hil.target.flash_algorithms import with_our_buffers

if TYPE_CHECKING:
    from hil.target.board import Board

ACR_ARTEN = 1 << 9
OPTCR_NDBANK = 1 << 29

_F767 = 0x451
_OPTION_BYTES = replace(F4.option_bytes, software_window_watchdog=4)


@dataclass(frozen=True, kw_only=True)
class Stm32F7(Stm32F4):
    firmware = "f7"

    def sector_sizes_kib(self, chip: Chip) -> tuple[int, ...]:
        return (32, 32, 32, 32, 128, 256, 256, 256, 256, 256, 256, 256)

    def flash_algorithm(self, chip: Chip) -> dict[str, Any]:
        from pyocd.target.builtin import target_STM32F767xx

        return with_our_buffers(target_STM32F767xx.FLASH_ALGO)

    def protected_sectors(self, read32: Read32, chip: Chip) -> list[range]:
        writable = read32(FLASH_OPTCR) >> 16
        return [each for number, each in enumerate(chip.sectors) if not bits(writable, number)]

    def unhandled_flash_setting(self, read32: Read32, chip: Chip, end: int) -> str | None:
        if chip.dev_id == _F767 and not read32(FLASH_OPTCR) & OPTCR_NDBANK:
            return "the option nDBANK=0 (two banks, with sectors half as large)"
        return None

    def read_clock_tree(self, read32: Read32, board: "Board") -> ClockTree:
        caches = bool(read32(CCR) & (CCR_DC | CCR_IC) or read32(FLASH_ACR) & ACR_ARTEN)
        return replace(super().read_clock_tree(read32, board), caches=caches)


F7 = Stm32F7(
    name="F7",
    reset_hz=16 * MHZ,
    uid_address=0x1FF0_F420,
    flash_size_address=0x1FF0_F442,
    reset_flags=F4.reset_flags,
    option_bytes=_OPTION_BYTES,
)
# The F72x and F73x have other sectors than pyOCD's algorithm erases, so they run from RAM.
_F72 = Family(
    name="F7",
    reset_hz=16 * MHZ,
    uid_address=0x1FF0_7A10,
    flash_size_address=0x1FF0_7A22,
    reset_flags=F4.reset_flags,
    option_bytes=_OPTION_BYTES,
)

_F7 = ClockLimits(
    216, 54, 108, (30, 60, 90, 120, 150, 180, 210, 216), voltage_scale_bits=0b11, overdrive_above_mhz=180
)

DIES = (
    Die(_F72, M7, 0x452, "F722", "F7[23][023].[8CE]", 256, dtcm_kib=64),
    Die(F7, M7, 0x449, "F746", "F7[45][056].[8EG]", 320, dtcm_kib=64, limits=_F7),
    Die(F7, M7_DOUBLE, _F767, "F767", "F7[67][5789].[GI]", 512, dtcm_kib=128, limits=_F7),
)
