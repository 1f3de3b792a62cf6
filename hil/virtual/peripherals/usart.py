"""ST's two designs of USART, and the LPUART. Their time is the core's cycles, never the host's clock."""

from abc import ABC, abstractmethod
from collections import deque
from typing import TYPE_CHECKING, Protocol

from hil.virtual.core.shared import NEVER
from hil.virtual.peripherals.base import Bits, EventSource, bit

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip

_BAUD_TOLERANCE = 0.033  # RM0090 30.3.5, with a fractional divider
_GARBLED = bytes(byte ^ (byte << 1 | 1) & 0xFF for byte in range(256))  # no byte maps to itself
_PRESCALERS = (1, 2, 4, 6, 8, 10, 12, 16, 32, 64, 128, 256, 256, 256, 256, 256)
_FIFO_BYTES = 8


class USART_SR:
    OFFSET = 0x00
    FE, ORE, RXNE, TC, TXE = map(bit, (1, 3, 5, 6, 7))


class USART_DR:
    OFFSET = 0x04


class USART_BRR:
    OFFSET = 0x08


class USART_CR1:
    OFFSET = 0x0C
    RE, TE, RXNEIE, TCIE, TXEIE, PS, PCE, M, UE, OVER8 = map(bit, (2, 3, 5, 6, 7, 9, 10, 12, 13, 15))


# The newer design. The flags of SR, and the other fields of CR1, keep their places.
class USART_CR1_V2:
    OFFSET = 0x00
    UE, M0, M1, FIFOEN = map(bit, (0, 12, 28, 29))


class USART_CR3_V2:
    OFFSET = 0x08
    OVRDIS = bit(12)


class USART_BRR_V2:
    OFFSET = 0x0C


class USART_RQR_V2:
    OFFSET = 0x18
    RXFRQ = bit(3)


class USART_ISR_V2:
    OFFSET = 0x1C
    TEACK, REACK = bit(21), bit(22)


class USART_ICR_V2:
    OFFSET = 0x20


class USART_RDR_V2:
    OFFSET = 0x24


class USART_TDR_V2:
    OFFSET = 0x28


class USART_PRESC_V2:
    OFFSET = 0x2C


SR, CR1 = USART_SR, USART_CR1
_INTERRUPT_ENABLES = CR1.RXNEIE | CR1.TCIE | CR1.TXEIE
_IDLE = SR.TC | SR.TXE
_FORMAT = CR1.PS | CR1.PCE | CR1.M | CR1.OVER8 | USART_CR1_V2.M1


class Line(Protocol):
    """The host's end of the wires."""

    def baud(self) -> int: ...

    def send(self, data: bytes) -> None: ...


