"""Chooses the boards that a run uses, from the user's options."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hil.errors import HilError, InputError, RigError
from hil.files import write_atomically
from hil.paths import data_dir
from hil.probe.discovery import AttachedProbe, attached_probes, retry_under_reset
from hil.probe.drivers import find_probe
from hil.probe.locks import ProbeBusy, probe_lock
from hil.probe.probe_ids import REMOTE, VIRTUAL, virtual_board_name
from hil.spec import CodeIn
from hil.target.board import Board, Uart, find_board, known_boards, user_boards_dir

__all__ = ["AttachedProbe", "Selection", "Slot", "attached_probes", "choose_slots", "hold_slot"]

log = logging.getLogger(__name__)

DEFAULT_VIRTUAL_BOARDS = ("stm32f407g-disc1", "nucleo-f103rb")
_SPARE_VIRTUAL_BOARDS = 32  # of each kind

NO_PROBE = RigError("No debug probe is attached.", "If one is, check its cable (some only charge) and hub.")


@dataclass(frozen=True)
class Slot:
    board: Board
    probe_id: str
    port: str | None = None  # as the user named it; Device.serial_port() finds a probe's own
    advice: str = field(default="", compare=False)  # how to name the board, if only its chip is known
    by_default: bool = field(default=False, compare=False)  # a virtual board that nobody named
    # A remote probe's ID does not tell what is behind it. Device.slot has what the chip itself says.
    served_virtual: bool = field(default=False, compare=False)
    cycle_model: int | None = field(default=None, compare=False)  # the version, in Device.slot
    silicon_only: bool = field(default=False, compare=False)  # then connecting refuses a virtual board
    # For a virtual board that no probe ID named: if it is busy, a spare of the same kind is used.
    allows_spare: bool = field(default=False, compare=False)
    held_probe_id: str | None = field(default=None, compare=False)  # set by hold_slot: probe_id, or a spare's

    @property
    def virtual(self) -> bool:
        return self.probe_id.startswith(VIRTUAL) or self.served_virtual

    @property
    def counts_cycles(self) -> bool:
        """False for a virtual core that has no timing model. Its counter counts instructions."""
        return not self.virtual or self.board.chip.core.has_timing_model

    def running_from(self, code_in: CodeIn | None) -> "Slot":
        return replace(self, board=self.board.running_from(code_in))


@dataclass(frozen=True)
class Selection:
    slots: tuple[Slot, ...]
    fell_back: bool = False  # virtual only because nothing is attached


def choose_slots(
    *,
    boards: Sequence[str] = (),
    probe: str | None = None,
    every: bool = False,
    port: str | None = None,
    virtual: bool = False,
    hardware: bool = False,
) -> Selection:
    _refuse_contradictions(boards, probe, every, virtual, hardware)
    named = {name: find_board(name) for name in boards}
    if probe is not None:
        selection = Selection(
            (replace(_slot_of_probe(probe, list(named.values()), port), silicon_only=hardware),)
        )
    elif virtual:
        names = list(known_boards() if every and not named else named)
        selection = Selection(_virtual_slots(names) if names else _default_slots())
    elif attached := attached_probes(list(named.values())):
        selection = Selection(tuple(_real_slots(attached, list(named.values()), every, port)))
    elif named or every or hardware:
        or_virtual = "" if hardware else " For an emulated board, add --virtual."
        raise RigError(NO_PROBE.cause, NO_PROBE.cure + or_virtual)
    elif missing := missing_probe_problem():
        raise missing
    else:
        selection = Selection(_default_slots(), fell_back=True)
    return selection if port is None else _with_port(selection, port)


@contextmanager
def hold_slot(slot: Slot, wait_s: float = 0) -> Iterator[Slot]:
    """Locks the slot's probe. To keep a board across several connections, connect to the slot it yields.

    A spare virtual board has a UID, a stored flash and backups of its own, so two runs share nothing.
    """
    choices = [slot.held_probe_id or slot.probe_id]
    if slot.allows_spare and not slot.held_probe_id:
        choices += [f"{slot.probe_id}?serial=spare-{n}" for n in range(1, _SPARE_VIRTUAL_BOARDS + 1)]
    with ExitStack() as held:
        for probe_id in choices[:-1]:
            with suppress(ProbeBusy):
                held.enter_context(probe_lock(probe_id, board=slot.board.name))
                break
            log.info("Probe %s is in use; trying a spare", probe_id)
        else:
            probe_id = choices[-1]
            held.enter_context(probe_lock(probe_id, wait_s=wait_s, board=slot.board.name))
        yield replace(slot, held_probe_id=probe_id)


def remember_real_probe(probe_id: str) -> None:
    if not _marker().exists():
        write_atomically(_marker(), json.dumps({"format": 1, "probe": probe_id}))


def missing_probe_problem() -> RigError | None:
    """Says why finding no probe is an error here: a dead USB hub must not give a pass on virtual boards."""
    if not _marker().exists():
        return None
    return RigError(
        "No debug probe is attached, though hil has used a real one on this machine before.",
        f"{NO_PROBE.cure} For emulated boards pass --virtual, "
        f"or delete {_marker()} to make them the default.",
    )


def _marker() -> Path:
    return data_dir() / "real-probe-used.json"


def _refuse_contradictions(
    boards: Sequence[str], probe: str | None, every: bool, virtual: bool, hardware: bool
) -> None:
    if virtual and hardware:
        raise InputError("--virtual and --hardware contradict each other.", "Pass one of them.")
    if probe is None:
        return
    if not probe.strip():
        raise InputError("--probe is empty.", "`hil boards` lists the IDs of the attached probes.")
    if every:
        raise InputError("--probe and --all contradict each other.", "Pass one of them.")
    if len(set(boards)) > 1:
        raise InputError("--probe names one board, but --board names several.", "Pass --board once at most.")
    if probe.startswith(VIRTUAL) and hardware:
        raise InputError(f"--hardware rules out the virtual probe {probe}.", "Pass one of them.")
    if not probe.startswith(VIRTUAL) and virtual:
        raise InputError(f"--virtual rules out the real probe {probe}.", "Pass one of them.")


def _with_port(selection: Selection, port: str) -> Selection:
    if len(selection.slots) > 1:
        found = "no probe is attached, and " if selection.fell_back else ""
        raise InputError(
            f"--port belongs to one board, but {found}this run would use {len(selection.slots)}.",
            "Choose one with --probe or --board.",
        )
    return replace(selection, slots=(replace(selection.slots[0], port=port),))


def _default_slots() -> tuple[Slot, ...]:
    return tuple(replace(slot, by_default=True) for slot in _virtual_slots(DEFAULT_VIRTUAL_BOARDS))


def _virtual_slots(names: Sequence[str]) -> tuple[Slot, ...]:
    for path in (name for name in names if name.endswith(".toml")):
        raise InputError(
            f"A virtual probe knows its board by name, so it cannot use {path}.",
            f"Copy the file to {user_boards_dir()}, and pass the name that it holds.",
        )
    return tuple(Slot(find_board(name), VIRTUAL + name, allows_spare=True) for name in names)


def _slot_of_probe(probe_id: str, named: Sequence[Board], port: str | None) -> Slot:
    if probe_id.startswith(VIRTUAL):
        board = find_board(virtual_board_name(probe_id))
        if named and named[0].name != board.name:
            raise InputError(f"Probe {probe_id} is a {board.name}, not a {named[0].name}.", "Omit --board.")
        named = [board]
    find_probe(probe_id)  # a wrong ID is refused before anything is built
    if named:
        # The user's choice overrides a board ID, since a Nucleo's ST-Link can be wired to another board.
        return Slot(named[0], probe_id)
    if probe_id.startswith(REMOTE):
        return _slot_of(AttachedProbe(probe_id, "remote probe", silent=True), port)
    return _slot_of(
        next(iter(attached_probes(only=probe_id)), AttachedProbe(probe_id, "probe", silent=True)), port
    )


def _real_slots(
    attached: list[AttachedProbe], named: Sequence[Board], every: bool, port: str | None
) -> list[Slot]:
    if named:
        return _slots_of_boards(attached, named, every)
    if len(attached) > 1 and not every:
        if attached[0].problem and not any(_is_usable(entry) or entry.silent for entry in attached):
            raise attached[0].problem  # choosing would not help
        raise InputError(
            f"{len(attached)} probes are attached:{_listing(attached)}",
            "Choose one with --probe ID or --board NAME, or pass --all.",
        )
    return [_slot_of(entry, port) for entry in attached]


def _is_usable(entry: AttachedProbe) -> bool:
    """Whether a probe can be chosen.

    A busy one with a known board can: connecting decides whether to wait.
    """
    return entry.problem is None or (isinstance(entry.problem, ProbeBusy) and entry.board is not None)


def _slot_of(entry: AttachedProbe, port: str | None) -> Slot:
    entry = retry_under_reset(entry)
    if entry.problem and not _is_usable(entry):
        raise entry.problem
    if entry.board is None:
        raise why_no_board(entry)
    board = entry.board
    if not board.has_file and (uart := _likely_serial_pins(entry, port)):
        board = replace(board, uart=uart)
    return Slot(board, entry.id, advice=naming_advice(entry))


def _likely_serial_pins(entry: AttachedProbe, port: str | None) -> Uart | None:
    """The pins of the one board with this chip, if a serial port is known to be wired."""
    has_own_port = entry.needed_firmware is not None and entry.port is not None
    uarts = {board.uart for board in entry.candidates if board.uart}
    if port is None:
        uarts = {uart for uart in uarts if uart.wired_to_probe and has_own_port}
    return uarts.pop() if len(uarts) == 1 else None


def naming_advice(entry: AttachedProbe) -> str:
    """How to get the external clock and the serial port of a board that has no board file."""
    if entry.board is None or entry.board.has_file or not entry.board.chip.is_programmable:
        return ""
    own_file = f"add a board file to {user_boards_dir()}"
    if not entry.candidates:
        return f"For its external clock and serial port, {own_file}."
    choices = " or ".join(f"--board {board.name}" for board in entry.candidates)
    return f"For its external clock and serial port, pass {choices} if that is the board, or else {own_file}."


def why_no_board(entry: AttachedProbe) -> HilError:
    """For a chip that is not in the chip table, but that a board file of format 1 describes."""
    choices = " or ".join(f"--board {board.name}" for board in entry.candidates)
    return InputError(
        f"Probe {entry.id} reaches {entry.chip}, and the chip alone does not name a board.",
        f"Name it with {choices}." if choices else f"Add a board file to {user_boards_dir()}.",
    )


def _slots_of_boards(attached: list[AttachedProbe], named: Sequence[Board], every: bool) -> list[Slot]:
    if every or not all(_matches(attached, board, named, every) for board in named):
        attached = [retry_under_reset(entry, named) for entry in attached]
    slots: list[Slot] = []
    for board in named:
        free = [entry for entry in attached if entry.id not in {slot.probe_id for slot in slots}]
        matches = _matches(free, board, named, every)
        if len(matches) > 1 and not every:
            raise InputError(
                f"{len(matches)} attached probes could be a {board.name}:{_listing(matches)}",
                "Choose one with --probe ID, or pass --all.",
            )
        # A probe that cannot be examined may be the one that is wanted.
        for entry in free if every or not matches else ():
            if entry.problem and not _is_usable(entry):
                raise entry.problem
        if not matches:
            raise RigError(
                f"No {board.name} is attached. Found:{_listing(attached)}",
                "If one of these probes is wired to it, name that with --probe as well. "
                "For an emulated board, add --virtual.",
            )
        slots += [Slot(board, entry.id) for entry in matches]
    return slots


def _matches(
    attached: Sequence[AttachedProbe], board: Board, named: Sequence[Board], every: bool
) -> list[AttachedProbe]:
    """The probes that are known to reach the board, then those whose chip allows it."""
    usable = [entry for entry in attached if _is_usable(entry)]
    known = [entry for entry in usable if entry.board and entry.board.name == board.name]
    others = [entry for entry in usable if entry not in known and entry.board not in named]
    possible = [entry for entry in others if _chip_allows(entry, board)]
    return known + possible if every else known or possible


def _chip_allows(entry: AttachedProbe, board: Board) -> bool:
    if entry.chip:
        return entry.chip.can_be(board)
    # A part number also matches a known board with that chip.
    return not board.has_file and entry.board is not None and entry.board.chip == board.chip


def _listing(attached: Sequence[AttachedProbe]) -> str:
    return "".join(
        f"\n  {entry}" + (f" ({entry.problem.cause})" if entry.problem else "") for entry in attached
    )
