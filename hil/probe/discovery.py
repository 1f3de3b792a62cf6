"""What is attached: each probe, and the board behind it as far as that can be told."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hil.errors import InputError, RigError
from hil.probe import drivers
from hil.probe.identity import ChipIdentity, ChipRefused
from hil.probe.locks import ProbeBusy, last_holder, probe_lock
from hil.probe.ports import port_of_probe
from hil.target.board import Board, bare_board, find_board, known_boards, listed_boards

_ANY_CORTEX_M = "cortex_m"  # pyOCD's target that assumes nothing of the chip


@dataclass(frozen=True)
class AttachedProbe:
    id: str
    description: str
    board: Board | None = None  # with no board file, only the chip is known of it
    port: str | None = None  # the probe's own, wired to the board or not
    firmware: str | None = None
    needed_firmware: str | None = None  # if it is the probe's old firmware that hides the board's ID
    board_id: str | None = None  # what an ST-Link says that it is soldered to
    chip: ChipIdentity | None = None  # read only where no board file has that ID
    candidates: tuple[Board, ...] = ()  # the boards with a file that this may be, based on the chip alone
    problem: RigError | None = None
    silent: bool = False  # the problem is only that the chip did not answer without a halt or a reset

    @property
    def title(self) -> str:
        return f"{self.description} ({self.firmware})" if self.firmware else self.description

    @property
    def finding(self) -> str:
        names = " or ".join(board.name for board in self.candidates)
        if self.board:
            return f"{self.board.name}, perhaps on {names}" if names else self.board.name
        if names:
            return f"perhaps {names}"
        return f"a chip of {self.chip}" if self.chip else "board unknown"

    def __str__(self) -> str:
        return f"{self.id}  {self.description}: {self.finding}"


def attached_probes(more_boards: Sequence[Board] = (), only: str | None = None) -> list[AttachedProbe]:
    """Every probe on USB, usable or not, or `only` the one with that ID. No firmware is disturbed."""
    listed, hidden = drivers.usb_probes(only)
    copies = Counter(probe.unique_id for _, probe in listed)
    found = []
    for kind, probe in sorted(listed, key=lambda entry: entry[1].unique_id):
        if only not in (None, probe.unique_id):
            continue
        entry = AttachedProbe(probe.unique_id, _describe(kind, probe), port=port_of_probe(probe.unique_id))
        if copies[entry.id] > 1:
            found.append(replace(entry, problem=drivers.shared_id(entry.id)))
        else:
            found.append(_examine(entry, probe, _with_known(more_boards)))
    if only is not None:
        return found
    return found + [AttachedProbe(probe.place, probe.kind, problem=probe.problem) for probe in hidden]


def retry_under_reset(entry: AttachedProbe, more_boards: Sequence[Board] = ()) -> AttachedProbe:
    """Connects again to a chip that did not answer, with a halt or a reset.

    Only for a board that will be used.
    """
    from hil.probe.sessions import TAKE_OVER

    if not entry.silent:
        return entry
    try:
        with probe_lock(entry.id):
            return _with_chip(replace(entry, problem=None, silent=False), _with_known(more_boards), TAKE_OVER)
    except RigError as problem:
        return replace(entry, problem=problem, silent=False)


def _with_known(boards: Sequence[Board]) -> list[Board]:
    return list((known_boards() | {board.name: board for board in boards}).values())


def _describe(kind: str, probe: Any) -> str:
    from hil.probe.pyocd_adapter import stlink_model, stlink_of

    link = stlink_of(probe)
    return f"{kind}/{stlink_model(link)}" if link else str(probe.product_name or kind)


def _examine(entry: AttachedProbe, probe: Any, boards: Sequence[Board]) -> AttachedProbe:
    try:
        with probe_lock(entry.id):
            if drivers.is_stlink(probe):
                entry = _with_board_id(entry, probe, boards)
            return entry if entry.board else _look_at_chip(entry, boards)
    except ProbeBusy as problem:
        holder = last_holder(entry.id)
        return replace(entry, board=_named(holder.board if holder else None, boards), problem=problem)
    except RigError as problem:
        return replace(entry, problem=problem)


def _named(name: str | None, boards: Sequence[Board]) -> Board | None:
    try:
        return next((board for board in boards if board.name == name), None) or find_board(name or "")
    except InputError:
        return None


def _with_board_id(entry: AttachedProbe, probe: Any, boards: Sequence[Board]) -> AttachedProbe:
    from hil.probe.pyocd_adapter import firmware_for_board_id, stlink_of

    session = drivers.new_session(None)
    probe.session = session
    drivers.open_probe(probe, entry.id)
    try:
        board_id = drivers.read_board_id(probe)
    finally:
        drivers.close_probe(probe)
    link = stlink_of(probe)
    return replace(
        entry,
        firmware=link.version_str,
        needed_firmware=None if board_id else firmware_for_board_id(link),
        board_id=board_id,
        # A user's own board file comes later, and wins.
        board=next((board for board in reversed(boards) if board_id in board.stlink_board_ids), None),
    )


def _look_at_chip(entry: AttachedProbe, boards: Sequence[Board]) -> AttachedProbe:
    from hil.probe.sessions import LOOK

    try:
        return _with_chip(entry, boards, LOOK)
    except RigError as problem:
        return replace(entry, problem=problem, silent=not isinstance(problem, ChipRefused | ProbeBusy))


def _with_chip(entry: AttachedProbe, boards: Sequence[Board], connect_modes: Sequence[Any]) -> AttachedProbe:
    from hil.probe.sessions import open_chip

    with open_chip(entry.id, _ANY_CORTEX_M, boards, connect_modes) as chip:
        identity = chip.identity
    listed = listed_boards().get(entry.board_id) if entry.board_id else None
    if listed and identity.can_be(listed):
        return replace(entry, chip=identity, board=listed)
    # The chip alone never names a board file: another board may have another crystal, and other pins.
    candidates = tuple(board for board in boards if board.has_file and identity.can_be(board))
    board = bare_board(identity.assumed) if identity.assumed else None
    return replace(entry, chip=identity, board=board, candidates=candidates)
