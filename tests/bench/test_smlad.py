"""fc-smlad through generated code, against the interpreter and against CMSIS-NN on the same board."""

import numpy as np
import pytest

from hil.model.operators.dense_smlad import smlad_call
from hil.model.reader import read_graph
from hil.suite.opening import open_suite
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407, run_here

# Every remainder of the word, of the widening loop, of the block and of the group.
SHAPES = [
    (1, 1),
    (2, 2),
    (3, 7),
    (4, 4),
    (5, 5),
    (15, 3),
    (16, 8),
    (19, 6),
    (29, 1),
    (32, 2),
    (33, 3),
    (67, 9),
]


def suite_of(net, outputs, tmp_path):
    path = tmp_path / "layers.tflite"
    path.write_bytes(net.finish(*outputs))
    return open_suite(str(path), forms=("int8",), windows=60)


def scaled_layer(net, weights, multipliers, bias=None):
    units, depth = np.shape(weights)
    bias = net.rng.integers(-20, 20, units) if bias is None else bias
    operands = [
        net.input(1, depth, scale=1.0),
        net.tensor((units, depth), multipliers, 0, data=weights),
        net.tensor((units,), multipliers, 0, dtype="int32", data=bias),
    ]
    return net.op("FULLY_CONNECTED", operands, net.tensor((1, units), 1.0), "FullyConnected")


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", ["clang", pytest.param("gcc", marks=pytest.mark.needs("gcc"))])
def test_any_shape_matches_the_interpreter(tmp_path, toolchain):
    net = Net(seed=3)
    activations = ("NONE", "RELU", "RELU_N1_TO_1")
    outputs = [
        net.dense(
            net.input(1, depth), units, activations[number % 3], per_channel=number != 5, bias=number != 6
        )
        for number, (depth, units) in enumerate(SHAPES)
    ]
    # Four rows of odd length put the input and the output at every alignment.
    outputs += [net.dense(net.input(1, 4, depth), 5, keep_num_dims=True) for depth in (3, 7, 19, 67)]
    extreme = np.repeat([[-128], [127], [-127], [1]], 300, axis=1)
    outputs.append(scaled_layer(net, extreme, np.full(4, 2.3e-5)))

    run = run_here(suite_of(net, outputs, tmp_path), F407, dense="smlad", profile=True, toolchain=toolchain)

    assert (run.verdict, run.exact) == ("pass", run.windows)
    assert {layer.kernel for layer in run.layers if layer.macs} == {"hil_dense_smlad"}
    assert not any(name.startswith("arm_") for name in run.build.function_sizes)


@pytest.mark.slow
def test_ties_and_large_scales_round_as_cmsis_nn_does(tmp_path):
    """Powers of two make ties common, and only the kernel's side path takes a scale above a quarter."""
    net = Net(seed=4)
    scales = [2.0**power for power in range(-6, 3)] + [0.26, 0.49, 0.7, 1.3, 3.1, 2.0**-31]
    outputs = [
        scaled_layer(net, net.rng.choice([-1, 1], (len(scales), 1)), np.roll(scales, turn))
        for turn in range(4)
    ]
    huge = [2**31 - 200, -(2**31) + 200, 2**30, -(2**30), 12345678]
    outputs.append(scaled_layer(net, np.ones((5, 1)), np.full(5, 2.0**-25), huge))
    suite = suite_of(net, outputs, tmp_path)

    found = {
        (rounding, dense): run_here(suite, F407, dense=dense, rounding=rounding, diagnose=False).outputs
        for rounding in ("match", "double")
        for dense in ("cmsis-nn", "smlad")
    }

    assert len(found["match", "smlad"]) == 60
    assert not np.array_equal(found["match", "cmsis-nn"], found["double", "cmsis-nn"])
    for rounding in ("match", "double"):
        np.testing.assert_array_equal(found[rounding, "smlad"], found[rounding, "cmsis-nn"])


@pytest.mark.parametrize(("shape", "size"), [((640, 128), 81_920), ((64, 3), 192), ((7, 5), 8 * 5)])
def test_weights_stay_one_byte_each_with_rows_padded_to_a_word(shape, size):
    (op,) = read_graph(dense_model(shape), "model").operators
    assert smlad_call(op).arguments["layer"].fields["weights"].values.nbytes == size


def test_a_core_without_smlad_keeps_to_cmsis_nn():
    run = run_here(open_suite(None, model="a", windows=5), F103, dense="smlad", profile=True)
    assert run.verdict == "pass"
    assert run.layers[-2].kernel == "hil_dense_stand_in"
