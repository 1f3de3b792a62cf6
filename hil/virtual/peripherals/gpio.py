"""A port of 16 pins, and whether a pin carries a USART's signal or the debugger's."""

from collections.abc import Mapping

from hil.virtual.model import Block, ClockGate
from hil.virtual.peripherals.base import Peripheral

_ALTERNATE_MODE = 0b10
_SWD_PINS = (13, 14)  # of port A


class Port(Peripheral):
    OFFSETS: Mapping[str, int] = {
        "MODER": 0x00,
        "IDR": 0x10,
        "ODR": 0x14,
        "BSRR": 0x18,
        "AFRL": 0x20,
        "BRR": 0x28,
    }
    # MODER after a reset, by port. The debug pins start in their alternate function.
    MODES: Mapping[str, int] = {"GPIOA": 0xA800_0000, "GPIOB": 0x0000_0280}
    OTHER_MODES = 0

    def reset(self) -> None:
        self.registers = {0: self.MODES.get(self.name, self.OTHER_MODES), **self.AT_RESET}

    def setting(self, register: str, pin: int, width: int) -> int:
        """A pin's field in a register, or in the one after it where they do not all fit."""
        word, shift = divmod(pin * width, 32)
        return self.held(self.OFFSETS[register] + 4 * word) >> shift & (1 << width) - 1

    def read(self, offset: int) -> int:
        return self.held(self.OFFSETS["ODR"] if offset == self.OFFSETS["IDR"] else offset)

    def write(self, offset: int, value: int) -> None:
        output = self.OFFSETS["ODR"]
        if offset == self.OFFSETS["BSRR"]:
            self.registers[output] = self.held(output) & ~(value >> 16) | value & 0xFFFF
        elif offset == self.OFFSETS["BRR"]:
            self.registers[output] = self.held(output) & ~value
        else:
            self.registers[offset] = value
            if offset != output:
                self.chip.rewired()

    def carries_swd(self) -> bool:
        return all(self._function(number) == 0 for number in _SWD_PINS)

    def obstacle(self, signal: str, pin: str) -> str | None:
        """Why a pin does not carry a signal such as USART2_TX, if it does not."""
        function = self.chip.model.usart_pins[signal][pin]
        if self._function(int(pin[2:])) != function:
            return f"{pin} is not in alternate function {function}"
        return self.chip.power.unpowered(pin)

    def _function(self, number: int) -> int | None:
        return (
            self.setting("AFRL", number, 4) if self.setting("MODER", number, 2) == _ALTERNATE_MODE else None
        )


class AnalogPort(Port):
    """A port whose pins start in analog mode, as in the newer families."""

    MODES = {"GPIOA": 0xABFF_FFFF, "GPIOB": 0xFFFF_FEBF}
    OTHER_MODES = 0xFFFF_FFFF


def ports(kind: type[Port], letters: str, base: int, gate: ClockGate, first_bit: int = 0) -> dict[str, Block]:
    """Ports in their usual order. `base` and `first_bit` are those of port A."""
    numbers = {letter: ord(letter) - ord("A") for letter in letters}
    return {
        f"GPIO{letter}": Block(kind, base + 0x400 * n, gate, first_bit + n) for letter, n in numbers.items()
    }


def in_function(number: int, pins: str) -> dict[str, int]:
    return dict.fromkeys(pins.split(), number)


# Most families have at least these.
USUAL_USART_PINS = {
    "USART1_TX": in_function(7, "PA9 PB6"),
    "USART1_RX": in_function(7, "PA10 PB7"),
    "USART2_TX": in_function(7, "PA2 PD5"),
    "USART2_RX": in_function(7, "PA3 PD6"),
    "USART3_TX": in_function(7, "PB10 PC10 PD8"),
    "USART3_RX": in_function(7, "PB11 PC11 PD9"),
}
