"""`hil run` on a user's own infer119.c, image and kernel."""

import shutil
import subprocess

import pytest

from hil.suite.opening import builtin_suite
from hil.suite.store import save_suite
from hil.toolchain.compilers import find_toolchain
from tests.support.cli import hil
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407, hil_json
from tests.support.suites import recorded_suite
from tests.support.users_code import edited, planted, write_header

ON_F103 = ("--virtual", "--board", F103)

APP = """#include <stdint.h>
static int8_t floor_level = 99; /* start-up must have run before the first call */
__attribute__((used, noinline)) void rectify(const int8_t *in, int8_t *out)
{
    for (int i = 0; i < 6; i++) out[i] = in[i] > floor_level ? in[i] : floor_level;
}
__attribute__((noinline)) int main(void) { for (;;) __asm__ volatile("wfi"); }
void reset(void) { *(volatile int8_t *)&floor_level = -5; main(); }
__attribute__((section(".vectors"), used)) void *const vectors[16] = {(void *)0x20005000, reset};
"""
LAYOUT = """ENTRY(reset) SECTIONS { . = 0x08000000; .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
.data 0x20000000 : AT(0x08001000) { *(.data*) } /DISCARD/ : { *(.ARM.exidx*) } }"""


def build_app(folder, *changes, debug="-g"):
    """An image with no part of hil in it, and the suite of the operator that it implements."""
    (folder / "app.c").write_text(edited(APP, changes))
    (folder / "app.ld").write_text(LAYOUT)
    clang = find_toolchain("clang")
    target = ["--target=thumbv7m-none-eabi", "-ffreestanding", "-O1", debug]
    for command in (
        ["clang", *target, f"-isystem{clang.program.parent}/lib/include", "-c", "app.c"],
        ["ld.lld", "-T", "app.ld", "app.o", "-o", "app.elf"],
    ):
        subprocess.run([clang.program, *command], cwd=folder, check=True)
    net = Net()
    x = net.input(1, 6, zero_point=-5)
    save_suite(recorded_suite(net.finish(net.op("RELU", [x], net.like(x)))), folder / "suite")
    return (folder / "suite", *ON_F103, "--elf", folder / "app.elf", "--function", "rectify")


def test_a_function_of_a_foreign_image_is_called_and_timed(tmp_path):
    done, result = hil_json("run", *build_app(tmp_path))
    (run,) = result["runs"]
    assert (done.returncode, run["exact"], run["input"], run["clock_hz"]) == (0, 12, "int8", 8_000_000), (
        done.stdout
    )
    assert 6 * 5 < run["cycles"]["min"] <= run["cycles"]["max"] < 6 * 25


@pytest.mark.slow
def test_without_debug_information_the_input_form_is_said(tmp_path):
    arguments = build_app(tmp_path, debug="-g0")
    done = hil("run", *arguments)
    assert (done.returncode, "gets float windows; --input changes that" in done.stdout) == (1, True)
    assert hil("run", *arguments, "--input", "int8").returncode == 0


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("change", "cause", "words"),
    [
        (("i < 6", "i < 7"), "memory", "past its output"),
        (("int i = 0", "int i = *(volatile int *)0x30000000"), "fault", "rectify at app.c:5"),
        (("main(); }", "*(volatile int *)0x30000000; main(); }"), "fault", "did not reach main"),
    ],
)
def test_a_foreign_image_that_misbehaves(tmp_path, change, cause, words):
    done, result = hil_json("run", *build_app(tmp_path, change))
    diagnosis = result["runs"][0]["diagnosis"]
    assert (done.returncode, diagnosis["cause"]) == (1, cause)
    assert words in diagnosis["text"]
    assert "Add --reproducer DIR" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "words"),
    [
        (("--function", "nothing"), "no function nothing"),
        (("--input", "float"), "int8"),
        (("--no-dsp",), "--no-dsp"),
    ],
)
def test_what_does_not_go_with_an_image_is_refused(tmp_path, more, words):
    done = hil("run", *build_app(tmp_path), *more)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.sweep
@pytest.mark.parametrize("model", "ab")
def test_our_own_classifiers_are_right_when_called_as_functions(model):
    board = ("--virtual", "--board", F407)
    _, built = hil_json("run", *board, "--windows", 1, "--link", "memory")
    done, result = hil_json(
        "run",
        *board,
        "--elf",
        built["runs"][0]["build"]["elf"],
        "--function",
        f"classify_{model}",
        "--windows",
        60,
    )
    assert (done.returncode, [(run["model"], run["exact"]) for run in result["runs"]]) == (0, [(model, 60)])


@pytest.mark.slow
def test_an_infer119_of_other_sizes(tmp_path):
    suite = recorded_suite(dense_model((301, 45, 3)), mean=1.0, deviation=2.0, ties="up")
    write_header(tmp_path, suite.models[0])
    done, result = hil_json("run", planted(tmp_path, "infer119.c"), *ON_F103)
    assert (done.returncode, [run["exact"] for run in result["runs"]]) == (0, [12, 12]), done.stdout


def test_a_users_compile_error_is_shown_as_the_compiler_gave_it(tmp_path):
    write_header(tmp_path, builtin_suite().models[1].select(slice(3)))
    done = hil("run", planted(tmp_path, "infer119.c", ("B_HID]", "B_HIDDEN]")), *ON_F103)
    assert done.returncode == 2
    assert "infer119.c:" in done.stderr
    assert "B_HIDDEN" in done.stderr


@pytest.mark.slow
@pytest.mark.needs("HIL_TEST_DATA")
def test_the_handbooks_file_as_it_is(test_data):
    done, result = hil_json("run", test_data / "handbook" / "infer119.c", "--virtual", "--link", "memory")
    assert (done.returncode, [run["exact"] for run in result["runs"]]) == (0, [540] * 4), done.stdout


@pytest.mark.slow
def test_a_reproducer_fails_alike_wherever_it_is_taken(tmp_path):
    kernel = planted(
        tmp_path,
        "dense.c",
        ("q->shift[c]", "q->shift[WHICH]"),
        ("\n#include", '\n#include "which.h"\n#include'),
    )
    (tmp_path / "which.h").write_text("#define WHICH 0\n")
    quick = ("--model", "b", "--input", "int8", "--link", "memory", "--windows", 50)
    done, first = hil_json(
        "run", *ON_F103, *quick, "--with", kernel, "--reproducer", "small one", cwd=tmp_path
    )
    assert "Saved 1 window as a reproducer: hil run 'small one'\n" in done.stdout
    shutil.move(tmp_path / "small one", tmp_path / "elsewhere" / "moved")
    kernel.unlink()
    done, again = hil_json("run", tmp_path / "elsewhere" / "moved")
    assert (done.returncode, {run["board"] for run in again["runs"]}) == (1, {F103})
    assert "--reproducer" not in done.stdout
    for result in (first, again):
        assert {(run["diagnosis"]["cause"], run["diagnosis"]["layer"]) for run in result["runs"]} == {
            ("channel-scale", 0)
        }
    mended = hil("run", tmp_path / "elsewhere" / "moved", *ON_F103, "--with", planted(tmp_path, "dense.c"))
    assert mended.returncode == 0


def test_a_reproducer_never_replaces_other_files(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    done = hil("run", *ON_F103, "--reproducer", tmp_path)
    assert (done.returncode, [path.name for path in tmp_path.iterdir()]) == (2, ["thesis.tex"])
