"""A user's application, tested as it is: how it starts, how its function is called, and what must fail."""

from dataclasses import replace

import numpy as np
import pytest

from hil.elf.file import Elf
from hil.errors import InputError, RigError
from hil.pipeline import run_on_board
from hil.probe.connection import Device
from hil.runner.events import Note
from hil.runner.execute import execute_plans
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.spec import RunSpec
from hil.target.board import FLASH_BASE
from tests.support.application import build_application, relu_suite
from tests.support.models import Net
from tests.support.running import F407, virtual_slot
from tests.support.suites import recorded_suite
from tests.support.virtual import Firmware, rig

L476, H743, G071 = "nucleo-l476rg", "nucleo-h743zi", "nucleo-g071rb"
GLOBALS = {"write": "g_in", "read": "g_out"}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return build_application(tmp_path_factory.mktemp("f4"), F407, "-DF4")


def plan(elf, function, board=F407, suite=None, query="", profile=False, **options):
    spec = RunSpec.parse(None, {"elf": elf, "function": function, "run_to": "idle", **options})
    return make_plan(suite or relu_suite(), virtual_slot(board, query), replace(spec, profile=profile))


def run(*arguments, diagnose=True, **options):
    """The run, and its warnings as one text."""
    events = []
    (run_on_board if diagnose else execute_plans)([plan(*arguments, **options)], events.append)
    warnings = " ".join(event.text for event in events if isinstance(event, Note) and event.warning)
    return [event for event in events if isinstance(event, Run)][-1], warnings


def verdicts(plans):
    """Of plans that follow one another on one board."""
    events = []
    execute_plans(plans, events.append)
    return [event.verdict for event in events if isinstance(event, Run) and event.verdict != "not run"][
        : len(plans)
    ]


def assert_passes(*arguments, **options):
    result, warnings = run(*arguments, **options)
    assert (result.verdict, result.exact) == ("pass", 8), (result.diagnosis, result.rig_error)
    return result, warnings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("classify", {"run_to": "classify", "read_class": "return"}),
        ("with_lengths", {}),
        ("output_first", {}),
        ("named_output_first", {}),
        ("of_rows", {}),
        ("of_uint8", {}),
        ("of_bytes", {"forms": "int8"}),
        ("of_int16", {}),
        ("of_float", {}),
        ("of_float_expanded", {}),
        ("over_globals", {**GLOBALS, "read_class": "g_class"}),
        ("from_pointer", {"read": "data_outs[1]"}),
        ("in_arena", {"write": "input->data.int8", "read": "output->data.int8"}),
        ("semihosts", {}),
        ("app::predict", {}),
        ("scores", {}),
        ("either(const int8_t *, int8_t *)", {}),
        ("Classifier::Classify", {"run_to": "app::Classifier::Classify"}),
        ("Invoke", {"run_to": "Invoke", "write": "features", "read": "app::results"}),
    ],
)
def test_a_function_is_called_as_it_is_written(app, function, options):
    result, warnings = assert_passes(app, function, **options)
    assert (result.conditions.clock_hz, result.conditions.wait_states) == (168_000_000, 5)
    assert result.input == ("float" if "float" in function else "int8")
    assert (result.cycles is not None, "return" in warnings) == (True, False)


@pytest.mark.parametrize("name", ["generic", "app::generic<int8_t>", "Classifier::operator()"])
def test_templates_and_operators_are_named_as_in_the_source(app, name):
    assert plan(app, name, run_to=name).runtime.call.arguments[-1].kind == "outputs"


def test_an_int16_model(app):
    assert_passes(app, "for_int16_model", suite=relu_suite("int16"))


def test_one_pointer_for_each_tensor(app):
    net = Net()
    inputs = [net.input(1, size, scale=0.03, zero_point=0) for size in (6, 2)]
    assert_passes(app, "of_two_inputs", suite=recorded_suite(net.finish(net.concatenate(inputs, 1)), count=8))


