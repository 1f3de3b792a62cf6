import subprocess
import sys

import numpy as np
import pytest

from hil.errors import InputError
from hil.suite.opening import builtin_suite, open_suite
from hil.suite.store import save_suite
from tests.support.suites import assert_same_models, recorded_suite, write

B = builtin_suite().models[1]


def test_the_default_is_the_built_in_suite():
    suite = open_suite(None)
    assert (suite.firmware, str(suite.reference)) == ("infer119", "tensorflow 2.21.0")
    shapes = [(model.name, model.count, model.input_size, model.forms) for model in suite.models]
    assert shapes == [("a", 540, 4, ("int8", "float")), ("b", 540, 64, ("int8", "float"))]


def test_stored_outputs_load_no_interpreter():
    code = "import sys; from hil.suite.opening import open_suite; open_suite(None); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"tensorflow", "tflite_micro", "ai_edge_litert.interpreter"} & set(modules.split())


def test_one_model_and_its_first_windows():
    (model,) = open_suite("infer119", model="B", windows=3).models
    assert np.array_equal(model.outputs, B.outputs[:3])
    assert open_suite(None, windows=541).notes == (
        "There are only 540 windows, fewer than --windows asks for.",
    )


def test_new_windows_for_a_suite_are_normalized_and_recorded(tmp_path):
    suite = open_suite(None, model="b", inputs=write(tmp_path / "x.csv", B.float_windows[100:110]))
    assert (suite.firmware, suite.reference.interpreter, suite.models[0].labels) == (
        "infer119",
        "litert",
        None,
    )
    assert np.array_equal(suite.models[0].outputs, B.outputs[100:110])


def test_expected_outputs_are_kept_even_if_wrong(tmp_path):
    files = {
        "inputs": write(tmp_path / "x.npy", B.int8_windows[:4]),
        "expected": write(tmp_path / "y.npy", ~B.outputs[:4]),
        "labels": write(tmp_path / "l.csv", "2\n1\n0\n0\n"),
    }
    what = str(write(tmp_path / "b.tflite", B.tflite))
    suite = open_suite(what, windows=2, **files)
    (model,) = suite.models
    assert (str(suite.reference), model.forms, model.labels.tolist()) == ("stored outputs", ("int8",), [2, 1])
    assert np.array_equal(model.outputs, ~B.outputs[:2])
    assert str(open_suite(what, reference="tflm", **files).reference) == "stored outputs of tflm"


@pytest.mark.needs("tflm")
def test_another_reference_records_a_suite_again():
    suite = open_suite(None, model="b", reference="tflm")
    assert suite.reference.interpreter == "tflm"
    assert (suite.models[0].outputs != B.outputs).any(axis=1).sum() == 3


def test_a_folder_or_its_manifest(tmp_path):
    suite = recorded_suite()
    save_suite(suite, tmp_path / "s")
    assert_same_models(open_suite(str(tmp_path / "s")), suite)
    assert_same_models(open_suite(str(tmp_path / "s" / "suite.json")), suite)


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ("absent", {}, "absent does not exist"),
        (".", {}, "is not a suite"),
        (None, {"model": "c"}, "Its models are: a, b"),
        (None, {"labels": "x.npy"}, "Choose it with --model"),
        (None, {"reference": "onnx"}, "no reference interpreter"),
        (None, {"model": "b", "inputs": "x.npy", "forms": ["float"]}, "cannot be sent as float"),
        ("b.tflite", {"expected": "x.npy"}, "Pass them with --inputs"),
    ],
)
def test_refusals(tmp_path, monkeypatch, what, options, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "b.tflite", B.tflite)
    path = write(tmp_path / "x.npy", B.int8_windows)
    with pytest.raises(InputError, match=message):
        open_suite(what, **{name: path if value == "x.npy" else value for name, value in options.items()})
