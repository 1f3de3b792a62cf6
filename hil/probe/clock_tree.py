"""How a chip's clocks are set up, read through the probe, for firmware that cannot tell us."""

from dataclasses import dataclass

from hil.probe.connection import Device

_F1_RCC_CFGR, _F1_FLASH_ACR = 0x4002_1004, 0x4002_2000
_F4_RCC_PLLCFGR, _F4_RCC_CFGR, _F4_FLASH_ACR = 0x4002_3804, 0x4002_3808, 0x4002_3C00
_F1_HSI_HZ, _F4_HSI_HZ = 8_000_000, 16_000_000
_SWS_HSI, _SWS_HSE = 0, 1
_AHB_DIVIDERS = (1,) * 8 + (2, 4, 8, 16, 64, 128, 256, 512)  # by HPRE


@dataclass(frozen=True)
class ClockTree:
    clock_hz: int
    external_clock: bool
    wait_states: int
    prefetch: bool
    caches: bool


def read_clock_tree(device: Device) -> ClockTree:
    hse_hz = device.slot.board.clock.hse_hz
    if device.slot.board.chip.family == "f1":
        cfgr, acr, hsi_hz = device.read32(_F1_RCC_CFGR), device.read32(_F1_FLASH_ACR), _F1_HSI_HZ
        pll_external = bool(_bits(cfgr, 16, 16))
        pll_input = hse_hz >> _bits(cfgr, 17, 17) if pll_external else hsi_hz // 2
        pll_hz = pll_input * min(_bits(cfgr, 21, 18) + 2, 16)
        flash = _bits(acr, 2, 0), bool(_bits(acr, 5, 5)), False
    else:
        cfgr, acr, hsi_hz = device.read32(_F4_RCC_CFGR), device.read32(_F4_FLASH_ACR), _F4_HSI_HZ
        pll = device.read32(_F4_RCC_PLLCFGR)
        pll_external = bool(_bits(pll, 22, 22))
        vco_hz = (hse_hz if pll_external else hsi_hz) * _bits(pll, 14, 6) // max(1, _bits(pll, 5, 0))
        pll_hz = vco_hz // (2 * _bits(pll, 17, 16) + 2)
        flash = _bits(acr, 3, 0), bool(_bits(acr, 8, 8)), bool(_bits(acr, 10, 9))
    sources = {_SWS_HSI: (hsi_hz, False), _SWS_HSE: (hse_hz, True)}
    system_hz, external = sources.get(_bits(cfgr, 3, 2), (pll_hz, pll_external))
    return ClockTree(system_hz // _AHB_DIVIDERS[_bits(cfgr, 7, 4)], external, *flash)


def _bits(register: int, high: int, low: int) -> int:
    return register >> low & (1 << high - low + 1) - 1
