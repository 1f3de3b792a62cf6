"""The STM32F7 (RM0385, RM0410): the F429's clocks and flash around a Cortex-M7, with the newer USARTs."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M7, CORTEX_M7_DOUBLE
from hil.virtual.families import f4
from hil.virtual.families.f4 import flash, rcc
from hil.virtual.model import RAM_BASE, BoardModel, Ram, SystemMemory, with_kinds
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.crc import Crc
from hil.virtual.peripherals.gpio import Port, ports
from hil.virtual.peripherals.usart import UsartV2
from hil.virtual.peripherals.watchdogs import IndependentWatchdog

_ITCM, _FLASH_ON_ITCM = Ram(0, 16), 0x0020_0000
_DUAL_BANK = (16, 16, 16, 16, 64, *(128,) * 7)


class RCC_DCKCFGR2:
    OFFSET = 0x90
    USART1SEL, USART2SEL, USART3SEL, USART6SEL = bits(1, 0), bits(3, 2), bits(5, 4), bits(11, 10)


class FLASH_OPTCR:
    OFFSET = 0x14
    nDBANK = bit(29)


class Rcc(rcc.Rcc):
    USART_CLOCKS = {f"USART{n}": getattr(RCC_DCKCFGR2, f"USART{n}SEL") for n in (1, 2, 3, 6)}


class Flash(flash.Flash):
    OPTIONS_ADDRESS = 0x1FFF_0000
    FACTORY_OPTIONS = {flash.OPTCR.OFFSET: 0xC0FF_AAFC, flash.OPTCR1.OFFSET: 0x0040_0080}
    SETTINGS = {**flash.Flash.SETTINGS, "write-protected": ((flash.OPTCR.NWRP, 0x0FD),)}
    SEQUENCE_ERROR = "ERSERR"


class F767Flash(Flash):
    """With nDBANK clear it has two banks of sectors half the size, and each bit of nWRP covers two."""

    FACTORY_OPTIONS = {**Flash.FACTORY_OPTIONS, flash.OPTCR.OFFSET: 0xFFFF_AAFC}
    SETTINGS = {**flash.Flash.SETTINGS, "dual-bank": ((FLASH_OPTCR.nDBANK, 0),)}

    def erase_units_kib(self) -> tuple[int, ...]:
        return super().erase_units_kib() if self.option(FLASH_OPTCR.nDBANK) else _DUAL_BANK * 2

    def is_write_protected(self, sector: int) -> bool:
        return super().is_write_protected(sector if self.option(FLASH_OPTCR.nDBANK) else sector // 2)


_BLOCKS = {
    **with_kinds(
        f4.BLOCKS,
        RCC=Rcc,
        FLASH=Flash,
        CRC=Crc,
        IWDG=IndependentWatchdog,
        **dict.fromkeys(Rcc.USART_CLOCKS, UsartV2),
    ),
    **ports(Port, "IJK", 0x4002_0000, rcc.AHB1),
}
_F746ZG = replace(
    f4.F446RE,
    name="STM32F746ZG",
    idcode=0x1001_6449,
    processor=CORTEX_M7,
    erase_units_kib=(32, 32, 32, 32, 128, 256, 256, 256),
    ram=(Ram(RAM_BASE, 320), _ITCM),
    cached_ram=(range(0x2001_0000, 0x2005_0000),),
    system_memory=SystemMemory(range(0x1FF0_0000, 0x1FF0_F450), 0x1FF0_F420, 0x1FF0_F442),
    blocks=_BLOCKS,
    scales=f4.scales({0: 144, 1: 144, 2: 168, 3: 180}),
    boosted_scales=f4.scales({2: 180, 3: 216}),
    bus_mhz={"APB1": 54, "APB2": 108},
    flash_aliases=(_FLASH_ON_ITCM,),
    boot_address=_FLASH_ON_ITCM,
    dp_idcode=0x5BA0_2477,
)
_F746NG = replace(_F746ZG, name="STM32F746NG")
_F767ZI = replace(
    _F746ZG,
    name="STM32F767ZI",
    idcode=0x1001_6451,
    processor=CORTEX_M7_DOUBLE,
    erase_units_kib=(32, 32, 32, 32, 128, *(256,) * 7),
    ram=(Ram(RAM_BASE, 512), _ITCM),
    cached_ram=(range(0x2002_0000, 0x2008_0000),),
    blocks=with_kinds(_BLOCKS, FLASH=F767Flash),
)

CHIPS = (_F746NG, _F746ZG, _F767ZI)
BOARDS = {
    "nucleo-f746zg": BoardModel(_F746ZG, tx="PD8", rx="PD9"),
    "nucleo-f767zi": BoardModel(_F767ZI, tx="PD8", rx="PD9"),
    "stm32f746g-disco": BoardModel(_F746NG, hse_hz=25_000_000, tx="PA9", rx="PB7"),
}
