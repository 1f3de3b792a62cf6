"""What a board tells whoever is waiting for it."""

from collections.abc import Callable
from dataclasses import dataclass

from hil.probe.slots import Slot
from hil.runner.results import Run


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
    """A link that the board turned out not to have, so its runs are no longer owed."""

    slot: Slot
    link: str


# A Run replaces any earlier one with the same key.
Event = Activity | Note | StageTime | Skipped | Run
Listener = Callable[[Event], None]
