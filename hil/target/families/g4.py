"""The STM32G4 (RM0440). Its clock and flash controllers are those of the L4+, so it has the same firmware."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from hil.target.chip import FLASH_BASE, KIB, Chip, ClockLimits, Die
from hil.target.core import M4F
from hil.target.families.l4 import L4, VOLTAGE_RANGE_1, Banks, Stm32L4
from hil.target.family import MHZ, EraseUnits, Registers


@dataclass(frozen=True, kw_only=True)
class Stm32G4(Stm32L4):
    banks: ClassVar[Mapping[int, Banks]] = {
        0x468: Banks(128),
        0x479: Banks(512),
        0x469: Banks(256, 2, "DBANK", "DBANK"),
    }
    other_functions: ClassVar[Mapping[tuple[str, str], int]] = {
        ("LPUART1", "PA2"): 12,
        ("LPUART1", "PA3"): 12,
    }
    port_on_vddio2 = None

    def erase_units(self, chip: Chip) -> EraseUnits:
        """The smaller parts have a gap between their two banks, so hil uses only the first."""
        banks = self.banks[chip.dev_id]
        has_gap = banks.count == 2 and chip.flash_kib < 2 * banks.largest_kib
        return (((chip.flash_kib // 2 if has_gap else chip.flash_kib) // chip.page_kib, chip.page_kib),)

    def bank_starts(self, chip: Chip) -> tuple[int, ...]:
        banks = self.banks[chip.dev_id]
        return tuple(FLASH_BASE + bank * banks.largest_kib * KIB for bank in range(banks.count))

    def flash_algorithm(self, chip: Chip) -> dict[str, Any]:
        """pyOCD's algorithm for the L4 writes 0 to FLASH_ACR, which here disconnects the debugger."""
        return self.own_algorithm(chip)

    def after_programming(self, registers: Registers) -> None:
        """Does nothing, since the G4 has no PEMPTY."""


G4 = Stm32G4(
    name="G4",
    ram_alias_kib=32,
    reset_hz=16 * MHZ,
    uid_address=L4.uid_address,
    flash_size_address=L4.flash_size_address,
    reset_flags=L4.reset_flags,
    option_bytes=L4.option_bytes,
    has_usart_prescaler=True,
)

# Up to 150 MHz these are the wait states without boost. With it, 4 are enough for 170.
_G4 = ClockLimits(
    170,
    170,
    170,
    (30, 60, 90, 120, 170),
    vco_min_mhz=96,
    voltage_scale_bits=VOLTAGE_RANGE_1,
    overdrive_above_mhz=150,
    ahb_step_above_mhz=80,
)

DIES = (
    Die(G4, M4F, 0x468, "G431", "G4[34]1.[68B]", 32, page_kib=2, limits=_G4),
    Die(G4, M4F, 0x479, "G491", "G4[9A]1.[CE]", 112, page_kib=2, limits=_G4),
    Die(G4, M4F, 0x469, "G474", "G4(71|[78][34]).[BCE]", 128, page_kib=2, limits=_G4),
)
