"""The STM32F0 (RM0091): the F3's peripherals around a Cortex-M0, with one APB."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M0
from hil.virtual.families import f3
from hil.virtual.families.f1.rcc import AHB, APB1, APB2, RCC_CFGR
from hil.virtual.model import RAM_BASE, Block, BoardModel, Ram, without
from hil.virtual.peripherals import gpio
from hil.virtual.peripherals.base import Peripheral, bit, bits
from hil.virtual.peripherals.gpio import in_function, ports
from hil.virtual.peripherals.mcu_debug import McuDebugWithoutSleep
from hil.virtual.peripherals.rcc import Oscillator
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import UsartV2

_HSI48, _SRAM_AT_ZERO = 3, 3  # values of SW and PLLSRC, and of MEM_MODE


class RCC_CR2:
    OFFSET = 0x34
    HSI48ON, HSI48RDY = bit(16), bit(17)


class SYSCFG_CFGR1:
    OFFSET = 0x00
    MEM_MODE = bits(1, 0)


class Rcc(f3.Rcc):
    INTERNAL = {**f3.Rcc.INTERNAL, "HSI48": Oscillator(RCC_CR2.HSI48ON, RCC_CR2.HSI48RDY, 48e6)}
    OTHER_OSCILLATORS = {**f3.Rcc.OTHER_OSCILLATORS, RCC_CR2.OFFSET: {0: 1}}
    SOURCES = {**f3.Rcc.SOURCES, _HSI48: "HSI48"}
    PPRE = {"APB1": RCC_CFGR.PPRE1, "APB2": RCC_CFGR.PPRE1}

    def pll_source(self) -> str:
        return "HSI48" if self.field(f3.RCC_CFGR.PLLSRC) == _HSI48 else super().pll_source()


class Flash(f3.Flash):
    AT_RESET = {}

    def may_switch_prefetch(self) -> bool:
        return True

    def why_corrupt(self) -> str | None:
        return self.why_too_few_wait_states()


class Port(gpio.Port):
    MODES = {"GPIOA": 0x2800_0000}


class Syscfg(Peripheral):
    """Maps SRAM to address 0, which replaces VTOR. Only the core's vector fetches follow that here."""

    def write(self, offset: int, value: int) -> None:
        super().write(offset, value)
        is_remapped = self.field(SYSCFG_CFGR1.MEM_MODE) == _SRAM_AT_ZERO
        self.chip.core.exceptions.table_at_zero = RAM_BASE if is_remapped else 0


_F091RC = replace(
    f3.F303RE,
    name="STM32F091RC",
    idcode=0x1000_6442,
    processor=CORTEX_M0,
    erase_units_kib=(2,) * 128,
    ram=(Ram(RAM_BASE, 32),),
    blocks={
        **without(f3.F303RE.blocks, "TIM4"),
        "RCC": Block(Rcc, 0x4002_1000),
        "FLASH": Block(Flash, 0x4002_2000),
        "DBGMCU": Block(McuDebugWithoutSleep, 0x4001_5800, APB2, 22),
        "SYSCFG": Block(Syscfg, 0x4001_0000, APB2, 0),
        "USART1": Block(UsartV2, 0x4001_3800, APB2, 14, 27),
        "USART2": Block(UsartV2, 0x4000_4400, APB1, 17, 28),
        "USART3": Block(UsartV2, 0x4000_4800, APB1, 18, 29),
        "TIM1": Block(Timer, 0x4001_2C00, APB2, 11, 13),
        **apb1_timers(APB1, {2: 15, 3: 16, 6: 17, 7: 18, 14: 19}),
        **ports(Port, "ABCDEF", 0x4800_0000, AHB, first_bit=17),
    },
    unmodelled=f3.F303RE.unmodelled[:2],
    usart_pins={
        "USART1_TX": {"PA9": 1, "PB6": 0},
        "USART1_RX": {"PA10": 1, "PB7": 0},
        "USART2_TX": in_function(1, "PA2"),
        "USART2_RX": in_function(1, "PA3 PA15"),
    },
    scales={0: (24, 48)},
    bus_mhz={},
    dp_idcode=0x0BB1_1477,
)

CHIPS = (_F091RC,)
BOARDS = {"nucleo-f091rc": BoardModel(_F091RC)}
