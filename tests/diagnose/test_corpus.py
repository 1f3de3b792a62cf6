"""Planted faults, in real C and from real interpreters. Each must get its cause and its layer."""

import re
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.header import read_header, user_suite
from hil.suite.interpreters import run_interpreter
from hil.suite.opening import builtin_suite
from hil.suite.suite import Reference
from hil.toolchain.cmsis_nn import find_cmsis_nn
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407, run_here, virtual_slot
from tests.support.suites import recorded_suite
from tests.support.users_code import edited, planted, write_header


@cache
def dense(step=5):
    """Model b of infer119. Layers: 0 and 1, both dense."""
    suite = builtin_suite()
    return replace(suite, models=(suite.models[1].select(slice(None, None, step)),))


@cache
def conv(count=12):
    """Layers: 0 depthwise, 1 convolution, 2 add, 3 pool, 4 reshape, 5 dense."""
    net = Net(seed=3)
    first = net.depthwise(net.input(1, 6, 5, 3, zero_point=-20))
    total = net.binary("ADD", first, net.conv(first, 3))
    return recorded_suite(net.finish(net.dense(net.flatten(net.pool("MAX_POOL_2D", total)), 7)), count)


def check(run, cause, layer, words=""):
    assert run.verdict == "fail", run.rig_error
    assert (run.diagnosis.cause, run.diagnosis.layer) == (cause, layer), run.diagnosis.text
    assert words in run.diagnosis.text


def with_stored(suite, outputs):
    return replace(
        suite, reference=Reference("stored", ""), models=(replace(suite.models[0], outputs=outputs),)
    )


SCALES = "q->multiplier[c], q->shift[c]"
REQUANTIZE = f"arm_nn_requantize(sum, {SCALES})"
TRUNCATE = "(int32_t)((int64_t)sum * q->multiplier[c] >> (31 - q->shift[c]))"
TWICE = "arm_nn_divide_by_power_of_two(arm_nn_doubling_high_mult_no_sat(sum, q->multiplier[c]), -q->shift[c])"
DONE = "return ARM_CMSIS_NN_SUCCESS;"
DENSE, CONV = "arm_fully_connected_per_channel_s8", "arm_convolve_wrapper_s8"

# ruff: disable[E501]
# fmt: off
IN_KERNELS = {
    "dense input offset missing": (dense, "dense.c", " + p->input_offset", "", "zero-point", 0, "is missing"),
    "dense input offset reversed": (dense, "dense.c", "+ p->input_offset", "- p->input_offset", "zero-point", 0, "sign"),
    "last output offset missing": (dense, "dense.c", "+ p->output_offset", "+ p->output_offset * (channels > 3)", "zero-point", 1, "output"),
    "dense first scale": (dense, "dense.c", SCALES, "q->multiplier[0], q->shift[0]", "channel-scale", 0, "first"),
    "dense first shift": (dense, "dense.c", "q->shift[c]", "q->shift[0]", "channel-scale", 0, "shift"),
    "dense always twice": (lambda: dense(1), "dense.c", REQUANTIZE, TWICE, "rounding", 0, "SINGLE_ROUNDING"),
    "dense truncates": (dense, "dense.c", REQUANTIZE, TRUNCATE, "kernel", 0, DENSE),
    "dense bias missing": (dense, "dense.c", "sum = b[c]", "sum = channels > 3 ? b[c] : 0", "kernel", 1, DENSE),
    "dense drops a tail": (conv, "dense.c", "i < depth;", "i < depth - depth % 4;", "kernel", 5, DENSE),
    "dense has no scratch": (dense, "dense.c", "sum = b[c]", "sum = b[c] + ((volatile int32_t *)ctx->buf)[c]", "kernel", 0, "ctx->buf is NULL"),
    "dense is constant": (dense, "dense.c", "sum = b[c]", "sum = 1 << 29", "kernel", 0, DENSE),
    "dense overruns": (dense, "dense.c", DONE, f"out[channels] = 0; {DONE}", "memory", 0, "past the end"),
    "dense underruns": (dense, "dense.c", DONE, f"out[-1] ^= channels == 3; {DONE}", "memory", 1, "before the start"),
    "dense adds to stale output": (dense, "dense.c", "sum = b[c]", "sum = b[c] + 9 * out[c]", "memory", 0, "depends"),
    "dense counts calls": (dense, "dense.c", DONE, f"static int n; out[0] ^= 4 * (channels == 3 && ++n % 7 == 0); {DONE}", "unstable", 1, ""),
    "dense input offset twice": (dense, "dense.c", "+ p->input_offset", "+ 2 * p->input_offset", "zero-point", 0, "twice"),
    "dense shuffled scales": (dense, "dense.c", SCALES, SCALES.replace("[c]", "[c * 5 % channels]"), "channel-scale", 0, "1 that of 5"),
    "dense one odd scale": (dense, "dense.c", SCALES, "1500000000, q->shift[0]", "channel-scale", 0, "One multiplier"),
    "dense faults": (dense, "dense.c", DONE, f"if (channels == 3) *(volatile int *)0x30000000 = 0; {DONE}", "fault", 1, "First wrong"),
    "conv pads with the offset": (conv, "convolve.c", "value : 0", "value : 2 * p->input_offset", "zero-point", 1, "minus"),
    "conv writes to its input": (conv, "convolve.c", DONE, f"((int8_t *)in)[4] ^= 64; {DONE}", "memory", 1, "outside its output"),
    "conv skips a pixel": (conv, "convolve.c", "int at = 0;", "int at = (out += channels, 1);", "memory", 1, "depends"),
    "conv input offset missing": (conv, "convolve.c", " + p->input_offset", "", "zero-point", 1, "is missing"),
    "conv output offset reversed": (conv, "convolve.c", "+ p->output_offset", "- p->output_offset", "zero-point", 1, "sign"),
    "conv pads with raw zero": (conv, "convolve.c", "value : 0", "value : p->input_offset", "zero-point", 1, "padded"),
    "conv first scale": (conv, "convolve.c", SCALES, "q->multiplier[0], q->shift[0]", "channel-scale", 1, "first"),
    "conv scale by position": (conv, "convolve.c", SCALES, SCALES.replace("[c]", "[at % channels]"), "channel-scale", 1, "position"),
    "conv misses its last row": (conv, "convolve.c", "y < in_dims->h", "y < in_dims->h - 1", "kernel", 1, CONV),
    "conv is one too high": (conv, "convolve.c", "+ p->output_offset", "+ p->output_offset + 1", "kernel", 1, "off by 1"),
    "conv keeps state": (conv, "convolve.c", "int32_t sum = b[c];", "static int32_t drift; int32_t sum = b[c] + drift++;", "unstable", 1, ""),
    "add second offset missing": (conv, "add.c", " + b_offset", "", "zero-point", 2, "second"),
    "add swaps multipliers": (conv, "add.c", "a_mult, a_shift);", "b_mult, b_shift);", "kernel", 2, "arm_elementwise_add_s8"),
}

