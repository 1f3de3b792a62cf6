"""The remedies that make a slot answer again. The caller holds its lock."""

import contextlib
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from hil.errors import RigError
from hil.probe import drivers

_POLL_S = 0.25
_SETTLE_S = 1.0  # udev gives the serial port its name and permissions after the probe has appeared
_OUTPUT_BYTES = 400
_CURE = "Try the slot's `power` command by hand, as the user that runs the rack."


def pulse_reset(probe_id: str) -> None:
    """Pulls NRST, which needs no answer from the chip. If the probe cannot, connecting will say why."""
    with contextlib.suppress(RigError):
        drivers.pulse_reset(probe_id)


def run_power(command: Sequence[str], folder: Path, timeout_s: float) -> None:
    title = f"The power command `{shlex.join(command)}`"
    # A file, since a pipe stays open for as long as anything that the command left running.
    with tempfile.TemporaryFile() as output:
        try:
            process = psutil.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise RigError(f"{title} cannot start: {error.strerror}.", _CURE) from error
        try:
            code = process.wait(timeout_s)
        except psutil.TimeoutExpired:
            raise RigError(f"{title} did not end in {timeout_s:g} s.", "Raise `power_timeout`.") from None
        finally:
            _kill_tree(process)
        if code:
            output.seek(max(0, output.tell() - _OUTPUT_BYTES))
            words = " ".join(output.read().decode(errors="replace").split())
            raise RigError(f"{title} ended with code {int(code)}{f': {words}' if words else ''}.", _CURE)


def await_probe(probe_id: str, timeout_s: float) -> None:
    give_up_at = time.monotonic() + timeout_s
    while True:
        try:
            with drivers.opened_probe(probe_id):
                break
        except RigError as error:
            if time.monotonic() > give_up_at:
                cause = f"The probe was not back {timeout_s:g} s after the power cycle."
                raise RigError(cause, str(error)) from error
            time.sleep(_POLL_S)
    time.sleep(_SETTLE_S)


def _kill_tree(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):  # it has ended, or runs as root
                member.kill()
