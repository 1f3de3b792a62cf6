"""Variables, SVDF and the LSTM: in the graph, in generated code, and in the choice of an interpreter."""

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.fit import footprint
from hil.model.reader import read_graph
from hil.suite.interpreters import run_interpreter
from hil.suite.opening import open_suite
from hil.suite.recording import choose_recorder
from tests.model.boards import assert_exact, recorded
from tests.model.wide_cases import STATE_CASES, build, handle, variable
from tests.support.models import Net, pack, unpack
from tests.support.running import F103, F407
from tests.support.suites import write

TFLM = pytest.mark.needs("tflm")


def graph_of(name, dtype="int8"):
    return read_graph(build(name, 0, dtype), name)


@pytest.mark.sweep
@TFLM
@pytest.mark.parametrize(
    ("board", "seeds", "toolchain"), [(F407, range(5), "clang"), (F103, range(5, 9), None)]
)
def test_random_stateful_models_match_tflm(board, seeds, toolchain):
    kinds = [*((name, "int8") for name in STATE_CASES), ("lstm", "int16"), ("streaming", "int16")]
    models = {f"{name}-{dtype}-{seed}": build(name, seed, dtype) for name, dtype in kinds for seed in seeds}
    assert_exact(recorded(models, "tflm", count=12), board, toolchain=toolchain)


def test_variables_and_svdf_match_litert():
    names = ("streaming", "svdf_with_int16_state")
    suite = recorded({name: build(name, 1, "int8") for name in names}, count=12)
    for model in suite.models:
        afresh = run_interpreter(model.tflite, model.int8_windows[-1:], "litert")
        assert not np.array_equal(afresh, model.outputs[-1:])
    assert_exact(suite, F407)


@TFLM
def test_the_multiplier_of_svdf_is_worked_out_in_float64():
    """Only a sum near 2^31 shows the low bits of a multiplier, so each bias is one."""
    net, (state_scale, time_scale, output_scale) = Net(), np.float32([0.0123457, 0.000076543, 13.31])
    biases = round(120.5 * output_scale / state_scale / time_scale) + np.arange(-300, 300, 10)
    zeros = np.zeros((len(biases), 1))
    operands = [
        net.input(1, 1),
        net.tensor(zeros.shape, time_scale, 0, data=zeros),
        net.tensor(zeros.shape, time_scale, 0, dtype="int16", data=zeros),
        net.tensor(biases.shape, state_scale * time_scale, 0, dtype="int32", data=biases),
        variable(net, (1, len(biases)), state_scale, 0, "int16"),
    ]
    output = net.op("SVDF", operands, net.tensor((1, len(biases)), output_scale, 0), "SVDF", rank=1)
    suite = recorded({"m": net.finish(output)}, "tflm", count=3)
    assert np.unique(suite.models[0].outputs).tolist() == [120, 121]
    assert_exact(suite, F103)


def test_state_starts_from_its_initializer_and_counts_as_ram():
    graph = graph_of("streaming")
    noise, zero = graph.state
    assert len(np.unique(noise.initial)) > 1
    assert (zero.initial == zero.zero_point).all()
    needs = footprint(graph, dsp=True)
    assert graph.state_bytes <= needs.state == needs.ram - needs.arena - needs.other_ram


def test_an_lstm_counts_the_macs_of_eight_matrices_per_step():
    op = graph_of("lstm").operators[0]
    (batches, steps, inputs), units = op.source.shape, op.output.shape[2]
    assert op.macs == batches * steps * 4 * units * (inputs + units)


def test_an_lstm_with_peepholes_is_refused():
    model = unpack(build("lstm", 0, "int8"))
    operator = model.subgraphs[0].operators[0]
    operator.inputs = [*operator.inputs[:9], operator.inputs[12], *operator.inputs[10:]]
    with pytest.raises(InputError, match="peepholes"):
        read_graph(pack(model), "m")


def test_float_state_is_refused_with_the_converters_switch():
    net = Net()
    x, place = net.input(1, 4), handle(net, "kept")
    kept = net.op(
        "QUANTIZE", [net.op("READ_VARIABLE", [place], net.tensor(x.shape, dtype="float32"))], net.like(x)
    )
    with pytest.raises(InputError, match="_experimental_variable_quantization"):
        read_graph(net.finish(net.binary("ADD", x, kept)), "m")


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("lstm", "int8"),
        ("svdf_with_int8_state", "int8"),
        ("int16_in_and_int32_out", "int16"),
    ],
)
def test_an_interpreter_that_is_wrong_for_a_kind_is_refused_and_passed_over(name, dtype):
    graph = graph_of(name, dtype)
    assert choose_recorder(None, graph) == "tflm"
    for wrong in ("litert", "tensorflow"):
        with pytest.raises(InputError, match=rf"(?s)^{wrong} .*Use --reference tflm"):
            choose_recorder(wrong, graph)


@TFLM
def test_the_default_reference_says_why_it_is_tflm(tmp_path):
    suite = open_suite(str(write(tmp_path / "m.tflite", build("lstm", 0, "int8"))), windows=2)
    assert suite.reference.interpreter == "tflm"
    assert any("so the reference is tflm" in note for note in suite.notes)
