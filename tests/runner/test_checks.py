"""Code whose outputs are right, or nearly so, and which still must not pass."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import hil
from hil.elf.file import Elf
from hil.errors import FirmwareError, InputError, RigError
from hil.link.batch import Batch
from hil.link.breakpoints import Breakpoints
from hil.pipeline import run_on_board
from hil.probe.connection import connect
from hil.probe.flash import flash_image
from hil.runner.compare import Comparison
from hil.runner.events import Note
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.suite.store import save_suite
from tests.support.building import TOOLCHAINS
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407, hil_json, virtual_slot
from tests.support.suites import recorded_suite
from tests.support.users_code import planted, write_header

slow = pytest.mark.slow

START = "    const int depth = w_dims->n"
END = "    return ARM_CMSIS_NN_SUCCESS;"
INCLUDE = '#include "arm_nnsupportfunctions.h"\n'
CYCCNT, DWT_CTRL, DEMCR, AIRCR = (
    f"*(volatile uint32_t *){address}" for address in ("0xE0001004", "0xE0001000", "0xE000EDFC", "0xE000ED0C")
)
SYST_CVR = "*(volatile uint32_t *)0xE000E018"
BEGINS_WITH = """__asm__(".global arm_fully_connected_per_channel_s8\\n.thumb_func\\n"
    "arm_fully_connected_per_channel_s8: %s\\n b the_rest");
#define arm_fully_connected_per_channel_s8 the_rest"""

CONVOLVE = """arm_cmsis_nn_status %s(const cmsis_nn_context *ctx, const cmsis_nn_conv_params *p,
    const cmsis_nn_per_channel_quant_params *q, const cmsis_nn_dims *id, const int8_t *in,
    const cmsis_nn_dims *fd, const int8_t *w, const cmsis_nn_dims *bd, const int32_t *b,
    const cmsis_nn_dims *od, int8_t *out)
{
    %s
}
"""
ARGUMENTS = "p, q, id, in, fd, w, bd, b, od, out"
GENERAL = f"arm_convolve_s8(ctx, {ARGUMENTS})"
WRAPPER, FAST = "arm_convolve_wrapper_s8", "arm_convolve_1x1_s8_fast"


@pytest.fixture(scope="module")
def dense():
    return recorded_suite(dense_model((8, 5, 3)), mean=1.0, deviation=2.0, ties="up")


@pytest.fixture(scope="module")
def conv():
    """A 3x3 convolution, then a 1x1 one of stride 1."""
    net = Net()
    first = net.conv(net.input(1, 4, 4, 3), 4)
    return recorded_suite(net.finish(net.conv(first, 4, kernel=(1, 1))), count=3)


def dense_kernel(folder, first="", last="", outside=""):
    """A right dense kernel, with more code at its start, at its end, and before it."""
    changes = (START, f"{first}\n{START}"), (END, f"{last}\n{END}"), (INCLUDE, f"{INCLUDE}{outside}\n")
    return planted(folder, "dense.c", *changes)


def conv_kernels(folder, **bodies):
    path = folder / "mine.c"
    functions = "".join(CONVOLVE % each for each in bodies.items())
    path.write_text(f'#include "arm_nnfunctions.h"\n{functions}')
    return path


def run_with(suite, *files, board=F407, **options):
    """The last run, and the warnings."""
    events = []
    spec = RunSpec(**{"links": ("memory",), "forms": ("float",), "replacements": files, **options})
    run_on_board([make_plan(suite, virtual_slot(board), spec)], events.append)
    warnings = [event.text for event in events if isinstance(event, Note) and event.warning]
    return [event for event in events if isinstance(event, Run)][-1], "\n".join(warnings)


def assert_fails(run, cause, layer, *words):
    assert (run.verdict, run.rig_error) == ("fail", None)
    assert (run.diagnosis.cause, run.diagnosis.layer) == (cause, layer), run.diagnosis.text
    for word in words:
        assert word in run.diagnosis.text


def case(name, *values, marks=slow):
    return pytest.param(*values, id=name, marks=marks)


