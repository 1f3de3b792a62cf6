"""The thread that runs the core, and how other threads get their turn at the chip."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hil.errors import RigError
from hil.virtual.chip import VirtualChip
from hil.virtual.core.core import Wait
from hil.virtual.core.shared import NEVER

# A real core runs on between two debug transfers. Without this share, a host that polls would stall it.
_CYCLES_BETWEEN_HOLDS = 20_000
_SHARE_JITTER_CYCLES = 1024  # so that samples of the PC do not synchronize with a loop
_TURN_TIMEOUT_SECONDS = 60
_MOST_LAG_SECONDS = 0.05


class Scheduler:
    def __init__(self, chip: VirtualChip) -> None:
        self._chip = chip
        self._state = chip.core.engine.state
        self._turn = threading.Condition()
        self._hold_lock = threading.Lock()  # one other thread at a time
        self._holder_waits = False
        self._share_ends_at = 0
        self._jitter = random.Random(0)
        self._wait: Wait | None = None
        self._wait_began = 0.0
        self._in_step_at: float | None = (
            None  # the host's time minus the chip's, while only the chip ends waits
        )
        self._stopped_at: float | None = None
        self._stopping = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="virtual core", daemon=True)

    def start(self, head_start_cycles: int) -> None:
        self._share_ends_at = self._chip.now + head_start_cycles
        self._thread.start()

    def stop(self) -> None:
        """Stops the thread. Python crashes at exit if Unicorn is still running."""
        self._stopping = True
        self._state.yield_at = 0
        with self._turn:
            self._turn.notify_all()
        self._thread.join(_TURN_TIMEOUT_SECONDS)

    def check(self) -> None:
        if self._failure is not None:
            raise RigError(f"The virtual chip failed: {self._failure!r}.", "This is a bug in hil.")

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Holds the core between two instructions."""
        with self._hold_lock:
            self._holder_waits = True
            self._state.yield_at = self._share_ends_at
            with self._turn:
                try:
                    if not self._turn.wait_for(self._may_hold, _TURN_TIMEOUT_SECONDS):
                        raise RigError("The virtual chip does not answer.", "This is a bug in hil.")
                    self.check()
                    self._end_wait()
                    self._run_watchdogs()
                    yield
                finally:
                    self._leave()

    def _leave(self) -> None:
        self._chip.core.engine.forget_loop()
        self._share_ends_at = (
            self._chip.now + _CYCLES_BETWEEN_HOLDS + self._jitter.randrange(_SHARE_JITTER_CYCLES)
        )
        self._state.yield_at = NEVER
        self._holder_waits = False
        self._in_step_at = None
        self._note_whether_stopped()
        if self._chip.core.is_executing:
            self._turn.notify_all()
        else:
            self._run_wires()

    def _may_hold(self) -> bool:
        busy = self._chip.core.is_executing and self._wait is None and self._thread.is_alive()
        return not busy or self._failure is not None or self._chip.now >= self._share_ends_at

    def _run(self) -> None:
        with self._turn:
            try:
                while not self._stopping:
                    self._take_turn()
            except Exception as error:
                self._failure = error
            self._turn.notify_all()

    def _take_turn(self) -> None:
        if not self._chip.core.is_executing or (self._holder_waits and self._may_hold()):
            self._turn.notify_all()
            self._turn.wait()
        elif self._wait is not None:
            seconds = self._seconds_left(self._wait)
            if not self._turn.wait(seconds):
                self._in_step_at = self._wait_began - self._chip.seconds
                self._end_wait()
        else:
            self._wait = self._chip.core.run()
            self._wait_began = self._host_time()
            self._note_whether_stopped()
            if not self._chip.core.is_executing or (self._wait and self._wait.until == NEVER):
                self._run_wires()
            for usart in self._chip.usarts:
                usart.flush()

    def _host_time(self) -> float:
        """When the host's clock should have reached this cycle.

        Emulating an interrupt takes longer than it does on silicon. Shorter waits make up for that, so that a
        delay of many ticks does not take several times too long.
        """
        now = time.monotonic()
        if self._in_step_at is None:
            return now
        return min(now, max(now - _MOST_LAG_SECONDS, self._in_step_at + self._chip.seconds))

    def _note_whether_stopped(self) -> None:
        core = self._chip.core
        self._stopped_at = None if core.is_executing or core.held_in_reset else time.monotonic()

    def _run_watchdogs(self) -> None:
        """A halted or locked-up core counts no cycles, so the watchdogs follow the host's clock."""
        if self._stopped_at is not None:
            for watchdog in self._chip.watchdogs:
                watchdog.run_while_stopped(time.monotonic() - self._stopped_at)

    def _run_wires(self) -> None:
        for usart in self._chip.usarts:
            usart.run_unattended()

    def _seconds_left(self, wait: Wait) -> float | None:
        if wait.until == NEVER:
            return None
        seconds = (wait.until - self._chip.now) / self._chip.rcc.clocks.core_hz
        return max(0.0, self._wait_began + seconds - time.monotonic())

    def _end_wait(self) -> None:
        """A waiting core keeps the host's time, as silicon does, but never passes its next interrupt."""
        if self._wait is not None:
            wait, self._wait = self._wait, None
            cycles = min(
                self._chip.cycles_in(time.monotonic() - self._wait_began), wait.until - self._chip.now
            )
            self._chip.core.wait(max(0, cycles) // wait.period * wait.period)
