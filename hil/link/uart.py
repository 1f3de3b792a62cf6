"""The UART link: the host's side of firmware/harness/uart_link.c."""

import logging
import secrets
import struct
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from hil.link.frames import DATA_MAX, Frame, FrameReader, Kind
from hil.link.link import LinkError, Watch
from hil.link.port import Port

_log = logging.getLogger(__name__)

_INDEXES_MAX = DATA_MAX // 2
# How long a silence lasts before the host speaks again. On a line that has lost nothing yet it is most likely
# a board at work, and speaking early could collide with its reply.
_QUIET_S = 1.0
_QUIET_ON_A_BAD_LINE_S = 0.1  # a USB serial port holds bytes back for up to 16 ms
_USELESS_REPEATS_MAX = 20


@dataclass
class _Transfer:
    """One exchange: what each side still lacks, and so what the host should say next."""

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
                Kind.REQUEST, self.tag, index, self.request[index * DATA_MAX : (index + 1) * DATA_MAX]
            )
        yield Frame(Kind.RUN, self.tag, data=struct.pack("<II", len(self.request), self.reply_size))

    def fetch(self) -> Frame:
        # Until a first chunk comes the board is probably still at work, so only ask whether it is done.
        indexes = self.lacking()[: _INDEXES_MAX if self.reply else 1]
        self.asked_up_to = indexes[-1]
        return Frame(Kind.FETCH, self.tag, data=struct.pack(f"<{len(indexes)}H", *indexes))


def _chunks(size: int) -> range:
    return range(-(-size // DATA_MAX))


class UartLink:
    """Expects a running core. Repeats whatever is lost, for as long as that makes progress."""

    def __init__(self, port: Port, timeout_s: float = 5.0) -> None:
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
        if frame.kind == Kind.MISSING and not transfer.started:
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
        if frame.kind != Kind.REPLY or frame.index in transfer.reply or not 0 < size == len(frame.data):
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
