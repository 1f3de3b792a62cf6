"""The checked pass and what it finds: the host's side of firmware/harness/check.c."""

import enum
import struct
from dataclasses import dataclass

from hil.link.batch import Entry, Windows, as_bytes, form_of
from hil.link.messages import NO_LAYER, Command, Reply, Request

_FINDING = struct.Struct("<IIIiI")
_WORD = 4
_PATTERNS = 2  # one and its opposite
_LAST_LAYER_BIT = 31
_PRESERVED_REGISTERS = {  # by their bits in the result of watched_call.S
    **{number: f"r{number}" for number in range(4, 12)},
    **{number - 4: f"s{number}" for number in range(16, 32)},
    1: "sp",
    2: "the FPU's rounding mode",
}


class FindingKind(enum.IntEnum):
    STATUS = 1
    REGISTERS = 2
    VARIABLES = 3
    PAST_OUTPUT = 4
    PAST_SCRATCH = 5
    BEFORE_OUTPUT = 6
    ELSEWHERE = 7


@dataclass(frozen=True)
class CheckFinding:
    """The first thing that a call did wrong."""

    kind: FindingKind
    window: int | None  # None: the layer ran on a pattern
    position: int | None  # among the model's layers; None for input quantization, or code with no layers
    value: int  # the status, the registers as bits, or the address


@dataclass(frozen=True)
class CheckedPass:
    finding: CheckFinding | None = None
    disturbing_layers: int = 0  # a bit for each position that wrote or stopped the cycle counter

    def disturbs_counter(self, position: int) -> bool:
        return bool(self.disturbing_layers >> min(position, _LAST_LAYER_BIT) & 1)


def check_request(entry: Entry, windows: Windows) -> Request:
    command = Command.CHECK_INT8 if form_of(windows) == "int8" else Command.CHECK_FLOAT
    return Request(command, as_bytes(windows), len(windows), _FINDING.size, entry.index)


def pattern_request(entry: Entry) -> Request:
    """Requests a run of each layer on patterns, which shows even a stray write of an unchanged value."""
    return Request(Command.CHECK_PATTERN, bytes(_WORD * _PATTERNS), _PATTERNS, _FINDING.size, entry.index)


def decode_checked_pass(reply: Reply, first_window: int | None) -> CheckedPass:
    kind, window, layer, value, disturbing = _FINDING.unpack(reply.results)
    if not kind:
        return CheckedPass(None, disturbing)
    window = None if first_window is None else first_window + window
    return CheckedPass(
        CheckFinding(FindingKind(kind), window, None if layer == NO_LAYER else layer, value), disturbing
    )


def first_changed(content: bytes, address: int) -> int | None:
    """The address of the first byte of a guard that holds neither the pattern nor its opposite."""
    differences = [byte ^ (0x3D * at + 0x5B) & 0xFF for at, byte in enumerate(content, address)]
    if set(differences) in ({0}, {0xFF}):
        return None
    return address + next((at for at, each in enumerate(differences) if each not in (0, 0xFF)), 0)


def registers_in(bits: int) -> list[str]:
    """The names of the registers that hil_watched_call found changed."""
    return [name for number, name in _PRESERVED_REGISTERS.items() if bits >> number & 1]
