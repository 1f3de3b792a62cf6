import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from hil.errors import InputError
from hil.model.codegen import KernelTarget, generate_model
from hil.model.flatbuffer import MAX_MODEL_BYTES
from hil.model.quantize import InputQuantizer
from hil.model.reader import core_tflite, read_graph
from hil.suite.interpreters import run_interpreter
from tests.model import wide_cases
from tests.model.cases import CASES, build
from tests.support.models import (
    Net,
    conv_model,
    dense_model,
    edged_model,
    float_model,
    pack,
    random_windows,
    unpack,
)


def refusal(tflite):
    with pytest.raises(InputError) as caught:
        read_graph(tflite, "m.tflite")
    assert "m.tflite" in caught.value.cause
    return str(caught.value)


def code_of(tflite):
    graph = read_graph(tflite, "m.tflite")
    code = generate_model(
        graph, InputQuantizer.for_graph(graph), "model", KernelTarget(frozenset(), dsp=True)
    )
    return code.generated["model.c"]


def run_as_it_is(tflite, window):
    interpreter = Interpreter(model_content=tflite, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], window)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_a_graph_has_its_sizes_and_survives_pickling():
    graph = pickle.loads(pickle.dumps(read_graph(conv_model(), "m")))
    assert [op.macs for op in graph.operators] == [35 * 3 * 18, 35 * 3 * 9, 0, 0, 18 * 4, 0]
    assert (graph.input_size, graph.output_size, graph.notes) == (70, 4, ())
    assert graph.operators[1].source is graph.operators[0].output


def test_reading_loads_no_interpreter():
    script = "import sys, hil.model.reader, hil.model.codegen; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=120
    ).stdout.split()
    theirs = {name for name in loaded if name.startswith(("ai_edge_litert.", "tensorflow", "tflite_micro"))}
    assert theirs == {"ai_edge_litert.schema_py_generated"}


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_edges_are_stripped_and_the_core_computes_the_same(dtype):
    tflite, window = edged_model(dtype), random_windows(6, 1)
    graph = read_graph(tflite, "m")
    assert [(op.index, op.name) for op in graph.operators] == [(1, "FULLY_CONNECTED")]
    assert [dtype in note for note in graph.notes] == [True, True]
    inner = run_interpreter(tflite, window, "litert").astype(int)
    if dtype == "uint8":
        assert np.array_equal(run_as_it_is(tflite, window.view(np.uint8) ^ 0x80), inner + 128)
    else:
        real = run_as_it_is(tflite, InputQuantizer.for_graph(graph).dequantize(window))
        assert real == pytest.approx((inner - graph.outputs[0].zero_point) * graph.outputs[0].scale)


def open_batch_model():
    """Reshape((-1, 3)) as the converter writes it: the stored shape has 1 for each open size."""
    net = Net()
    x = net.input(1, 12)
    net.main.tensors[x.index].shapeSignature = [-1, 12]
    shape = net.op("SHAPE", [x], net.tensor([2], dtype="int32"), "Shape", outType=schema.TensorType.INT32)
    bounds = [net.integers([n]) for n in (0, 1, 1)]
    batch = net.op(
        "STRIDED_SLICE", [shape, *bounds], net.tensor([], dtype="int32"), "StridedSlice", shrinkAxisMask=1
    )
    sizes = net.op(
        "PACK",
        [batch, net.integers(-1), net.integers(3)],
        net.tensor([3], dtype="int32"),
        "Pack",
        valuesCount=3,
    )
    return net.finish(net.softmax(net.op("RESHAPE", [x, sizes], net.like(x, (1, 1, 3)))))


def test_shape_arithmetic_is_folded_and_shapes_are_worked_out():
    tflite, window = open_batch_model(), random_windows(12, 1)
    graph = read_graph(tflite, "m")
    assert [(op.index, op.name) for op in graph.operators] == [(3, "RESHAPE"), (4, "SOFTMAX")]
    assert graph.outputs[0].shape == (1, 4, 3)
    assert "SHAPE (operator 0), STRIDED_SLICE (operator 1), PACK (operator 2)" in graph.notes[0]
    assert np.array_equal(run_as_it_is(core_tflite(tflite), window), run_as_it_is(tflite, window))