def test_a_function_may_wait_and_print_for_longer_than_the_watchdogs_allow(app):
    result, _ = assert_passes(app, "waits")
    assert 2 * 168_000 < result.cycles.median < 4 * 168_000


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("function", "options", "cause", "words"),
    [
        ("classify", {"run_to": None}, "set-up", "Cure: pass --run-to classify."),
        ("checked", {"run_to": "set_clock"}, "set-up", "Cure: pass --run-to checked."),
        ("does_nothing", GLOBALS, "memory", "never written"),
        ("only_once", GLOBALS, "unstable", "same window"),
        ("no_floats", {}, "memory", "never written"),
        ("forgets_class", {**GLOBALS, "read_class": "g_class"}, "class", "returned -1"),
        ("last_class", {"read_class": "return"}, "class", "class is wrong"),
        ("off_level", {}, "output-scale", "scale 0.03003 and zero point -5.00"),
        ("of_bytes", {}, "input-layout", "--input int8"),
        ("of_uint8", {"forms": "int8"}, "input-layout", "leave --input out"),
        ("classify", {"run_to": None, "suite": relu_suite(zero_point=9)}, "set-up", "for another cause"),
        ("before_output", {}, "memory", "guard"),
        ("app::crashes", {}, "fault", "in app::crashes at classifier.cpp:"),
    ],
)
def test_a_failure_and_its_cause(app, function, options, cause, words):
    result, _ = run(app, function, **{"start_timeout": 1, **options})
    assert (result.verdict, result.diagnosis.cause) == ("fail", cause), result.diagnosis
    assert words in result.diagnosis.text


def test_outputs_that_were_right_once_or_by_chance_do_not_pass(app):
    (model,) = relu_suite().models
    same = replace(relu_suite(), models=(model.select([0] * 8),))
    assert run(app, "only_once", suite=same, diagnose=False, **GLOBALS)[0].exact == 1
    like_the_fill = replace(same, models=(replace(model, outputs=np.full_like(model.outputs, -91)),))
    assert run(app, "does_nothing", suite=like_the_fill, diagnose=False, **GLOBALS)[0].exact == 0


def test_a_mismatch_has_a_size_and_shows_a_negative_result(app):
    result, _ = run(app, "too_wide", diagnose=False)
    assert (result.exact, result.difference.max, result.difference.mean, result.difference.rms) == (
        0,
        *[256] * 3,
    )
    result, _ = run(app, "checked", run_to=None, diagnose=False)
    assert {mismatch.error_result for mismatch in result.mismatches} == {-3}


def test_a_result_that_looks_like_a_wrong_class_is_mentioned(app):
    assert "--read-class return" in assert_passes(app, "last_class")[1]


def test_the_clock_is_read_again_after_the_calls(app):
    result, warnings = assert_passes(app, "sets_clock", run_to=None)
    assert (result.conditions.clock_hz, "from 16 MHz" in warnings) == (168_000_000, True)


