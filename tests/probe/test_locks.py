import subprocess
import sys

import pytest

from hil.probe.locks import ProbeBusy, probe_lock

HOLD = """
import sys
from hil.probe.locks import probe_lock
with probe_lock(sys.argv[1], board="nucleo-f103rb"):
    print("held", flush=True)
    sys.stdin.read()
"""


def holder_of(probe_id):
    """A process that holds the probe until its input closes, or fails if it cannot."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", HOLD, probe_id], text=True, **pipes)
    process.held = process.stdout.readline() == "held\n"
    return process


def test_a_busy_probe_names_its_holder_and_a_kill_frees_it():
    with holder_of("remote:lab/1:5555") as holder:
        with (
            pytest.raises(ProbeBusy, match=f"in use by process {holder.pid} "),
            probe_lock("remote:lab/1:5555"),
        ):
            pass
        with probe_lock("another"):
            holder.kill()
        with probe_lock("remote:lab/1:5555", wait_s=60):
            assert holder.wait() != 0


def test_a_process_keeps_the_lock_until_its_outermost_hold_ends():
    with probe_lock("A1"):
        with probe_lock("A1"):
            pass
        with holder_of("A1") as rival:
            assert not rival.held
            assert "ProbeBusy" in rival.stderr.read()
    with holder_of("A1") as successor:
        assert successor.held
