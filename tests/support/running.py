"""Running suites on virtual boards: through the command, through the runner, or in this process."""

import contextlib
import json
import tempfile
from pathlib import Path

from hil.probe.connection import connect
from hil.probe.slots import Slot
from hil.runner.board_run import run_on_board
from hil.runner.firmware import build_firmware
from hil.runner.flashed import flashed
from hil.runner.options import RunOptions
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.target.board import find_board
from tests.support.cli import hil

F407, F103 = "stm32f407g-disc1", "nucleo-f103rb"


def virtual_slot(board, query="", port=None):
    return Slot(find_board(board), f"virtual:{board}{'?' * bool(query)}{query}", port)


def hil_json(*args, **how):
    """The finished command, and its JSON result."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "result.json"
        done = hil(*args, "--json", path, **how)
        assert path.exists(), done.stdout + done.stderr
        return done, json.loads(path.read_text())


@contextlib.contextmanager
def session_for(suite, slot, options=RunOptions()):  # noqa: B008 - frozen
    firmware = build_firmware(suite, slot.board, options)
    with connect(slot) as device, flashed(device, firmware, options.baud) as session:
        yield session


def run_here(suite, board, **options):
    """The runner without its child process, which spares a test a second or so. Gives the last run."""
    events = []
    run_on_board(
        make_plan(suite, virtual_slot(board), RunOptions(links=("memory",), **options)), events.append
    )
    return [event for event in events if isinstance(event, Run)][-1]
