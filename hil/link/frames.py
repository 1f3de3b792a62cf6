"""Frames on the UART: the host's side of firmware/harness/frame.h."""

import enum
import struct
import zlib
from dataclasses import dataclass

from cobs import cobs

DATA_MAX = 240
_HEADER = struct.Struct("<BBH")
_CRC = struct.Struct("<I")
_ENCODED_MAX = 1 + _HEADER.size + DATA_MAX + _CRC.size


class FrameKind(enum.IntEnum):
    REQUEST = 1
    RUN = 2
    FETCH = 3
    MISSING = 4
    REPLY = 5


@dataclass(frozen=True)
class Frame:
    kind: int
    tag: int  # the exchange that it belongs to
    index: int = 0
    data: bytes = b""

    def encode(self) -> bytes:
        body = _HEADER.pack(self.kind, self.tag, self.index) + self.data
        return bytes(cobs.encode(body + _CRC.pack(zlib.crc32(body)))) + b"\0"


class FrameReader:
    """Finds the valid frames in a stream of bytes, and counts the others."""

    def __init__(self) -> None:
        self.damaged = 0
        self._unfinished = b""

    def feed(self, received: bytes) -> list[Frame]:
        *finished, unfinished = (self._unfinished + received).split(b"\0")
        self._unfinished = unfinished[: _ENCODED_MAX + 1]  # enough to know that it is too long
        frames = [_decode(encoded) for encoded in finished if encoded]
        self.damaged += frames.count(None)
        return [frame for frame in frames if frame]


def _decode(encoded: bytes) -> Frame | None:
    try:
        decoded: bytes = cobs.decode(encoded)
    except cobs.DecodeError:
        return None
    body, crc = decoded[: -_CRC.size], decoded[-_CRC.size :]
    if len(encoded) > _ENCODED_MAX or len(body) < _HEADER.size or crc != _CRC.pack(zlib.crc32(body)):
        return None
    kind, tag, index = _HEADER.unpack_from(body)
    return Frame(kind, tag, index, body[_HEADER.size :])
