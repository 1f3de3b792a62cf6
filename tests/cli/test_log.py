import logging
import re
from pathlib import Path

import pytest

from hil import log
from tests.support.cli import hil
from tests.support.running import F103

SHORT = ("--model", "a", "--windows", 2, "--link", "memory", "--input", "int8")


def test_the_log_has_the_lines_of_pyocd_and_of_the_boards_process(tmp_path):
    done = hil("run", "--virtual", "--board", F103, *SHORT, "-v", "--log", tmp_path / "run.log")
    assert done.returncode == 0
    full = (tmp_path / "run.log").read_text()
    assert re.search(r"INFO hil: hil \S+, pyOCD .*: hil run --virtual", full)
    assert "DEBUG pyocd." in full
    assert len(set(re.findall(r"^\S+ \S+ \[(\d+)\]", full, re.MULTILINE))) == 2
    assert "model a, int8 over memory: pass, 2 of 2 exact" in done.stderr
    assert "DEBUG" not in done.stderr
    assert "INFO" not in done.stdout


@pytest.mark.slow
def test_exit_code_3_names_the_log_that_is_always_kept():
    done = hil("run", "--probe", f"virtual:{F103}?fault=unplug", *SHORT[:2], "--link", "memory")
    assert done.returncode == 3
    kept = Path(re.search(r"The log is in (.+)", done.stderr)[1]).read_text()
    assert "pyocd." in kept
    assert kept.endswith("Exit code 3\n")


@pytest.mark.sweep
@pytest.mark.parametrize("words", [("-v", "boards"), ("rack", "status", "-v"), ("rack", "-v", "status")])
def test_any_command_takes_the_options(words):
    done = hil(*words)
    assert (done.returncode, "INFO hil: hil " in done.stderr) == (0, True)


def test_kept_logs_are_bounded_in_size_and_number(hil_home, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr(logging, "raiseExceptions", True)
    folder = hil_home / "logs"
    folder.mkdir(parents=True)
    for number in range(2 * log.KEPT_LOGS):
        (folder / f"{number}.log").touch()
    path = log.keep()
    try:
        for _ in range(5 * log.PART_BYTES // 10_000):
            logging.getLogger("pyocd").debug("x" * 10_000)
    finally:
        logging.getLogger().handlers[0].close()
        for name in ("hil", "pyocd"):
            logging.getLogger(name).setLevel(logging.NOTSET)
    assert path in list(folder.glob("*.log"))
    assert len(list(folder.glob("*.log"))) == log.KEPT_LOGS
    assert sum(each.stat().st_size for each in folder.iterdir()) <= 2 * log.PART_BYTES
