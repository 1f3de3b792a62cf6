"""The Python API and the pytest plug-in."""

import inspect

import numpy as np
import pytest

import hil
from tests.golden.lab import SAMPLES

SUITE = SAMPLES / "suite"
OUTPUTS = [[10, -5, 10], [3, 20, 26], [-5, 23, 15]]
BOARD = "nucleo-f103rb"

# The keywords with their defaults. That of `dense` may change, since every kernel gives the same outputs.
SHARED = {"probe": None, "port": None, "virtual": False, "hardware": False, "rounding": "match"}
SHARED |= {"toolchain": None, "cmsis_nn": None, "dsp": True, "clock_mhz": None, "replacements": ()}
SHARED |= {"what": None, "optimize": "2"}
RUN = SHARED | {"boards": (), "model": None, "windows": None, "links": (), "forms": ()}
RUN |= {"inputs": None, "expected": None, "labels": None, "reference": None}
OPEN_BOARD = SHARED | {"board": None, "link": "memory", "wait_s": 0}

USERS_TEST = f"""
import pytest

@pytest.mark.hil("suite", clock_mhz=24)
def test_stored_windows(hil_board, pytestconfig):
    assert (hil_board.name, hil_board.virtual) == ("{BOARD}", True)
    assert hil_board.infer(hil_board.stored()[0]).outputs.tolist() == {OUTPUTS}
    assert pytestconfig.getoption("--hil-probe") is None
    assert pytestconfig.getoption("--hil-port") is None
    assert pytestconfig.getoption("--hil-hardware") is False
"""


def test_the_names_are_exported():
    errors = {"FirmwareError", "HilError", "InputError", "RigError"}
    for name in errors | {"FlashedBoard", "Inference", "Result", "Run", "open_board", "run"}:
        assert name in hil.__all__
        assert callable(getattr(hil, name))
    assert all(issubclass(getattr(hil, name), hil.HilError) for name in errors)


@pytest.mark.parametrize(("function", "defaults"), [("run", RUN), ("open_board", OPEN_BOARD)])
def test_the_keywords_keep_their_defaults(function, defaults):
    signature = inspect.signature(getattr(hil, function))
    signature.bind()
    signature.bind(**defaults, dense="smlad")
    # Keywords that are gathered by ** have no default to read. The tests below pass every one.
    shown = {name: each.default for name, each in signature.parameters.items() if name in defaults}
    assert shown == {name: defaults[name] for name in shown}


def test_a_result_has_its_documented_attributes():
    chosen = {"what": SUITE, "boards": [BOARD], "virtual": True, "links": ["memory"], "forms": ["float"]}
    result = hil.run(**RUN | chosen | {"windows": 2, "dense": "cmsis-nn"})
    (run,) = result.runs
    assert (type(result), type(run)) == (hil.Result, hil.Run)
    assert (result.verdict, run.verdict) == ("pass", "pass")
    assert all(isinstance(text, str) for text in (*result.notes, *result.warnings))
    assert (run.link, run.input, run.model, run.windows, run.exact) == ("memory", "float", "tiny", 2, 2)
    assert (run.outputs.dtype, run.outputs.tolist()) == (np.int8, OUTPUTS[:2])
    assert (list(run.wrong_windows), run.diagnosis, run.rig_error) == ([], None, None)
    assert run.cycles.source == "modelled"
    assert 0 < run.cycles.min <= run.cycles.median <= run.cycles.max


def test_a_flashed_board_has_its_documented_attributes():
    chosen = {"what": SUITE, "board": BOARD, "virtual": True, "dense": "cmsis-nn"}
    with hil.open_board(**OPEN_BOARD | chosen) as board:
        windows, outputs = board.stored(model="tiny")
        answer = board.infer(windows=windows, model="tiny")
        one = board.infer(np.load(SUITE / "tiny.int8.npy")[1], "tiny")
    assert (type(board), type(answer)) == (hil.FlashedBoard, hil.Inference)
    assert (board.name, board.virtual, board.models) == (BOARD, True, ("tiny",))
    assert np.array_equal(windows, np.load(SUITE / "tiny.float.npy"))
    assert outputs.tolist() == answer.outputs.tolist() == OUTPUTS
    assert one.outputs.tolist() == [OUTPUTS[1]]
    assert (answer.classes.tolist(), answer.cycles.shape, answer.cycles_source) == (
        [0, 2, 1],
        (3,),
        "modelled",
    )


def test_an_error_has_a_cause_and_a_cure():
    with pytest.raises(hil.InputError) as caught:
        hil.run(SUITE, virtual=True, rounding="sideways")
    assert "sideways" in caught.value.cause
    assert isinstance(caught.value.cure, str)


def test_the_plug_in_keeps_its_fixture_marker_and_options(lab):
    (lab.folder / "test_users.py").write_text(USERS_TEST)
    words = f"-m pytest test_users.py --strict-markers --hil-virtual --hil-board {BOARD}"
    assert "1 passed" in lab.python(*words.split())
