"""The STM32L1 (RM0038). Its flash can be read, but programming it is not modelled."""

from hil.virtual.core.processors import CORTEX_M3_R2
from hil.virtual.memory import BusError
from hil.virtual.model import RAM_BASE, Block, BoardModel, ChipModel, ClockGate, Ram, SystemMemory
from hil.virtual.peripherals import power, rcc
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.crc import FixedCrc
from hil.virtual.peripherals.flash import Accelerator, FlashController
from hil.virtual.peripherals.gpio import USUAL_USART_PINS, Port, ports
from hil.virtual.peripherals.mcu_debug import McuDebug
from hil.virtual.peripherals.rcc import Oscillator, PllStage, reset_flags
from hil.virtual.peripherals.stand_ins import Rtc
from hil.virtual.peripherals.timer import apb1_timers
from hil.virtual.peripherals.usart import UsartV1
from hil.virtual.peripherals.watchdogs import OldIndependentWatchdog, watchdogs

AHB, APB1, APB2 = ClockGate("AHB", 0x1C, 0x10), ClockGate("APB1", 0x24, 0x18), ClockGate("APB2", 0x20, 0x14)
_PLL_FACTORS = (3, 4, 6, 8, 12, 16, 24, 32, *(48,) * 8)


class RCC_CR:
    OFFSET = 0x00
    HSION, HSIRDY, MSION, MSIRDY = map(bit, (0, 1, 8, 9))


class RCC_ICSCR:
    OFFSET = 0x04
    MSIRANGE = bits(15, 13)


class RCC_CFGR:
    OFFSET = 0x08
    SW, SWS, HPRE, PPRE1, PPRE2 = bits(1, 0), bits(3, 2), bits(7, 4), bits(10, 8), bits(13, 11)
    PLLSRC, PLLMUL, PLLDIV = bit(16), bits(21, 18), bits(23, 22)


class RCC_CSR:
    OFFSET = 0x34
    RMVF, PORRSTF = bit(24), bit(27)


class PWR_CR:
    OFFSET = 0x00
    VOS = bits(12, 11)


class FLASH_ACR:
    OFFSET = 0x00
    LATENCY, PRFTEN, ACC64 = map(bit, (0, 1, 2))


class FLASH_PECR:
    OFFSET = 0x04
    PELOCK = bit(0)


class FLASH_PEKEYR:
    OFFSET = 0x0C


class FLASH_SR:
    OFFSET = 0x18
    BSY = bit(0)


class FLASH_OBR:
    OFFSET = 0x1C
    RDPRT, IWDG_SW = bits(7, 0), bit(20)


class Rcc(rcc.Rcc):
    AT_RESET = {RCC_CR.OFFSET: RCC_CR.MSION, RCC_ICSCR.OFFSET: 0xB000}
    INTERNAL = {
        "MSI": Oscillator(RCC_CR.MSION, RCC_CR.MSIRDY),
        "HSI": Oscillator(RCC_CR.HSION, RCC_CR.HSIRDY, 16e6),
    }
    OTHER_OSCILLATORS = {RCC_CSR.OFFSET: {0: 1, 8: 9}}
    SOURCES = {0: "MSI", 1: "HSI", 2: "HSE", 3: "PLL"}
    SW, SWS, HPRE = RCC_CFGR.SW, RCC_CFGR.SWS, RCC_CFGR.HPRE
    PPRE = {"APB1": RCC_CFGR.PPRE1, "APB2": RCC_CFGR.PPRE2}
    PLL_SETTINGS = (RCC_CFGR.PLLSRC, RCC_CFGR.PLLMUL, RCC_CFGR.PLLDIV)
    RMVF, RESET_FLAGS = RCC_CSR.RMVF, reset_flags(power=RCC_CSR.PORRSTF)

    def oscillator_hz(self, name: str) -> float:
        return 65_536 << self.field(RCC_ICSCR.MSIRANGE) if name == "MSI" else super().oscillator_hz(name)

    def pll_source(self) -> str:
        return "HSE" if self.field(RCC_CFGR.PLLSRC) else "HSI"

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        vco_hz = source_hz * _PLL_FACTORS[self.field(RCC_CFGR.PLLMUL)]
        return [
            PllStage("input", source_hz, 2, 24),
            PllStage("VCO", vco_hz, 6, 96),
            PllStage("output", vco_hz / (self.field(RCC_CFGR.PLLDIV) + 1), 2, 32),
        ]


