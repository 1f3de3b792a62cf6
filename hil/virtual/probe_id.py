"""Virtual probe IDs: `virtual:BOARD?serial=2&fault=uart-noise`."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl

from hil.errors import InputError
from hil.paths import data_dir

PREFIX = "virtual:"
FAULTS = (
    "uart-noise", "swd-glitch", "reset", "no-hse", "dwt-dead", "unplug", "flash-stuck", "read-protected",
    "wrong-chip", "no-flash-size", "uncached-probe",
)  # fmt: skip
_OPTIONS = ("serial", "fault", "seed", "tcp", "chip", "hse", "option")


@dataclass(frozen=True)
class ProbeId:
    text: str
    board: str
    faults: frozenset[str]
    seed: int
    tcp_port: int | None
    chip: str | None
    hse_hz: int | None
    option_bytes: frozenset[str]
    digest: bytes  # the same whatever the order of the options

    @property
    def uid(self) -> bytes:
        """Starts with a mark that a debugger can read, since a remote probe's ID does not say "virtual"."""
        return b"VIRT" + self.digest[:8]

    @property
    def folder(self) -> Path:
        return data_dir() / "virtual" / f"{self.board}-{self.digest[:6].hex()}"


def parse_probe_id(text: str) -> ProbeId:
    body = text.removeprefix(PREFIX)
    board, _, query = body.partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    for name, value in pairs:
        if name not in _OPTIONS:
            raise InputError(
                f"{PREFIX}{body} has no option {name!r}.", f"The options are {', '.join(_OPTIONS)}."
            )
        if name == "fault" and value not in FAULTS:
            raise InputError(f"There is no virtual fault {value!r}.", f"The faults are {', '.join(FAULTS)}.")
    options = dict(pairs)
    return ProbeId(
        text=PREFIX + body,
        board=board,
        faults=frozenset(value for name, value in pairs if name == "fault"),
        seed=_number(options, "seed", 2**64 - 1) or 0,
        tcp_port=_number(options, "tcp", 65535),
        chip=options.get("chip"),
        hse_hz=_number(options, "hse", 50_000_000, lowest=1_000_000),
        option_bytes=frozenset(value for name, value in pairs if name == "option"),
        digest=hashlib.sha256(repr((board, sorted(set(pairs)))).encode()).digest(),
    )


def _number(options: dict[str, str], name: str, highest: int, lowest: int = 0) -> int | None:
    if name not in options:
        return None
    text = options[name]
    if not (text.isdecimal() and len(text) <= 20 and lowest <= int(text) <= highest):
        raise InputError(
            f"A virtual probe's {name} cannot be {text!r}.", f"Give a number from {lowest} to {highest}."
        )
    return int(text)