@pytest.mark.parametrize(
    ("function", "options", "words"),
    [
        ("of_double", {}, r"void of_double\(const double \*in, double \*out\), because(.|\n)*hil can call"),
        ("with_flag", {}, "neither a length"),
        ("with_mode", {}, "what to pass for mode"),
        ("of_tensor", {}, "neither a length"),
        ("over_globals", {}, "--write and --read"),
        ("from_pointer", {}, r"Add --read\."),
        ("to_pointer", {}, r"Add --write\."),
        ("over_globals", {"write": "g_in", "read_class": "g_class"}, "class alone"),
        ("over_globals", {**GLOBALS, "write": "g_small"}, "has 5 bytes, and needs 6"),
        ("over_globals", {**GLOBALS, "read": "g_constant"}, "is a constant"),
        ("over_globals", {**GLOBALS, "read": "output"}, "its members: type, data"),
        ("over_globals", {**GLOBALS, "read": "output->date"}, "no member date"),
        ("over_globals", {**GLOBALS, "read": "data_outs[2]"}, "no element 2"),
        ("over_globals", {**GLOBALS, "read": "g_ou"}, "It has g_out"),
        ("over_globals", {**GLOBALS, "read_class": "g_out"}, "not one whole number"),
        ("classify", GLOBALS, "2 pointers"),
        ("either", {}, "ambiguous"),
        ("Classify", {}, "Add --run-to"),
        ("g_in", {}, "no function g_in"),
        ("classify", {"run_to": "g_in"}, "no function g_in"),
        ("classify", {"run_to": "0x20000000"}, "no code at"),
        ("classify", {"suite": relu_suite("int16")}, "does not suit the int16 window"),
    ],
)
def test_what_cannot_be_called_is_refused_before_a_board_is_touched(app, function, options, words):
    with pytest.raises(InputError, match=words):
        plan(app, function, **options)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("clang", ["-O0", "-gdwarf-4"]),
        *(
            pytest.param("gcc", flags, marks=pytest.mark.needs("gcc"))
            for flags in (["-O0", "-g3"], ["-O2", "-gdwarf-2"], ["-Os", "-flto", "-Wl,-u,vectors"])
        ),
    ],
)
def test_other_compilers_describe_the_same_calls(tmp_path, app, compiler, flags):
    other = build_application(tmp_path, F407, "-DF4", *flags, compiler=compiler)
    for function, options in [
        ("with_lengths", {}),
        ("output_first", {}),
        ("of_float", {}),
        ("scores", {}),
        ("in_arena", {"write": "input->data.int8", "read": "output->data.int8"}),
        ("Invoke", {"run_to": "Invoke", "write": "features", "read": "results"}),
    ]:
        calls = [plan(elf, function, **options).runtime.call for elf in (app, other)]
        described = [
            (c.arguments, c.window, c.outputs, c.window_place and c.window_place.offsets) for c in calls
        ]
        assert described[0] == described[1]
    assert_passes(other, "app::predict")


@pytest.mark.slow
def test_without_debug_information_symbols_still_tell_much(tmp_path):
    bare = build_application(tmp_path, F407, "-DF4", "-g0")
    assert_passes(bare, "app::predict")
    assert "If it needs one, build with -g" in " ".join(plan(bare, "Classify").runtime.notes)
    assert_passes(bare, "over_globals", **GLOBALS, read_class="g_class")


@pytest.mark.slow
def test_an_l4_behind_a_boot_loader(tmp_path):
    elf = build_application(tmp_path, L476, "-DL4", code=FLASH_BASE + 0x8000, header=0x200)
    for function in ("classify", "waits"):
        assert assert_passes(elf, function, board=L476)[0].conditions.clock_hz == 80_000_000


@pytest.mark.slow
def test_a_cortex_m7_whose_counter_is_locked(tmp_path):
    board = "nucleo-f746zg"
    result, _ = assert_passes(build_application(tmp_path, board), "slow", board=board)
    assert (result.conditions.clock_hz, 300 * 4 < result.instructions < 300 * 12) == (16_000_000, True)


@pytest.mark.slow
def test_a_task_of_an_rtos(tmp_path):
    assert assert_passes(build_application(tmp_path, F407, "-DF4", "-DTASK"), "of_float", run_to="checked")[
        0
    ].cycles


@pytest.mark.slow
def test_an_application_that_does_not_get_there_is_shown_where_it_is(tmp_path, app):
    result, _ = run(build_application(tmp_path, F407, "-DF4", "-DSET_UP_FAILS"), "classify")
    assert "nothing can end. The core is in error_handler at platform.c" in result.diagnosis.text
    result, _ = run(app, "classify", run_to="waits", start_timeout=1)
    assert (result.diagnosis.cause, "did not reach waits in 1 s" in result.diagnosis.text) == ("hang", True)


@pytest.mark.slow
def test_set_up_is_found_for_a_function_that_the_application_never_calls(app):
    result, _ = run(app, "of_int16", run_to=None, start_timeout=2)
    assert (result.diagnosis.cause, "pass --run-to idle." in result.diagnosis.text) == ("set-up", True)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["clang", pytest.param("gcc", marks=pytest.mark.needs("gcc"))])
@pytest.mark.parametrize("linkage", ["static", "extern"])
def test_an_application_is_stopped_in_inlined_code(tmp_path, compiler, linkage):
    elf = build_application(
        tmp_path, F407, "-DF4", "-O2", "-Wno-main", f"-DMAIN={linkage} INLINED", compiler=compiler
    )
    result, _ = run(elf, "classify", run_to=None, start_timeout=2)
    assert (result.conditions.clock_hz, result.diagnosis.cause) == (16_000_000, "set-up")
    _, warnings = assert_passes(elf, "also_inlined", run_to="also_inlined", start_timeout=2)
    assert "another copy of also_inlined in use_model" in warnings


