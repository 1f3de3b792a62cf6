"""The STM32F4 (RM0090)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any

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
    ResetFlags,
    bits,
)

if TYPE_CHECKING:
    from hil.target.board import Board, Uart

RCC_PLLCFGR = 0x4002_3804
RCC_CFGR = 0x4002_3808
RCC_CSR = 0x4002_3874
FLASH_ACR = 0x4002_3C00
FLASH_OPTCR = 0x4002_3C14  # from bit 16, a 0 protects a sector
FLASH_OPTCR1 = 0x4002_3C18  # the same for the second bank
OPTCR_DB1M = 1 << 30
OPTCR_SPRMOD = 1 << 31  # inverts those bits: a 1 protects, against reading too

REVISION_A_DEV_ID = 0x411  # the first F405 and F407 report the F2's device ID
_F413 = 0x463
_WITH_TWO_BANKS = (0x419, 0x434)
_BANK_SECTORS_KIB = (16, 16, 16, 16, 64, 128, 128, 128, 128, 128, 128, 128)
_VCO_MAX_HZ = 432 * MHZ
_USB_MAX_HZ = 48 * MHZ
_SWS_HSI, _SWS_HSE = 0, 1


@dataclass(frozen=True, kw_only=True)
class Stm32F4(FlashFamily):
    firmware = "f4"
    hsi_hz = 16 * MHZ

    def chip_notes(self, idcode: int, dpidr: int) -> Iterator[str]:
        if bits(idcode, 11, 0) == REVISION_A_DEV_ID:
            yield "The chip is an F407 of revision A, whose flash prefetch ST says not to use."

    def sector_sizes_kib(self, chip: Chip) -> tuple[int, ...]:
        """The sector sizes of the largest part. A smaller one has the first few."""
        # The F413's one bank goes on past 1 MiB, where pyOCD's algorithms expect a second bank.
        return _BANK_SECTORS_KIB if chip.dev_id == _F413 else 2 * _BANK_SECTORS_KIB

    def erase_units(self, chip: Chip) -> EraseUnits:
        sizes = self.sector_sizes_kib(chip)
        present = (kib for kib, end in zip(sizes, accumulate(sizes), strict=True) if end <= chip.flash_kib)
        return tuple((len(list(alike)), kib) for kib, alike in groupby(present))

    def flash_algorithm(self, chip: Chip) -> dict[str, Any]:
        from pyocd.target.builtin import target_STM32F412xx, target_STM32F429xx

        has_two_banks = len(chip.sectors) > len(_BANK_SECTORS_KIB)
        return dict((target_STM32F429xx if has_two_banks else target_STM32F412xx).FLASH_ALGO)

    def protected_sectors(self, read32: Read32, chip: Chip) -> list[range]:
        optcr = read32(FLASH_OPTCR)
        writable = bits(optcr, 27, 16)
        if len(chip.sectors) > len(_BANK_SECTORS_KIB):
            writable |= bits(read32(FLASH_OPTCR1), 27, 16) << 12
        if optcr & OPTCR_SPRMOD:
            writable = ~writable
        return [each for number, each in enumerate(chip.sectors) if not bits(writable, number)]

    def unhandled_flash_setting(self, read32: Read32, chip: Chip, end: int) -> str | None:
        optcr = read32(FLASH_OPTCR) if chip.dev_id in _WITH_TWO_BANKS else 0
        if optcr & OPTCR_DB1M and chip.flash_kib == 1024 and end > FLASH_BASE + 512 * KIB:
            return "the option DB1M=1 (a second bank from 512 KiB on)"
        return None

    def plls(self, chip: Chip, source_hz: int, output_hz: int, *, external: bool) -> Iterator[Pll]:
        """Yields the fastest VCO and the slowest input first: every edition of the manuals allows a large
        n.
        """
        assert chip.limits
        vco_min_mhz = chip.limits.vco_min_mhz
        for p in (8, 6, 4, 2):
            vco_hz = output_hz * p
            if not vco_min_mhz * MHZ <= vco_hz <= _VCO_MAX_HZ:
                continue
            for m in range(min(63, source_hz // MHZ), 1, -1):
                n, rest = divmod(vco_hz * m, source_hz)
                if rest == 0 and source_hz <= 2 * MHZ * m and n >= vco_min_mhz // 2:
                    yield Pll(m, n, p, q=-(-vco_hz // _USB_MAX_HZ))

    def read_clock_tree(self, read32: Read32, board: "Board") -> ClockTree:
        cfgr, acr, pllcfgr = read32(RCC_CFGR), read32(FLASH_ACR), read32(RCC_PLLCFGR)
        hse_hz, pll_external = board.clock.hse_hz or 0, bool(bits(pllcfgr, 22))
        source_hz = hse_hz if pll_external else self.hsi_hz
        vco_hz = source_hz * bits(pllcfgr, 14, 6) // max(1, bits(pllcfgr, 5, 0))
        pll = vco_hz // (2 * bits(pllcfgr, 17, 16) + 2), pll_external
        hz, external = {_SWS_HSI: (self.hsi_hz, False), _SWS_HSE: (hse_hz, True)}.get(bits(cfgr, 3, 2), pll)
        return ClockTree(
            clock_hz=hz // AHB_DIVIDERS_BY_HPRE[bits(cfgr, 7, 4)],
            external_clock=external,
            wait_states=bits(acr, 3, 0),
            prefetch=bool(bits(acr, 8)),
            caches=bool(bits(acr, 10, 9)),
        )

    def serial_settings(self, uart: "Uart") -> dict[str, int]:
        if uart.is_lpuart:
            raise ValueError(f"an {self.name} has no LPUART")
        return {}  # USART1 to 3 are alternate function 7 on every pin


F4 = Stm32F4(
    name="F4",
    reset_hz=16 * MHZ,
    uid_address=0x1FFF_7A10,
    flash_size_address=0x1FFF_7A22,
    reset_flags=ResetFlags(RCC_CSR, rmvf=24, power=(25, 27), option_bytes=()),
    option_bytes=OptionBytes(FLASH_OPTCR, software_watchdog=5, read_protection=0xFF00, unprotected=0xAA00),
)

_F401 = ClockLimits(84, 42, 84, (30, 60, 84), vco_min_mhz=192, voltage_scale_bits=0b10)
_F407 = ClockLimits(168, 42, 84, (30, 60, 90, 120, 150, 168), voltage_scale_bits=0b01)
_F411 = ClockLimits(100, 50, 100, (30, 60, 90, 100), voltage_scale_bits=0b11)
_F429 = ClockLimits(
    180, 45, 90, (30, 60, 90, 120, 150, 180), voltage_scale_bits=0b11, overdrive_above_mhz=168
)

DIES = (
    Die(F4, M4F, 0x423, "F401", "F401.[BC]", 64, limits=_F401),
    Die(F4, M4F, 0x433, "F401", "F401.[DE]", 96, limits=_F401),
    Die(
        F4,
        M4F,
        0x413,
        "F407",
        "F4[01][57].[EG]",
        128,
        ccm_kib=64,
        limits=_F407,
        other_dev_id=REVISION_A_DEV_ID,
    ),
    Die(F4, M4F, 0x458, "F410", "F410.[8B]", 32, limits=_F411),
    Die(F4, M4F, 0x431, "F411", "F411.[CE]", 128, limits=_F411),
    Die(F4, M4F, 0x441, "F412", "F412.[EG]", 256, limits=_F411),
    Die(F4, M4F, _F413, "F413", "F4[12]3.[GH]", 320, limits=replace(_F411, wait_state_mhz=(25, 50, 75, 100))),
    Die(F4, M4F, 0x419, "F429", "F4[23][79].[EGI]", 192, ccm_kib=64, limits=_F429),
    Die(F4, M4F, 0x421, "F446", "F446.[CE]", 128, limits=_F429),
    Die(F4, M4F, 0x434, "F469", "F4[67]9.[EGI]", 320, ccm_kib=64, limits=replace(_F429, vco_min_mhz=192)),
)
