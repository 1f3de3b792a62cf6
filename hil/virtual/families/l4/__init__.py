"""The STM32L4 (RM0351, RM0394) and L4+ (RM0432)."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M4
from hil.virtual.families.l4 import flash, power, rcc
from hil.virtual.families.l4.rcc import AHB1, AHB2, APB1, APB1_2, APB2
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
from hil.virtual.peripherals.crc import Crc
from hil.virtual.peripherals.gpio import AnalogPort, in_function, ports
from hil.virtual.peripherals.mcu_debug import McuDebug
from hil.virtual.peripherals.stand_ins import Adcs, Rtc, UsbOtg
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import FifoLpuart, FifoUsart, Lpuart, UsartV2
from hil.virtual.peripherals.watchdogs import watchdogs

SECOND_RAM = 0x1000_0000
WITH_FIFOS = {"USART1": FifoUsart, "USART2": FifoUsart, "USART3": FifoUsart, "LPUART1": FifoLpuart}

BLOCKS = {
    "RCC": Block(rcc.Rcc, 0x4002_1000),
    "FLASH": Block(flash.L476Flash, 0x4002_2000),
    "PWR": Block(power.Power, 0x4000_7000, APB1, 28),
    "DBGMCU": Block(McuDebug, 0xE004_2000),
    "RTC": Block(Rtc, 0x4000_2800),
    "OTG_FS_GLOBAL": Block(UsbOtg, 0x5000_0000),
    "ADC1": Block(Adcs, 0x5004_0000),
    "CRC": Block(Crc, 0x4002_3000, AHB1, 12),
    "USART1": Block(UsartV2, 0x4001_3800, APB2, 14, 37),
    "USART2": Block(UsartV2, 0x4000_4400, APB1, 17, 38),
    "USART3": Block(UsartV2, 0x4000_4800, APB1, 18, 39),
    "LPUART1": Block(Lpuart, 0x4000_8000, APB1_2, 0, 70),
    "TIM1": Block(Timer, 0x4001_2C00, APB2, 11, 25),
    "TIM15": Block(Timer, 0x4001_4000, APB2, 16, 24),
    "TIM16": Block(Timer, 0x4001_4400, APB2, 17, 25),
    "TIM17": Block(Timer, 0x4001_4800, APB2, 18, 26),
    **apb1_timers(APB1, {2: 28, 3: 29, 4: 30, 5: 50, 6: 54, 7: 55}),
    **ports(AnalogPort, "ABCDEFGH", 0x4800_0000, AHB2),
    **watchdogs(APB1),
}
_PINS = {
    "USART1_TX": in_function(7, "PA9 PB6 PG9"),
    "USART1_RX": in_function(7, "PA10 PB7 PG10"),
    "USART2_TX": in_function(7, "PA2 PD5"),
    "USART2_RX": in_function(7, "PA3 PD6"),
    "USART3_TX": in_function(7, "PB10 PC4 PC10 PD8"),
    "USART3_RX": in_function(7, "PB11 PC5 PC11 PD9"),
    "LPUART1_TX": in_function(8, "PB11 PC1 PG7"),
    "LPUART1_RX": in_function(8, "PB10 PC0 PG8"),
}
_LATER_PINS = {
    **_PINS,
    "USART2_RX": {**_PINS["USART2_RX"], "PA15": 3},
    "LPUART1_TX": {**_PINS["LPUART1_TX"], "PA2": 8},
    "LPUART1_RX": {**_PINS["LPUART1_RX"], "PA3": 8},
}

L476RG = ChipModel(
    name="STM32L476RG",
    idcode=0x1007_6415,
    processor=CORTEX_M4,
    erase_units_kib=(2,) * 512,
    ram=(Ram(RAM_BASE, 96), Ram(SECOND_RAM, 32)),
    system_memory=SystemMemory(range(0x1FFF_0000, 0x1FFF_7800), 0x1FFF_7590, 0x1FFF_75E0),
    blocks=BLOCKS,
    unmodelled=(
        range(0x4000_0000, 0x4003_0000),
        range(0x4800_0000, 0x4800_2400),
        range(0x5000_0000, 0x5006_3000),
    ),
    usart_pins=_PINS,
    scales={1: wait_state_steps(16, 80), 2: (6, 12, 18, 26)},
)
_L475VG = replace(L476RG, name="STM32L475VG")
_L432KC = replace(
    L476RG,
    name="STM32L432KC",
    idcode=0x1001_6435,
    erase_units_kib=(2,) * 128,
    ram=(Ram(RAM_BASE, 64), Ram(SECOND_RAM, 16, alias_of=0x2000_C000)),
    blocks=with_kinds(
        without(
            BLOCKS,
            "USART3",
            "TIM3",
            "TIM4",
            "TIM5",
            "TIM17",
            "GPIOD",
            "GPIOE",
            "GPIOF",
            "GPIOG",
            "OTG_FS_GLOBAL",
        ),
        FLASH=flash.Flash,
    ),
    usart_pins=_LATER_PINS,
)
_L4R5ZI = replace(
    L476RG,
    name="STM32L4R5ZI",
    idcode=0x1003_6470,
    erase_units_kib=(4,) * 512,
    ram=(Ram(RAM_BASE, 640), Ram(SECOND_RAM, 64, alias_of=0x2003_0000)),
    blocks=with_kinds(
        BLOCKS, RCC=rcc.BoostedRcc, PWR=power.BoostedPower, FLASH=flash.L4R5Flash, **WITH_FIFOS
    ),
    usart_pins=_LATER_PINS,
    scales={1: wait_state_steps(20, 80), 2: (8, 16, 26)},
    boosted_scales={1: wait_state_steps(20, 120)},
)

CHIPS = (_L432KC, _L475VG, L476RG, _L4R5ZI)
# As they are sold, none of these boards has an external high-speed clock connected.
BOARDS = {
    "nucleo-l476rg": BoardModel(L476RG, hse_hz=None),
    "nucleo-l432kc": BoardModel(_L432KC, hse_hz=None, rx="PA15"),
    "b-l475e-iot01a": BoardModel(_L475VG, hse_hz=None, tx="PB6", rx="PB7"),
    "nucleo-l4r5zi": BoardModel(_L4R5ZI, hse_hz=None, tx="PG7", rx="PG8"),
}