@pytest.mark.slow
def test_an_inlined_main_without_debug_information_needs_run_to(tmp_path):
    flags = ("-DF4", "-g0", "-Wno-main")
    with pytest.raises(InputError, match="--run-to classify"):
        plan(build_application(tmp_path, F407, *flags, "-DMAIN=static INLINED"), "classify", run_to=None)
    elf = build_application(tmp_path, F407, *flags, "-DMAIN=extern INLINED")
    result, _ = run(elf, "classify", run_to=None, start_timeout=1)
    assert "has inlined main, pass --run-to" in result.diagnosis.text


def test_a_copy_that_the_application_may_run_instead_is_a_warning(app):
    assert "neither tested nor timed" in assert_passes(app, "also_inlined")[1]
    assert not assert_passes(app, "classify")[1]


@pytest.mark.slow
def test_a_function_that_the_start_up_code_copies_to_ram(tmp_path):
    elf = build_application(tmp_path, F407, "-DF4", "-DRAM_CODE")
    starts_twice = [plan(elf, "in_ram", run_to="in_ram", start_timeout=2)] * 2
    assert verdicts(starts_twice) == ["pass", "pass"]


def test_what_an_earlier_run_left_in_ram_does_not_pass(app):
    assert verdicts([plan(app, "from_noinit"), plan(app, "from_noinit", run_to=None)]) == ["pass", "fail"]


def test_a_run_that_stops_at_main_says_that_the_clock_may_not_be_set_up(app):
    assert "own clock, pass --run-to" in " ".join(plan(app, "classify", run_to=None).runtime.notes)
    assert not plan(app, "classify").runtime.notes


@pytest.mark.slow
@pytest.mark.parametrize(("believed_mhz", "warns"), [(8, False), (25, True)])
def test_an_application_that_expects_another_crystal(tmp_path, believed_mhz, warns):
    elf = build_application(tmp_path, F407, "-DF4", f"-DCRYSTAL_HZ={believed_mhz}000000")
    result, warnings = assert_passes(elf, "classify")
    assert (result.conditions.clock_hz, "SystemCoreClock is 525 MHz" in warnings) == (168_000_000, warns)
    assert bool(warnings) == warns


@pytest.mark.slow
def test_a_hang_where_interrupts_are_masked_by_priority(tmp_path):
    """As after any call of FreeRTOS before its scheduler starts."""
    elf = build_application(tmp_path, F407, "-DF4", "-DMASKS_BY_PRIORITY")
    result, _ = run(elf, "waits", run_to="use_model", diagnose=False)
    assert "it has masked its interrupts" in result.diagnosis.text


@pytest.mark.parametrize(("address", "cure"), [(0x2001_0000, "NOLOAD"), (0x9000_0000, "--no-flash")])
def test_a_section_that_is_stored_outside_flash(tmp_path, address, cure):
    (tmp_path / "extra.h").write_text('__attribute__((used, section(".buffers"))) int buffers[4] = {1};')
    extra = f".buffers {address:#x} : AT({address:#x}) {{ *(.buffers) }}"
    elf = build_application(tmp_path, F407, '-DEXTRA_CODE="extra.h"', f"-I{tmp_path}", sections=extra)
    with pytest.raises(InputError, match=rf"\.buffers.*{cure}"):
        plan(elf, "classify")


@pytest.mark.slow
def test_constants_that_belong_in_ram_count_as_ram_and_must_be_copied(tmp_path, app):
    (tmp_path / "extra.h").write_text(
        '__attribute__((used, section(".ccmram"))) const int weights[64] = {0, 1};'
    )
    extra = ".ccmram 0x10000000 : AT(0x08010000) { *(.ccmram) }"
    elf = build_application(tmp_path, F407, "-DF4", '-DEXTRA_CODE="extra.h"', f"-I{tmp_path}", sections=extra)
    result, warnings = assert_passes(elf, "classify")
    assert result.build.ram_bytes - plan(app, "classify").runtime.image.ram_bytes == 256
    assert "had not copied the first values of .ccmram" in warnings


