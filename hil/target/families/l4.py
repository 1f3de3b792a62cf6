"""The STM32L4 (RM0351, RM0394) and L4+ (RM0432)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

from hil.target.chip import FLASH_BASE, KIB, Chip, ClockLimits, Die
from hil.target.core import M4F
from hil.target.family import (
    AHB_DIVIDERS_BY_HPRE,
    MHZ,
    ClockTree,
    EraseUnits,
    FlashFamily,
    OptionBytes,
    Pll,
    Read32,
    Registers,
    ResetFlags,
    bits,
)
from hil.target.flash_algorithms import double_word_algorithm, with_our_buffers

if TYPE_CHECKING:
    from hil.target.board import Board, Uart

RCC_CR = 0x4002_1000
RCC_CFGR = 0x4002_1008
RCC_PLLCFGR = 0x4002_100C
RCC_CSR = 0x4002_1094
FLASH_ACR = 0x4002_2000
FLASH_SR = 0x4002_2010
FLASH_OPTR = 0x4002_2020
FLASH_PCROP1SR, FLASH_PCROP1ER = 0x4002_2024, 0x4002_2028  # the first and last double word
FLASH_WRP1AR, FLASH_WRP1BR = 0x4002_202C, 0x4002_2030  # the first page, and from bit 16 the last
SECOND_BANK_OFFSET = 0x20  # of those four registers
SR_PEMPTY = 1 << 17
OPTR_BFB2 = 1 << 20
OPTR_BANK_BITS = {"DUALBANK": 21, "DB1M": 21, "DBANK": 22}

VOLTAGE_RANGE_1 = 0b01
_MSI_KHZ = (100, 200, 400, 800, 1000, 2000, 4000, 8000, 16_000, 24_000, 32_000, 48_000)  # by MSIRANGE
_SIZE_UNKNOWN = 0xFFFF
_VCO_MAX_HZ = 344 * MHZ
_SWD_PINS = ("PA13", "PA14")


@dataclass(frozen=True)
class Banks:
    """How a die's flash is divided. hil programs two-bank parts in their factory setting, with two banks."""

    largest_kib: int  # of one bank; it sets the width of the protection registers
    count: int = 1
    option: str | None = None  # the option bit that is 1 for two banks, on the largest part
    option_if_smaller: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stm32L4(FlashFamily):
    firmware = "l4"
    hsi_hz = 16 * MHZ
    ecc_word_bytes = 8
    banks: ClassVar[Mapping[int, Banks]] = {
        0x464: Banks(128),
        0x435: Banks(256),
        0x462: Banks(512),
        0x415: Banks(512, 2, None, "DUALBANK"),
        0x461: Banks(512, 2, None, "DUALBANK"),
        0x471: Banks(512, 2, "DBANK", "DB1M"),
        0x470: Banks(1024, 2, "DBANK", "DB1M"),
    }
    # A USART is alternate function 7 on its pins, and the LPUART 8, except for these.
    other_functions: ClassVar[Mapping[tuple[str, str], int]] = {("USART2", "PA15"): 3}
    port_on_vddio2: ClassVar[str | None] = "PG"

    has_usart_prescaler: bool = False

    def erase_units(self, chip: Chip) -> EraseUnits:
        return ((chip.flash_kib // chip.page_kib, chip.page_kib),)

    def bank_starts(self, chip: Chip) -> tuple[int, ...]:
        count = self.banks[chip.dev_id].count
        return tuple(FLASH_BASE + bank * chip.flash_kib * KIB // count for bank in range(count))

    def flash_algorithm(self, chip: Chip) -> dict[str, Any]:
        """pyOCD's takes pages to be 2 KiB, and a second bank to start at 512 KiB."""
        from pyocd.target.builtin import target_STM32L475xx

        if chip.page_kib == 2 and self.bank_starts(chip)[1:] in ((), (FLASH_BASE + 512 * KIB,)):
            return with_our_buffers(target_STM32L475xx.FLASH_ALGO)
        return self.own_algorithm(chip)

    def own_algorithm(self, chip: Chip) -> dict[str, Any]:
        starts = (*self.bank_starts(chip), FLASH_BASE + chip.flash_kib * KIB)
        return double_word_algorithm(starts[1], chip.page_kib * KIB)

    def unhandled_flash_setting(self, read32: Read32, chip: Chip, end: int) -> str | None:
        banks = self.banks[chip.dev_id]
        if banks.count == 1:
            return None
        assert self.flash_size_address
        # The size decides where the second bank starts, and so which page an erase reaches.
        found_kib = bits(read32(self.flash_size_address), 15, 0)
        is_largest = chip.flash_kib == 2 * banks.largest_kib
        if found_kib not in (chip.flash_kib, _SIZE_UNKNOWN):
            return f"{found_kib} KiB of flash, and so other banks than the {chip.name}"
        # ST's drivers take a chip that gives no size for the largest part, whose second bank starts later.
        if found_kib == _SIZE_UNKNOWN and not is_largest and end > self.bank_starts(chip)[1]:
            return "flash of unknown size, and so a second bank at an unknown address"
        optr = read32(FLASH_OPTR)
        option = banks.option if is_largest else banks.option_if_smaller
        if option and not bits(optr, OPTR_BANK_BITS[option]):
            return f"the option {option}=0 (one bank instead of two)"
        if optr & OPTR_BFB2:
            return "the option BFB2=1 (it may start from its second bank)"
        return None

    def protected_sectors(self, read32: Read32, chip: Chip) -> list[range]:
        areas = [
            range(start + area.start, start + area.stop)
            for bank, start in enumerate(self.bank_starts(chip))
            for area in self._protected_areas(read32, chip, bank * SECOND_BANK_OFFSET)
            if area
        ]
        return [
            each for each in chip.sectors if any(a.start < each.stop and each.start < a.stop for a in areas)
        ]

    def _protected_areas(self, read32: Read32, chip: Chip, offset: int) -> Iterator[range]:
        """Returns the areas in bytes from the start of a bank.

        One that is not in use ends before it starts.
        """
        bank_bytes = self.banks[chip.dev_id].largest_kib * KIB

        def area(first: int, last: int, unit: int) -> range:
            # The remainder drops the reserved bits above each field, which may read as 1.
            return range(first * unit % bank_bytes, last * unit % bank_bytes + unit)

        for register in (FLASH_WRP1AR, FLASH_WRP1BR):
            pages = read32(register + offset)
            yield area(pages, pages >> 16, chip.page_kib * KIB)
        yield area(read32(FLASH_PCROP1SR + offset), read32(FLASH_PCROP1ER + offset), self.ecc_word_bytes)

    def after_programming(self, registers: Registers) -> None:
        """A chip that was blank at power-on starts ST's boot loader, until PEMPTY is toggled."""
        if registers.read32(FLASH_SR) & SR_PEMPTY and registers.read32(FLASH_BASE) != 0xFFFF_FFFF:
            registers.write32(FLASH_SR, SR_PEMPTY)

    def plls(self, chip: Chip, source_hz: int, output_hz: int, *, external: bool) -> Iterator[Pll]:
        """An input of 4 to 8 MHz, m up to 8 and n up to 86 suit the L4, the L4+ and the G4. p is PLLR."""
        assert chip.limits
        for p in (2, 4, 6, 8):
            vco_hz = output_hz * p
            if not chip.limits.vco_min_mhz * MHZ <= vco_hz <= _VCO_MAX_HZ:
                continue
            for m in range(1, 9):
                n, rest = divmod(vco_hz * m, source_hz)
                if rest == 0 and 4 * MHZ * m <= source_hz <= 8 * MHZ * m:
                    yield Pll(m, n, p)

    def read_clock_tree(self, read32: Read32, board: "Board") -> ClockTree:
        cfgr, acr, pllcfgr = read32(RCC_CFGR), read32(FLASH_ACR), read32(RCC_PLLCFGR)
        source = ("MSI", "HSI", "HSE", "PLL")[bits(cfgr, 3, 2)]
        multiplier, divider = 1, AHB_DIVIDERS_BY_HPRE[bits(cfgr, 7, 4)]
        if source == "PLL":
            source = ("none", "MSI", "HSI", "HSE")[bits(pllcfgr, 1, 0)]
            multiplier = bits(pllcfgr, 14, 8)
            divider *= (bits(pllcfgr, 7, 4) + 1) * (2 * bits(pllcfgr, 26, 25) + 2)
        known_hz = {"HSI": self.hsi_hz, "HSE": board.clock.hse_hz or 0}
        source_hz = _read_msi_hz(read32) if source == "MSI" else known_hz.get(source, 0)
        return ClockTree(
            clock_hz=source_hz * multiplier // divider,
            external_clock=source == "HSE",
            wait_states=bits(acr, 3, 0),
            prefetch=bool(bits(acr, 8)),
            caches=bool(bits(acr, 10, 9)),
        )

    def usart_clock_hz(self, uart: "Uart", apb1_hz: int, apb2_hz: int) -> int:
        return self.hsi_hz if uart.is_lpuart else super().usart_clock_hz(uart, apb1_hz, apb2_hz)

    def serial_settings(self, uart: "Uart") -> dict[str, int]:
        if uart.tx in _SWD_PINS or uart.rx in _SWD_PINS:
            raise ValueError("PA13 and PA14 carry SWD, so the serial port cannot have them")
        usual = 8 if uart.is_lpuart else 7
        return {
            "TX_FUNCTION": self.other_functions.get((uart.name, uart.tx), usual),
            "RX_FUNCTION": self.other_functions.get((uart.name, uart.rx), usual),
            "PINS_ON_VDDIO2": int(self.port_on_vddio2 in (uart.tx[:2], uart.rx[:2])),
            "USART_HAS_PRESCALER": int(self.has_usart_prescaler),
        }


def _read_msi_hz(read32: Read32) -> int:
    """The range is in RCC_CSR until software sets MSIRGSEL, and in RCC_CR from then on."""
    cr = read32(RCC_CR)
    msi_range = bits(cr, 7, 4) if bits(cr, 3) else bits(read32(RCC_CSR), 11, 8)
    return 1000 * _MSI_KHZ[msi_range] if msi_range < len(_MSI_KHZ) else 0


L4 = Stm32L4(
    name="L4",
    ram_alias_kib=64,
    reset_hz=4 * MHZ,
    uid_address=0x1FFF_7590,
    flash_size_address=0x1FFF_75E0,
    reset_flags=ResetFlags(RCC_CSR, rmvf=23),
    option_bytes=OptionBytes(FLASH_OPTR, software_watchdog=16, software_window_watchdog=19),
)
L4_PLUS = replace(L4, name="L4+", has_usart_prescaler=True)

_L4 = ClockLimits(80, 80, 80, (16, 32, 48, 64, 80), vco_min_mhz=96, voltage_scale_bits=VOLTAGE_RANGE_1)
_L4_PLUS = ClockLimits(
    120,
    120,
    120,
    (20, 40, 60, 80, 100, 120),
    vco_min_mhz=96,
    voltage_scale_bits=VOLTAGE_RANGE_1,
    overdrive_above_mhz=80,
    ahb_step_above_mhz=80,
)

DIES = (
    Die(L4, M4F, 0x464, "L412", "L4[12]2.[8B]", 40, page_kib=2, limits=_L4),
    Die(L4, M4F, 0x435, "L432", "L4[34][123].[BC]", 64, page_kib=2, limits=_L4),
    Die(L4, M4F, 0x462, "L452", "L4[56][12].[CE]", 160, page_kib=2, limits=_L4),
    Die(L4, M4F, 0x415, "L476", "L4[78][156].[CEG]", 96, page_kib=2, limits=_L4),
    Die(L4, M4F, 0x461, "L496", "L4[9A]6.[EG]", 320, page_kib=2, limits=_L4),
    Die(L4_PLUS, M4F, 0x471, "L4P5", "L4[PQ]5.[EG]", 320, page_kib=4, limits=_L4_PLUS),
    Die(L4_PLUS, M4F, 0x470, "L4R5", "L4[RS][579].[GI]", 640, page_kib=4, limits=_L4_PLUS),
)
