"""--with, and rounding by file, on a tree small enough that each function tells how it was built."""

import pytest

from hil.errors import InputError
from tests.support.building import IDLE_MAIN, TOOLCHAINS, BareCore, bare_program, build

SINGLE = "#ifdef CMSIS_NN_USE_SINGLE_ROUNDING\n#define SINGLE 1\n#else\n#define SINGLE 0\n#endif\n"
DECLARATIONS = "".join(f"int arm_{name}(void);\n" for name in ("outer", "inner", "nn_vec_mat_mult_t_s8"))
TYPES = "#include <stdint.h>\ntypedef struct cmsis_nn_dims cmsis_nn_dims;\n"
FILES = {
    "Include/arm_nnfunctions.h": f"{SINGLE}{TYPES}{DECLARATIONS}"
    "int arm_fully_connected_per_channel_s8(void);\n",
    "Source/arm_pair.c": "int arm_inner(void) { return SINGLE; }\n"
    "int arm_outer(void) { return 10 + arm_inner(); }",
    "Source/arm_nn_vec_mat_mult_t_s8.c": "int arm_nn_vec_mat_mult_t_s8(void) { return SINGLE; }",
    "Source/arm_unneeded.c": "#error nothing needs this\nint arm_unneeded(void) { return 0; }",
}
CALLS = f"""{DECLARATIONS}{IDLE_MAIN}
int classify_other(void) {{ return arm_outer(); }}
int classify_dense(void) {{ return arm_nn_vec_mat_mult_t_s8(); }}
"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(f'#include "arm_nnfunctions.h"\n{text}\n' if name.endswith(".c") else text)
    return root


@pytest.fixture
def build_with(tree, tmp_path):
    def build_with(*codes, rounding="double", toolchain=None):
        paths = tuple(tmp_path / f"mine{index}.c" for index in range(len(codes)))
        for path, code in zip(paths, codes, strict=True):
            path.write_text(code)
        program = bare_program(CALLS, rounding=rounding)
        return build(program, cmsis_nn=tree, replacements=paths, toolchain=toolchain)

    return build_with


def results(image):
    core = BareCore(image)
    return core.call("classify_dense"), core.call("classify_other")


@pytest.mark.parametrize(
    ("rounding", "expected"), [("double", (0, 10)), ("single", (1, 11)), ("single-in-dense", (1, 10))]
)
def test_rounding_is_set_by_file(build_with, rounding, expected):
    assert results(build_with(rounding=rounding)) == expected


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_call_within_the_replaced_functions_own_file_reaches_the_replacement(build_with, toolchain):
    helper = "int helper(void) { return 5; }"
    image = build_with(
        "int helper(void);\nint arm_inner(void) { return helper(); }", helper, toolchain=toolchain
    )
    assert results(image) == (0, 15)
    assert image.replaced == ("arm_inner",)


def test_only_a_dense_replacement_rounds_once(build_with):
    dense = "int arm_nn_vec_mat_mult_t_s8(void) { return 20 + SINGLE; }"
    other = "int arm_outer(void) { return 30 + SINGLE; }"
    assert results(build_with(dense, other, rounding="single-in-dense")) == (21, 30)


def test_a_file_that_takes_no_part_is_refused(build_with):
    with pytest.raises(InputError, match=r"(?s)mine0\.c replaces nothing.*defines: arm_iner.*arm_outer"):
        build_with("int arm_iner(void) { return 1; }")
    uncalled = "int arm_unneeded(void) { return 1; }"
    with pytest.raises(InputError, match=r"never calls what mine0\.c replaces: arm_unneeded"):
        build_with(uncalled)
    beside_another = build_with(uncalled, "int arm_inner(void) { return 1; }")
    assert beside_another.warnings == ("arm_unneeded is replaced, but this program never calls it.",)


def test_a_missing_or_foreign_file_is_refused(tmp_path):
    (tmp_path / "kernel.h").touch()
    for name, words in [("absent.c", "no such file"), ("kernel.h", "neither C nor assembly")]:
        with pytest.raises(InputError, match=words):
            build(bare_program(), replacements=(tmp_path / name,))


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("name", ["inner.S", "inner.s"])
def test_a_replacement_may_be_assembly(tree, tmp_path, toolchain, name):
    lines = [".syntax unified", ".global arm_inner", ".thumb_func", "arm_inner: movs r0, #7", "bx lr", ""]
    (tmp_path / name).write_text("\n".join(lines))
    image = build(bare_program(CALLS), cmsis_nn=tree, replacements=(tmp_path / name,), toolchain=toolchain)
    assert (results(image), image.warnings) == ((0, 17), ())


def test_code_in_a_section_of_its_own_is_told_where_it_runs(build_with):
    image = build_with('__attribute__((section(".RamFunc"))) int arm_inner(void) { return 7; }')
    assert results(image) == (0, 17)
    assert "no section .RamFunc" in "".join(image.warnings)
