"""Models with state: every run, retry and experiment begins at the first window."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import hil
from hil.pipeline import run_on_board, run_suite
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.runtime import session as session_module
from hil.spec import RunSpec
from hil.suite.interpreters import run_interpreter
from hil.suite.opening import open_suite
from hil.suite.store import load_suite, save_suite
from hil.toolchain.compilers import find_toolchain
from tests.model import wide_cases
from tests.model.boards import recorded
from tests.support.models import Net
from tests.support.running import F103, run_here, virtual_slot
from tests.support.suites import assert_same_models, recorded_suite, write
from tests.support.users_code import planted

FIRST_VALUES = [11, -22, 33, -44]


def delay_line(*, with_dense):
    """Keeps its input, or a dense layer's output, and gives it one window later."""
    net = Net()
    x = net.input(1, 4)
    net.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    kept, place = net.dense(x, 4) if with_dense else x, wide_cases.handle(net, "kept")
    earlier = net.op("READ_VARIABLE", [place], net.like(kept))
    output = net.concatenate([earlier, earlier if with_dense else x], 1)
    net.op("ASSIGN_VARIABLE", [place, kept], [])
    main, net.main = net.main, schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
    net.model.subgraphs.append(net.main)
    first = net.tensor([1, 4], kept.scale, kept.zero_point, data=np.array([FIRST_VALUES]))
    net.op("ASSIGN_VARIABLE", [wide_cases.handle(net, "kept"), first], [])
    net.main = main
    return net.finish(output)


@pytest.fixture(scope="module")
def suite():
    return recorded_suite(delay_line(with_dense=True), 12)


def runs_of(suite, query="", **options):
    events = []
    run_on_board([make_plan(suite, virtual_slot(F103, query), RunSpec(**options))], events.append)
    return list({event.key: event for event in events if isinstance(event, Run)}.values())


@pytest.mark.slow
def test_each_form_and_link_starts_afresh_with_profiling_between(suite):
    runs = runs_of(suite, profile=True)
    assert [(run.verdict, run.exact) for run in runs] == [("pass", 12)] * 4
    assert all("READ_VARIABLE" in [layer.op for layer in run.layers] for run in runs)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("fault", "link"),
    [
        ("reset", "memory"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (("reset", "uart"), ("uart-noise", "uart"), ("swd-glitch", "memory"))
        ),
    ],
)
def test_trouble_on_the_link_replays_the_sequence(fault, link):
    long = recorded_suite(delay_line(with_dense=True), 600)
    (run,) = runs_of(long, f"fault={fault}", links=(link,), forms=("float",))
    assert (run.verdict, run.exact) == ("pass", 600)
    assert run.traffic.retries > 0


@pytest.mark.parametrize("link", ["memory", pytest.param("uart", marks=pytest.mark.slow)])
def test_a_flashed_board_keeps_state_until_it_is_reset(suite, tmp_path, link):
    save_suite(suite, tmp_path / "suite")
    with hil.open_board(tmp_path / "suite", board=F103, virtual=True, link=link, baud=115200) as board:
        windows, outputs = board.stored()
        buffer = windows[:5].copy()
        assert np.array_equal(board.infer(buffer).outputs, outputs[:5])
        buffer[:] = 0
        device = board._session.device
        device.reset_and_halt()  # as if its supply had dropped between two calls
        device.resume()
        assert np.array_equal(board.infer(windows[5:]).outputs, outputs[5:])
        board.reset()
        assert np.array_equal(board.infer(windows).outputs, outputs)


def test_a_sequence_too_long_to_keep_is_not_replayed_in_part(monkeypatch):
    monkeypatch.setattr(session_module, "MAX_KEPT_BYTES", 10)
    kept = session_module.Sequences(["m"])
    for _ in range(4):
        kept.append("m", np.zeros((1, 4), np.int8))
    assert not kept.to_replay("m")
    kept.mark_all_lost()
    with pytest.raises(hil.RigError, match="lost the state"):
        kept.to_replay("m")


