import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from hil.errors import InputError
from hil.model.reader import read_graph
from hil.suite.opening import open_suite
from hil.suite.readers.expected import read_expected
from tests.support.models import Net, dense_model, edged_model, pack, unpack
from tests.support.suites import write

OUTPUTS = np.int8([[1, -2, 3], [-128, 127, 0]])
GRAPH = read_graph(dense_model(), "m")
REAL = (OUTPUTS.astype(np.float32) - GRAPH.outputs[0].zero_point) * GRAPH.outputs[0].scale


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.npy", OUTPUTS[:, None]),
        ("y.npy", OUTPUTS.astype(float)),
        ("y.npy", REAL),
        ("y.npz", {"x": np.zeros((2, 8)), "labels": np.zeros(2), "y": OUTPUTS}),
        ("y.bin", OUTPUTS),
        ("y.bin", REAL),
        ("y.csv", OUTPUTS),
        ("y.csv", REAL),
        ("y.csv", "0,1,2\n1,-2,3\n-128,127,0\n"),
    ],
)
def test_every_form_gives_the_int8_outputs(tmp_path, name, content):
    outputs, _ = read_expected(write(tmp_path / name, content), (1, 3), 2, GRAPH)
    np.testing.assert_array_equal(outputs, OUTPUTS, strict=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("y.csv", "1,2,3\n4,128,6\n", "row 2, column 2: 128 is not an int8"),
        ("y.npy", REAL + GRAPH.outputs[0].scale / 3, "not of the float one"),
        ("y.npy", OUTPUTS[:1], "outputs for 1 windows, but there are 2"),
        ("y.npy", OUTPUTS.T, "has shape 3x2"),
        ("y.bin", b"12345", "take 6 as int8 or 24 as float32"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_expected(write(tmp_path / name, content), (1, 3), 2, GRAPH)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("ending", ["npy", "csv", "bin"])
def test_what_the_whole_model_gave_is_what_its_core_gives(tmp_path, dtype, ending):
    tflite = edged_model(dtype)
    interpreter = Interpreter(model_content=tflite, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    windows = (
        np.random.default_rng(0)
        .uniform(*{"float32": (-5, 5), "uint8": (0, 255)}[dtype], (9, 6))
        .astype(dtype)
    )
    theirs = []
    for window in windows:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], window[None])
        interpreter.invoke()
        theirs.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])

    what, inputs = str(write(tmp_path / "m.tflite", tflite)), write(tmp_path / "x.npy", windows)
    stored = open_suite(what, inputs=inputs, expected=write(tmp_path / f"y.{ending}", np.array(theirs)))
    assert np.array_equal(stored.models[0].outputs, open_suite(what, inputs=inputs).models[0].outputs)


def test_an_array_for_each_output_goes_by_its_name_in_the_signature(tmp_path):
    net = Net()
    x = net.input(1, 4)
    box, age = net.dense(x, 2), net.dense(x, 1)
    model = unpack(net.finish(box, age))
    names = [schema.TensorMapT("age", age.index), schema.TensorMapT("box", box.index)]
    model.signatureDefs = [schema.SignatureDefT(outputs=names)]
    path = write(tmp_path / "y.npz", {"age": OUTPUTS[:, 2], "box": OUTPUTS[:, :2]})
    outputs, _ = read_expected(path, (3,), 2, read_graph(pack(model), "m"))
    np.testing.assert_array_equal(outputs, OUTPUTS, strict=True)
