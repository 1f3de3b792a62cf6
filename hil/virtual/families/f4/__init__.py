"""The STM32F4 (RM0090, RM0368, RM0383, RM0390)."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M4
from hil.virtual.families.f4 import flash, power, rcc
from hil.virtual.families.f4.rcc import AHB1, APB1, APB2
from hil.virtual.model import (
    RAM_BASE,
    Block,
    BoardModel,
    ChipModel,
    Ram,
    SystemMemory,
    wait_state_steps,
    with_kinds,
    without,
)
from hil.virtual.peripherals.crc import FixedCrc
from hil.virtual.peripherals.gpio import USUAL_USART_PINS, Port, in_function, ports
from hil.virtual.peripherals.mcu_debug import McuDebug
from hil.virtual.peripherals.stand_ins import Rtc, UsbOtg
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import UsartV1
from hil.virtual.peripherals.watchdogs import OldIndependentWatchdog, watchdogs

_HALF_BANK = (16, 16, 16, 16, 64, 128, 128, 128)
_BANK = (*_HALF_BANK, 128, 128, 128, 128)
_CCM = Ram(0x1000_0000, 64, executable=False)


def scales(highest_mhz: dict[int, int]) -> dict[int, tuple[int, ...]]:
    return {vos: wait_state_steps(30, mhz) for vos, mhz in highest_mhz.items()}


BLOCKS = {
    "RCC": Block(rcc.Rcc, 0x4002_3800),
    "FLASH": Block(flash.Flash, 0x4002_3C00),
    "PWR": Block(power.Power, 0x4000_7000, APB1, 28),
    "DBGMCU": Block(McuDebug, 0xE004_2000),
    "RTC": Block(Rtc, 0x4000_2800),
    "OTG_FS_GLOBAL": Block(UsbOtg, 0x5000_0000),
    "CRC": Block(FixedCrc, 0x4002_3000, AHB1, 12),
    "USART1": Block(UsartV1, 0x4001_1000, APB2, 4, 37),
    "USART2": Block(UsartV1, 0x4000_4400, APB1, 17, 38),
    "USART3": Block(UsartV1, 0x4000_4800, APB1, 18, 39),
    "USART6": Block(UsartV1, 0x4001_1400, APB2, 5, 71),
    "TIM1": Block(Timer, 0x4001_0000, APB2, 0, 25),
    "TIM9": Block(Timer, 0x4001_4000, APB2, 16, 24),
    "TIM10": Block(Timer, 0x4001_4400, APB2, 17, 25),
    "TIM11": Block(Timer, 0x4001_4800, APB2, 18, 26),
    **apb1_timers(APB1, {2: 28, 3: 29, 4: 30, 5: 50, 6: 54, 7: 55, 12: 43, 13: 44, 14: 45}),
    **ports(Port, "ABCDEFGH", 0x4002_0000, AHB1),
    **watchdogs(APB1, OldIndependentWatchdog),
}
_SMALL_BLOCKS = without(BLOCKS, "USART3", "TIM6", "TIM7", "TIM12", "TIM13", "TIM14", "GPIOF", "GPIOG")


F446RE = ChipModel(
    name="STM32F446RE",
    idcode=0x1000_6421,
    processor=CORTEX_M4,
    erase_units_kib=_HALF_BANK,
    ram=(Ram(RAM_BASE, 128),),
    system_memory=SystemMemory(range(0x1FFF_0000, 0x1FFF_7A30), 0x1FFF_7A10, 0x1FFF_7A22),
    blocks=BLOCKS,
    unmodelled=(range(0x4000_0000, 0x4008_0000), range(0x5000_0000, 0x5006_1000)),
    usart_pins={
        **USUAL_USART_PINS,
        "USART1_TX": in_function(7, "PA9 PB6 PA15"),
        "USART1_RX": in_function(7, "PA10 PB7 PB3"),
        "USART3_RX": in_function(7, "PB11 PC11 PD9 PC5"),
        "USART6_TX": in_function(8, "PC6 PG14"),
        "USART6_RX": in_function(8, "PC7 PG9"),
    },
    scales=scales({0: 120, 1: 120, 2: 144, 3: 168}),
    boosted_scales=scales({2: 168, 3: 180}),
    bus_mhz={"APB1": 45, "APB2": 90},
)
_F429ZI = replace(
    F446RE, name="STM32F429ZI", idcode=0x2001_6419, erase_units_kib=_BANK * 2, ram=(Ram(RAM_BASE, 192), _CCM)
)
_F407VG = replace(
    F446RE,
    name="STM32F407VG",
    idcode=0x101F_6413,
    erase_units_kib=_BANK,
    ram=(Ram(RAM_BASE, 128), _CCM),
    blocks=with_kinds(BLOCKS, PWR=power.F407Power, FLASH=flash.F407Flash),
    scales=scales({0: 144, 1: 168}),
    boosted_scales={},
    bus_mhz={"APB1": 42, "APB2": 84},
)
# A user's board may have the first revision of the F407, which reports the F2's ID.
_F407_REVISION_A = replace(
    _F407VG,
    name="STM32F407VG-A",
    idcode=0x2000_6411,
    blocks=with_kinds(BLOCKS, PWR=power.F407Power, FLASH=flash.RevisionAFlash),
)
_F401RE = replace(
    F446RE,
    name="STM32F401RE",
    idcode=0x1000_6433,
    ram=(Ram(RAM_BASE, 96),),
    blocks=with_kinds(_SMALL_BLOCKS, PWR=power.F401Power, RCC=rcc.F401Rcc),
    scales=scales({0: 60, 1: 60, 2: 84, 3: 84}),
    boosted_scales={},
    bus_mhz={"APB1": 42, "APB2": 84},
)
_F411RE = replace(
    F446RE,
    name="STM32F411RE",
    idcode=0x1000_6431,
    blocks=with_kinds(_SMALL_BLOCKS, PWR=power.F401Power),
    scales={0: (30, 64), 1: (30, 64), 2: (30, 64, 84), 3: (30, 64, 90, 100)},
    boosted_scales={},
    bus_mhz={"APB1": 50, "APB2": 100},
    tolerated_mhz=100,
)

CHIPS = (_F401RE, _F407VG, _F407_REVISION_A, _F411RE, _F429ZI, F446RE)
BOARDS = {
    "stm32f407g-disc1": BoardModel(_F407VG, hse_is_crystal=True),
    "nucleo-f401re": BoardModel(_F401RE),
    "nucleo-f411re": BoardModel(_F411RE),
    "nucleo-f446re": BoardModel(F446RE),
    "nucleo-f429zi": BoardModel(_F429ZI, tx="PD8", rx="PD9"),
}
