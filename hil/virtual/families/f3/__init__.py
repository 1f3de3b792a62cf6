"""The STM32F3 (RM0316): the F1's clocks and flash, with the newer ports and USARTs."""

from hil.virtual.core.processors import CORTEX_M4
from hil.virtual.families.f1 import flash, rcc
from hil.virtual.families.f1.rcc import AHB, APB1, APB2
from hil.virtual.model import RAM_BASE, Block, BoardModel, ChipModel, Ram, SystemMemory
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.crc import Crc
from hil.virtual.peripherals.flash import PROTECTION_LEVELS
from hil.virtual.peripherals.gpio import USUAL_USART_PINS, Port, ports
from hil.virtual.peripherals.mcu_debug import McuDebug
from hil.virtual.peripherals.power import Power
from hil.virtual.peripherals.stand_ins import Rtc
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import UsartV2
from hil.virtual.peripherals.watchdogs import watchdogs


class RCC_CFGR:
    OFFSET = 0x04
    PLLSRC = bits(16, 15)


class RCC_CFGR2:
    OFFSET = 0x2C
    PREDIV = bits(3, 0)


class RCC_CFGR3:
    OFFSET = 0x30
    USART1SW, USART2SW, USART3SW = bits(1, 0), bits(17, 16), bits(19, 18)


class Rcc(rcc.Rcc):
    PLL_SETTINGS = (RCC_CFGR.PLLSRC, rcc.RCC_CFGR.PLLMUL, RCC_CFGR2.PREDIV)
    USART_CLOCKS = {"USART1": RCC_CFGR3.USART1SW, "USART2": RCC_CFGR3.USART2SW, "USART3": RCC_CFGR3.USART3SW}

    def pll_divider(self) -> int:
        return self.field(RCC_CFGR2.PREDIV) + 1 if self.field(RCC_CFGR.PLLSRC) else 2

    def usart_clock_choices(self, usart: str) -> tuple[float, float, float, float]:
        bus, system, hsi, lse = super().usart_clock_choices(usart)
        return bus, system, lse, hsi


class Flash(flash.Flash):
    FACTORY_OPTIONS = {**flash.Flash.FACTORY_OPTIONS, flash.FirstOptions.OFFSET: 0xFFFF_FFAA}
    OPEN = 0xAA

    @property
    def protection_level(self) -> int:
        return PROTECTION_LEVELS.get(self.option(self.RDP), 1)

    def option_byte_register(self) -> int:
        return (
            self.option(flash.FirstOptions.USER_AND_DATA) << 8
            | (0, bit(1), bits(2, 1))[self.protection_level]
        )


F303RE = ChipModel(
    name="STM32F303RE",
    idcode=0x1003_6446,
    processor=CORTEX_M4,
    erase_units_kib=(2,) * 256,
    ram=(Ram(RAM_BASE, 64), Ram(0x1000_0000, 16)),
    system_memory=SystemMemory(range(0x1FFF_D800, 0x1FFF_F800), 0x1FFF_F7AC, 0x1FFF_F7CC),
    blocks={
        "RCC": Block(Rcc, 0x4002_1000),
        "FLASH": Block(Flash, 0x4002_2000),
        "PWR": Block(Power, 0x4000_7000, APB1, 28),
        "DBGMCU": Block(McuDebug, 0xE004_2000),
        "RTC": Block(Rtc, 0x4000_2800),
        "CRC": Block(Crc, 0x4002_3000, AHB, 6),
        "USART1": Block(UsartV2, 0x4001_3800, APB2, 14, 37),
        "USART2": Block(UsartV2, 0x4000_4400, APB1, 17, 38),
        "USART3": Block(UsartV2, 0x4000_4800, APB1, 18, 39),
        "TIM1": Block(Timer, 0x4001_2C00, APB2, 11, 25),
        **apb1_timers(APB1, {2: 28, 3: 29, 4: 30, 6: 54, 7: 55}),
        **ports(Port, "ABCDEF", 0x4800_0000, AHB, first_bit=17),
        **watchdogs(APB1),
    },
    unmodelled=(
        range(0x4000_0000, 0x4002_4400),
        range(0x4800_0000, 0x4800_2000),
        range(0x5000_0000, 0x5000_0800),
    ),
    usart_pins=USUAL_USART_PINS,
    scales={0: (24, 48, 72)},
    bus_mhz={"APB1": 36},
    lsi_hz=40_000,
)

CHIPS = (F303RE,)
BOARDS = {"nucleo-f303re": BoardModel(F303RE)}
