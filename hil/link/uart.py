"""The serial port, and the UART link over it: the host's side of firmware/harness/uart_link.c.

A failure of the port is a rig error, and every wait has a time-out.
"""

import contextlib
import logging
import secrets
import struct
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import serial

from hil.errors import RigError
from hil.link.frames import DATA_MAX, Frame, FrameKind, FrameReader
from hil.link.link import LinkError, Watch

FIRST_BAUD = 115_200  # what the firmware starts with
_BITS_PER_BYTE = 10
_READ_S = 0.01
_PIECE_BYTES = 1024
_PIECE_S = 10.0

_FAILURES: tuple[type[Exception], ...] = (OSError, ValueError)
if sys.platform != "win32":
    import termios

    _FAILURES += (termios.error,)  # pyserial does not catch it when a port disappears


class UartPort:
    def __init__(self, url: str) -> None:
        self.url = url
        self.sets_baud = not url.startswith("socket:")  # a raw TCP bridge keeps its own rate
        try:
            # Raw and with no flow control, pyserial's default: windows hold XON and XOFF like any other byte.
            self._serial = serial.serial_for_url(
                url, FIRST_BAUD, timeout=_READ_S, exclusive=True, do_not_open=True
            )
            if not url.startswith("rfc2217:"):  # which refuses the setting, and has its own time-out
                self._serial.write_timeout = _PIECE_S
            self._serial.open()
        except _FAILURES as error:
            raise RigError(
                f"Cannot open the serial port {url}: {error}.",
                "Close any terminal that holds it and see `hil doctor`, or pass --link memory.",
            ) from error

    def close(self) -> None:
        with contextlib.suppress(*_FAILURES):
            self._serial.close()

    @property
    def baud(self) -> int:
        return int(self._serial.baudrate)

    def restart(self, baud: int) -> None:
        """Sets the rate, and drops what an earlier run left behind."""
        with self._failures():
            self._serial.baudrate = baud
            self._serial.reset_input_buffer()

    def seconds_for(self, size: int) -> float:
        return size * _BITS_PER_BYTE / self.baud

    def read(self) -> bytes:
        """Returns the bytes that arrive within a short time-out, which may be none."""
        with self._failures():
            return self._serial.read(_PIECE_BYTES)

    def write(self, burst: bytes) -> None:
        with self._failures():
            for start in range(0, len(burst), _PIECE_BYTES):
                self._serial.write(burst[start : start + _PIECE_BYTES])

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise LinkError(f"The serial port {self.url} failed: {error}.", "Check its cable.") from error


_log = logging.getLogger(__name__)

_INDEXES_MAX = DATA_MAX // 2
# How long a silence lasts before the host sends again. On a line that has lost nothing yet it is most likely
# a board at work, and sending early could collide with its reply.
_QUIET_S = 1.0
_QUIET_ON_A_BAD_LINE_S = 0.1  # a USB serial port holds bytes back for up to 16 ms
_USELESS_REPEATS_MAX = 20


@dataclass
class _Transfer:
    """One exchange: what each side still lacks, and so what the host should send next."""

    tag: int
    request: bytes
    reply_size: int
    started: bool = False
    missing: tuple[int, ...] = ()  # of the request, as the board last said
    useless_repeats: int = 0
    asked_up_to: int = 0  # the reply chunk with which the board's present burst ends
    reply: dict[int, bytes] = field(default_factory=dict)

    def lacking(self) -> list[int]:
        return [index for index in _chunks(self.reply_size) if index not in self.reply]

    def offer(self, indexes: Iterable[int]) -> Iterator[Frame]:
        for index in indexes:
            yield Frame(
                FrameKind.REQUEST, self.tag, index, self.request[index * DATA_MAX : (index + 1) * DATA_MAX]
            )
        yield Frame(FrameKind.RUN, self.tag, data=struct.pack("<II", len(self.request), self.reply_size))

    def fetch(self) -> Frame:
        # Until a first chunk comes the board is probably still at work, so only ask whether it is done.
        indexes = self.lacking()[: _INDEXES_MAX if self.reply else 1]
        self.asked_up_to = indexes[-1]
        return Frame(FrameKind.FETCH, self.tag, data=struct.pack(f"<{len(indexes)}H", *indexes))