def test_an_older_converters_bias_dimension_is_mended_for_the_interpreter():
    model, windows = unpack(conv_model()), random_windows(70)
    model.subgraphs[0].tensors[model.subgraphs[0].operators[1].inputs[2]].quantization.quantizedDimension = 3
    assert np.array_equal(
        run_interpreter(pack(model), windows, "litert"), run_interpreter(conv_model(), windows, "litert")
    )


def test_weights_may_follow_the_flatbuffer():
    model = unpack(dense_model())
    buffer = model.buffers[1]
    weights, buffer.offset, buffer.size, buffer.data = bytes(buffer.data), 4096, len(buffer.data), None
    tflite = pack(model).ljust(4096, b"\0") + weights
    assert code_of(tflite) == code_of(dense_model())
    assert "truncated" in refusal(tflite[:-1])


def retyped(dtype):
    model = unpack(dense_model())
    for tensor in model.subgraphs[0].tensors:
        if tensor.type == schema.TensorType.INT8 and (dtype == "UINT8" or not tensor.buffer):
            tensor.type = getattr(schema.TensorType, dtype)
    return pack(model)


def float_island():
    net = Net()
    x = net.input(1, 4)
    real = net.op("DEQUANTIZE", [x], net.tensor(x.shape, dtype="float32"))
    return net.finish(
        net.op("QUANTIZE", [net.op("TANH", [real], net.tensor(x.shape, dtype="float32"))], net.like(x))
    )


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (float_model, "is a float model"),
        (lambda: float_model("float16"), "float16 weights"),
        (lambda: float_model("int8"), "hybrid"),
        (lambda: retyped("UINT8"), "all-uint8"),
        (float_island, "TANH (at 1) in float"),
    ],
)
def test_other_types_are_refused_with_the_settings_that_cure_them(make, words):
    message = refusal(make())
    assert words in message
    assert "representative_dataset" in message
    assert "TFLITE_BUILTINS_INT8" in message


def test_every_unsupported_operator_is_listed():
    net = Net()
    x = net.input(1, 4)
    for name in ("COS", "RELU", "SIN", "COS", "CUSTOM"):
        x = net.unary(name, x)
    net.model.operatorCodes[-1].customCode = "Fancy\x1b[2J"
    assert "COS (at 0, 3), SIN (at 2), custom operator Fancy?[2J (at 4)." in refusal(net.finish(x))


def test_every_unsupported_form_is_listed():
    net = Net()
    x = net.dense(net.dense(net.input(1, 4), 4, "TANH"), 4)
    net.main.tensors[net.main.operators[1].inputs[1]].quantization.zeroPoint = [1] * 4
    message = refusal(net.finish(net.concatenate([x, net.input(1, 4)], 1)))
    assert "operator 0 (FULLY_CONNECTED): its activation is not a ReLU" in message
    assert "operator 1 (FULLY_CONNECTED): its weights are not symmetric" in message
    assert "operator 2 (CONCATENATION): its inputs and output do not share one scale" in message


def test_an_open_length_is_refused():
    net = Net()
    x = net.input(1, 1, 3)
    net.main.tensors[x.index].shapeSignature = [-1, -1, 3]
    assert "other than the batch" in refusal(net.finish(net.softmax(x)))


def test_sizes_past_the_limits_are_refused():
    net = Net()
    assert "limit" in refusal(net.finish(net.unary("RELU", net.input(2**15, 2**15))))
    assert "limit" in refusal(dense_model().ljust(MAX_MODEL_BYTES + 1, b"\0"))


def test_a_newer_schema_is_refused():
    model = unpack(dense_model())
    model.version = 4
    assert "schema version 4" in refusal(pack(model))


