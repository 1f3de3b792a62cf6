"""The STM32F1 (RM0008)."""

from dataclasses import replace

from hil.virtual.core.processors import CORTEX_M3
from hil.virtual.families.f1.flash import Flash
from hil.virtual.families.f1.rcc import AHB, APB1, APB2, Rcc
from hil.virtual.model import RAM_BASE, Block, BoardModel, ChipModel, Ram, SystemMemory
from hil.virtual.peripherals import gpio, mcu_debug
from hil.virtual.peripherals.base import Peripheral, bit, bits
from hil.virtual.peripherals.crc import FixedCrc
from hil.virtual.peripherals.gpio import ports
from hil.virtual.peripherals.power import Power
from hil.virtual.peripherals.timer import Timer, apb1_timers
from hil.virtual.peripherals.usart import UsartV1
from hil.virtual.peripherals.watchdogs import OldIndependentWatchdog, watchdogs

# Each pin, with the value of its USART's remap field.
USART_PINS = {
    "USART1_TX": {"PA9": 0, "PB6": 1},
    "USART1_RX": {"PA10": 0, "PB7": 1},
    "USART2_TX": {"PA2": 0, "PD5": 1},
    "USART2_RX": {"PA3": 0, "PD6": 1},
    "USART3_TX": {"PB10": 0, "PC10": 1, "PD8": 3},
    "USART3_RX": {"PB11": 0, "PC11": 1, "PD9": 3},
}
_INPUTS = (0b0100, 0b1000)  # floating or pulled
_ALTERNATE_PUSH_PULL = (0b1001, 0b1010, 0b1011)
_ALTERNATE_OPEN_DRAIN = (0b1101, 0b1110, 0b1111)
_SWD_OFF = 0b100


class AFIO_MAPR:
    OFFSET = 0x04
    USART1_REMAP, USART2_REMAP, USART3_REMAP, SWJ_CFG = bit(2), bit(3), bits(5, 4), bits(26, 24)


class Afio(Peripheral):
    def write(self, offset: int, value: int) -> None:
        super().write(offset, value)
        self.chip.rewired()


class Port(gpio.Port):
    OFFSETS = {"CRL": 0x00, "CRH": 0x04, "IDR": 0x08, "ODR": 0x0C, "BSRR": 0x10, "BRR": 0x14}
    AT_RESET = dict.fromkeys((OFFSETS["CRL"], OFFSETS["CRH"]), 0x4444_4444)

    def carries_swd(self) -> bool:
        return self.chip.peripherals["AFIO"].field(AFIO_MAPR.SWJ_CFG) != _SWD_OFF

    def obstacle(self, signal: str, pin: str) -> str | None:
        usart, direction = signal.split("_")
        if (
            self.chip.peripherals["AFIO"].field(getattr(AFIO_MAPR, f"{usart}_REMAP"))
            != USART_PINS[signal][pin]
        ):
            return f"{pin} is not mapped to its {direction}"
        mode = self.setting("CRL", int(pin[2:]), 4)
        if direction == "TX":
            return None if mode in _ALTERNATE_PUSH_PULL else f"{pin} is not an alternate push-pull output"
        if (
            mode in _ALTERNATE_PUSH_PULL + _ALTERNATE_OPEN_DRAIN
        ):  # one of ST's examples does this, so it works
            self.chip.violation(f"{usart} receives on {pin}, which is an alternate output and not an input.")
        elif mode not in _INPUTS:
            return f"{pin} is not a digital input"
        return None


class McuDebug(mcu_debug.McuDebug):
    FREEZE_BITS = {"IWDG": (0x04, 8), "WWDG": (0x04, 9)}

    def read(self, offset: int) -> int:
        """An erratum: IDCODE reads as 0 until a debugger has attached."""
        return super().read(offset) if offset or self.chip.debugger_attached else 0


_F103RB = ChipModel(
    name="STM32F103RB",
    idcode=0x2003_6410,
    processor=CORTEX_M3,
    erase_units_kib=(1,) * 128,
    ram=(Ram(RAM_BASE, 20),),
    system_memory=SystemMemory(range(0x1FFF_F000, 0x1FFF_F800), 0x1FFF_F7E8, 0x1FFF_F7E0),
    blocks={
        "RCC": Block(Rcc, 0x4002_1000),
        "FLASH": Block(Flash, 0x4002_2000),
        "PWR": Block(Power, 0x4000_7000, APB1, 28),
        "DBGMCU": Block(McuDebug, 0xE004_2000),
        "CRC": Block(FixedCrc, 0x4002_3000, AHB, 6),
        "AFIO": Block(Afio, 0x4001_0000, APB2, 0),
        "USART1": Block(UsartV1, 0x4001_3800, APB2, 14, 37),
        "USART2": Block(UsartV1, 0x4000_4400, APB1, 17, 38),
        "USART3": Block(UsartV1, 0x4000_4800, APB1, 18, 39),
        "TIM1": Block(Timer, 0x4001_2C00, APB2, 11, 25),
        **apb1_timers(APB1, {2: 28, 3: 29, 4: 30}, wide=()),
        **ports(Port, "ABCDE", 0x4001_0800, APB2, first_bit=2),
        **watchdogs(APB1, OldIndependentWatchdog),
    },
    unmodelled=(range(0x4000_0000, 0x4002_4000),),
    usart_pins=USART_PINS,
    scales={0: (24, 48, 72)},
    bus_mhz={"APB1": 36, "APB2": 72},
    lsi_hz=40_000,
    dp_idcode=0x1BA0_1477,
)
_F103C8 = replace(_F103RB, name="STM32F103C8", erase_units_kib=(1,) * 64)
_BLUE_PILL_CLONE = replace(_F103C8, name="CKS32F103C8", dp_idcode=0x2BA0_1477)

CHIPS = (_F103RB, _F103C8, _BLUE_PILL_CLONE)
BOARDS = {
    "nucleo-f103rb": BoardModel(_F103RB),
    "bluepill-f103c8": BoardModel(_F103C8, hse_is_crystal=True, tx="PA9", rx="PA10"),
}