@pytest.mark.parametrize(
    ("code", "cause", "layer", "words"),
    [
        case(
            "status",
            {"last": "return -1;"},
            "status",
            0,
            ["-1 (ARM_CMSIS_NN_ARG_ERROR)", "dense.c"],
            marks=(),
        ),
        case(
            "late status",
            {"last": "static int n; if (++n == 22) return 5;"},
            "status",
            1,
            ["5.", "window 10"],
        ),
        case(
            "past the output", {"last": "if (channels == 3) out[3] = 0x11;"}, "memory", 1, ["past"], marks=()
        ),
        case("before the output", {"last": "if (channels == 5) out[-1] ^= 1;"}, "memory", 0, []),
        # The 12 windows make 24 calls, and the patterns come after them.
        case(
            "only amid a pattern",
            {"last": "static int n; if (++n > 24 && channels == 3) out[3] = 0;"},
            "memory",
            1,
            ["pattern"],
        ),
        case("input", {"last": "if (channels == 3) ((int8_t *)in)[1] ^= 1;"}, "memory", 1, []),
        case(
            "initialized variable",
            {"outside": "volatile int8_t table[5] = {1};", "last": "if (channels == 5) table[channels] = 0;"},
            "memory",
            0,
            ["past the end of the variable table"],
        ),
        case(
            "before a variable",
            {"outside": "volatile int8_t table[8] = {1};", "last": "table[2 - channels] = 0;"},
            "memory",
            0,
            ["before the start of the variable table"],
        ),
        case("register", {"outside": BEGINS_WITH % "mov r11, r0"}, "fault", 0, ["changes r11,"]),
        case(
            "the FPU's registers",
            {"outside": BEGINS_WITH % r"vmov s16, r0\n vmov s31, r0\n mov ip, #1 << 22\n vmsr fpscr, ip"},
            "fault",
            0,
            ["changes s16, s31, the FPU's rounding mode,"],
        ),
        case(
            "so far past the output that it faults",
            {"last": "if (channels == 3) for (volatile int8_t *at = out;;) *at++ = 7;"},
            "memory",
            1,
            ["past the end of the arena", "when the core stopped"],
        ),
    ],
)
def test_what_a_call_does_besides_its_work(tmp_path, dense, code, cause, layer, words):
    run, _ = run_with(dense, dense_kernel(tmp_path, **code))
    assert_fails(run, cause, layer, *words)


def test_a_right_kernel_passes_with_its_count_and_no_warning(tmp_path, dense):
    outside = "int8_t mine[7] __attribute__((aligned(64)));\nint main(void) { return 0; }"
    kernel = dense_kernel(tmp_path, outside=outside, last="mine[6]++;")
    run, warnings = run_with(dense, kernel, board=F103)
    assert (run.verdict, run.cycles.min > 500, warnings) == ("pass", True, "")


@pytest.mark.parametrize("link", ["memory", pytest.param("uart", marks=slow)])
def test_a_static_buffer_that_is_too_small_is_named(tmp_path, conv, link):
    body = f"""static int8_t columns[2 * 28] __attribute__((aligned(4)));
    return arm_convolve_s8(&(cmsis_nn_context){{columns, sizeof columns}}, {ARGUMENTS});"""
    run, _ = run_with(conv, conv_kernels(tmp_path, **{WRAPPER: body}), links=(link,))
    assert_fails(run, "memory", 0, "past the end of the variable", "columns")


@slow
def test_a_kernel_may_use_no_more_scratch_than_it_declared(tmp_path, conv):
    body = f"""if (fd->h == 1) return {FAST}(ctx, {ARGUMENTS});
    ((int8_t *)ctx->buf)[ctx->size] ^= 1;
    return {GENERAL};"""
    run, _ = run_with(conv, conv_kernels(tmp_path, **{WRAPPER: body}))
    assert_fails(run, "memory", 0, "more than the 112 bytes of scratch")


def test_a_replacement_that_is_linked_and_never_runs(tmp_path, conv):
    run, _ = run_with(conv, conv_kernels(tmp_path, arm_convolve_1x1_s8="__builtin_trap();"))
    assert_fails(run, "never-called", None, "arm_convolve_1x1_s8 in mine.c never ran")
    called = re.search("model calls: (.*)[.]", run.diagnosis.text)[1].split(", ")
    assert {WRAPPER, FAST, "arm_convolve_s8"} <= set(called)
    assert "arm_convolve_1x1_s8" not in called


