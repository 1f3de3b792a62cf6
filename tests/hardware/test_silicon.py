"""What only silicon can confirm. `make test-hardware` runs this on the attached board.

Without one, and in `make test`, it runs on a virtual board, which shows only that the checks themselves work.
"""

import os
import shlex

import click
import pytest

from hil.cli.options import board_options, chosen_slots
from hil.probe.connection import connect
from hil.suite.opening import builtin_suite
from hil.target.board import FLASH_BASE
from tests.support.cli import hil
from tests.support.running import F103, hil_json, session_for

USERS_HOME = os.environ.get("HIL_HOME", "")
ASKED = os.environ.get("HIL_TEST_BOARD_ARGS")


@pytest.fixture(scope="module")
def slot():
    words = ["--virtual", "--board", F103] if ASKED is None else shlex.split(ASKED)
    given = click.command()(board_options(lambda: None)).make_context("make test-hardware", words).params
    chosen = chosen_slots(given).slots[0]
    print(
        f"\n{chosen.board.name} is {'VIRTUAL: this confirms nothing' if chosen.virtual else 'a real board'}."
    )
    return chosen


@pytest.fixture
def on_board(slot, monkeypatch):
    """The words that pick the board. Afterwards its flash must be as it was."""
    if not slot.virtual:
        monkeypatch.setenv("HIL_HOME", USERS_HOME)  # a real backup must outlive the tests
    words = ["--probe", slot.probe_id, "--board", slot.board.name]
    before = read_flash(slot)
    yield [*words, *(["--port", slot.port] if slot.port else [])]
    if b"hil-img1" not in before[:64] and before != b"\xff" * len(before):
        assert hil("restore", *words).returncode == 0
        assert read_flash(slot) == before


def read_flash(slot):
    with connect(slot) as device:
        return device.read(FLASH_BASE, 64 * 1024)


def test_full_speed_on_every_link(slot, on_board):
    """Flash algorithm, PLL, wait states, pins, baud rate, the self-halt, the UID and SMLAD's results."""
    done, result = hil_json("run", *on_board, *(["--windows", 40] if ASKED is None else []))
    print(done.stdout)
    assert done.returncode == 0
    for run in result["runs"]:
        assert run["cycles"]["source"] == ("modelled" if slot.virtual else "dwt")
        assert run["conditions"]["external_clock"], "the external clock did not start"
        assert run["clock_hz"] == slot.board.chip.max_mhz * 1_000_000
        assert run["traffic"]["retries"] == 0, "the link works, but not cleanly"


def test_the_counter_and_the_cycle_model_at_zero_wait_states(slot, on_board):
    """A second flash over the first, a known sequence, and the model against the chip."""
    common = ["--clock", 24, "--link", "memory", "--windows", 20]
    _, measured = hil_json("run", *on_board, *common)
    _, modelled = hil_json("run", "--probe", f"virtual:{slot.board.name}?serial=twin", *common)
    assert (measured["verdict"], modelled["verdict"]) == ("pass", "pass")
    for run, twin in zip(measured["runs"], modelled["runs"], strict=True):
        here, model = run["cycles"]["median"], twin["cycles"]["median"]
        print(f"{run['model']} {run['input']}: {here} ({run['cycles']['source']}), the model says {model}")
        assert abs(run["conditions"]["known_sequence_cycles"] - 100) <= 2
        assert abs(model / here - 1) <= 0.03


def test_polling_does_not_change_the_cycles(slot, on_board):
    suite = builtin_suite()
    with session_for(suite, slot) as session:
        windows = suite.models[1].int8_windows[:1].repeat(200, axis=0)
        counts = [count for batch in session.stream("b", windows) for count in batch.cycles[1:].tolist()]
    assert max(counts) - min(counts) <= 0.002 * min(counts)
