"""Diagnosis of models whose arithmetic hil does not replay: int16, and operators without fault models."""

from dataclasses import replace

import pytest

from tests.model import cases, wide_cases
from tests.model.boards import recorded
from tests.support.models import Net
from tests.support.running import F103, run_here

pytestmark = [pytest.mark.slow, pytest.mark.needs("tflm")]

DENSE_WITHOUT_BIAS = """#include "arm_nnsupportfunctions.h"
arm_cmsis_nn_status arm_fully_connected_s16(
    const cmsis_nn_context *ctx, const cmsis_nn_fc_params *p, const cmsis_nn_per_tensor_quant_params *q,
    const cmsis_nn_dims *in_dims, const int16_t *in, const cmsis_nn_dims *w_dims, const int8_t *w,
    const cmsis_nn_dims *b_dims, const int64_t *b, const cmsis_nn_dims *out_dims, int16_t *out)
{
    for (int c = 0; c < out_dims->c; c++) {
        int64_t sum = 0;
        for (int i = 0; i < w_dims->n; i++) sum += in[i] * w[c * w_dims->n + i];
        out[c] = (int16_t)arm_nn_requantize_s64(sum, REDUCE_MULTIPLIER(q->multiplier), q->shift);
    }
    return ARM_CMSIS_NN_SUCCESS;
}
"""


def test_a_wrong_int16_kernel_is_named_with_its_layer(tmp_path):
    net = Net(dtype="int16")
    hidden = net.dense(net.input(1, 8), 6)
    suite = recorded({"wide": net.finish(net.dense(hidden, 4, per_channel=False))}, "tflm")
    (tmp_path / "dense.c").write_text(DENSE_WITHOUT_BIAS)
    diagnosis = run_here(suite, F103, replacements=(tmp_path / "dense.c",)).diagnosis
    assert (diagnosis.cause, diagnosis.layer) == ("kernel", 1), diagnosis.text
    assert "arm_fully_connected_s16" in diagnosis.text


@pytest.mark.parametrize(
    "build",
    [
        lambda: wide_cases.build("int16_in_and_int32_out", 0),
        lambda: wide_cases.build("lstm", 0, "int8"),
        lambda: cases.build("batch_matmul", 0),
    ],
)
def test_one_wrong_stored_value_is_not_blamed_on_the_board(build):
    suite = recorded({"model": build()}, "tflm")
    (model,) = suite.models
    outputs = model.outputs.copy()
    outputs[3, 0] ^= 16
    run = run_here(replace(suite, models=(replace(model, outputs=outputs),)), F103)
    assert (run.wrong_windows, run.diagnosis.cause) == ((3,), "stored-outputs"), run.diagnosis.text