@pytest.mark.parametrize(
    "data", [b"", b"TFL3", b"PK\x03\x04" + bytes(99), b"\x89HDF\r\n\x1a\n", b"1,2,3\n" * 9]
)
def test_foreign_files_are_refused(data):
    assert "not a .tflite" in refusal(data)


def test_every_truncation_is_refused():
    tflite = dense_model((3, 2))
    for length in range(8, len(tflite.rstrip(b"\0"))):
        assert "truncated" in refusal(tflite[:length])


def test_names_never_reach_the_code_or_the_terminal():
    model = unpack(conv_model())
    for tensor in model.subgraphs[0].tensors:
        tensor.name = b'*/ "\n#error \x1b]0;\x07\xc2\x9b\xff'
    assert code_of(pack(model)) == code_of(conv_model())
    assert all(tensor.name.isprintable() for tensor in read_graph(pack(model), "m").tensors)


def corrupt_bytes(tflite, rng):
    data = bytearray(tflite)
    for at in rng.integers(0, len(data) - 4, rng.integers(1, 4)):
        data[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256), data[at] ^ 1 << rng.integers(8)])
    return bytes(data)


def corrupt_field(tflite, rng):
    """A sound flatbuffer with one number changed, which gets further than a changed offset does."""
    model = unpack(tflite)
    main = model.subgraphs[0]
    tables = [main, *main.tensors, *main.operators, *model.operatorCodes]
    tables += [t.quantization for t in main.tensors] + [op.builtinOptions for op in main.operators] * 3
    fields = [
        (t, k, v) for t in tables if t for k, v in vars(t).items() if isinstance(v, int | float | np.ndarray)
    ]
    fields += [
        (b, "data", b.data.view(np.int32)) for b in model.buffers[1:] if len(b.data) in range(4, 33, 4)
    ] * 3
    table, key, value = fields[rng.integers(len(fields))]
    number = [0, 1, 2, 3, 7, 100, -1, -9, 2**16, 2**31 - 1][rng.integers(10)]
    if isinstance(value, np.ndarray) and len(value):
        value = value.copy()
        value[rng.integers(len(value))] = (
            rng.choice([0, -1, 1e-38, 1e-9, 1e9, 3e38, np.nan]) if key == "scale" else number
        )
        setattr(
            table, key, value.view(np.uint8) if key == "data" else value[: len(value) - rng.choice([0, 0, 1])]
        )
    elif not isinstance(value, np.ndarray):
        setattr(table, key, number)
    try:
        return pack(model)
    except TypeError:  # the field is too narrow for the number
        return tflite


@pytest.mark.sweep
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("corrupt", [corrupt_bytes, corrupt_field])
def test_a_corrupted_model_is_refused_or_usable(corrupt):
    rng, outcomes = np.random.default_rng(0), set()
    others = [wide_cases.build(name, 0, "int8") for name in wide_cases.STATE_CASES]
    others += [wide_cases.build(name, 0) for name in ("int32_biases", "int16_in_and_int32_out")]
    for tflite in (edged_model(), open_batch_model(), *(build(name, 0) for name in CASES), *others):
        for _ in range(8):
            damaged = corrupt(tflite, rng)
            try:
                read_graph(damaged, "m.tflite")
            except InputError:
                outcomes.add("refused")
            else:
                assert "hil_model_t model" in code_of(damaged)
                assert core_tflite(damaged)[4:8] == b"TFL3"
                outcomes.add("usable")
    assert outcomes == {"refused", "usable"}


def test_a_huge_length_anywhere_allocates_little():
    tflite, refused = dense_model((3, 2)), 0
    tracemalloc.start()
    try:
        for at in range(8, len(tflite), 4):
            try:
                read_graph(tflite[:at] + (2**30).to_bytes(4, "little") + tflite[at + 4 :], "m")
            except InputError:
                refused += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused
    assert peak < 2**22