IN_USERS_FILES = {
    "no normalization": ([("(x[i] - B_MU[i]) / B_SD[i]", "x[i]")], [], "input-quantization", None, "without normalization"),
    "wrong scale": ([("/ B_S_IN", "/ 0.04173f")], [], "input-quantization", None, "scale 0.04173"),
    "wrong zero point": ([("+ B_ZP_IN", "- 61")], [], "input-quantization", None, "zero point -61"),
    "truncation": ([("floorf(steps + 0.5f)", "(int)steps")], [], "input-quantization", None, "truncating"),
    "offset reversed": ([("-B_ZA##n", "B_ZA##n")], [], "zero-point", 0, "sign"),
    "header's scale": ([], [("B_S_IN 3.", "B_S_IN 4.")], "input-quantization", None, "B_QIN has 0.036"),
    "header's offset": ([], [("B_ZA2 -128", "B_ZA2 0")], "zero-point", 1, "were made with -128"),
    "header's hidden zero point": ([], [("B_ZO1 -128", "B_ZO1 -127")], "zero-point", 0, "B_ZO1 is -127"),
    "stray arithmetic": ([("    int best", "    scores[1] += scores[0] & 2;\n    int best")], [], "unknown", None, "after the last"),
    "one input too few": ([("LAYER(1, B_IN,", "LAYER(1, B_IN - 1,")], [], "arguments", 0, "63 inputs"),
    "ReLU on the last layer": ([("3, -128,", "3, B_ZO2,")], [], "arguments", 1, "output range"),
    "wrong buffer": ([("hidden, scores)", "levels, scores)")], [], "arguments", 1, "layer before"),
    "output over the input": ([("levels, hidden)", "levels, levels)"), ("hidden, scores)", "levels, scores)")], [], "arguments", 0, "overlaps its input"),
    "no batch": ([("{1, 1, 1, inputs}", "{0, 1, 1, inputs}")], [], "arguments", 0, "0 as the batch size"),
    "set up in main": ([("volatile float g_in[B_IN];", ""), ("int classify_b", "float g_in[B_IN], gain;\nint classify_b"), ("(x[i] - ", "gain * (x[i] - "), ("    for (int8_t", "    gain = 1;\n    for (int8_t")], [], "input-quantization", None, "does not run the main"),
    "first layer's biases": ([("B_B##n", "B_B1")], [], "weights", 1, "other biases"),
    "first layer's shifts": ([("B_SH##n", "B_SH1")], [], "channel-scale", 1, "shifts"),
    "mean of the neighbour": ([("B_MU[i]", "B_MU[i ^ 1]")], [], "input-quantization", None, "not the quantized window"),
}
# fmt: on
# ruff: enable[E501]


