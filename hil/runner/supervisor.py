"""Runs functions in processes of their own, with deadlines. The processes end when their parent does.

pyOCD keeps global state, and a USB call that hangs must cost one board only. multiprocessing is not used: it
imports the caller's main script again, and its children outlive a parent that is killed.
"""

import contextlib
import logging
import math
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from hil import log
from hil.errors import HilError, RigError

GRACE_S = 5.0  # for a worker to release its probe before it is killed
SILENCE_S = 600.0  # a board reports after every batch, and each of its own waits is shorter than this
_LAST_MESSAGES_S = 2.0  # for what a stopped worker had already sent

A = TypeVar("A")
K = TypeVar("K", bound=Hashable)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ended:
    """A worker's last message."""

    error: HilError | None = None


class WorkerDied(RigError):
    """A worker crashed or was killed, and sent no last message."""


class Supervisor(Generic[K]):
    """Starts workers, each under a key, and passes on their messages. Every worker's last one is `Ended`.

    Leaving its `with` block stops the workers that still run.
    """

    def __init__(self) -> None:
        self._inbox: queue.Queue[tuple[_Worker, Any]] = queue.Queue()
        self._workers: dict[K, _Worker] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel(RigError("Interrupted."))

    def __len__(self) -> int:
        return len(self._workers)

    def __iter__(self) -> Iterator[tuple[K, Any]]:
        """Gives each message with its worker's key, until all workers have ended."""
        while self._workers:
            if received := self.receive(0.25):
                yield received

    def start(self, key: K, function: Callable[[A, Callable[[Any], None]], None], argument: A) -> None:
        """Calls function(argument, emit) in a new process."""
        self._workers[key] = _Worker(key, (function, argument, sys.argv, log.levels()), self._inbox)

    def set_deadline(self, key: K, seconds: float, error: HilError, *, may_be_silent: bool = False) -> None:
        """Stops the worker with this error if it has not ended after `seconds`."""
        worker = self._workers[key]
        if not worker.stopped_by:
            worker.deadline, worker.deadline_error = time.monotonic() + seconds, error
            worker.silence_s = math.inf if may_be_silent else SILENCE_S

    def cancel(self, error: HilError) -> None:
        """Stops every worker. Its messages can still be received, and it then ends with this error."""
        _stop({worker: error for worker in self._workers.values() if not worker.stopped_by})

    def receive(self, wait_s: float) -> tuple[K, Any] | None:
        """Takes one message.

        Deadlines are checked only when none waits, so a slow parent makes no worker late.
        """
        if self._inbox.empty() and (lost := self._enforce_deadlines()):
            return self._end(lost, Ended())
        try:
            worker, message = self._inbox.get(timeout=wait_s)
        except queue.Empty:
            return None
        if self._workers.get(worker.key) is not worker:
            return None
        return self._end(worker, message) if isinstance(message, Ended) else (worker.key, message)

    def _end(self, worker: "_Worker", ended: Ended) -> tuple[K, Ended]:
        if not worker.stopped_by:
            worker.stop()
        del self._workers[worker.key]
        error = worker.stopped_by or ended.error
        _log.info("Process %d ended%s", worker.pid, f": {error}" if error else ".")
        return worker.key, Ended(error)

    def _enforce_deadlines(self) -> "_Worker | None":
        """Stops late workers. Returns one that was stopped earlier and never sent its last message."""
        now, late = time.monotonic(), {}
        for worker in self._workers.values():
            if now > worker.deadline and worker.stopped_by:
                return worker  # stuck in the kernel, where no signal reaches it
            if now > worker.deadline:
                late[worker] = worker.deadline_error
            elif now > worker.heard_at + worker.silence_s and not worker.stopped_by:
                late[worker] = RigError(f"The probe hung for {worker.silence_s:.0f} s.", "Replug it.")
        _stop(late)
        return None


def _stop(errors: Mapping["_Worker", HilError]) -> None:
    for worker in errors:
        worker.ask_to_stop()
    for worker in errors:
        worker.stop()
    for worker, error in errors.items():
        worker.stopped_by, worker.deadline = error, time.monotonic() + _LAST_MESSAGES_S


class _Worker:
    """The parent's side of one process. hil.runner.worker is the other side."""

    def __init__(self, key: Any, task: object, inbox: "queue.Queue[tuple[_Worker, Any]]") -> None:
        self.key = key
        self.heard_at = time.monotonic()
        self.silence_s = SILENCE_S
        self.deadline = math.inf
        self.deadline_error: HilError = RigError("It missed its deadline.")
        self.stopped_by: HilError | None = None
        self._inbox = inbox
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hil.runner.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C goes to the parent alone, which then stops its workers. Windows ignores the first.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.pid = self._process.pid
        self._sent = threading.Event()
        threading.Thread(target=self._communicate, args=(task,), daemon=True).start()

    def ask_to_stop(self) -> None:
        assert self._process.stdin
        if not self._sent.wait(GRACE_S):
            self._process.kill()
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def stop(self) -> None:
        """Returns once the process is gone, and with it its probe and its lock."""
        self.ask_to_stop()
        try:
            self._process.wait(GRACE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in the kernel's USB driver
                self._process.wait(GRACE_S)

    def _communicate(self, task: object) -> None:
        assert self._process.stdin
        assert self._process.stdout
        message = None
        try:
            try:
                pickle.dump(task, self._process.stdin, pickle.HIGHEST_PROTOCOL)
                self._process.stdin.flush()
            finally:
                self._sent.set()
            with self._process.stdout as pipe:
                while not isinstance(message, Ended):
                    message = pickle.load(pipe)  # from our own child
                    if isinstance(message, logging.LogRecord):
                        log.handle_forwarded(message)
                    else:
                        self.heard_at = time.monotonic()
                        self._inbox.put((self, message))
        except (EOFError, OSError, pickle.UnpicklingError):
            error = WorkerDied("The process that drove the board died.", "Replug the probe, and run again.")
            self._inbox.put((self, Ended(error)))
