"""Requests and replies as bytes: the host's side of firmware/harness/exchange.h."""

import enum
import struct
import zlib
from dataclasses import dataclass

from hil.link.link import LinkError

_WORD = 4
_CHECKED_REQUEST = struct.Struct("<IBBHII")  # what the CRC covers, after `go` and the CRC itself
_REPLY = struct.Struct("<IIIBBHIII")
_PROGRESS = struct.Struct("<5I")
_IDENTITY = struct.Struct("<16s12sIIIIB???")

IDENTITY_BYTES = _IDENTITY.size
PROGRESS_BYTES = _PROGRESS.size
NO_LAYER = 0xFFFF_FFFF
_COUNTER_DISTURBED = 2
_STATE_IDLE = 0x454C4449
_STATE_BUSY = 0x59535542


class Command(enum.IntEnum):
    INT8 = 1
    FLOAT = 2
    HELLO = 3
    LAYERS = 4
    STEP = 5
    CHECK_INT8 = 6
    CHECK_FLOAT = 7
    CHECK_PATTERN = 8


@dataclass(frozen=True)
class Request:
    command: Command
    data: bytes
    count: int
    result_bytes: int
    model: int = 0
    argument: int = 0
    fill: int = 0

    @property
    def reply_size(self) -> int:
        return _whole_words(_REPLY.size + self.result_bytes)

    def encode(self, sequence: int) -> bytes:
        header = _CHECKED_REQUEST.pack(
            sequence, self.command, self.fill, self.model, self.count, self.argument
        )
        checked = header + self.data
        message = struct.pack("<II", 0, zlib.crc32(checked)) + checked
        return message.ljust(_whole_words(len(message)), b"\0")


@dataclass(frozen=True)
class Reply:
    results: bytes
    counter_runs: bool
    overwriting_window: int | None  # the first to overwrite a guard of the arena
    overwriting_layer: int | None
    stack_used: int
    overwritten_guard: int | None  # the first changed byte of the guards around the variables
    counter_disturbed: bool = False


@dataclass(frozen=True)
class Identity:
    """Who answered, and under what conditions it runs."""

    image_id: bytes
    uid: bytes
    clock_hz: int
    usart_hz: int
    stack_bytes: int
    known_sequence_cycles: int
    wait_states: int
    prefetch: bool
    caches: bool
    external_clock: bool


@dataclass(frozen=True)
class Progress:
    """What the harness is doing, as the debugger reads it."""

    busy: bool
    window: int
    idle: bool = False  # before it has started, it is neither busy nor idle
    position: int | None = None  # the layer, in the checked pass
    sequence: int = 0  # of the last request that reached the code under test
    restarted: bool = False  # since the host started it


def decode_progress(content: bytes) -> Progress:
    state, window, layer, sequence, starts = _PROGRESS.unpack(content)
    position = None if layer == NO_LAYER else layer
    return Progress(state == _STATE_BUSY, window, state == _STATE_IDLE, position, sequence, starts > 1)


def decode_reply(reply: bytes, request: Request, sequence: int) -> Reply:
    crc, answered, size, status, counter_runs, layer, window, stack_used, guard = _REPLY.unpack_from(reply)
    end = _REPLY.size + size
    if answered != sequence:
        raise LinkError("The board's reply belongs to another request.")
    if end > len(reply) or crc != zlib.crc32(reply[_WORD:end]):
        raise LinkError("The board's reply arrived damaged.")
    if status != 0 or size != request.result_bytes:
        raise LinkError("The request reached the board damaged, or the board runs another image.")
    return Reply(
        results=reply[_REPLY.size : end],
        counter_runs=counter_runs == 1,
        counter_disturbed=counter_runs == _COUNTER_DISTURBED,
        overwriting_window=window - 1 if window else None,
        overwriting_layer=layer - 1 if layer else None,
        stack_used=stack_used,
        overwritten_guard=guard or None,
    )


def decode_identity(results: bytes) -> Identity:
    return Identity(*_IDENTITY.unpack_from(results))


def _whole_words(size: int) -> int:
    """Rounds up to whole words: an unaligned block costs a probe three times the round trips."""
    return size + -size % _WORD
