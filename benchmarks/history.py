"""How long `hil history` and `hil report` take over a year of a 16-slot rack's nights."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from hil.paths import data_dir
from hil.pipeline import run_suite
from hil.probe.slots import Slot
from hil.rack.history import History
from hil.rack.outcome import JobOutcome, RackOutcome
from hil.rack.rack import Gate
from hil.report.records import SlotHealth
from hil.runner.results import Result
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.target.board import find_board, known_boards

NIGHTS, SLOTS, JOBS_A_SLOT = 365, 16, 3
REPEATS = 3
COMMANDS = ("history", "history --nights 365", "report", "report --nights 365")

# Repeats the first night, with metrics that wander, so that no plot is a flat line.
_COPY_NIGHT = (
    """INSERT INTO nights SELECT :night, rack, rack_file, host, started, ended, git_commit, git_dirty, hil,
           verdict, error FROM nights WHERE id = 1""",
    """INSERT INTO jobs SELECT id + :shift, :night, name, board, slot, outputs, verdict, record
       FROM jobs WHERE night = 1""",
    """INSERT INTO slots SELECT :night, name, board, probe, state, reason, since, failures, jobs
       FROM slots WHERE night = 1""",
    """INSERT INTO points SELECT series, :night, job + :shift, value + :night * series % 17, baseline,
       most_allowed FROM points WHERE series IN (SELECT id FROM series) AND night = 1""",
)


def _real_result() -> Result:
    suite = open_suite(
        None, inputs=None, expected=None, labels=None, reference=None, forms=(), model=None, windows=4
    )
    return run_suite(
        suite, [Slot(find_board("nucleo-f103rb"), "virtual:nucleo-f103rb")], RunSpec(profile=True)
    )


def _fill_history(result: Result, folder: Path) -> None:
    boards = list(known_boards())
    slots = [SlotHealth(f"slot-{at}", boards[at % len(boards)], str(at), "healthy") for at in range(SLOTS)]
    with History.open() as history:
        night = history.begin(folder / "rack.toml")
        jobs = [
            night.add(
                JobOutcome(f"job-{at // len(boards)}", boards[at % len(boards)], slot.name, result),
                [Gate("cycles", percent=5)],
            )
            for at, slot in enumerate(slots * JOBS_A_SLOT)
        ]
        night.finish(RackOutcome(tuple(jobs), tuple(slots)))
    with contextlib.closing(sqlite3.connect(data_dir() / "history.sqlite")) as sql, sql:
        for number in range(2, NIGHTS + 1):
            for statement in _COPY_NIGHT:
                sql.execute(statement, {"night": number, "shift": (number - 1) * len(jobs)})


def _seconds(command: str, folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "hil", *command.split()], cwd=folder, capture_output=True, check=True
    )
    return time.perf_counter() - started


def main() -> None:
    result = _real_result()
    with tempfile.TemporaryDirectory() as name, patch.dict(os.environ, HIL_HOME=name):
        _fill_history(result, Path(name))
        runs = NIGHTS * SLOTS * JOBS_A_SLOT * len(result.runs)
        megabytes = (data_dir() / "history.sqlite").stat().st_size / 1e6
        print(f"A history of {NIGHTS} nights on {SLOTS} slots: {runs:,} runs in {megabytes:.0f} MB")
        for command in COMMANDS:
            best = min(_seconds(command, Path(name)) for _ in range(REPEATS))
            print(f"  hil {command:22}{best:5.2f} s, best of {REPEATS}, with start-up")


if __name__ == "__main__":
    main()
