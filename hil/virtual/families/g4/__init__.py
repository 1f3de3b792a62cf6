"""The STM32G4 (RM0440): the L4+'s peripherals without MSI, and a bit in FLASH_ACR that the debugger needs."""

from dataclasses import replace

from hil.virtual.families import l4
from hil.virtual.families.l4 import flash, power, rcc
from hil.virtual.model import RAM_BASE, BoardModel, Ram, wait_state_steps, with_kinds, without
from hil.virtual.peripherals.base import bit
from hil.virtual.peripherals.gpio import in_function


class FLASH_ACR:
    OFFSET = 0x00
    DBG_SWEN = bit(18)


class Rcc(rcc.BoostedRcc):
    AT_RESET = {rcc.RCC_CR.OFFSET: rcc.RCC_CR.HSION, rcc.RCC_CFGR.OFFSET: 1, rcc.PLL.OFFSET: 0x1000}
    INTERNAL = {"HSI": rcc.HSI}
    SOURCES = {1: "HSI", 2: "HSE", 3: "PLL"}


class Power(power.BoostedPower):
    def unpowered(self, pin: str) -> None:
        """All ports share one supply."""


class Flash(flash.Flash):
    AT_RESET = {FLASH_ACR.OFFSET: flash.ACR.ICEN | flash.ACR.DCEN | FLASH_ACR.DBG_SWEN}
    LATENCY = flash.FLASH_ACR_PLUS.LATENCY
    CHECKS_IF_EMPTY = False

    @property
    def allows_debugging(self) -> bool:
        return bool(self.field(FLASH_ACR.DBG_SWEN)) and super().allows_debugging

    def write_access_control(self, value: int) -> None:
        if not value & FLASH_ACR.DBG_SWEN:
            self.chip.violation(
                "FLASH_ACR.DBG_SWEN was cleared, which disconnects the debugger until a reset."
            )
        super().write_access_control(value)


class G474Flash(Flash, flash.L4R5Flash):
    OPTIONS_ADDRESS = flash.Flash.OPTIONS_ADDRESS


_BLOCKS = with_kinds(
    without(l4.BLOCKS, "GPIOH", "OTG_FS_GLOBAL"), RCC=Rcc, PWR=Power, FLASH=G474Flash, **l4.WITH_FIFOS
)
_BLOCKS["LPUART1"] = _BLOCKS["LPUART1"]._replace(interrupt=91)
_BLOCKS["ADC1"] = _BLOCKS["ADC1"]._replace(base=0x5000_0000)

_G474RE = replace(
    l4.L476RG,
    name="STM32G474RE",
    idcode=0x2003_6469,
    erase_units_kib=(2,) * 256,
    ram=(Ram(RAM_BASE, 128), Ram(l4.SECOND_RAM, 32, alias_of=0x2001_8000)),
    blocks=_BLOCKS,
    usart_pins={
        "USART1_TX": in_function(7, "PA9 PB6 PC4"),
        "USART1_RX": in_function(7, "PA10 PB7 PC5"),
        "USART2_TX": in_function(7, "PA2 PB3 PD5"),
        "USART2_RX": in_function(7, "PA3 PA15 PB4 PD6"),
        "USART3_TX": in_function(7, "PB9 PB10 PC10 PD8"),
        "USART3_RX": in_function(7, "PB8 PB11 PC11 PD9"),
        "LPUART1_TX": {"PA2": 12, "PB11": 8, "PC1": 8},
        "LPUART1_RX": {"PA3": 12, "PB10": 8, "PC0": 8},
    },
    scales={1: wait_state_steps(30, 150), 2: (12, 24, 26)},
    boosted_scales={1: wait_state_steps(34, 170)},
)
_G431RB = replace(
    _G474RE,
    name="STM32G431RB",
    idcode=0x2003_6468,
    erase_units_kib=(2,) * 64,
    ram=(Ram(RAM_BASE, 32), Ram(l4.SECOND_RAM, 10, alias_of=0x2000_5800)),
    blocks=with_kinds(without(_BLOCKS, "TIM5"), FLASH=Flash),
)

CHIPS = (_G431RB, _G474RE)
BOARDS = {
    "nucleo-g474re": BoardModel(_G474RE, hse_is_crystal=True, hse_hz=24_000_000),
    "nucleo-g431rb": BoardModel(_G431RB, hse_is_crystal=True, hse_hz=24_000_000),
}
