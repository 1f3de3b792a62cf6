"""The three forms of a probe's ID: a USB serial number, `virtual:BOARD` and `remote:HOST:PORT`."""

import re

from hil.errors import InputError

VIRTUAL = "virtual:"
REMOTE = "remote:"

# Of this release's virtual boards. Raise it with any change of a modelled count (docs/cycle-model.md).
CYCLE_MODEL_VERSION = 2


def is_on_usb(probe_id: str) -> bool:
    return not probe_id.startswith((VIRTUAL, REMOTE))


def virtual_board_name(probe_id: str) -> str:
    return probe_id.removeprefix(VIRTUAL).partition("?")[0]


def remote_address(probe_id: str) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]+):(\d{1,5})", probe_id.removeprefix(REMOTE), re.ASCII)
    if not match or not 0 < int(match[2]) < 65536:
        raise InputError(
            f"{probe_id!r} is not the ID of a remote probe.",
            "Write remote:HOST:PORT, with the port that `pyocd server` listens on.",
        )
    return match[1], int(match[2])