def board_for(table, name):
    return (F407, F103)[list(table).index(name) % 2]


@pytest.mark.sweep
@pytest.mark.parametrize("name", IN_KERNELS)
def test_a_fault_in_a_kernel(name, tmp_path):
    suite, file, old, new, *expected = IN_KERNELS[name]
    files = (planted(tmp_path, file, (old, new)),)
    check(run_here(suite(), board_for(IN_KERNELS, name), forms=("int8",), replacements=files), *expected)


def test_the_kernels_are_right_before_anything_is_planted(tmp_path):
    files = tuple(planted(tmp_path, name) for name in ("dense.c", "convolve.c", "add.c"))
    run = run_here(conv(), F407, replacements=files)
    assert (run.verdict, run.diagnosis, len(run.build.replaced)) == ("pass", None, 3)


@pytest.mark.slow
def test_of_two_replacements_the_wrong_one_is_named(tmp_path):
    files = planted(tmp_path, "dense.c"), planted(tmp_path, "add.c", ("+ out_offset", "+ out_offset + 2"))
    run = run_here(conv(), F103, forms=("int8",), replacements=files)
    check(run, "kernel", 2, "without add.c")


@pytest.mark.sweep
@pytest.mark.parametrize("name", IN_USERS_FILES)
def test_a_fault_in_a_users_infer119(name, tmp_path):
    in_source, in_header, *expected = IN_USERS_FILES[name]
    write_header(tmp_path, dense().models[0], *in_header)
    suite = user_suite(planted(tmp_path, "infer119.c", *in_source))
    check(run_here(suite, board_for(IN_USERS_FILES, name)), *expected)


def with_array(folder, name, change):
    """Changes one array of the header."""
    header = folder / "model119.h"
    listed = ", ".join(map(str, change(read_header(header).arrays[name])))
    header.write_text(re.sub(rf"({name}\[\d+\] = \{{).*\}}", rf"\g<1>{listed}}}", header.read_text()))


IN_HEADERS = {
    "transposed": ("B_W1", lambda weights: weights.reshape(16, 64).T.ravel(), "weights", 0, "transposed"),
    "Q16": ("B_M2", lambda multipliers: multipliers >> 15, "channel-scale", 1, "Q16"),
    "stale": ("B_W2", lambda weights: weights * 9 // 10, "unknown", None, "hil cannot tell which"),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", IN_HEADERS)
def test_a_wrong_header_is_never_answered_with_new_outputs(name, tmp_path):
    array, change, *expected = IN_HEADERS[name]
    write_header(tmp_path, dense().models[0])
    with_array(tmp_path, array, change)
    run = run_here(user_suite(planted(tmp_path, "infer119.c")), F407)
    check(run, *expected)
    assert not re.search("board is right|record", run.diagnosis.text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda windows: windows ^ np.int8(-128), "uint8"),
        (lambda windows: windows.reshape(-1, 6, 5, 3).transpose(0, 3, 1, 2), "planar"),
        (lambda windows: windows.reshape(-1, 6, 5, 3).transpose(0, 2, 1, 3), "transposed"),
        (lambda windows: windows.reshape(-1, 3)[:, ::-1], "BGR"),
    ],
)
def test_windows_in_another_layout(change, words):
    (model,) = conv().models
    changed = replace(
        model, int8_windows=change(model.int8_windows).reshape(model.count, -1), float_windows=None
    )
    check(run_here(replace(conv(), models=(changed,)), F407), "input-layout", None, words)


@pytest.mark.slow
def test_no_option_is_suggested_that_is_in_force(tmp_path):
    write_header(tmp_path, dense().models[0])
    source = planted(tmp_path, "infer119.c", ("    int best", "    scores[1] ^= 1;\n    int best"))
    run = run_here(user_suite(source), F407, optimize="0", toolchain="clang")
    assert run.diagnosis.text.endswith("Next: try --toolchain gcc.")


@pytest.mark.exhaustive
def test_an_image_of_another_model_is_told_whose_weights_it_lacks():
    elf = build_runtime(dense(), virtual_slot(F407).board, RunSpec()).image.elf
    other = recorded_suite(dense_model((64, 16, 3)))
    check(run_here(other, F407, elf=elf, function="classify_b"), "unknown", None, "weights of any layer")


