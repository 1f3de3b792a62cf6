"""What generated code asks of a CMSIS-NN tree or a user's kernel, and what it does about their gaps."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.reader import read_graph
from hil.model.replay import may_overflow
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.target.board import find_board
from hil.toolchain.cmsis_nn import CORRECTED_VERSION, PINNED_VERSION, corrected_cmsis_nn, pinned_cmsis_nn
from tests.model.boards import recorded
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407, run_here
from tests.support.suites import write
from tests.support.users_code import planted

ONE_CONVOLUTION_FOR_ALL = """
#include "arm_nnfunctions.h"
int32_t arm_convolve_wrapper_s8_get_buffer_size(const cmsis_nn_conv_params *p, const cmsis_nn_dims *id,
    const cmsis_nn_dims *fd, const cmsis_nn_dims *od)
{
    return arm_convolve_s8_get_buffer_size(id, fd);
}
arm_cmsis_nn_status arm_convolve_wrapper_s8(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *p,
    const cmsis_nn_per_channel_quant_params *q, const cmsis_nn_dims *id, const int8_t *in,
    const cmsis_nn_dims *fd, const int8_t *w, const cmsis_nn_dims *bd, const int32_t *b,
    const cmsis_nn_dims *od, int8_t *out)
{
    return arm_convolve_s8(ctx, p, q, id, in, fd, w, bd, b, od, out);
}
"""

DENSE_WITH_SCRATCH = """
#include "arm_nnsupportfunctions.h"
int32_t bytes_per_input = 2;
int32_t arm_fully_connected_s8_get_buffer_size(const cmsis_nn_dims *fd) { return bytes_per_input * fd->n; }
arm_cmsis_nn_status arm_fully_connected_s8(const cmsis_nn_context *ctx, const cmsis_nn_fc_params *p,
    const cmsis_nn_per_tensor_quant_params *q, const cmsis_nn_dims *id, const int8_t *in,
    const cmsis_nn_dims *fd, const int8_t *w, const cmsis_nn_dims *bd, const int32_t *b,
    const cmsis_nn_dims *od, int8_t *out)
{
    int16_t *wide = ctx->buf;
    for (int i = 0; i < fd->n; i++) wide[i] = in[i] + p->input_offset;
    for (int c = 0; c < od->c; c++) {
        int32_t sum = b[c];
        for (int i = 0; i < fd->n; i++) sum += wide[i] * w[c * fd->n + i];
        sum = arm_nn_requantize(sum, q->multiplier, q->shift) + p->output_offset;
        out[c] = MIN(MAX(sum, p->activation.min), p->activation.max);
    }
    return ARM_CMSIS_NN_SUCCESS;
}
"""


def model_b():
    return open_suite(None, model="b", windows=3, forms=("int8",))


def runtime_of(suite, **options):
    return build_runtime(suite, find_board(F407), RunSpec(**options))


def test_a_users_convolution_gets_the_scratch_that_it_asks_for(tmp_path):
    net = Net()
    suite = recorded({"m": net.finish(net.conv(net.input(1, 6, 6, 8), 4, (1, 1), (2, 2)))})
    replacements = (write(tmp_path / "conv.c", ONE_CONVOLUTION_FOR_ALL),)
    assert runtime_of(suite).layers("m")[0].scratch_size == 0
    assert runtime_of(suite, replacements=replacements).layers("m")[0].scratch_size == 32
    assert run_here(suite, F407, replacements=replacements).verdict == "pass"


def test_infer119_gives_scratch_to_a_users_per_tensor_kernel(tmp_path):
    replacements = (write(tmp_path / "dense.c", DENSE_WITH_SCRATCH),)
    layers = runtime_of(model_b(), replacements=replacements).layers("b")
    assert [layer.scratch_size for layer in layers] == [128, 32]
    assert run_here(model_b(), F407, forms=("int8",), replacements=replacements).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("is_asked", [True, False])
def test_a_per_channel_kernel_may_bring_a_size_function_and_hears_if_none_is_asked(tmp_path, is_asked):
    name = f"{'arm_fully_connected_per_channel_s8' if is_asked else 'mine'}_get_buffer_size"
    size = f"int32_t {name}(const cmsis_nn_dims *fd) {{ return 3 * fd->n; }}\n"
    kernel = planted(tmp_path, "dense.c", ("arm_cmsis_nn_status ", f"{size}arm_cmsis_nn_status "))
    runtime = runtime_of(model_b(), replacements=(kernel,))
    assert [layer.scratch_size for layer in runtime.layers("b")] == ([192, 48] if is_asked else [0, 0])
    assert (f"{name} is never asked" in "".join(runtime.image.warnings)) != is_asked


@pytest.mark.parametrize(("body", "words"), [("return -1;", "returns -1"), ("for (;;);", "does not return")])
def test_a_size_function_with_no_answer_is_refused(tmp_path, body, words):
    code = DENSE_WITH_SCRATCH.replace("return bytes_per_input * fd->n;", body)
    with pytest.raises(InputError, match=f"get_buffer_size function of layer 0 .*{words}"):
        runtime_of(model_b(), replacements=(write(tmp_path / "dense.c", code),))


def test_the_stand_in_is_named_as_ours_unless_the_user_replaces_it():
    ours = runtime_of(model_b())
    assert {layer.kernel for layer in ours.layers("b")} == {"hil_dense_stand_in"}
    assert "hil's own hil_dense_stand_in" in ours.notes[0]
    theirs = runtime_of(model_b(), replacements=(Path(__file__).parents[1] / "support/c/dense.c",))
    assert {layer.kernel for layer in theirs.layers("b")} == {"arm_fully_connected_per_channel_s8"}
    assert not theirs.notes


def dead_relus():
    """Per channel and per tensor, with results between 2^30 and 2^31 of both signs."""
    net = Net()
    x = net.input(1, 1, scale=1.0, zero_point=0)
    outputs = []
    for scales in ([1.0, 1.1], [1.0]):
        operands = [x, net.tensor((2, 1), scales, 0, data=[[1], [-1]]), None]
        output = net.tensor((1, 2), 1 / 1.4e7, 0)
        outputs.append(net.op("FULLY_CONNECTED", operands, output, "FullyConnected", activation="RELU"))
    return net.finish(*outputs)


@pytest.mark.parametrize(("board", "dense"), [(F103, "cmsis-nn"), (F407, "smlad")])
def test_single_rounding_does_not_overflow_on_a_dead_relu(board, dense):
    suite = recorded({"m": dead_relus()})
    assert np.unique(suite.models[0].outputs).tolist() == [0, 127]
    run = run_here(suite, board, dense=dense)
    assert (run.verdict, run.build.cmsis_nn) == ("pass", CORRECTED_VERSION)


def test_the_overflow_is_named_in_a_users_tree_that_has_it(tmp_path):
    shutil.copytree(pinned_cmsis_nn().root, tmp_path / "tree")
    diagnosis = run_here(recorded({"m": dead_relus()}), F103, cmsis_nn=tmp_path / "tree").diagnosis
    assert (diagnosis.cause, diagnosis.layer) == ("kernel", 1)
    assert "ece5a38a" in diagnosis.text


def test_only_a_model_that_can_overflow_gets_the_corrected_tree():
    assert not may_overflow(read_graph(dense_model(), "m"))
    assert runtime_of(model_b()).image.cmsis_nn == PINNED_VERSION
    assert pinned_cmsis_nn().single_rounding_overflows
    assert not corrected_cmsis_nn().single_rounding_overflows
