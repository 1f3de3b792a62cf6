"""The STM32G0 (RM0444): peripherals like the G4's around a Cortex-M0+, with one APB."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M0_PLUS
from hil.virtual.families import g4, l4, wb
from hil.virtual.families.l4 import flash, power, rcc
from hil.virtual.model import RAM_BASE, Block, BoardModel, ClockGate, Ram
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.crc import Crc
from hil.virtual.peripherals.gpio import AnalogPort, in_function, ports
from hil.virtual.peripherals.mcu_debug import McuDebugWithoutSleep
from hil.virtual.peripherals.stand_ins import Rtc
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import FifoLpuart, FifoUsart
from hil.virtual.peripherals.watchdogs import watchdogs

IOP, AHB = ClockGate("AHB", 0x34, 0x24), ClockGate("AHB", 0x38, 0x28)
APB1, APB2 = ClockGate("APB", 0x3C, 0x2C), ClockGate("APB", 0x40, 0x30)


class RCC_CR:
    OFFSET = 0x00
    HSIDIV = bits(13, 11)


class RCC_CFGR:
    OFFSET = 0x08
    SW, SWS, HPRE, PPRE = bits(2, 0), bits(5, 3), bits(11, 8), bits(14, 12)


class RCC_CCIPR:
    OFFSET = 0x54
    USART1SEL, USART2SEL, LPUART1SEL = bits(1, 0), bits(3, 2), bits(11, 10)


class RCC_BDCR:
    OFFSET = 0x5C


class RCC_CSR:
    OFFSET = 0x60
    RMVF = bit(23)


class Rcc(wb.Rcc):
    """Its PLL is the WB's."""

    AT_RESET = {RCC_CR.OFFSET: rcc.RCC_CR.HSION, rcc.PLL.OFFSET: 0x1000}
    ALWAYS_SET = {}
    INTERNAL = {"HSI": rcc.HSI}
    OTHER_OSCILLATORS = {RCC_BDCR.OFFSET: {0: 1}, RCC_CSR.OFFSET: {0: 1}}
    SOURCES = {0: "HSI", 1: "HSE", 2: "PLL"}
    SW, SWS, HPRE, PPRE = RCC_CFGR.SW, RCC_CFGR.SWS, RCC_CFGR.HPRE, {"APB": RCC_CFGR.PPRE}
    USART_CLOCKS = {name: getattr(RCC_CCIPR, f"{name}SEL") for name in ("USART1", "USART2", "LPUART1")}
    RMVF = RCC_CSR.RMVF

    def system_hz(self) -> float:
        return super().system_hz() / (1 << self.field(RCC_CR.HSIDIV) if self.source == "HSI" else 1)


class Flash(g4.Flash):
    LATENCY = flash.ACR.LATENCY
    FACTORY_OPTIONS = {**g4.Flash.FACTORY_OPTIONS, flash.FLASH_OPTR.OFFSET: 0xFFFF_FEAA}


class Port(AnalogPort):
    MODES = {"GPIOA": 0xEBFF_FFFF}


_G071RB = replace(
    l4.L476RG,
    name="STM32G071RB",
    idcode=0x2000_6460,
    processor=CORTEX_M0_PLUS,
    erase_units_kib=(2,) * 64,
    ram=(Ram(RAM_BASE, 36),),
    blocks={
        "RCC": Block(Rcc, 0x4002_1000),
        "FLASH": Block(Flash, 0x4002_2000),
        "PWR": Block(power.Power, 0x4000_7000, APB1, 28),
        "DBGMCU": Block(McuDebugWithoutSleep, 0x4001_5800, APB1, 27),
        "RTC": Block(Rtc, 0x4000_2800),
        "CRC": Block(Crc, 0x4002_3000, AHB, 12),
        "USART1": Block(FifoUsart, 0x4001_3800, APB2, 14, 27),
        "USART2": Block(FifoUsart, 0x4000_4400, APB1, 17, 28),
        "LPUART1": Block(FifoLpuart, 0x4000_8000, APB1, 20, 29),
        "TIM1": Block(Timer, 0x4001_2C00, APB2, 11, 13),
        "TIM14": Block(Timer, 0x4000_2000, APB2, 15, 19),
        "TIM17": Block(Timer, 0x4001_4800, APB2, 18, 22),
        **apb1_timers(APB1, {2: 15, 3: 16, 6: 17, 7: 18}),
        **ports(Port, "ABCDF", 0x5000_0000, IOP),
        **watchdogs(APB1),
    },
    unmodelled=(range(0x4000_0000, 0x4002_6400),),
    usart_pins={
        "USART1_TX": {"PA9": 1, "PB6": 0, "PC4": 1},
        "USART1_RX": {"PA10": 1, "PB7": 0, "PC5": 1},
        "USART2_TX": in_function(1, "PA2"),
        "USART2_RX": in_function(1, "PA3 PA15"),
        "LPUART1_TX": in_function(6, "PA2"),
        "LPUART1_RX": in_function(6, "PA3"),
    },
    scales={1: (24, 48, 64), 2: (8, 16)},
    dp_idcode=0x0BC1_1477,
)

CHIPS = (_G071RB,)
BOARDS = {"nucleo-g071rb": BoardModel(_G071RB, hse_hz=None)}