@slow
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(("height", "verdict"), [(3, "pass"), (7, "fail")])
def test_a_sibling_that_is_inlined_must_run_too(tmp_path, conv, toolchain, height, verdict):
    """The wrapper takes in the sibling's code, and the linker drops the sibling itself."""
    sibling = f"static volatile int calls; calls++; return {GENERAL};"
    wrapper = f"""if (fd->h == {height}) return arm_convolve_1_x_n_s8(ctx, {ARGUMENTS});
    return fd->h == 1 ? {FAST}(ctx, {ARGUMENTS}) : {GENERAL};"""
    path = conv_kernels(tmp_path, arm_convolve_1_x_n_s8=sibling, **{WRAPPER: wrapper})
    first = "arm_cmsis_nn_status arm_convolve_1_x_n_s8"
    path.write_text(path.read_text().replace(first, f"inline __attribute__((always_inline)) {first}"))
    run, warnings = run_with(conv, path, toolchain=toolchain)
    assert "arm_convolve_1_x_n_s8" not in run.build.function_sizes
    assert (run.verdict, warnings) == (verdict, "")
    if verdict == "fail":
        assert_fails(run, "never-called", None, "arm_convolve_1_x_n_s8 in mine.c never ran")


@slow
def test_a_helper_file_must_run_and_a_late_first_call_counts(tmp_path, dense):
    (tmp_path / "fast.S").write_text(".syntax unified\n.text\n.global fast\n.thumb_func\nfast: bx lr\n")
    kernel = dense_kernel(
        tmp_path, outside="void fast(void);", last="if (in[0] == VALUE && depth == 8) fast();"
    )
    firsts = dense.models[0].int8_windows[:, 0].tolist()
    assert firsts[-1] not in firsts[:-1]
    run, _ = run_with(dense, kernel, tmp_path / "fast.S", defines=(f"VALUE={firsts[-1]}",))
    assert run.verdict == "pass"
    absent = next(value for value in range(128) if value not in firsts)
    run, _ = run_with(dense, kernel, tmp_path / "fast.S", defines=(f"VALUE={absent}",))
    assert_fails(run, "never-called", None, "fast in fast.S")


@slow
def test_a_status_that_the_library_drops_is_seen_and_one_that_is_handled_is_not(tmp_path, conv):
    handled = f"""if ({FAST}(ctx, {ARGUMENTS}) == ARM_CMSIS_NN_SUCCESS) return ARM_CMSIS_NN_SUCCESS;
    return fd->h == 1 ? arm_convolve_1x1_s8(ctx, {ARGUMENTS}) : {GENERAL};"""
    refuses = conv_kernels(tmp_path, **{FAST: "return ARM_CMSIS_NN_ARG_ERROR;"}).rename(tmp_path / "fast.c")
    run, _ = run_with(conv, refuses, conv_kernels(tmp_path, **{WRAPPER: handled}))
    assert run.verdict == "pass", run.diagnosis
    (tmp_path / "inner.S").write_text(
        ".syntax unified\n.text\n.global arm_nn_mat_mult_nt_t_s8\n.thumb_func\n"
        "arm_nn_mat_mult_nt_t_s8: mvn r0, #1\nbx lr\n"
    )
    run, _ = run_with(conv, tmp_path / "inner.S")
    assert_fails(run, "status", 1, "arm_nn_mat_mult_nt_t_s8 in inner.S", "NO_IMPL_ERROR", FAST)


def test_a_breakpoint_that_cannot_be_set_is_an_error():
    with connect(virtual_slot(F407)) as device:
        breakpoints = Breakpoints(device)
        with pytest.raises(RigError, match="no breakpoint left"):  # noqa: PT012 - the core has six
            for number in range(7):
                breakpoints.once_at(0x0800_0100 + 4 * number, list)


def users_program(folder, suite, *changes):
    write_header(folder, suite.models[0])
    return open_suite(str(planted(folder, "infer119.c", *changes)))


def test_a_status_that_a_users_program_drops(tmp_path, dense):
    kernel = dense_kernel(tmp_path, last="if (channels == 3) return ARM_CMSIS_NN_ARG_ERROR;")
    run, _ = run_with(users_program(tmp_path, dense), kernel)
    assert_fails(run, "status", 1, "dense.c", "ARG_ERROR", "classify_b at infer119.c")


@slow
def test_dropped_statuses_are_read_from_all_over_the_suite(tmp_path):
    suite = recorded_suite(dense_model((8, 5, 3)), count=80, mean=1.0, deviation=2.0, ties="up")
    windows = suite.models[0].int8_windows[:, :2].tolist()
    assert windows[72] not in windows[:72]
    late = "if (depth == 8 && in[0] == {} && in[1] == {}) return -1;".format(*windows[72])
    run, _ = run_with(users_program(tmp_path, suite), dense_kernel(tmp_path, last=late))
    assert_fails(run, "status", 0, "window 72")


def test_a_users_program_with_no_function_to_call(tmp_path, dense):
    suite = users_program(tmp_path, dense, ("int classify_b", "static int classify_b"))
    with pytest.raises(InputError, match="has no classify_b that hil can call"):
        run_with(suite)


