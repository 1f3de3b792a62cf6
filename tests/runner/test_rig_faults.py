"""Every fault that a virtual board can have, and what `hil run` makes of it."""

import re
from dataclasses import replace

import pytest

from hil.suite.opening import builtin_suite
from hil.suite.store import save_suite
from tests.support.running import F103, F407, hil_json


def run_with(fault, *more, board=F103):
    return hil_json("run", "--probe", f"virtual:{board}?fault={fault}", "--input", "int8", *more)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("fault", "link"),
    [("uart-noise", "uart"), ("swd-glitch", "memory"), ("reset", "memory"), ("reset", "uart")],
)
def test_passing_trouble_is_survived_and_counted(fault, link):
    done, result = run_with(fault, "--link", link, "--model", "b")
    assert done.returncode == 0, done.stdout
    assert sum(run["traffic"]["retries"] for run in result["runs"]) > 0
    assert re.search(r"\d retr(y|ies)", done.stdout)


@pytest.mark.sweep
@pytest.mark.parametrize(("board", "megahertz"), [(F103, 64), (F407, 168)])
def test_without_an_external_clock_the_internal_one_serves(board, megahertz):
    done, result = run_with("no-hse", "--windows", 5, board=board)
    assert done.returncode == 0, done.stdout
    assert {run["clock_hz"] for run in result["runs"]} == {megahertz * 1_000_000}
    assert "internal" in done.stdout


def test_a_dead_counter_costs_the_cycles_but_not_the_verdict():
    done, result = run_with("dwt-dead", "--windows", 5)
    assert done.returncode == 0, done.stdout
    assert {run["cycles"] for run in result["runs"]} == {None}
    assert "Warning: The cycle counter" in done.stdout


@pytest.mark.sweep
@pytest.mark.parametrize("link", ["memory", "uart"])
def test_an_unplugged_board_keeps_the_windows_done(link):
    done, result = run_with("unplug", "--link", link)
    first = result["runs"][0]
    assert (done.returncode, result["verdict"], first["diagnosis"]) == (3, "error", None)
    assert 0 < first["exact"] == first["done"] < 540
    assert first["outputs"] == builtin_suite().models[0].outputs[: first["done"]].tolist()


@pytest.mark.slow
def test_a_mismatch_outranks_a_broken_rig(tmp_path):
    suite = builtin_suite()
    outputs = suite.models[0].outputs.copy()
    outputs[3, 0] ^= 1
    model = replace(suite.models[0], outputs=outputs, float_windows=None)
    save_suite(replace(suite, models=(model,)), tmp_path / "suite")
    done, result = run_with("unplug", tmp_path / "suite")
    assert done.returncode == 1
    assert [run["verdict"] for run in result["runs"]] == ["fail", "error"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("fault", "words"),
    [("flash-stuck", "0x0800"), ("read-protected", "protect"), ("wrong-chip", "STM32F103RB")],
)
def test_a_board_that_cannot_be_flashed_is_a_broken_rig(fault, words):
    done, result = run_with(fault)
    assert (done.returncode, result["verdict"]) == (3, "error")
    assert all(words in run["error"] and not run["outputs"] for run in result["runs"])
    assert words in done.stdout