@pytest.mark.slow
def test_a_users_infer119_that_rounds_twice(tmp_path):
    write_header(tmp_path, dense(1).models[0])
    run = run_here(user_suite(planted(tmp_path, "infer119.c")), F407, rounding="double")
    check(run, "rounding", 0, "--rounding match")


@pytest.mark.exhaustive
def test_a_users_image_that_rounds_twice():
    suite = dense(2)
    elf = build_runtime(suite, virtual_slot(F407).board, RunSpec(rounding="double")).image.elf
    check(run_here(suite, F407, elf=elf, function="classify_b"), "rounding", 0, "SINGLE_ROUNDING")


def test_double_rounding_of_a_dense_model():
    check(run_here(dense(1), F407, forms=("int8",), rounding="double"), "rounding", 0, "--rounding match")


def test_single_rounding_of_a_convolutional_model():
    run = run_here(conv(60), F103, forms=("int8",), rounding="single")
    check(run, "rounding", 0, "--rounding match")


@pytest.mark.needs("tflm")
def test_outputs_stored_from_tflm():
    model = dense(1).models[0]
    suite = with_stored(dense(1), run_interpreter(model.tflite, model.int8_windows, "tflm"))
    check(run_here(suite, F103, forms=("int8",)), "rounding", 0, "--rounding double")


@pytest.mark.parametrize("board", [F407, F103])
def test_scales_that_are_powers_of_two(board):
    net = Net(seed=2)
    x = net.input(1, 4, scale=1 / 16, zero_point=0)
    weights = net.tensor((6, 4), 1 / 4, 0, data=net.rng.integers(-2, 3, (6, 4)))
    y = net.op("FULLY_CONNECTED", [x, weights, None], net.tensor((1, 6), 1 / 16, 0), "FullyConnected")
    check(run_here(recorded_suite(net.finish(y)), board, forms=("int8",)), "rounding-tie", 0, "half")


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "words"), [("xnnpack", "XNNPACK"), ("litert-optimized", "optimized")])
def test_outputs_stored_from_faster_kernels(engine, words):
    count = 500  # the optimized kernels differ only on rare ties
    model = conv(count).models[0]
    suite = with_stored(conv(count), run_interpreter(model.tflite, model.int8_windows, engine))
    check(run_here(suite, F407, forms=("int8",)), "reference-kernels", None, words)


def test_one_stored_byte_is_wrong():
    outputs = conv().models[0].outputs.copy()
    outputs[5, 1] ^= 8
    check(run_here(with_stored(conv(), outputs), F103, forms=("int8",)), "stored-outputs", None)


def test_outputs_stored_for_another_model():
    other = run_interpreter(dense_model((64, 16, 3)), dense().models[0].int8_windows, "litert")
    check(run_here(with_stored(dense(), other), F407), "stored-outputs", None)


def test_outputs_stored_under_another_tie_rule():
    suite = recorded_suite(dense_model(), count=40)
    model = suite.models[0]
    halves = (np.floor(model.int8_windows * 0.9) - model.quantizer.zero_point + 0.5) * model.quantizer.scale
    windows = halves.astype(np.float32)
    stored = run_interpreter(model.tflite, replace(model.quantizer, ties="even").quantize(windows), "litert")
    model = replace(model, float_windows=windows, int8_windows=model.quantizer.quantize(windows))
    check(
        run_here(with_stored(replace(suite, models=(model,)), stored), F407),
        "input-quantization",
        None,
        "even",
    )


@pytest.mark.slow
def test_a_fault_in_the_dsp_path_of_a_tree(tmp_path):
    shutil.copytree(find_cmsis_nn().root, tmp_path / "tree")
    (source,) = (tmp_path / "tree").rglob("arm_elementwise_add_s8.c")
    source.write_text(edited(source.read_text(), [("a_1 = SADD16(a_1, offset_1_packed);", "a_1 += 3;")]))
    run = run_here(conv(), F407, forms=("int8",), cmsis_nn=tmp_path / "tree")
    check(run, "kernel", 2, "DSP path of arm_elementwise_add_s8")


@pytest.mark.slow
def test_a_tree_that_leaves_outputs_unwritten_is_suspected(tmp_path):
    shutil.copytree(find_cmsis_nn().root, tmp_path / "tree")
    (source,) = (tmp_path / "tree").rglob("arm_elementwise_add_s8.c")
    source.write_text(edited(source.read_text(), [("block_size >> 2;", "block_size >> 3;")]))
    run = run_here(conv(), F407, forms=("int8",), cmsis_nn=tmp_path / "tree")
    check(run, "kernel", 2, "This CMSIS-NN tree is wrong")