@slow
@pytest.mark.parametrize("code_in", ["flash", "ram"])
def test_a_write_past_an_output_on_the_stack_of_a_users_program(tmp_path, dense, code_in):
    kernel = dense_kernel(tmp_path, last="if (channels == 5) out[5] ^= 0x11;")
    run, _ = run_with(users_program(tmp_path, dense), kernel, code_in=code_in)
    assert run.exact == run.windows
    assert_fails(run, "memory", 0, "past the end of its output", "stack of classify_b")


@pytest.mark.parametrize(
    ("change", "cause", "words"),
    [
        case("class", ("? 2 : best", "? 3 : best"), "class", ["which is class 2", "returned 3"], marks=()),
        case(
            "past the scores",
            ("    int best", "    scores[3] = 0;\n    int best"),
            "memory",
            ["past the end"],
        ),
    ],
)
def test_a_users_program_with_right_outputs(tmp_path, dense, change, cause, words):
    run, _ = run_with(users_program(tmp_path, dense, change))
    assert run.exact == run.windows
    assert_fails(run, cause, None, *words)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        case("zeroed", f"{CYCCNT} = 0;", "", marks=()),
        case("wound back", "", f"{CYCCNT} -= 100;"),
        case("paused", f"{DWT_CTRL} &= ~1u;", f"{DWT_CTRL} |= 1;"),
        case("stopped at the end", "", f"{DWT_CTRL} &= ~1u;"),
        case("trace off", f"{DEMCR} &= ~(1u << 24);", ""),
    ],
)
def test_code_that_disturbs_the_counter_gets_no_count(tmp_path, dense, first, last):
    run, warnings = run_with(dense, dense_kernel(tmp_path, first, last), profile=True)
    assert (run.verdict, run.cycles, run.layers) == ("pass", None, ())
    assert "writes or stops the cycle counter" in warnings
    assert "does not advance" not in warnings


@slow
def test_the_counter_is_also_watched_in_calls_that_the_checked_pass_never_reaches(tmp_path, dense):
    kernel = dense_kernel(tmp_path, last=f"static int calls; if (++calls == 40) {CYCCNT} -= 100;")
    run, warnings = run_with(dense, kernel, forms=("int8", "float"))
    assert (run.verdict, run.cycles, "writes or stops the cycle counter" in warnings) == ("pass", None, True)


@slow
@pytest.mark.parametrize("zeroes", [True, False])
def test_a_long_kernel_that_zeroes_systick_on_an_m0_gets_no_count(tmp_path, dense, zeroes):
    """It ends on a higher count than it began with, and yet the layers before it are lost."""
    last_layer = f"if (out_dims->c == 3) {{ {SYST_CVR} = 0; for (volatile int i = 0; i < 9000; i++) {{}} }}"
    kernel = dense_kernel(tmp_path, last_layer if zeroes else last_layer.replace(f"{SYST_CVR} = 0;", ""))
    run, warnings = run_with(dense, kernel, board="nucleo-g071rb")
    assert run.verdict == "pass"
    assert (run.instructions is None, "cycle counter" in warnings) == (zeroes, zeroes)


@pytest.mark.parametrize(
    ("code", "link", "words"),
    [
        case("software", f"{AIRCR} = 0x05FA0004; for (;;);", "memory", "SYSRESETREQ", marks=()),
        case("software, UART", f"{AIRCR} = 0x05FA0004; for (;;);", "uart", "SYSRESETREQ"),
        case("core alone", f"{AIRCR} = 0x05FA0001; for (;;);", "memory", "VECTRESET"),
        case("watchdog", "*(volatile uint32_t *)0x40003000 = 0xCCCC; for (;;);", "memory", "watchdog"),
    ],
)
def test_a_reset_by_the_code_is_not_retried(tmp_path, dense, code, link, words):
    kernel = dense_kernel(tmp_path, first=f"static int calls; if (++calls == 21) {{ {code} }}")
    run, _ = run_with(dense, kernel, links=(link,))
    assert (run.verdict, run.diagnosis.cause, run.traffic.retries) == ("fail", "reset", 0)
    assert words in run.diagnosis.text
    assert "window 10" in run.diagnosis.text


