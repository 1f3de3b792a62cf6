"""What is built, left out and refused, without a board."""

import pytest

from hil.bench.options import BenchOptions
from hil.bench.plan import make_plans
from hil.errors import InputError
from hil.spec import BuildOptions
from tests.support.running import F103, F407, virtual_slot

TOOLCHAINS = ["clang", pytest.param("gcc", marks=pytest.mark.needs("gcc"))]
DOT = """#include <stdint.h>
%s(const int8_t *a, const int8_t *b, %s n) { return n ? a[0] * b[0] : 0; }
"""


def plan(tmp_path, files, boards=(F407,), **options):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    chosen = {"shapes": ((7,),), "patterns": ("dot-c",)} | options
    options = BenchOptions(files=tuple(tmp_path / name for name in files), **chosen)
    return make_plans([virtual_slot(board) for board in boards], options, lambda event: None)


def kernels(plan):
    return [blank.kernel for blank in plan.blanks]


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_c_kernels_are_found_by_their_types(tmp_path, toolchain):
    functions = [("int32_t first", "int32_t"), ("int second", "unsigned"), ("static int hidden", "int")]
    others = [("int64_t dot_too_wide", "int"), ("int dot_float", "float")]
    source = "".join(DOT % each for each in functions + others) + "int main(void) { return 0; }"
    (found,) = plan(tmp_path, {"k.c": source}, build=BuildOptions(toolchain=toolchain))
    assert kernels(found) == ["dot-c", "first", "second"]


def test_assembly_kernels_are_found_by_their_names(tmp_path):
    names = ("mydot", "DotProduct", "convert", "setup_dot")
    source = ".syntax unified\n.thumb\n" + "".join(f".global {name}\n{name}: bx lr\n" for name in names)
    (found,) = plan(tmp_path, {"k.S": source})
    assert kernels(found) == ["dot-c", "DotProduct", "mydot"]


def test_namesakes_are_told_apart_and_a_helper_file_is_linked(tmp_path):
    caller = "int dot_inner(void);\n" + DOT.replace("b[0]", "dot_inner()") % ("int mine", "int")
    helper = ".syntax unified\n.thumb\n.global dot_inner\n.type dot_inner, %function\ndot_inner: bx lr\n"
    (found,) = plan(tmp_path, {"v1.c": DOT % ("int mine", "int"), "v2.c": caller, "helper.S": helper})
    assert kernels(found) == ["dot-c", "v1.c:mine", "v2.c:mine"]


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({"k.c": "int f(void) {\n return missing; }"}, {}, r"k\.c:2:\d+: error:.*missing"),
        ({"k.S": "bogus r0"}, {}, r"k\.S:1:.*rror"),
        ({"k.c": "int f(void) { return 1; }"}, {}, "k.c has no kernel(.|\n)*hil_dense_t"),
        ({"k.txt": ""}, {}, "neither C nor assembly"),
        (
            {"k.c": "void gone(void); void bench_x(void) { gone(); }"},
            {},
            "undefined.*gone(.|\n)*Name the files",
        ),
        ({"k.c": DOT % ("int mine", "int")}, {"shapes": ((4, 4),)}, "No --shape suits mine"),
        ({}, {"patterns": ("fc-typo",)}, "There are: fc-float"),
        ({}, {"boards": (F103,), "build": BuildOptions(arena_in_ccm=True)}, "Nothing is left(.|\n)*no CCM"),
    ],
)
def test_refusals(tmp_path, files, options, words):
    with pytest.raises(InputError, match=words):
        plan(tmp_path, files, **options)


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("directive", ["", ".cpu cortex-m4", ".arch armv7e-m"])
def test_smlad_code_is_left_out_of_a_cortex_m3_only_beside_a_cortex_m4(tmp_path, directive, toolchain):
    files = {
        "k.S": f".syntax unified\n{directive}\n.thumb\n.global my_dot\nmy_dot: smlad r0, r0, r0, r0\nbx lr\n"
    }
    m4, m3 = plan(tmp_path, files, (F407, F103), build=BuildOptions(toolchain=toolchain))
    assert "my_dot" in kernels(m4)
    assert [(each.kernel, "Cortex-M3" in each.reason) for each in m3.left_out] == [("my_dot", True)]
    with pytest.raises(InputError, match=r"k\.S"):
        plan(tmp_path, files, (F103,), build=BuildOptions(toolchain=toolchain))


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_constant_that_reads_as_smlad_does_not_rule_out_a_cortex_m3(tmp_path, toolchain):
    code = "my_dot: smlal r0, r1, r2, r3\nssat r0, #8, r0\nsxtb r0, r0\nbx lr\n.word 0x0000FB20\n"
    files = {"k.S": f".syntax unified\n.cpu cortex-m4\n.thumb\n.global my_dot\n{code}"}
    (m3,) = plan(tmp_path, files, (F103,), build=BuildOptions(toolchain=toolchain))
    assert "my_dot" in kernels(m3)


def test_shapes_that_fit_only_apart_get_images_of_their_own(tmp_path):
    shapes = ((100, 60), (100, 61), (100, 150), (100, 300))
    (found,) = plan(tmp_path, {}, (F103,), shapes=shapes, patterns=("fc-c",), weights_in_ram=True)
    assert [len(image.trials) for image in found.images] == [1, 1, 1]
    (too_large,) = found.left_out
    assert too_large.shape == (100, 300)
    assert "20 KiB of RAM" in too_large.reason