class Usart(EventSource, ABC):
    UE: Bits
    RECEIVED: int  # the offset of the register that holds the received byte

    def __init__(self, chip: "VirtualChip", name: str, base: int) -> None:
        super().__init__(chip, name, base)
        self.line: Line | None = None
        self._incoming: deque[int] = deque()
        self._incoming_baud = 0
        self._sent = bytearray()
        self._sending: deque[tuple[int, int]] = deque()  # when each byte ends, and the byte
        self._received: deque[int] = deque()
        self._baud = 0.0
        self._byte_cycles = 1
        self.reset()

    @abstractmethod
    def _divider(self) -> float:
        """From the USART's clock to the baud rate; 0 if BRR is too low."""

    def reset(self) -> None:
        super().reset()
        self._sending.clear()
        self._received.clear()
        self._arrives_at = NEVER
        self._last_received = self._errors = 0
        self._obstacles: dict[str, str | None] = {}
        self._receives_plainly = False  # the last byte passed every check, and no setting has changed since

    def can_use(self, direction: str) -> bool:
        """Whether the board's TX or RX pin is one of this USART's."""
        pin, model = self._pin(direction), self.chip.model
        return pin in model.usart_pins.get(f"{self.name}_{direction}", ()) and f"GPIO{pin[1]}" in model.blocks

    def reconfigured(self) -> None:
        if not self.registers:  # unused since its reset
            return
        self._advance()
        self._obstacles.clear()
        self._receives_plainly = False
        divider = self._divider()
        baud = self.chip.rcc.usart_hz(self.name) / divider if divider else 0.0
        if baud != self._baud:
            self.flush()
            self._spoil_sending()
        self._baud = baud
        self._byte_cycles = max(1, self.chip.cycles_in((self._word_bits + 2) / baud)) if baud else 1

    def feed(self, data: bytes, baud: int) -> None:
        """Bytes from the host. They start when the firmware next polls, and then arrive with no gaps."""
        self._incoming.extend(data)
        self._incoming_baud = baud
        self._receives_plainly = False

    def flush(self) -> None:
        """Gives the host the bytes that have left the pin."""
        self._advance_sending(self.chip.now)
        data, self._sent = bytes(self._sent), bytearray()
        if data and self.line is not None:
            self.line.send(data if self._understands(self.line.baud()) else data.translate(_GARBLED))

    def run_unattended(self) -> None:
        """Completes every transfer in progress: the core no longer polls, but the USART keeps running."""
        self._advance_sending(NEVER)
        self.flush()
        while self._incoming:
            self._receive(self._incoming.popleft())
        self._arrives_at = NEVER

    def next_event_at(self) -> int:
        enabled = self._control & _INTERRUPT_ENABLES
        if not enabled:
            return NEVER
        self._advance()
        # Each enable bit lies where its flag does.
        if self._status() & enabled or (self._errors & SR.ORE and enabled & CR1.RXNEIE):
            self.raise_interrupt()
        return self._changes_at()

    def steady_until(self, offset: int) -> int:
        return 0 if offset == self.RECEIVED else self._changes_at()

    def write(self, offset: int, value: int) -> None:
        self._advance()
        self._write(offset, value)
        if self._control & _INTERRUPT_ENABLES:
            self.chip.core.reconsider()

    def _write(self, offset: int, value: int) -> None:
        """Changes a setting."""
        if offset == self.UE.offset and (value ^ self._control) & (self.UE | _FORMAT):
            self._spoil_sending()
        self.registers[offset] = value
        self.reconfigured()

    @property
    def _control(self) -> int:
        return self.held(self.UE.offset)

    @property
    def _word_bits(self) -> int:
        """With the parity bit."""
        return 7 if self._control & USART_CR1_V2.M1 else 9 if self._control & CR1.M else 8

    @property
    def _data_bits(self) -> int:
        return self._word_bits - bool(self._control & CR1.PCE)

    @property
    def _buffer_bytes(self) -> int:
        return 1

    def _pin(self, direction: str) -> str:
        return self.chip.board.tx if direction == "TX" else self.chip.board.rx

    def _changes_at(self) -> int:
        return min(self._arrives_at, self._sending[0][0]) if self._sending else self._arrives_at

    def _status(self) -> int:
        sending = _IDLE if not self._sending else SR.TXE if len(self._sending) <= self._buffer_bytes else 0
        return self._errors | sending | (SR.RXNE if self._received else 0)

    def _take_byte(self) -> int:
        if self._received:
            self._last_received = self._received.popleft()
        return self._last_received

    def _advance(self) -> None:
        now = self.chip.now
        if self._sending:
            self._advance_sending(now)
        while self._arrives_at <= now:
            self._receive(self._incoming.popleft())
            self._arrives_at = self._arrives_at + self._byte_cycles if self._incoming else NEVER
        if self._incoming and self._arrives_at == NEVER and self.is_enabled(CR1.RE):
            # The host cannot have been answering bytes that are still on their way.
            self._arrives_at = (self._sending[-1][0] if self._sending else now) + self._byte_cycles

    def _advance_sending(self, now: int) -> None:
        while self._sending and self._sending[0][0] <= now:
            byte = self._sending.popleft()[1]
            if self._reaches_pin("TX"):
                self._sent.append(byte)

    def is_enabled(self, direction: int = CR1.RE) -> bool:
        wanted = self.UE | direction
        return self._control & wanted == wanted and self._baud > 0 and self.name not in self.chip.rcc.stopped

    def _transmit(self, value: int) -> None:
        byte = value & 0xFF & (1 << self._data_bits) - 1
        if not self.is_enabled(CR1.TE):
            self.chip.violation(f"{self.name} sent nothing: UE, TE or its baud rate was not set.")
        elif len(self._sending) > self._buffer_bytes:
            self.chip.violation(f"{self.name} lost a byte: it was written while TXE was clear.")
            self._sending[-1] = (self._sending[-1][0], byte)
        else:
            start = self._sending[-1][0] if self._sending else self.chip.now
            self._sending.append((start + self._byte_cycles, byte))

    def _spoil_sending(self) -> None:
        if self._sending:
            self.chip.violation(f"{self.name} garbled a byte: its speed or format changed before TC was set.")
            self._sending = deque((end, _GARBLED[byte]) for end, byte in self._sending)

    def _receive(self, byte: int) -> None:
        if self._receives_plainly and not self._received and not self._errors:
            self._received.append(byte)
            return
        if not self.is_enabled(CR1.RE) or not self._reaches_pin("RX") or self._errors & SR.ORE:
            return
        if len(self._received) >= self._buffer_bytes:
            self.chip.violation(f"{self.name} overran: a byte arrived before the last one was read.")
            self._overrun(byte)
        elif self._understands(self._incoming_baud):
            self._received.append(self._with_parity(byte) if self._control & CR1.PCE else byte)
            self._receives_plainly = not self._control & CR1.PCE
        else:
            self._received.append(_GARBLED[byte])
            self._errors |= SR.FE

    def _overrun(self, byte: int) -> None:
        self._errors |= SR.ORE

    def _with_parity(self, byte: int) -> int:
        data = byte & (1 << self._data_bits) - 1
        return data | (data.bit_count() + bool(self._control & CR1.PS)) % 2 << self._data_bits

    def _reaches_pin(self, direction: str) -> bool:
        if direction not in self._obstacles:
            if not self.can_use(direction):
                return False
            pin = self._pin(direction)
            self._obstacles[direction] = self.chip.port(pin[1]).obstacle(f"{self.name}_{direction}", pin)
        if obstacle := self._obstacles[direction]:
            self.chip.violation(f"{self.name} lost a byte: {obstacle}.")
        return not obstacle

    def _understands(self, host_baud: int) -> bool:
        if abs(self._baud - host_baud) > _BAUD_TOLERANCE * host_baud:
            self.chip.violation(
                f"{self.name} garbled bytes: it runs at {self._baud:.0f} baud, and the host at {host_baud}."
            )
            return False
        if self._control & CR1.PCE:  # a pseudo-terminal cannot tell the host's parity
            self.chip.violation(f"{self.name} uses parity. The host's port is assumed to use the same.")
        elif self._word_bits != 8:
            self.chip.violation(f"{self.name} garbled bytes: it is not set to 8 bits.")
            return False
        return True