def _chunks(size: int) -> range:
    return range(-(-size // DATA_MAX))


class UartLink:
    """The link over the UART, to a running core.

    It repeats what is lost, for as long as that makes progress.
    """

    def __init__(self, port: UartPort, timeout_s: float = 5.0) -> None:
        self.port = port
        self.timeout_s = timeout_s
        self.wire_bytes = 0
        self._resent = 0
        self._reader = FrameReader()
        self._tag = secrets.randbelow(256)
        self._sent_by = 0.0  # when the last byte written will have left the wire

    @property
    def retries(self) -> int:
        return self._resent + self._reader.damaged

    def exchange(self, request: bytes, reply_size: int, watch: Watch) -> bytes:
        self._tag = (self._tag + 1) % 256
        transfer = _Transfer(self._tag, request, reply_size, asked_up_to=_chunks(reply_size)[-1])
        self._send(transfer.offer(_chunks(len(request))))
        silences = 0
        progressed = heard = time.monotonic()
        while len(transfer.reply) < len(_chunks(reply_size)):
            received = self.port.read()
            self.wire_bytes += len(received)
            now = time.monotonic()
            for frame in self._reader.feed(received):
                if frame.tag == transfer.tag and self._take(frame, transfer):
                    silences, progressed, heard = 0, now, now
            quiet = _QUIET_ON_A_BAD_LINE_S if self.retries and silences < 5 else _QUIET_S
            quiet += self.port.seconds_for(DATA_MAX)  # a frame that is on its way is not heard before its end
            if now < max(heard, self._sent_by) + quiet:
                continue
            if watch.halted():
                raise LinkError("The core halted while the UART waited for it.")
            if now > progressed + self.timeout_s + 2 * self.port.seconds_for(len(request)):
                if not watch.busy():
                    raise LinkError(f"The board does not answer on {self.port.url}.")
                progressed = now
            _log.debug("No answer on %s for %.1f s; asking again", self.port.url, quiet)
            self._send([transfer.fetch()] if transfer.started else transfer.offer(()))
            silences, heard = silences + 1, time.monotonic()
        return b"".join(transfer.reply[index] for index in _chunks(reply_size))

    def _take(self, frame: Frame, transfer: _Transfer) -> bool:
        """Acts on one of the board's frames, and tells whether it brought anything new."""
        if frame.kind == FrameKind.MISSING and not transfer.started:
            self._sent_by = 0.0  # it has had all that we sent
            missing = struct.unpack_from(f"<{len(frame.data) // 2}H", frame.data)
            news = not missing or missing != transfer.missing
            transfer.missing, transfer.started = missing, not missing
            transfer.useless_repeats = 0 if news else transfer.useless_repeats + 1
            if transfer.useless_repeats > _USELESS_REPEATS_MAX:
                raise LinkError(
                    f"The board answers on {self.port.url}, but long frames never reach it whole."
                )
            if missing:
                _log.debug("Sending %d lost frames again on %s", len(missing), self.port.url)
                self._resent += len(missing)
                self._send(transfer.offer(missing))
            return news
        size = min(DATA_MAX, transfer.reply_size - frame.index * DATA_MAX)
        if frame.kind != FrameKind.REPLY or frame.index in transfer.reply or not 0 < size == len(frame.data):
            return False
        transfer.started = True
        transfer.reply[frame.index] = frame.data
        if frame.index == transfer.asked_up_to and transfer.lacking():
            self._send([transfer.fetch()])
        return True

    def _send(self, frames: Iterable[Frame]) -> None:
        # The leading zero ends whatever fragment the board's parser may hold.
        burst = b"\0" + b"".join(frame.encode() for frame in frames)
        self._sent_by = time.monotonic() + self.port.seconds_for(len(burst))
        self.port.write(burst)
        self.wire_bytes += len(burst)