@slow
def test_code_that_turns_the_usart_off_is_not_blamed_on_the_wires(tmp_path, dense, monkeypatch):
    monkeypatch.setattr("hil.link.harness._TIMEOUT_S", 2)
    run, _ = run_with(
        dense, dense_kernel(tmp_path, "*(volatile uint32_t *)0x4000440C = 0;"), board=F103, links=("uart",)
    )
    assert_fails(run, "fault", None, "Without that code, the link works")


@slow
def test_the_cure_for_a_stack_overflow_works(tmp_path, conv):
    deeper = (
        "__attribute__((noinline)) int deeper(void) { volatile int8_t a[4000]; a[0] = 0; return a[0]; }\n"
    )
    body = f"""int16_t columns[4000];
    return deeper() + arm_convolve_s8(&(cmsis_nn_context){{columns, sizeof columns}}, {ARGUMENTS});"""
    path = conv_kernels(tmp_path, **{WRAPPER: body})
    path.write_text(deeper + path.read_text())
    run, _ = run_with(conv, path, board=F103)
    assert_fails(run, "stack-overflow", 0)
    (stack,) = re.findall(r"--stack (\d+)", run.diagnosis.text)
    assert run_with(conv, path, board=F103, stack=int(stack))[0].verdict == "pass"


@slow
def test_a_reproducer_takes_along_all_that_its_sources_include(tmp_path, dense):
    for folder in ("mine/source", "mine/headers"):
        (tmp_path / folder).mkdir(parents=True)
    source = tmp_path / "mine/source"
    kernel = dense_kernel(
        source, outside='#include "sign.h"\nint status(void);', last="return SIGN * status();"
    )
    (tmp_path / "mine/headers/sign.h").write_text("#define SIGN (-FACTOR)\n")
    (source / "status.S").write_text('.syntax unified\n.text\n.include "../shared.inc"\n')
    (tmp_path / "mine/shared.inc").write_text(
        '.global status\n.thumb_func\nstatus: .incbin "code.bin"\nbx lr\n'
    )
    (source / "code.bin").write_bytes(bytes([3, 0x20]))  # movs r0, #3
    save_suite(dense, tmp_path / "suite")
    options = ("--with", kernel, "--with", source / "status.S", "-I", "mine/headers", "-D", "FACTOR=2")
    where = ("--virtual", "--board", F103, "--link", "memory", "--input", "int8")
    done, first = hil_json("run", "suite", *where, *options, "--reproducer", "saved", cwd=tmp_path)
    assert "Saved 1 window" in done.stdout
    shutil.rmtree(tmp_path / "mine")
    _, again = hil_json("run", shutil.move(tmp_path / "saved", tmp_path / "moved"), "--link", "memory")
    for result in (first, again):
        assert "the status -6" in result["runs"][0]["diagnosis"]["text"]


@slow
def test_an_open_board_gives_no_false_count_and_no_outputs_from_a_kernel_that_failed(tmp_path, dense):
    save_suite(dense, tmp_path / "suite")
    kernel = dense_kernel(tmp_path, first=f"{CYCCNT} = 0;", last="return STATUS;")
    options = {"board": F103, "virtual": True, "replacements": [kernel]}
    windows = dense.models[0].int8_windows
    with hil.open_board(tmp_path / "suite", defines=["STATUS=0"], **options) as board:
        assert board.infer(windows).cycles is None
    with (
        hil.open_board(tmp_path / "suite", defines=["STATUS=-3"], **options) as board,
        pytest.raises(FirmwareError, match="ARM_CMSIS_NN_FAILURE"),
    ):
        board.infer(windows)


def test_any_of_equal_largest_outputs_is_a_right_class(dense):
    outputs = np.array([[5, 5, -3]] * 5, np.int8)
    comparison = Comparison(replace(dense.models[0].select(slice(5)), outputs=outputs))
    comparison.add(Batch(outputs, np.array([0, 1, 2, -1, 3], np.int32), None, 0))
    assert comparison.wrong_classes == [(2, 2), (3, -1), (4, 3)]


def test_a_fault_before_the_first_handshake_is_the_rigs(tmp_path, dense):
    slot = virtual_slot(F103)
    runtime = build_runtime(dense, slot.board, RunSpec())
    content, elf = bytearray(runtime.image.elf.read_bytes()), Elf(runtime.image.elf)
    at = content.index(elf.read(elf.symbol("clock_start").address, 32))
    content[at : at + 2] = b"\x00\xde"  # udf
    (tmp_path / "broken.elf").write_bytes(content)
    with connect(slot) as device:
        flash_image(device, tmp_path / "broken.elf")
        with pytest.raises(RigError, match=r"before any code under test ran.*clock_start"):
            runtime.session(device).conditions()
