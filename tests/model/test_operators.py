"""Generated code on the M3 and the M4, against the interpreters."""

from dataclasses import replace

import numpy as np
import pytest

from hil.model.codegen import KernelTarget
from hil.model.codegen.schedule import schedule_graph
from hil.model.operators import UNITS
from hil.model.reader import read_graph
from hil.suite.interpreters import run_interpreter
from hil.suite.opening import open_suite
from tests.model.boards import assert_exact, recorded, run
from tests.model.cases import CASES, DESKTOP_ONLY, build, windows_for
from tests.model.wide_cases import STATE_CASES
from tests.model.wide_cases import build as build_wide
from tests.support.models import Net
from tests.support.running import F103, F407

TFLM = pytest.mark.needs("tflm")


def models(seed, without=()):
    return {f"{name}-{seed}": build(name, seed) for name in CASES if name not in without}


def test_every_operator_has_a_case():
    covered = {op.name for name in CASES for op in read_graph(build(name, 0), name).operators}
    covered |= {
        op.name for name in STATE_CASES for op in read_graph(build_wide(name, 0, "int8"), name).operators
    }
    assert covered == set(UNITS)


def test_the_cases_outputs_vary_enough_to_show_a_fault():
    for model in recorded(models(0)).models:
        assert len(np.unique(model.outputs)) > 3, model.name


@pytest.mark.sweep
@pytest.mark.parametrize(("board", "seed", "toolchain"), [(F407, 0, "clang"), (F103, 1, None)])
def test_random_models_match_litert(board, seed, toolchain):
    assert_exact(recorded(models(seed)), board, toolchain=toolchain)


@pytest.mark.slow
@TFLM
def test_random_models_match_tflm():
    assert_exact(recorded(models(2, without=DESKTOP_ONLY), "tflm"), F407)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "reference"), [("litert", "desktop"), pytest.param("tflm", "tflm", marks=TFLM)]
)
@pytest.mark.parametrize("name", ["activations", "rsqrt"])
def test_tables_match_at_every_level_over_many_scales(name, engine, reference):
    target = KernelTarget(frozenset(), dsp=False, reference=reference)
    for seed in range(40):
        tflite = build(name, seed)
        operators = read_graph(tflite, name).operators
        expected = run_interpreter(tflite, np.arange(-128, 128, dtype=np.int8)[None], engine).reshape(-1, 256)
        for op, levels in zip(operators, expected, strict=True):
            (call,) = UNITS[op.name].lower(op, target)
            assert np.array_equal(call.arguments["table"].values, levels), (op.name, seed)


@TFLM
def test_tflm_pads_a_dilated_convolution_with_the_zero_point():
    """Left to itself it pads with uninitialized memory."""
    tflite = build("dilation_through_batches", 0)
    windows = windows_for(read_graph(tflite, "model").input_size)
    assert np.array_equal(
        run_interpreter(tflite, windows, "tflm"), run_interpreter(tflite, windows, "litert")
    )


def test_inputs_and_outputs_may_lie_anywhere_in_the_arena(tmp_path):
    net = Net()
    short, long = net.input(1, 3, scale=0.02), net.input(1, 40, scale=0.3)
    early, late = net.dense(short, 6), net.dense(net.dense(long, 50), 9)
    path = tmp_path / "model.tflite"
    path.write_bytes(net.finish(late, early, net.reshape(early, 1, 2, 3), net.reshape(short, 1, 3, 1)))
    suite = open_suite(str(path), windows=20)
    (model,) = suite.models
    schedule = schedule_graph(model.graph, KernelTarget(frozenset(), dsp=True))
    for first, second, *_ in (model.graph.inputs, model.graph.outputs):
        assert schedule.offset(second) != schedule.offset(first) + first.size

    assert {run.input for run in assert_exact(suite, F407).runs} == {"int8", "float"}


def test_layers_alone_add_up_to_the_whole_inference():
    (result,) = run(recorded({"network": build("network", 0)}, count=4), F407, profile=True).runs
    assert result.verdict == "pass"
    assert sum(layer.cycles for layer in result.layers[:-1]) == pytest.approx(result.cycles.median, rel=0.02)


def test_a_tree_that_convolves_in_groups_is_left_to_do_it():
    net = Net()
    (op,) = read_graph(net.finish(net.conv(net.input(1, 4, 4, 4), 2, groups=2)), "model").operators
    newer = KernelTarget(frozenset({"arm_nn_mat_mult_kernel_row_offset_s8_s16"}), dsp=True)
    assert UNITS[op.name].lower(op, newer)[0].worker == "arm_convolve_s8"
    assert UNITS[op.name].lower(op, KernelTarget(frozenset(), dsp=True))[0].function == "hil_convolve_grouped"


@pytest.mark.sweep
@pytest.mark.needs("HIL_TEST_DATA")
@pytest.mark.parametrize("interpreter", ["litert", pytest.param("tflm", marks=TFLM)])
@pytest.mark.parametrize(
    ("board", "names"),
    [
        (F407, ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "vww_96_int8"]),
        (F103, ["kws_ref_model"]),
    ],
)
def test_mlperf_tiny(board, names, interpreter, test_data):
    suite = recorded(
        {name: (test_data / "models" / f"{name}.tflite").read_bytes() for name in names}, interpreter, 4
    )
    assert_exact(replace(suite, models=tuple(model.select([3]) for model in suite.models)), board)
