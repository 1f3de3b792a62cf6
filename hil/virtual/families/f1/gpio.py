"""The F1's ports, which have no alternate function numbers: AFIO moves a peripheral's pins together."""

from hil.virtual.peripherals import gpio
from hil.virtual.peripherals.base import Peripheral, bit, bits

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
