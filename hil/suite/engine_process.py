"""Our end of the process in engines.py. It starts on first use and serves until hil ends or it dies."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time

from hil.model.levels import Levels
from hil.suite.engines import InterpreterJob

_PROGRAM = "from hil.suite.engines import serve; serve()"


class EngineError(Exception):
    """The interpreter refused the model, crashed or hung; the text includes its message, if any."""


class _EngineProcess:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
        self._process = subprocess.Popen(
            # -P and our own search path: the same hil, and no numpy.py from the user's folder.
            [sys.executable, "-P", "-c", _PROGRAM],
            env={
                **os.environ,
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "OPENBLAS_NUM_THREADS": "1",
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )

    def ask(self, job: InterpreterJob, seconds: float) -> list[Levels]:
        assert self._process.stdin
        assert self._process.stdout
        self._log.seek(0)
        self._log.truncate()
        deadline = time.monotonic() + seconds
        watchdog = threading.Timer(seconds, self._process.kill)
        watchdog.start()
        try:
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            reply: list[Levels] | str = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            reply = (
                f"it gave no answer in {seconds:.0f} s." if time.monotonic() >= deadline else "it crashed."
            )
        finally:
            watchdog.cancel()
        if isinstance(reply, str):
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").splitlines()[-3:]
            raise EngineError(" ".join([reply.strip(), *(line for line in last_words if ".cc:" in line)]))
        return reply

    def close(self) -> None:
        self._process.kill()
        with self._log, contextlib.suppress(OSError), self._process:
            pass


_lock = threading.Lock()
# By our own process ID, since a forked child must not share its parent's.
_idle: dict[int, _EngineProcess] = {}


def run_job(job: InterpreterJob, seconds: float) -> list[Levels]:
    with _lock:
        process = _idle.pop(os.getpid(), None) or _EngineProcess()
        try:
            results = process.ask(job, seconds)
        except BaseException:
            process.close()
            raise
        _idle[os.getpid()] = process
        return results


@atexit.register
def _close_idle() -> None:
    if process := _idle.pop(os.getpid(), None):
        process.close()