def test_windows_that_do_not_show_the_state_get_a_note(tmp_path):
    model = write(tmp_path / "m.tflite", delay_line(with_dense=False))
    for windows, is_weak in ((np.int8([FIRST_VALUES] * 3), True), (np.eye(4, dtype=np.int8), False)):
        notes = open_suite(str(model), inputs=write(tmp_path / "x.npy", windows)).notes
        assert any("do not test the state" in note for note in notes) == is_weak


def test_only_what_an_older_hil_cannot_run_gets_format_2(suite, tmp_path):
    wide = Net(dtype="int16")
    wide = recorded({"wide": wide.finish(wide.softmax(wide.input(1, 5)))})
    for each, number in ((recorded_suite(), 1), (suite, 2), (wide, 2)):
        save_suite(each, tmp_path / "suite")
        assert json.loads((tmp_path / "suite" / "suite.json").read_text())["format"] == number
        assert_same_models(load_suite(tmp_path / "suite"), each)


@pytest.mark.slow
def test_an_error_is_found_where_it_enters_the_state_and_saved_with_all_before_it(suite, tmp_path):
    fault = "static int calls; calls++;\n    const int depth", "+ p->output_offset + 9 * (calls == 8);"
    kernel = planted(tmp_path, "dense.c", ("const int depth", fault[0]), ("+ p->output_offset;", fault[1]))
    spec = RunSpec(links=("memory",), forms=("int8",), replacements=(kernel,), reproducer=tmp_path / "small")
    (run,) = run_suite(suite, [virtual_slot(F103)], spec).runs
    assert (run.wrong_windows, run.diagnosis.cause, run.diagnosis.layer) == ((8,), "kernel", 1)
    assert "First wrong window: 7, inside the model. The outputs show it from window 8." in run.diagnosis.text
    (saved,) = load_suite(tmp_path / "small" / "suite").models
    assert np.array_equal(saved.int8_windows, suite.models[0].int8_windows[:9])


@pytest.mark.parametrize("cause", ["state-dropped", "state-left"])
def test_outputs_that_were_recorded_with_the_wrong_state_are_named(suite, cause):
    (model,) = suite.models
    if cause == "state-dropped":
        rows = [run_interpreter(model.tflite, window[None], "litert") for window in model.int8_windows]
    else:
        rows = run_interpreter(model.tflite, np.tile(model.int8_windows, (2, 1)), "litert")[model.count :]
    run = run_here(replace(suite, models=(replace(model, outputs=np.vstack(rows)),)), F103, forms=("int8",))
    assert run.diagnosis.cause == cause
    assert run.diagnosis.text.startswith("The stored outputs")


FORGETFUL_SVDF = """#include <string.h>
#include "arm_nnsupportfunctions.h"
arm_cmsis_nn_status arm_svdf_state_s16_s8(
    const cmsis_nn_context *a, const cmsis_nn_context *b, const cmsis_nn_svdf_params *p,
    const cmsis_nn_per_tensor_quant_params *q_in, const cmsis_nn_per_tensor_quant_params *q_out,
    const cmsis_nn_dims *in_dims, const int8_t *in, const cmsis_nn_dims *state_dims, int16_t *state,
    const cmsis_nn_dims *f_dims, const int8_t *features, const cmsis_nn_dims *t_dims, const int16_t *times,
    const cmsis_nn_dims *b_dims, const int32_t *bias, const cmsis_nn_dims *out_dims, int8_t *out)
{
    for (int unit = 0; unit < out_dims->h; unit++) {
        int32_t total = bias[unit];
        for (int f = unit * p->rank; f < (unit + 1) * p->rank; f++) {
            int32_t sum = 0;
            for (int i = 0; i < in_dims->h; i++)
                sum += (in[i] - p->input_offset) * features[f * in_dims->h + i];
            sum = MIN(MAX(arm_nn_requantize(sum, q_in->multiplier, q_in->shift), -32768), 32767);
            total += sum * times[(f + 1) * t_dims->h - 1];
        }
        total = arm_nn_requantize(total, q_out->multiplier, q_out->shift) + p->output_offset;
        out[unit] = (int8_t)MIN(MAX(total, -128), 127);
    }
    return ARM_CMSIS_NN_SUCCESS;
}
"""


