"""A user's application through every way in: the commands, the API, the pytest fixture and the rack."""

import json
import shutil

import numpy as np
import pytest

import hil as api
from hil.errors import FirmwareError
from hil.suite.interpreters import run_interpreter
from hil.suite.store import save_suite
from tests.support.application import build_application, relu_model, relu_suite
from tests.support.cli import hil
from tests.support.models import Net, conv_model
from tests.support.running import F407, hil_json
from tests.support.suites import recorded_suite

pytestmark = pytest.mark.slow

ON_F407 = ("--virtual", "--board", F407)
BRACES = str.maketrans("[]", "{}")
OVER_GLOBALS = ("--run-to", "idle", "--write", "g_in", "--read", "g_out")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    build_application(folder, F407, "-DF4")
    (folder / "relu.tflite").write_bytes(relu_model())
    save_suite(relu_suite(), folder / "suite")
    return folder


def test_a_profile_lists_functions_by_their_plain_names(project):
    call = ("--function", "app::predict", "--run-to", "idle")
    done, result = hil_json("profile", "suite", *ON_F407, "--elf", "app.elf", *call, cwd=project)
    assert (done.returncode, "168 MHz" in done.stdout, "\napp::predict " in done.stdout) == (0, True, True)
    (run,) = result["runs"]
    assert sum(row["cycles"] for row in run["layers"]) == run["cycles"]["median"]


def test_a_reproducer_keeps_the_image_and_how_to_call_it(project, tmp_path):
    call = ("--elf", project / "app.elf", "--function", "does_nothing", *OVER_GLOBALS, "--start-timeout", 1)
    done, first = hil_json("run", project / "suite", *ON_F407, *call, "--reproducer", tmp_path / "saved")
    size = first["runs"][0]["difference"]
    errors = np.abs(relu_suite().models[0].outputs.astype(int) - first["runs"][0]["outputs"])
    assert size == pytest.approx(
        {"max": errors.max(), "mean": errors.mean(), "rms": (errors**2).mean() ** 0.5}
    )
    assert f"in steps: max {errors.max()}," in done.stdout
    shutil.move(tmp_path / "saved", tmp_path / "moved")
    done, again = hil_json("run", tmp_path / "moved")
    assert (done.returncode, again["runs"][0]["diagnosis"]["cause"]) == (1, "memory")
    assert "--run-to idle" in done.stdout


def test_the_api_returns_levels_and_refuses_what_is_on_none(project):
    options = {"board": F407, "virtual": True, "elf": "app.elf", "run_to": "idle", "folder": project}
    with api.open_board("suite", function="of_float", **options) as board:
        windows, outputs = board.stored()
        assert np.array_equal(board.infer(windows).outputs, outputs)
    with api.open_board("suite", function="off_level", **options) as board, pytest.raises(FirmwareError):
        board.infer(windows)


def test_the_api_says_that_the_application_may_run_another_copy(project):
    options = {"board": F407, "virtual": True, "elf": "app.elf", "run_to": "idle", "folder": project}
    with api.open_board("suite", function="also_inlined", **options) as board:
        assert "neither tested nor timed" in " ".join(board.notes)


def test_a_rack_gates_the_cycles_and_names_the_function(project, tmp_path):
    (project / "rack.toml").write_text(f"""
        [[slot]]
        name = "bench"
        board = "{F407}"
        probe = "virtual:{F407}"

        [[job]]
        suite = "suite"
        elf = "app.elf"
        function = "slow"
        run_to = "idle"
        gates = {{ cycles.budget = 1000, flash.budget = 100_000, ram.budget = 10_000 }}
    """)
    done = hil(
        "rack", "run", project / "rack.toml", "--json", tmp_path / "night.json", "--html", tmp_path / "a.html"
    )
    assert (done.returncode, "function spin" in " ".join(done.stdout.split())) == (1, True), (
        done.stdout + done.stderr
    )
    assert [run["exact"] for run in json.loads((tmp_path / "night.json").read_text())["runs"]] == [8]


def answering(folder, model, engine):
    """An image whose function `answer` knows each window, and gives that interpreter's outputs for it."""
    tables = {
        "known": model.int8_windows,
        "answers": run_interpreter(model.tflite, model.int8_windows, engine),
    }
    lines = [
        f"static const signed char {name}[][{rows.shape[1]}] = {str(rows.tolist()).translate(BRACES)};"
        for name, rows in tables.items()
    ]
    lines.append(f"""__attribute__((used)) static void answer(const signed char *in, signed char *out) {{
        for (int row = 0; row < {model.count}; row++) {{
            int same = 0;
            while (same < {model.input_size} && in[same] == known[row][same]) same++;
            if (same < {model.input_size}) continue;
            for (int i = 0; i < {model.output_size}; i++) out[i] = answers[row][i];
        }}
    }}""")
    (folder / "answers.h").write_text("\n".join(lines))
    return build_application(folder, F407, "-DF4", '-DEXTRA_CODE="answers.h"', f"-I{folder}")


def test_firmware_that_follows_xnnpack_is_told_so_and_then_passes(tmp_path):
    suite = recorded_suite(conv_model(), count=24)
    save_suite(suite, tmp_path / "suite")
    call = (
        "--elf",
        answering(tmp_path, suite.models[0], "xnnpack"),
        "--function",
        "answer",
        "--run-to",
        "idle",
    )
    _, result = hil_json("run", tmp_path / "suite", *ON_F407, *call, "--start-timeout", 1)
    diagnosis = result["runs"][0]["diagnosis"]
    assert (diagnosis["cause"], "pass --reference xnnpack" in diagnosis["text"]) == (
        "reference-kernels",
        True,
    )
    assert hil("run", tmp_path / "suite", *ON_F407, *call, "--reference", "xnnpack").returncode == 0


def test_a_model_with_an_operator_that_hil_lacks(project, tmp_path):
    net = Net()
    x = net.input(1, 6, scale=0.03, zero_point=-5)
    x = net.op("GATHER_ND", [x, net.integers([[[0, at] for at in range(6)]])], net.like(x), "GatherNd")
    (tmp_path / "gather.tflite").write_bytes(net.finish(net.op("RELU", [x], net.like(x))))
    run = ("run", tmp_path / "gather.tflite", *ON_F407, "--windows", 8, "--elf", project / "app.elf")
    assert hil(*run, "--function", "classify", "--run-to", "classify").returncode == 0
    assert hil(*run, "--function", "too_wide", "--run-to", "idle", "--start-timeout", 1).returncode == 1