class UsartV1(Usart):
    """With SR and DR. An error clears when SR and then DR are read."""

    UE, RECEIVED = CR1.UE, USART_DR.OFFSET

    def reset(self) -> None:
        super().reset()
        self._errors_seen = 0

    def read(self, offset: int) -> int:
        self._advance()
        if offset == SR.OFFSET:
            self._errors_seen = self._errors
            return self._status()
        if offset == USART_DR.OFFSET:
            self._errors &= ~self._errors_seen
            self._errors_seen = 0
            return self._take_byte()
        return self.held(offset)

    def _write(self, offset: int, value: int) -> None:
        if offset == USART_DR.OFFSET:
            self._transmit(value)
        elif offset != SR.OFFSET:
            super()._write(offset, value & 0xFFFF)
        elif not value & SR.RXNE:
            self._take_byte()

    def _divider(self) -> float:
        divider = self.held(USART_BRR.OFFSET)
        if self._control & CR1.OVER8:
            divider = divider >> 4 << 3 | divider & 7
        return divider if divider >= 8 else 0


class UsartV2(Usart):
    """With ISR, RDR and TDR. An error clears only through ICR, and settings change only while UE is clear."""

    UE, RECEIVED = USART_CR1_V2.UE, USART_RDR_V2.OFFSET
    HAS_FIFO = False  # and with it a prescaler
    _FIXED_WHILE_ENABLED = {
        USART_CR1_V2.OFFSET: _FORMAT | USART_CR1_V2.FIFOEN,
        USART_CR3_V2.OFFSET: USART_CR3_V2.OVRDIS,
        USART_BRR_V2.OFFSET: 0xF_FFFF,
        USART_PRESC_V2.OFFSET: 0xF,
    }

    def read(self, offset: int) -> int:
        self._advance()
        if offset == USART_ISR_V2.OFFSET:
            enabled = self._control if self._control & self.UE and self.chip.rcc.usart_hz(self.name) else 0
            acknowledged = USART_ISR_V2.TEACK if enabled & CR1.TE else 0
            return self._status() | acknowledged | (USART_ISR_V2.REACK if enabled & CR1.RE else 0)
        return self._take_byte() if offset == USART_RDR_V2.OFFSET else self.held(offset)

    def _write(self, offset: int, value: int) -> None:
        if offset == USART_TDR_V2.OFFSET:
            self._transmit(value)
        elif offset == USART_ICR_V2.OFFSET:
            self._errors &= ~value
        elif offset == USART_RQR_V2.OFFSET:
            if value & USART_RQR_V2.RXFRQ:
                self._received.clear()
        elif offset < USART_RQR_V2.OFFSET or (offset == USART_PRESC_V2.OFFSET and self.HAS_FIFO):
            self._change_setting(offset, value)

    def _change_setting(self, offset: int, value: int) -> None:
        disables = offset == self.UE.offset and not value & self.UE
        changed = (value ^ self.held(offset)) & self._FIXED_WHILE_ENABLED.get(offset, 0)
        if changed and self._control & self.UE and not disables:
            self.chip.violation(f"{self.name} kept its speed and format: they were written while UE was set.")
            value ^= changed
        if disables:
            self._errors = 0
            self._received.clear()
        super()._write(offset, value)

    @property
    def _buffer_bytes(self) -> int:
        return _FIFO_BYTES if self.HAS_FIFO and self._control & USART_CR1_V2.FIFOEN else 1

    @property
    def _prescaler(self) -> int:
        return _PRESCALERS[self.held(USART_PRESC_V2.OFFSET) & 0xF]

    def _overrun(self, byte: int) -> None:
        if self.field(USART_CR3_V2.OVRDIS):
            self._received[-1] = byte
        else:
            super()._overrun(byte)

    def _divider(self) -> float:
        divider = self.held(USART_BRR_V2.OFFSET) & 0xFFFF
        if divider < 16:
            return 0
        return self._prescaler * (divider >> 4 << 3 | divider & 7 if self._control & CR1.OVER8 else divider)


class Lpuart(UsartV2):
    def _divider(self) -> float:
        divider = self.held(USART_BRR_V2.OFFSET) & 0xF_FFFF
        return self._prescaler * divider / 256 if divider >= 0x300 else 0


class FifoUsart(UsartV2):
    HAS_FIFO = True


class FifoLpuart(Lpuart):
    HAS_FIFO = True