class Power(power.Power):
    VOS = PWR_CR.VOS
    AT_RESET = {PWR_CR.OFFSET: 0x1000}


class Flash(FlashController):
    LATENCY, ACCELERATOR = FLASH_ACR.LATENCY, Accelerator(line_bytes=8, prefetch=FLASH_ACR.PRFTEN)
    KEY_REGISTER, BUSY, LOCK, STARTS_WORK = FLASH_PEKEYR.OFFSET, FLASH_SR.BSY, FLASH_PECR.PELOCK, 0
    KEYS = (0x89AB_CDEF, 0x0203_0405)
    FACTORY_OPTIONS = {FLASH_OBR.OFFSET: 0x00F8_00AA}
    RDP, IWDG_SW = FLASH_OBR.RDPRT, FLASH_OBR.IWDG_SW
    SETTINGS = {"watchdog": ((IWDG_SW, 0),)}

    def store(self, offset: int, size: int, value: int) -> None:
        self.chip.violation(
            "Flash was written, and programming it is not modelled on this chip: a bus error."
        )
        raise BusError

    def write_control(self, value: int) -> None:
        self.registers[FLASH_PECR.OFFSET] = value

    def write_access_control(self, value: int) -> None:
        """LATENCY and PRFTEN can be set only once ACC64 is."""
        allowed = self.field(FLASH_ACR.ACC64)
        super().write_access_control(value if allowed else value & ~(FLASH_ACR.LATENCY | FLASH_ACR.PRFTEN))


_L152RE = ChipModel(
    name="STM32L152RE",
    idcode=0x1000_6437,
    processor=CORTEX_M3_R2,
    erase_units_kib=(4,) * 128,  # its sectors; a page is 256 bytes
    ram=(Ram(RAM_BASE, 80),),
    system_memory=SystemMemory(range(0x1FF8_0000, 0x1FF8_0100), 0x1FF8_00D0, 0x1FF8_00CC, (0, 4, 0x14)),
    blocks={
        "RCC": Block(Rcc, 0x4002_3800),
        "FLASH": Block(Flash, 0x4002_3C00),
        "PWR": Block(Power, 0x4000_7000, APB1, 28),
        "DBGMCU": Block(McuDebug, 0xE004_2000),
        "RTC": Block(Rtc, 0x4000_2800),
        "CRC": Block(FixedCrc, 0x4002_3000, AHB, 12),
        "USART1": Block(UsartV1, 0x4001_3800, APB2, 14, 37),
        "USART2": Block(UsartV1, 0x4000_4400, APB1, 17, 38),
        "USART3": Block(UsartV1, 0x4000_4800, APB1, 18, 39),
        **apb1_timers(APB1, {2: 28, 3: 29, 4: 30, 5: 46, 6: 43, 7: 44}, wide=(5,)),
        **ports(Port, "ABCDE", 0x4002_0000, AHB),
        **watchdogs(APB1, OldIndependentWatchdog),
    },
    unmodelled=(range(0x4000_0000, 0x4002_6800),),
    usart_pins=USUAL_USART_PINS,
    scales={1: (16, 32), 2: (8, 16), 3: (3, 5)},  # range 3 is rounded up from 2.1 and 4.2 MHz
    lsi_hz=37_000,
)

CHIPS = (_L152RE,)
BOARDS = {"nucleo-l152re": BoardModel(_L152RE)}
