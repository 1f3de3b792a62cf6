import subprocess
import sys

import numpy as np
import pytest

import hil
from hil.suite.interpreters import run_interpreter
from tests.support.models import dense_model, random_windows
from tests.support.running import F103, F407


def test_run_returns_the_result():
    result = hil.run(boards=F103, virtual=True, model="a", windows=7, links=["uart"])
    assert result.verdict == "pass"
    assert [(run.input, run.exact, run.cycles.source) for run in result.runs] == [
        ("int8", 7, "modelled"),
        ("float", 7, "modelled"),
    ]


def test_a_flashed_board_takes_ones_own_windows(tmp_path):
    (tmp_path / "mine.tflite").write_bytes(dense_model())
    windows = random_windows(8, seed=5)
    with hil.open_board(
        tmp_path / "mine.tflite", board=F407, virtual=True, link="uart", dense="smlad"
    ) as board:
        answer = board.infer(windows)
        assert np.array_equal(answer.outputs, run_interpreter(dense_model(), windows, "litert"))
        assert np.array_equal(board.infer(windows[3]).outputs, answer.outputs[3:4])
        assert (answer.cycles_source, len(answer.cycles)) == ("modelled", 20)
        floats, outputs = board.stored()
        assert np.array_equal(board.infer(floats.astype(np.float64)).outputs, outputs)
        for wrong, words in ((windows.astype(int), "int8 array"), (windows.T, "8 values")):
            with pytest.raises(hil.InputError, match=words):
                board.infer(wrong)


def test_a_misspelt_choice_is_refused():
    with pytest.raises(hil.InputError, match="memory, uart"):
        hil.run(virtual=True, links=["serial"])


def users_pytest(folder, test, *options):
    (folder / "test_mine.py").write_text(test)
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-v", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280)


@pytest.mark.slow
def test_the_fixture_runs_a_test_on_each_board(tmp_path):
    (tmp_path / "mine.tflite").write_bytes(dense_model())
    test = """import pytest
@pytest.mark.hil("mine.tflite", clock_mhz=24)
def test_it(hil_board):
    windows, outputs = hil_board.stored()
    assert (hil_board.infer(windows[:5]).outputs == outputs[:5]).all()
"""
    done = users_pytest(tmp_path, test, "--hil-virtual", "--hil-board", F103, "--hil-board", F407)
    assert done.returncode == 0, done.stdout
    assert "2 passed" in done.stdout
    assert f"virtual boards, whose cycles are modelled: {F103}, {F407}" in done.stdout


def test_the_plug_in_loads_nothing_where_it_is_not_used(tmp_path):
    test = """import sys
def test_it():
    assert {name for name in sys.modules if name.startswith(("hil", "pyocd", "numpy"))} == {
        "hil", "hil.errors", "hil.pytest_plugin"}
"""
    done = users_pytest(tmp_path, test)
    assert done.returncode == 0, done.stdout
    assert "virtual" not in done.stdout