@pytest.mark.slow
def test_a_stack_in_the_sram2_of_an_l4(tmp_path):
    elf = build_application(tmp_path, L476, "-DL4", stack=0x1000_8000)
    assert_passes(elf, "classify", board=L476)
    with pytest.raises(InputError, match="stack in CCM"):
        plan(elf, "classify", board="nucleo-f411re")


@pytest.mark.slow
def test_an_application_that_forgets_its_boot_loader_in_vtor(tmp_path):
    elf = build_application(tmp_path, F407, "-DF4", f"-DVECTORS_AT={FLASH_BASE}", code=FLASH_BASE + 0x8000)
    result, _ = run(elf, "classify", start_timeout=1)
    assert "its vectors are at 0x08008000" in result.diagnosis.text


@pytest.mark.slow
def test_a_core_that_stays_in_a_handler_is_shown_with_what_it_interrupted(tmp_path):
    result, _ = run(build_application(tmp_path, F407, "-DF4", "-DTICK_FAILS"), "classify")
    assert "exception 15. That has interrupted delay_ms at platform.c" in result.diagnosis.text


def program(board, elf):
    """As another tool would: what lies between the sections stays erased."""
    content = bytearray()
    for address, data in Elf(elf).stored_parts():
        content = content.ljust(address - FLASH_BASE, b"\xff") + data
    with rig(f"{board}?serial=13", Firmware(None, bytes(content), {})):
        pass


@pytest.mark.parametrize("board", [H743, pytest.param(G071, marks=pytest.mark.slow)])
def test_no_flash_tests_only_the_image_that_the_board_holds(tmp_path, board):
    elf = build_application(tmp_path, board)
    options = {"board": board, "query": "serial=13", "no_flash": True}
    with pytest.raises(InputError, match="--no-flash"):
        plan(elf, "classify", board=board)
    with pytest.raises(RigError, match="its flash is erased"):
        run(elf, "classify", **options)
    program(board, elf)
    result, _ = assert_passes(elf, "slow", **options)
    assert (result.conditions.clock_hz, result.conditions.code_in, result.cycles) == (0, "flash", None)
    assert 300 * 4 < result.instructions < 300 * 12
    unused = Elf(elf).symbol("g_constant")
    content = Elf(elf).read(unused.address - 8, 8 + unused.size)
    elf.write_bytes(elf.read_bytes().replace(content, content[:-1] + b"\x01"))
    with pytest.raises(RigError, match=r"holds another image.*in g_constant"):
        run(elf, "classify", **options)


@pytest.mark.slow
@pytest.mark.parametrize(("board", "flags"), [("nucleo-u575zi-q", []), ("nucleo-f091rc", ["-DNO_TICK"])])
def test_an_application_that_is_linked_for_ram(tmp_path, board, flags):
    elf = build_application(tmp_path, board, *flags, code=0x2000_0000)
    result, _ = assert_passes(elf, "slow", board=board, run_to="classify")
    assert (result.conditions.code_in, 300 * 4 < result.instructions < 300 * 12) == ("ram", True)


def test_time_by_function_is_exact_on_a_virtual_board(app):
    result, _ = assert_passes(app, "slow", profile=True)
    *rows, remainder = result.layers
    assert [row.kernel for row in rows] == ["spin", "invoke", "rectify", "slow"]
    assert 300 * 4 < result.instructions < result.cycles.median
    assert abs(remainder.cycles) < result.cycles.median / 50


@pytest.mark.slow
def test_sampling_the_pc_agrees_with_the_exact_profile(app, monkeypatch):
    exact = assert_passes(app, "slow", profile=True)[0]
    monkeypatch.setattr(Device, "start_profile", lambda device, edges: False)  # as behind a real probe
    sampled = assert_passes(app, "slow", profile=True)[0]
    assert (sampled.layers[0].op, sampled.layers[0].kernel) == ("SAMPLED_FUNCTION", "spin")
    assert sampled.layers[0].cycles == pytest.approx(exact.layers[0].cycles, rel=0.1)
