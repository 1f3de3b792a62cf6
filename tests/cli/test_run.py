import itertools
import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from junitparser import Error, Failure, JUnitXml

from hil.suite.opening import builtin_suite
from hil.suite.store import save_suite
from hil.target.board import known_boards
from tests.support.cli import HIL, hil
from tests.support.models import dense_model
from tests.support.running import F103, F407, hil_json

QUICK = ("--virtual", "--board", F407, "--link", "memory", "--input", "int8", "--model", "b")


@pytest.fixture(scope="module")
def stored():
    return {model.name: model for model in builtin_suite().models}


def junit_results(path):
    return [case.result for suite in JUnitXml.fromfile(str(path)) for case in suite]


def test_both_models_are_exact_on_both_boards_links_and_forms(stored, tmp_path):
    done, result = hil_json("run", "--virtual", "--junit", tmp_path / "junit.xml")
    assert (done.returncode, result["format"], result["verdict"]) == (0, 1, "pass"), done.stdout
    runs = {(run["board"], run["link"], run["input"], run["model"]): run for run in result["runs"]}
    assert set(runs) == set(itertools.product((F407, F103), ("memory", "uart"), ("int8", "float"), "ab"))
    for (board, link, form, model), run in runs.items():
        assert (run["windows"], run["exact"], run["diagnosis"]) == (540, 540, None)
        assert run["outputs"] == stored[model].outputs.tolist()
        assert run["clock_hz"] == {F407: 168_000_000, F103: 72_000_000}[board]
        assert run["cycles"]["source"] == "modelled"
        assert 0 < run["cycles"]["min"] <= run["cycles"]["median"] <= run["cycles"]["max"]
        assert (run["quantize_cycles"] is not None) == (form == "float")
        traffic = run["traffic"]
        # A busy host can make the UART's time-outs pass, so only debug memory is sure to need no retry.
        assert traffic["retries"] == 0 or link == "uart"
        if link == "uart":
            assert traffic["payload_bytes"] >= 0.9 * traffic["wire_bytes"]
        elif model == "b":
            assert 0 < traffic["probe_round_trips"] <= 0.5 * 540
    for board, model in itertools.product((F407, F103), "ab"):
        assert runs[board, "uart", "int8", model]["cycles"] == runs[board, "memory", "int8", model]["cycles"]
    lines = done.stdout.splitlines()
    assert "virtual" in lines[0]
    assert lines[-1].startswith("PASS: 8,640 of 8,640 windows exact")
    assert "modelled" in lines[-1]
    assert "\x1b" not in done.stdout
    assert junit_results(tmp_path / "junit.xml") == [[]] * 16


@pytest.mark.sweep
@pytest.mark.parametrize("clock", [None, 24])
def test_every_f1_and_f4_board_passes_on_both_links(clock):
    boards = {name: board for name, board in known_boards().items() if board.chip.family.name in ("F1", "F4")}
    named = [word for name in boards for word in ("--board", name)]
    done, result = hil_json(
        "run", "--virtual", *named, "--windows", 3, *(["--clock", clock] if clock else [])
    )
    assert done.returncode == 0, done.stdout
    assert len(result["runs"]) == 7 * 8
    for run in result["runs"]:
        assert run["clock_hz"] == (clock or boards[run["board"]].chip.max_mhz) * 1_000_000
        assert (run["conditions"]["wait_states"] == 0) == (clock == 24)
        assert 0 < run["stack_used_bytes"] < run["conditions"]["stack_bytes"]
        assert run["traffic"]["retries"] == 0 or run["link"] == "uart"


@pytest.mark.slow
@pytest.mark.parametrize("toolchain", ["clang", pytest.param("gcc", marks=pytest.mark.needs("gcc"))])
def test_either_compiler_is_exact(toolchain):
    done, result = hil_json("run", "--virtual", "--toolchain", toolchain, "--windows", 20)
    assert done.returncode == 0, done.stdout
    assert all(toolchain in run["build"]["toolchain"].lower() for run in result["runs"])


@pytest.mark.slow
def test_double_rounding_is_off_by_one_in_a_few_windows(stored, tmp_path):
    done, result = hil_json("run", *QUICK[:-2], "--rounding", "double", "--junit", tmp_path / "junit.xml")
    assert (done.returncode, result["verdict"]) == (1, "fail")
    for run in result["runs"]:
        assert 520 < run["exact"] < 540
        errors = abs(stored[run["model"]].outputs.astype(int) - run["outputs"])
        assert errors.max() == 1
        first = run["wrong_windows"][0]
        assert (
            f"expected {stored[run['model']].outputs[first].tolist()}, got {run['outputs'][first]}"
            in done.stdout
        )
    assert done.stdout.splitlines()[-1].startswith("FAIL")
    assert [type(found) for (found,) in junit_results(tmp_path / "junit.xml")] == [Failure, Failure]