@pytest.mark.slow
@pytest.mark.needs("tflm")
def test_a_kernel_that_drops_its_state_is_named(tmp_path):
    net = Net(3)
    tflite = net.finish(wide_cases.svdf(net, net.dense(net.input(1, 8), 6), "int16"))
    (tmp_path / "svdf.c").write_text(FORGETFUL_SVDF)
    suite = recorded_suite(tflite, recorder="tflm")
    run = run_here(suite, F103, forms=("int8",), replacements=(tmp_path / "svdf.c",))
    assert (run.diagnosis.cause, run.diagnosis.layer) == ("state-dropped", 1), run.diagnosis.text


APP = """#include <stdint.h>
#define FIRST_VALUES {11, -22, 33, -44}
#define CALLED __attribute__((used, noinline))
static int8_t kept[4] = FIRST_VALUES, warmed[4] = FIRST_VALUES;
static void delay(int8_t *state, const int8_t *in, int8_t *out)
{
    for (int i = 0; i < 4; i++) { out[i] = state[i]; out[4 + i] = state[i] = in[i]; }
}
CALLED void right(const int8_t *in, int8_t *out) { delay(kept, in, out); }
CALLED void forgets(const int8_t *in, int8_t *out) { int8_t local[4] = FIRST_VALUES; delay(local, in, out); }
CALLED void warmed_up(const int8_t *in, int8_t *out) { delay(warmed, in, out); }
CALLED void never_cleared(const int8_t *in, int8_t *out) { delay((int8_t *)0x20000800, in, out); }
__attribute__((noinline)) int main(void) { for (;;) __asm__ volatile("wfi"); }
void reset(void)
{
    for (int i = 0; i < 8; i++) ((volatile int8_t *)0x20000000)[i] = ((volatile int8_t *)0x08001000)[i];
    int8_t zeros[4] = {0}, out[8];
    warmed_up(zeros, out);
    main();
}
__attribute__((section(".vectors"), used)) void *const vectors[16] = {(void *)0x20005000, reset};
"""
LAYOUT = """ENTRY(reset) SECTIONS { . = 0x08000000; .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
.data 0x20000000 : AT(0x08001000) { *(.data*) } /DISCARD/ : { *(.ARM.exidx*) } }"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder, clang = tmp_path_factory.mktemp("app"), find_toolchain("clang").program
    (folder / "app.c").write_text(APP)
    (folder / "app.ld").write_text(LAYOUT)
    flags = [
        "--target=thumbv7m-none-eabi",
        "-ffreestanding",
        "-O1",
        "-g",
        f"-isystem{clang.parent}/lib/include",
    ]
    for command in (["clang", *flags, "-c", "app.c"], ["ld.lld", "-T", "app.ld", "app.o", "-o", "app.elf"]):
        subprocess.run([clang, *command], cwd=folder, check=True)
    return folder / "app.elf"


def test_an_application_is_restarted_to_start_afresh(app, tmp_path):
    save_suite(recorded_suite(delay_line(with_dense=False), 4), tmp_path / "suite")
    with hil.open_board(tmp_path / "suite", board=F103, virtual=True, elf=app, function="right") as board:
        windows, outputs = board.stored()
        assert np.array_equal([board.infer(window).outputs[0] for window in windows], outputs)
        board.reset()
        assert np.array_equal(board.infer(windows).outputs, outputs)


@pytest.mark.parametrize(
    ("function", "cause", "words"),
    [
        ("forgets", "state-dropped", "First wrong window: 1."),
        ("warmed_up", "state-left", "after a window of zero bytes"),
        pytest.param(
            "never_cleared", "state-left", "wrong from its restart to window 0", marks=pytest.mark.slow
        ),
    ],
)
def test_an_application_with_the_wrong_state_gets_its_cause(app, function, cause, words):
    suite = recorded_suite(delay_line(with_dense=False), 6)
    run = run_here(suite, F103, elf=app, function=function, run_to="main")
    assert (run.diagnosis.cause, run.diagnosis.layer) == (cause, 2)
    assert words in run.diagnosis.text
