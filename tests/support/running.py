"""Running suites on virtual boards: through the command, through the runner, or in this process."""

import contextlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from hil.pipeline import run_on_board
from hil.probe.connection import connect
from hil.probe.slots import Slot
from hil.runner.execute import execute_plans
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.runtime import build_runtime
from hil.spec import RunSpec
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
def session_for(suite, slot, spec=RunSpec()):  # noqa: B008 - frozen
    runtime = build_runtime(suite, slot.board, spec)
    with connect(slot) as device, runtime.load(device, spec.baud) as session:
        yield session


def run_here(suite, board, diagnose=True, **options):
    """The runner without its child process, which spares a test a second or so. Gives the last run."""
    events = []
    slot = replace(virtual_slot(board), allows_spare=True)  # the mutation test runs several at once
    plan = make_plan(suite, slot, RunSpec(**{"links": ("memory",), **options}))
    (run_on_board if diagnose else execute_plans)([plan], events.append)
    return [event for event in events if isinstance(event, Run)][-1]
