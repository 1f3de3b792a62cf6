"""The STM32U5 (RM0456), as its non-secure side sees it."""

from hil.virtual.core.processors import CORTEX_M33
from hil.virtual.families.l4 import flash
from hil.virtual.families.u5.rcc import AHB1, AHB2, AHB3, APB1, APB2, Rcc
from hil.virtual.model import (
    FLASH_BASE,
    RAM_BASE,
    Block,
    BoardModel,
    ChipModel,
    Ram,
    SystemMemory,
    wait_state_steps,
)
from hil.virtual.peripherals import power
from hil.virtual.peripherals.base import Peripheral, bit, bits
from hil.virtual.peripherals.crc import Crc
from hil.virtual.peripherals.gpio import USUAL_USART_PINS, AnalogPort, ports
from hil.virtual.peripherals.mcu_debug import McuDebugWithoutSleep
from hil.virtual.peripherals.stand_ins import Rtc, UsbOtg
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import FifoUsart
from hil.virtual.peripherals.watchdogs import watchdogs


class PWR_VOSR:
    OFFSET = 0x0C
    BOOSTRDY, VOSRDY, VOS, BOOSTEN = bit(14), bit(15), bits(17, 16), bit(18)


class PWR_CR3:
    OFFSET = 0x08
    REGSEL = bit(1)


class PWR_SVMSR:
    OFFSET = 0x3C
    REGS, ACTVOSRDY, ACTVOS = bit(1), bit(15), bits(17, 16)


class FLASH_NSKEYR:
    OFFSET = 0x08


class FLASH_OPTKEYR:
    OFFSET = 0x10


class FLASH_NSSR:
    OFFSET = 0x20
    BSY = bit(16)


class FLASH_NSCR:
    OFFSET = 0x28
    PG, LOCK = bit(0), bit(31)


class FLASH_OPTR:
    OFFSET = 0x40
    RDP, IWDG_SW, SWAP_BANK, TZEN = bits(7, 0), bit(16), bit(20), bit(31)


class FLASH_WRP1AR:
    OFFSET = 0x58
    WRP1A_PSTRT, WRP1A_PEND = bits(6, 0), bits(22, 16)


class ICACHE_CR:
    OFFSET = 0x00
    EN, CACHEINV = bit(0), bit(1)


class ICACHE_SR:
    OFFSET = 0x04
    BSYENDF = bit(1)


class Power(power.Power):
    VOS = PWR_VOSR.VOS

    @property
    def is_boosted(self) -> bool:
        return bool(self.field(PWR_VOSR.BOOSTEN))

    def read(self, offset: int) -> int:
        settings = self.held(PWR_VOSR.OFFSET) & (PWR_VOSR.VOS | PWR_VOSR.BOOSTEN)
        if offset == PWR_VOSR.OFFSET:
            return settings | PWR_VOSR.VOSRDY | (PWR_VOSR.BOOSTRDY if self.is_boosted else 0)
        if offset == PWR_SVMSR.OFFSET:
            return (
                settings & PWR_SVMSR.ACTVOS | PWR_SVMSR.ACTVOSRDY | self.held(PWR_CR3.OFFSET) & PWR_SVMSR.REGS
            )
        return self.held(offset)


