"""What a board's process sends to its parent, and the collector that gathers it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

from hil.errors import FirmwareError, HilError, RigError
from hil.probe.slots import Slot
from hil.runner.results import Verdict


@dataclass(frozen=True)
class Activity:
    slot: Slot
    text: str
    done: int = 0  # windows, over all of the board's runs
    total: int = 0


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class StageTime:
    stage: str
    seconds: float


@dataclass(frozen=True)
class Skipped:
    """A planned row that does not apply, such as a run over a link that the board turned out to lack."""

    key: Hashable


class ResultRow(Protocol):
    """One result of a board: a run, or a kernel's measurement. It replaces an earlier one with its key."""

    @property
    def key(self) -> Hashable: ...
    @property
    def slot(self) -> Slot: ...
    @property
    def verdict(self) -> Verdict: ...
    def ended_by(self, error: HilError) -> Self: ...


Event = Activity | Note | StageTime | Skipped | ResultRow
Listener = Callable[[Event], None]

R = TypeVar("R", bound=ResultRow)


class Collector(Generic[R]):
    """Gathers events. Each row starts blank, which is an error until its board says otherwise."""

    def __init__(self, blanks: Iterable[R] = ()) -> None:
        self.seconds: dict[str, float] = {}  # by stage; the slowest board's
        self._rows = {row.key: row for row in blanks}
        self._notes: dict[Note, None] = {}

    @property
    def rows(self) -> tuple[R, ...]:
        return tuple(self._rows.values())

    def texts(self, *, warning: bool) -> tuple[str, ...]:
        return tuple(note.text for note in self._notes if note.warning == warning)

    def add(self, event: Any) -> None:
        match event:
            case Activity():
                pass
            case Note():
                self._notes[event] = None
            case StageTime(stage, seconds):
                self.seconds[stage] = max(seconds, self.seconds.get(stage, 0.0))
            case Skipped(key):
                del self._rows[key]
            case _:
                self._rows[event.key] = event

    def end(self, slot: Slot, error: HilError) -> None:
        """Gives the error that ended a board's process to the rows that it left unfinished."""
        rows = [row for row in self.rows if row.slot == slot]
        unfinished = [row for row in rows if row.verdict == "error"]
        if isinstance(error, FirmwareError):  # never a pass, even after the last row
            unfinished = unfinished or [row for row in rows if row.verdict == "pass"][-1:]
        for row in unfinished:
            self.add(row.ended_by(error))
        if not unfinished and not isinstance(error, RigError):  # a verdict is kept if the rig breaks later
            self.add(Note(str(error), warning=True))