@pytest.mark.slow
def test_one_wrong_expected_byte_is_a_mismatch(stored, tmp_path):
    outputs = stored["b"].outputs.copy()
    outputs[321, 2] ^= 1
    model = replace(stored["b"], outputs=outputs, float_windows=None)
    save_suite(replace(builtin_suite(), models=(model,)), tmp_path / "suite")
    done, result = hil_json("run", tmp_path / "suite", *QUICK)
    assert (done.returncode, result["runs"][0]["wrong_windows"]) == (1, [321])


def test_a_damaged_suite_is_wrong_input_and_still_reported(tmp_path):
    save_suite(builtin_suite(), tmp_path / "suite")
    victim = max((tmp_path / "suite").rglob("*.npy"), key=lambda path: path.stat().st_size)
    victim.write_bytes(victim.read_bytes()[:-1] + b"\x7b")
    done, result = hil_json("run", tmp_path / "suite", "--virtual", "--junit", tmp_path / "junit.xml")
    assert (done.returncode, result["verdict"], result["runs"]) == (2, "error", [])
    assert victim.name in done.stderr
    assert [type(found) for (found,) in junit_results(tmp_path / "junit.xml")] == [Error]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--virtual", "--board", "nucleo-f999"), "nucleo-f103rb"),
        (("--virtual", "--hardware"), "--hardware"),
        (("--virtual", "--model", "c"), "a, b"),
        (("--virtual", "--clock", 500), "MHz"),
        (("--virtual", "--windows", 0), "--windows"),
        (("--virtual", "--cmsis-nn", "nowhere"), "nowhere"),
        (("--virtual", "--function", "f"), "--elf"),
        (("nothing.tflite", "--virtual"), "nothing.tflite"),
    ],
)
def test_a_wrong_command_line_touches_no_board(arguments, words, hil_home):
    done = hil("run", *arguments)
    assert done.returncode == 2
    assert words in done.stderr
    assert not (hil_home / "data").exists()


def test_a_missing_compiler_or_cmsis_nn_is_a_broken_rig(tmp_path):
    no_gcc = hil("run", "--virtual", "--toolchain", "gcc", env={"PATH": str(tmp_path)})
    assert (no_gcc.returncode, no_gcc.stderr.startswith("Error: No compiler")) == (3, True)
    no_index = {"HIL_HOME": str(tmp_path), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    no_tree = hil("run", "--virtual", env=no_index)
    assert (no_tree.returncode, no_tree.stderr.startswith("Error: No CMSIS-NN")) == (3, True)
    assert "--cmsis-nn" in no_tree.stderr


def test_a_report_with_nowhere_to_go_is_refused_first(tmp_path):
    (tmp_path / "file").touch()
    done = hil("run", "--virtual", "--json", tmp_path / "file" / "result.json")
    assert (done.returncode, done.stdout) == (2, "")


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *HIL[1:], "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pyocd", "ai_edge_litert", "tensorflow", "unicorn", "pydantic"}


def start_long_run(hil_home, *more):
    """Returns once its board has been flashed, with the processes that drive the board."""
    command = subprocess.Popen(
        [*HIL, "run", "--virtual", "--board", F103, *map(str, more)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job ignores SIGINT, and so would the command.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    deadline = time.monotonic() + 200
    while not any(b"hil-img1" in path.read_bytes() for path in hil_home.glob("data/virtual/**/*flash*")):
        assert time.monotonic() < deadline
        assert command.poll() is None, command.communicate()
        time.sleep(0.05)
    return command, psutil.Process(command.pid).children()


@pytest.mark.sweep
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_is_one_message_and_frees_the_probe(number, hil_home, tmp_path):
    command, children = start_long_run(hil_home, "--json", tmp_path / "result.json")
    command.send_signal(number)
    _, errors = command.communicate(timeout=60)
    assert command.returncode == 3
    assert errors.strip().splitlines()[:-1] == [
        "Interrupted: there is no verdict. Every probe has been released."
    ]
    assert json.loads((tmp_path / "result.json").read_text())["verdict"] == "error"
    assert children
    assert not any(child.is_running() for child in children)
    assert hil("run", "--virtual", "--board", F103, "--windows", 2).returncode == 0


@pytest.mark.slow
def test_a_kill_leaves_no_process_behind(hil_home):
    command, children = start_long_run(hil_home)
    command.kill()
    command.communicate(timeout=60)  # the children hold its stderr open until they end
    assert children
    assert hil("run", "--virtual", "--board", F103, "--windows", 2).returncode == 0


@pytest.mark.slow
def test_a_default_board_that_is_too_small_is_left_out_but_a_named_one_is_refused(tmp_path):
    (tmp_path / "big.tflite").write_bytes(dense_model((400, 350)))
    done, result = hil_json("run", tmp_path / "big.tflite", "--virtual", "--windows", 2, "--link", "memory")
    assert (done.returncode, {run["board"] for run in result["runs"]}) == (0, {F407})
    assert f"Too large for {F103}" in done.stdout
    named = hil("run", tmp_path / "big.tflite", "--virtual", "--windows", 2, "--board", F407, "--board", F103)
    assert named.returncode == 2
    assert "131,072" in named.stderr
    assert F407 in named.stderr