class Flash(flash.L476Flash):
    """The L4's controller, with its registers at other offsets and words of 128 bits."""

    AT_RESET = {}
    LATENCY = flash.FLASH_ACR_PLUS.LATENCY
    KEY_REGISTER, OPTION_KEY_REGISTER = FLASH_NSKEYR.OFFSET, FLASH_OPTKEYR.OFFSET
    BUSY, LOCK, PG = FLASH_NSSR.BSY, FLASH_NSCR.LOCK, FLASH_NSCR.PG
    WORD_BYTES = 16
    OPTIONS_ADDRESS = None
    PROTECTED_AREAS = ((0x58, 0x5C), (0x68, 0x6C))
    FACTORY_OPTIONS = {FLASH_OPTR.OFFSET: 0x1FEF_F8AA, **dict.fromkeys(sum(PROTECTED_AREAS, ()), 0xFF80_FFFF)}
    RDP, IWDG_SW, SWAP = FLASH_OPTR.RDP, FLASH_OPTR.IWDG_SW, FLASH_OPTR.SWAP_BANK
    SETTINGS = {
        "watchdog": ((IWDG_SW, 0),),
        "write-protected": ((FLASH_WRP1AR.WRP1A_PSTRT, 1), (FLASH_WRP1AR.WRP1A_PEND, 1)),
        "swap-banks": ((SWAP, 1),),
        "trustzone": ((FLASH_OPTR.TZEN, 1),),
    }

    def why_corrupt(self) -> str | None:
        """ST's HAL raises MSI first and the wait states afterwards, so that works."""
        reason = super().why_corrupt()
        if reason and self.chip.rcc.source == "MSI":
            self.chip.violation(f"The chip goes on, although {reason}.")
            return None
        return reason


class InstructionCache(Peripheral):
    """ST's cache in front of flash. It changes no timing here, and an invalidation ends at once."""

    def read(self, offset: int) -> int:
        return ICACHE_SR.BSYENDF if offset == ICACHE_SR.OFFSET else self.held(offset) & ~ICACHE_CR.CACHEINV


U575ZI = ChipModel(
    name="STM32U575ZI",
    idcode=0x2001_6482,
    processor=CORTEX_M33,
    erase_units_kib=(8,) * 256,
    ram=(Ram(RAM_BASE, 768), Ram(0x2800_0000, 16)),
    system_memory=SystemMemory(range(0x0BF9_0000, 0x0BFA_0800), 0x0BFA_0700, 0x0BFA_07A0),
    blocks={
        "RCC": Block(Rcc, 0x4602_0C00),
        "FLASH": Block(Flash, 0x4002_2000),
        "PWR": Block(Power, 0x4602_0800, AHB3, 2),
        "DBGMCU": Block(McuDebugWithoutSleep, 0xE004_4000),
        "ICACHE": Block(InstructionCache, 0x4003_0400),
        "RTC": Block(Rtc, 0x4600_7800),
        "OTG_FS_GLOBAL": Block(UsbOtg, 0x4204_0000),
        "CRC": Block(Crc, 0x4002_3000, AHB1, 12),
        "USART1": Block(FifoUsart, 0x4001_3800, APB2, 14, 61),
        "USART2": Block(FifoUsart, 0x4000_4400, APB1, 17, 62),
        "USART3": Block(FifoUsart, 0x4000_4800, APB1, 18, 63),
        "TIM1": Block(Timer, 0x4001_2C00, APB2, 11, 42),
        "TIM17": Block(Timer, 0x4001_4800, APB2, 18, 71),
        **apb1_timers(APB1, {2: 45, 3: 46, 4: 47, 5: 48, 6: 49, 7: 50}, wide=(2, 3, 4, 5)),
        **ports(AnalogPort, "ABCDEFGH", 0x4202_0000, AHB2),
        **watchdogs(APB1),
    },
    unmodelled=(range(0x4000_0000, 0x4603_7000), range(0x5000_0000, 0x5603_7000)),
    usart_pins=USUAL_USART_PINS,
    scales={0: (12, 25), 1: (24, 48, 55), 2: (30, 55), 3: (32, 55)},
    boosted_scales={2: wait_state_steps(30, 110), 3: wait_state_steps(32, 160)},
    flash_aliases=(),
    boot_address=FLASH_BASE,
    dp_idcode=0x0BE1_2477,
)

CHIPS = (U575ZI,)
BOARDS = {"nucleo-u575zi-q": BoardModel(U575ZI, hse_hz=None, tx="PA9", rx="PA10")}
