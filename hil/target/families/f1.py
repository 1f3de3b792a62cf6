"""The STM32F1 (RM0008, and RM0041 for the F100)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from hil.target.chip import FLASH_BASE, RAM_BASE, Chip, ClockLimits, Die
from hil.target.core import M3
from hil.target.family import (
    AHB_DIVIDERS_BY_HPRE,
    MHZ,
    ClockTree,
    DebugUnit,
    EraseUnits,
    FlashFamily,
    OptionBytes,
    Pll,
    Read32,
    ResetFlags,
    bits,
)

if TYPE_CHECKING:
    from hil.target.board import Board, Uart

RCC_CFGR = 0x4002_1004
RCC_CSR = 0x4002_1024
FLASH_ACR = 0x4002_2000
FLASH_OBR = 0x4002_201C
FLASH_WRPR = 0x4002_2020  # a 0 protects 4 KiB; the last bit stands for all the rest

_BANK_KIB = 512  # larger parts have a second flash controller, which pyOCD's algorithm ignores
_ALGORITHM_RAM_KIB = 14  # as pyOCD lays it out
_CONNECTIVITY_LINE = 0x418
_SWS_HSI, _SWS_HSE = 0, 1
_ST_DPIDR = 0x1BA0_1477
_GD32_REV_ID = 0x1303

# A USART has fixed pairs of pins, chosen by a field of AFIO_MAPR (RM0008 9.3.8).
_REMAPS = {
    1: {("PA9", "PA10"): 0, ("PB6", "PB7"): 1},
    2: {("PA2", "PA3"): 0, ("PD5", "PD6"): 1},
    3: {("PB10", "PB11"): 0, ("PC10", "PC11"): 1, ("PD8", "PD9"): 3},
}


@dataclass(frozen=True, kw_only=True)
class Stm32F1(FlashFamily):
    firmware = "f1"
    hsi_hz = 8 * MHZ

    def chip_notes(self, idcode: int, dpidr: int) -> Iterator[str]:
        if bits(idcode, 31, 16) == _GD32_REV_ID:
            yield "The chip looks like a GD32F103, a clone: its cycle counts may differ from an STM32's."
        elif dpidr != _ST_DPIDR:
            yield (
                f"The chip looks like a clone such as the CKS32 or CH32 (debug port ID 0x{dpidr:08X}): "
                "its cycle counts may differ from an STM32's."
            )

    def erase_units(self, chip: Chip) -> EraseUnits:
        return ((min(chip.flash_kib, _BANK_KIB) // chip.page_kib, chip.page_kib),)

    def flash_algorithm(self, chip: Chip) -> dict[str, Any]:
        from pyocd.target.builtin import target_STM32F103RC

        algorithm = dict(target_STM32F103RC.FLASH_ALGO)
        if chip.ram_kib < _ALGORITHM_RAM_KIB:
            # The code takes 276 bytes. The routine for CRCs is left out, and one page buffer is enough.
            algorithm |= {"begin_stack": RAM_BASE + 0x800, "page_buffers": [RAM_BASE + 0x800]}
            algorithm["analyzer_supported"] = False
        return algorithm

    def protected_sectors(self, read32: Read32, chip: Chip) -> list[range]:
        writable = read32(FLASH_WRPR)
        return [
            each for each in chip.sectors if not bits(writable, min((each.start - FLASH_BASE) // 4096, 31))
        ]

    def plls(self, chip: Chip, source_hz: int, output_hz: int, *, external: bool) -> Iterator[Pll]:
        factors, least_mhz = (range(4, 10), 18) if chip.dev_id == _CONNECTIVITY_LINE else (range(2, 17), 16)
        for m in (1, 2) if external else (2,):  # HSI is always halved
            n, rest = divmod(output_hz * m, source_hz)
            if rest == 0 and n in factors and output_hz >= least_mhz * MHZ:
                yield Pll(m, n)

    def flash_clock_mhz(self, core_mhz: int, ahb_divider: int) -> int:
        return core_mhz * ahb_divider

    def read_clock_tree(self, read32: Read32, board: "Board") -> ClockTree:
        cfgr, acr, hse_hz = read32(RCC_CFGR), read32(FLASH_ACR), board.clock.hse_hz or 0
        pll_external = bool(bits(cfgr, 16))
        pll_input = hse_hz >> bits(cfgr, 17) if pll_external else self.hsi_hz // 2
        pll = pll_input * min(bits(cfgr, 21, 18) + 2, 16), pll_external
        hz, external = {_SWS_HSI: (self.hsi_hz, False), _SWS_HSE: (hse_hz, True)}.get(bits(cfgr, 3, 2), pll)
        return ClockTree(
            clock_hz=hz // AHB_DIVIDERS_BY_HPRE[bits(cfgr, 7, 4)],
            external_clock=external,
            wait_states=bits(acr, 2, 0),
            prefetch=bool(bits(acr, 5)),
            caches=False,
        )

    def serial_settings(self, uart: "Uart") -> dict[str, int]:
        if uart.is_lpuart:
            raise ValueError("an F1 has no LPUART")
        choices = _REMAPS[uart.usart]
        if (uart.tx, uart.rx) not in choices:
            pairs = ", or ".join(" and ".join(pair) for pair in choices)
            raise ValueError(f"USART{uart.usart} of an F1 cannot use {uart.tx} and {uart.rx}; it has {pairs}")
        return {"USART_REMAP": choices[uart.tx, uart.rx]}


F1 = Stm32F1(
    name="F1",
    reset_hz=8 * MHZ,
    uid_address=0x1FFF_F7E8,
    flash_size_address=0x1FFF_F7E0,
    reset_flags=ResetFlags(RCC_CSR, rmvf=24, option_bytes=()),
    option_bytes=OptionBytes(FLASH_OBR, software_watchdog=2, read_protection=1 << 1, unprotected=0),
    debug=DebugUnit(settings={0x04: 0b111 | 0b11 << 8}),  # the watchdogs' bits are in CR too
)

_F100 = ClockLimits(24, 24, 24, (24,))
_F103 = ClockLimits(72, 36, 72, (24, 48, 72))
_SLOWER = {"F101": ClockLimits(36, 36, 36, (24, 36)), "F102": ClockLimits(48, 24, 48, (24, 48))}

_f103_die = partial(Die, F1, M3, limits=_F103, lower_limits=_SLOWER)

DIES = (
    _f103_die(0x412, "F103", "F10[123].[46]", 4, {"F10[12].6|F103.4": 6, "F103.6": 10}, page_kib=1),
    _f103_die(0x410, "F103", "F10[123].[8B]", 10, {"F10[12].B": 16, "F103": 20}, page_kib=1),
    _f103_die(0x414, "F103", "F10[13].[CDE]", 32, {"F101.[DE]|F103.C": 48, "F103.[DE]": 64}, page_kib=2),
    _f103_die(0x430, "F103", "F10[13].[FG]", 80, {"F103": 96}, page_kib=2),
    Die(F1, M3, 0x418, "F105", "F10[57].[8BC]", 64, page_kib=2, limits=_F103),
    Die(F1, M3, 0x420, "F100", "F100.[468B]", 4, {"F100.[8B]": 8}, page_kib=1, limits=_F100),
    Die(F1, M3, 0x428, "F100", "F100.[CDE]", 24, {"F100.[DE]": 32}, page_kib=2, limits=_F100),
)
