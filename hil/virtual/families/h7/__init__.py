"""The STM32H743 (RM0433), and the H745 (RM0399) as a part with the same ID and another supply."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M7_DOUBLE
from hil.virtual.families.h7.flash import Flash
from hil.virtual.families.h7.power import Power, SmpsPower
from hil.virtual.families.h7.rcc import AHB4, APB1, APB2, APB3, APB4, Rcc
from hil.virtual.model import (
    FLASH_BASE,
    RAM_BASE,
    AccessPort,
    Block,
    BoardModel,
    ChipModel,
    Ram,
    SystemMemory,
    with_kinds,
)
from hil.virtual.peripherals import mcu_debug
from hil.virtual.peripherals.base import Peripheral
from hil.virtual.peripherals.crc import Crc
from hil.virtual.peripherals.gpio import USUAL_USART_PINS, AnalogPort, ports
from hil.virtual.peripherals.stand_ins import Adcs, Rtc, UsbOtg
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import FifoUsart
from hil.virtual.peripherals.watchdogs import IndependentWatchdog, WindowWatchdog

_CACHED_RAM = (Ram(0x2400_0000, 512), Ram(0x3000_0000, 288), Ram(0x3800_0000, 64))


class McuDebug(mcu_debug.McuDebug):
    FREEZE_BITS = {"WWDG": (0x34, 6), "IWDG": (0x54, 18)}


_H743ZI = ChipModel(
    name="STM32H743ZI",
    idcode=0x2003_6450,
    processor=replace(CORTEX_M7_DOUBLE, ap_idr=0x8477_0001),
    erase_units_kib=(128,) * 16,
    ram=(Ram(RAM_BASE, 128), Ram(0, 64), *_CACHED_RAM),
    cached_ram=tuple(range(ram.base, ram.base + 1024 * ram.kib) for ram in _CACHED_RAM),
    system_memory=SystemMemory(range(0x1FF0_0000, 0x1FF2_0000), 0x1FF1_E800, 0x1FF1_E880),
    blocks={
        "RCC": Block(Rcc, 0x5802_4400),
        "FLASH": Block(Flash, 0x5200_2000),
        "PWR": Block(Power, 0x5802_4800),
        "SYSCFG": Block(Peripheral, 0x5800_0400, APB4, 1),
        "DBGMCU": Block(McuDebug, 0x5C00_1000),
        "RTC": Block(Rtc, 0x5800_4000),
        "OTG_FS_GLOBAL": Block(UsbOtg, 0x4008_0000),
        "ADC1": Block(Adcs, 0x4002_2000),
        "CRC": Block(Crc, 0x5802_4C00, AHB4, 19),
        "IWDG": Block(IndependentWatchdog, 0x5800_4800),
        "WWDG": Block(WindowWatchdog, 0x5000_3000, APB3, 6),
        "USART1": Block(FifoUsart, 0x4001_1000, APB2, 4, 37),
        "USART2": Block(FifoUsart, 0x4000_4400, APB1, 17, 38),
        "USART3": Block(FifoUsart, 0x4000_4800, APB1, 18, 39),
        "TIM1": Block(Timer, 0x4001_0000, APB2, 0, 25),
        "TIM17": Block(Timer, 0x4001_4800, APB2, 18, 118),
        **apb1_timers(APB1, {2: 28, 3: 29, 4: 30, 5: 50, 6: 54, 7: 55, 14: 45}),
        **ports(AnalogPort, "ABCDEFGH", 0x5802_0000, AHB4),
    },
    unmodelled=(range(0x4000_0000, 0x5802_6800),),
    usart_pins=USUAL_USART_PINS,
    # Flash runs on the AXI clock. The core may be twice as fast.
    scales={
        0: (45, 90, 135, 180, 200),
        1: (45, 90, 135, 180, 200),
        2: (55, 110, 165, 225),
        3: (70, 140, 210, 225),
    },
    boosted_scales={3: (70, 140, 210, 225, 240)},
    bus_mhz={"AHB": 240, "APB1": 120, "APB2": 120, "APB3": 120, "APB4": 120},
    flash_aliases=(),
    boot_address=FLASH_BASE,
    dp_idcode=0x6BA0_2477,
    other_ports={1: AccessPort(0x8477_0001), 2: AccessPort(0x5477_0002, mcu_debug_at=0xE00E_1000)},
)
_H745ZI = replace(_H743ZI, name="STM32H745ZI", blocks=with_kinds(_H743ZI.blocks, PWR=SmpsPower))

CHIPS = (_H743ZI, _H745ZI)
BOARDS = {"nucleo-h743zi": BoardModel(_H743ZI, tx="PD8", rx="PD9")}
