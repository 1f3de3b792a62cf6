"""Waits for the core without disturbing it, and tells a slow window from a hang."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hil.elf.file import Elf
from hil.errors import FirmwareError
from hil.link.breakpoints import Breakpoints
from hil.link.link import LinkError
from hil.link.messages import Progress
from hil.probe.connection import Device
from hil.probe.faults import describe_stop

DWT_CYCCNT = 0xE000_1004
STACK_CURE_START = "Unless a function calls itself without end"

_SYSTICK_BITS = 24
_SHORTEST_PAUSE_S = 0.004
_LONGEST_PAUSE_S = 0.5
_OVERDUE_S = 2.0
# Without a counter only the wall clock is left. This is slower than any board, real or virtual.
_SLOWEST_CYCLES_PER_S = 500_000
_STACK_MARGIN_BYTES = 2048  # for the calls that the overflowing function has yet to make

# Only a reset through the pin or the supply is the rig's. The others, and what to look for:
_FIRMWARE_RESETS = {
    "software": (
        "asked for a reset (SYSRESETREQ)",
        "a call of NVIC_SystemReset, or an error handler that resets",
    ),
    "watchdog": (
        "was reset by a watchdog",
        "code that starts the IWDG or the WWDG: the harness feeds only the IWDG, between windows",
    ),
    "low-power": ("entered a low-power mode, which ended in a reset", "a WFI or WFE with SLEEPDEEP set"),
    "option-bytes": ("had the option bytes loaded, which resets the chip", "a write to the flash controller"),
    None: (
        "started the firmware again",
        "a reset of the core alone (VECTRESET), or a jump to the reset vector",
    ),
}


class BoardReset(LinkError):
    """A reset that the firmware did not cause."""


class CoreStopped(FirmwareError):
    """The code under test did not return, or left the board unable to go on."""

    def __init__(self, cause: str, cure: str = "", kind: str = "fault", window: int = 0) -> None:
        super().__init__(cause, cure)
        self.kind = kind  # fault, stack-overflow, hang, reset or memory
        self.window = window


@dataclass(frozen=True)
class Expectation:
    seconds: float = 0.0  # how long the whole request will probably take; 0 if unknown
    cycle_budget: int = 20_000_000  # a window that takes longer hangs
    counter_runs: bool = False


class CoreWatch:
    """Watches one request. Until it is overdue, only DHCSR is read, which is not on the bus being timed."""

    def __init__(
        self,
        device: Device,
        elf: Elf,
        progress: Callable[[], Progress],
        expected: Expectation,
        breakpoints: Breakpoints | None = None,
    ) -> None:
        self.needed_s = 0.0  # a guess at how long the core took, from when the polls found it halted
        self._device = device
        self._elf = elf
        self._progress = progress
        self._expected = expected
        self._breakpoints = breakpoints
        self._hit_breakpoint = False
        self._check_at = time.monotonic() + 2 * expected.seconds + _OVERDUE_S
        self._last_seen: Progress | None = None
        self._over_budget_in: Progress | None = None
        self._slowest_window_s = expected.cycle_budget / _SLOWEST_CYCLES_PER_S
        self._look_at = self._check_at + (self._slowest_window_s if expected.counter_runs else 0)

    def pauses(self) -> Iterator[float]:
        # A guess scaled up from a small batch can be far too long, so every pause has a limit.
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
            pause = _SHORTEST_PAUSE_S / 4 if self._hit_breakpoint else 2 * pause

    def halted(self) -> bool:
        status = self._device.status()
        if status.was_reset:
            raise self._reset()
        if status.locked_up:
            self.raise_if_stopped()
        self._hit_breakpoint = bool(status.halted and self._breakpoints and self._breakpoints.resume_if_hit())
        if self._hit_breakpoint:
            return False
        if not status.halted and time.monotonic() > self._check_at:
            if self._hangs():
                raise self._stopped(hung=True)
            self._check_at = time.monotonic() + (_LONGEST_PAUSE_S if self._over_budget_in else _OVERDUE_S)
        return status.halted

    def busy(self) -> bool:
        return self._progress().busy

    def raise_if_stopped(self) -> None:
        """Raises CoreStopped if the lack of a reply is caused by the firmware, not by the link."""
        status = self._device.status()
        if status.was_reset:
            raise self._reset()
        stopped = status.halted or status.locked_up
        if stopped and (describe_stop(self._device, self._elf).kind != "halted" or self.busy()):
            raise self._stopped(hung=False)
        if self._progress().restarted:  # any read of DHCSR, by the firmware too, clears the sign of a reset
            raise self._reset()

    def _reset(self) -> BoardReset | CoreStopped:
        cause, progress = self._device.take_reset_cause(), self._progress()
        if cause not in _FIRMWARE_RESETS or (cause is None and not progress.restarted):
            how = {"pin": " through its NRST pin", "power": " by a drop in its supply"}.get(cause or "", "")
            return BoardReset(f"The board was reset{how}.", "Check its power supply and its USB hub.")
        what, suspect = _FIRMWARE_RESETS[cause]
        return CoreStopped(f"The code under test {what}.", f"Look for {suspect}.", "reset", progress.window)

    def _hangs(self) -> bool:
        return (self._expected.counter_runs and self._over_budget()) or self._stuck()

    def _over_budget(self) -> bool:
        """Whether the counter, which restarts with each window, is too high in two polls of one window.

        One poll is not enough: the counter also runs while the harness is idle, and the code may write it.
        """
        before, self._over_budget_in = self._over_budget_in, None
        if self._cycles_so_far() > self._expected.cycle_budget:
            self._over_budget_in = self._progress()
        return before is not None and before.busy and before == self._over_budget_in

    def _cycles_so_far(self) -> int:
        wraps = self._elf.symbol("hil_systick_wraps")  # on a core that has no CYCCNT
        return (
            self._device.read32(wraps.address) << _SYSTICK_BITS if wraps else self._device.read32(DWT_CYCCNT)
        )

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
        if stop.kind == "stack-overflow":
            return CoreStopped(stop.text, self._stack_cure(), stop.kind, window)
        if stop.kind != "halted":
            return CoreStopped(stop.text, window=window)
        if hung:
            limit = (
                f"The code hangs: one window exceeded its limit of {self._expected.cycle_budget:,} cycles."
            )
            return CoreStopped(f"{limit} {stop.text}", kind="hang", window=window)
        return CoreStopped(f"The code stopped at a breakpoint. {stop.text}", window=window)

    def _stack_cure(self) -> str:
        top = self._elf.symbol("hil_stack_top")
        if top is None:  # the user's own image
            return ""
        size = top.address - self._device.read_register("sp") + _STACK_MARGIN_BYTES
        return f"{STACK_CURE_START}, pass --stack {size + -size % 1024} or more."
