"""Waiting for the core without disturbing it, and telling slow from hung."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hil.elf.file import Elf
from hil.errors import FirmwareError
from hil.link.link import LinkError
from hil.probe.connection import Device
from hil.probe.faults import describe_stop

DWT_CYCCNT = 0xE000_1004

_SHORTEST_PAUSE_S = 0.004
_LONGEST_PAUSE_S = 0.5
_OVERDUE_S = 2.0
# Without a counter only the wall clock is left. This is slower than any board, real or virtual.
_SLOWEST_CYCLES_PER_S = 500_000


class BoardReset(LinkError):
    def __init__(self) -> None:
        super().__init__("The board reset itself.", "Check its power supply and its USB hub.")


class CoreStopped(FirmwareError):
    """The code under test did not return."""

    def __init__(self, cause: str, cure: str = "", kind: str = "fault", window: int = 0) -> None:
        super().__init__(cause, cure)
        self.kind = kind  # fault, stack-overflow or hang
        self.window = window


@dataclass(frozen=True)
class Progress:
    busy: bool
    window: int


@dataclass(frozen=True)
class Expectation:
    seconds: float = 0.0  # how long the whole request will probably take; 0 if unknown
    cycle_budget: int = 20_000_000  # a window that takes longer hangs
    counter_runs: bool = False


class CoreWatch:
    """Watches one request. Until it is overdue, only DHCSR is read, which is not on the bus being timed."""

    def __init__(
        self, device: Device, elf: Elf, progress: Callable[[], Progress], expected: Expectation
    ) -> None:
        self.needed_s = 0.0  # a guess at how long the core took, from when the polls found it halted
        self._device = device
        self._elf = elf
        self._progress = progress
        self._expected = expected
        self._check_at = time.monotonic() + 2 * expected.seconds + _OVERDUE_S
        self._last_seen: Progress | None = None
        self._slowest_window_s = expected.cycle_budget / _SLOWEST_CYCLES_PER_S
        self._look_at = self._check_at + (self._slowest_window_s if expected.counter_runs else 0)

    def pauses(self) -> Iterator[float]:
        # A guess scaled up from a small batch can be far too long, so no pause rests on it alone.
        first = min(max(self._expected.seconds, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
        # If the first poll finds it halted it was quicker than that, by an unknown margin.
        self.needed_s = 0.8 * min(first, self._expected.seconds)
        yield first
        waited, pause = first, max(first / 4, 2 * _SHORTEST_PAUSE_S)
        while True:
            pause = min(pause, _LONGEST_PAUSE_S)
            waited += pause
            self.needed_s = waited
            yield pause
            pause *= 2

    def halted(self) -> bool:
        status = self._device.status()
        if status.was_reset:
            raise BoardReset
        if status.locked_up:
            self.blame_firmware()
        if not status.halted and time.monotonic() > self._check_at:
            if self._hangs():
                raise self._stopped(hung=True)
            self._check_at = time.monotonic() + _OVERDUE_S
        return status.halted

    def busy(self) -> bool:
        return self._progress().busy

    def blame_firmware(self) -> None:
        """Raises CoreStopped if the lack of a reply is the firmware's doing, not the link's."""
        status = self._device.status()
        if status.was_reset:
            raise BoardReset
        stopped = status.halted or status.locked_up
        if stopped and (describe_stop(self._device, self._elf).kind != "halted" or self.busy()):
            raise self._stopped(hung=False)

    def _hangs(self) -> bool:
        return (self._expected.counter_runs and self._over_budget()) or self._stuck()

    def _over_budget(self) -> bool:
        # The counter restarts with each window, and also runs while the harness is idle. Asking twice rules
        # out a batch that began or ended between two reads.
        budget = self._expected.cycle_budget
        return all(self._device.read32(DWT_CYCCNT) > budget and self.busy() for _ in range(2))

    def _stuck(self) -> bool:
        """Whether one window has been running for longer than the slowest board would need."""
        if time.monotonic() < self._look_at:
            return False
        self._look_at = time.monotonic() + self._slowest_window_s
        before, self._last_seen = self._last_seen, self._progress()
        return self._last_seen.busy and self._last_seen == before

    def _stopped(self, *, hung: bool) -> CoreStopped:
        stop = describe_stop(self._device, self._elf)
        window = self._progress().window
        if stop.kind != "halted":
            kind = "stack-overflow" if stop.kind == "stack-overflow" else "fault"
            return CoreStopped(stop.text, kind=kind, window=window)
        if hung:
            limit = (
                f"The code hangs: one window outlasted its limit of {self._expected.cycle_budget:,} cycles."
            )
            return CoreStopped(f"{limit} {stop.text}", kind="hang", window=window)
        return CoreStopped(f"The code stopped at a breakpoint. {stop.text}", window=window)
