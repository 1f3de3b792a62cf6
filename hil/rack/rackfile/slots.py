"""The [[slot]] tables."""

import pkgutil
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import parse_qsl

from hil.errors import InputError
from hil.probe.probe_ids import REMOTE, VIRTUAL, remote_address, virtual_board_name
from hil.rack.rack import RackSlot
from hil.rack.rackfile.schema import SlotTable
from hil.rack.rackfile.validation import Problems, Resolver, meant, quoted, suggestion
from hil.target.board import Board
from hil.virtual.probe_id import FAULTS, parse_probe_id

_IF_SHARED = {
    "name": "Give each slot a name of its own.",
    "probe": "A probe serves one slot; tell virtual ones apart with ?serial=2.",
    "port": "A serial port serves one slot.",
}


def read_slots(
    tables: Mapping[int, SlotTable], names: Resolver, problems: Problems, hardware: bool
) -> tuple[RackSlot, ...]:
    slots = []
    first_with: dict[tuple[str, str], int] = {}
    for index, table in tables.items():
        board = names.board(table.board, ["slot", index, "board"])
        found = {
            "probe": _probe_problem(table.probe, board, hardware),
            "port": table.port and _port_problem(table.port),
            "power": table.power and _power_problem(table.power),
        }
        for key, problem in found.items():
            if problem:
                problems.add(["slot", index, key], str(problem))
        for key, value in {"name": table.name, "probe": _identity(table.probe), "port": table.port}.items():
            if value and (first := first_with.setdefault((key, value), index)) != index:
                problems.add(["slot", index, key], f"is the same as slot {first + 1}'s. {_IF_SHARED[key]}")
        if board:
            slots.append(RackSlot(table.name, board, table.probe, table.port, tuple(table.power)))
    return tuple(slots)


def missing_programs(slots: Sequence[RackSlot], folder: Path) -> tuple[str, ...]:
    """Warnings only: a night does not stop for a remedy that it may never need."""
    programs = dict.fromkeys(slot.power[0] for slot in slots if slot.power)
    return tuple(
        f"The power command {quoted(program)} is not on PATH or not executable, so it will not work."
        for program in programs
        if not shutil.which(program if Path(program).name == program else folder / program)
    )


def _identity(probe: str) -> str:
    """The same for two spellings of one probe."""
    name, _, query = probe.partition("?")
    return repr((name.lower(), sorted(set(parse_qsl(query)))))


def _probe_problem(probe: str, board: Board | None, hardware: bool) -> str | None:
    try:
        if probe.startswith(VIRTUAL):
            return _virtual_problem(probe, board, hardware)
        if probe.startswith(REMOTE):
            remote_address(probe)
            return None
    except InputError as error:
        return f"{error.cause} {error.cure}"
    prefix, colon, rest = probe.partition(":")
    if board and prefix.lower() in (VIRTUAL[:-1], board.name) and not colon:
        return f"is not a probe's ID. Did you mean {quoted(VIRTUAL + board.name)}?"
    if colon and (likely := meant(prefix, [VIRTUAL[:-1], REMOTE[:-1]])):
        return f"has an unknown prefix. Did you mean {quoted(f'{likely[0]}:{rest}')}?"
    if re.fullmatch(r"[\w.-]*(\.|localhost)[\w.-]*:\d+", probe):
        return f"looks like an address. Did you mean {quoted(REMOTE + probe)}?"
    return None


def _virtual_problem(probe: str, board: Board | None, hardware: bool) -> str | None:
    if hardware:
        return f"--hardware rules out the virtual probe {probe}."
    for option, value in parse_qsl(probe.partition("?")[2]):
        if option == "fault" and value not in FAULTS:
            return f"there is no virtual fault {quoted(value)}. {suggestion(value, FAULTS)}"
    parse_probe_id(probe)
    if board and (claimed := virtual_board_name(probe)) != board.name:
        mended = probe.replace(VIRTUAL + claimed, VIRTUAL + board.name, 1)
        return (
            f"names {quoted(claimed)}, but the slot's board is {board.name}. Did you mean {quoted(mended)}?"
        )
    return None


def _port_problem(port: str) -> str | None:
    from serial import urlhandler

    scheme, separator, rest = port.partition("://")
    if not separator:
        is_address = re.fullmatch(r"[\w.-]+:\d+", port)
        return f"looks like an address. Did you mean {quoted(f'socket://{port}')}?" if is_address else None
    schemes = [module.name.removeprefix("protocol_") for module in pkgutil.iter_modules(urlhandler.__path__)]
    if scheme.lower() not in schemes:
        return f"pyserial has no {scheme}://. {suggestion('socket' if scheme == 'tcp' else scheme, schemes)}"
    number = re.fullmatch(r"[^/?]+:(\d{1,5})([/?].*)?", rest)
    if scheme.lower() in ("socket", "rfc2217") and not (number and 0 < int(number[1]) < 65536):
        return f"cannot be {quoted(port)}. Write {scheme}://HOST:PORT."
    return None


def _power_problem(command: Sequence[str]) -> str | None:
    if not command[0] or any("\0" in word for word in command):
        return "is not a command. Start the list with the program, and give each argument a string."
    if len(command) == 1 and " -" in command[0]:
        return f"never goes through a shell, so give each word a string: {quoted(command[0].split())}"
    if operator := next((word for word in command if word in ("&&", "||", "|", ";", ">")), None):
        return f"never goes through a shell, so {operator} does nothing. Put the commands in a script."
    return None
