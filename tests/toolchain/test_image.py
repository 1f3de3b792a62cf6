import pickle
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import capstone
import pytest

from hil.elf.call_graph import CallGraph
from hil.elf.file import Elf
from hil.errors import InputError, RigError
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import CCM_BASE, FLASH_BASE, RAM_BASE, find_board
from hil.toolchain.image import TooLarge
from hil.toolchain.memory import LEAST_STACK_BYTES, LEAST_UNOPTIMIZED_STACK_BYTES
from hil.toolchain.program import Source, WindowCost
from tests.support.building import F103, F407, IDLE_MAIN, TOOLCHAINS, BareCore, bare_program, build

DENSE = """
#include "arm_nnfunctions.h"
#include "hil_model.h"
HIL_WEIGHTS const int8_t weights[1000] = {1};
HIL_QUANTIZATION const cmsis_nn_per_tensor_quant_params rescale = {.multiplier = 1 << 30};
const void *volatile kept;
float classify_scale(float x, float y, float z) { return x * y + z; }
int main(void) { kept = weights; kept = &rescale; kept = arm_fully_connected_s8; return 0; }
const hil_model_t *const hil_models[] = {0};
const uint32_t hil_model_count = 0;
"""


def mnemonics(image, function):
    elf = Elf(image.elf)
    symbol = elf.symbol(function)
    decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB)
    decoder.skipdata = True
    return {name for _, _, name, _ in decoder.disasm_lite(elf.read(symbol.address, symbol.size), 0)}


def with_users_file(path, code, *flags):
    path.parent.mkdir(exist_ok=True)
    path.write_text(code)
    return bare_program(users=[Source(path, flags, users=True)])


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    ("board", "dsp", "smlad"), [(F407, True, True), (F407, False, False), (F103, True, False)]
)
def test_instructions_suit_the_core(toolchain, board, dsp, smlad):
    image = build(bare_program(DENSE), board, toolchain=toolchain, dsp=dsp)
    kernel = mnemonics(image, "arm_nn_vec_mat_mult_t_s8")
    assert ("smlad" in kernel) == image.dsp == smlad
    assert not smlad or "bl" not in kernel, "a 4-byte memcpy stayed a call"
    floating = {name for name in mnemonics(image, "classify_scale") if name.startswith("v")}
    assert bool(floating) == (board == F407)
    assert "vfma.f32" not in floating


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("board", [F407, F103])
def test_infer119_uses_the_fpu_and_smlad_on_the_f407_alone(toolchain, board):
    options = RunSpec(toolchain=toolchain)
    image = build_runtime(builtin_suite(), find_board(board), options).image
    called = [
        name for stage in ("quantize_b", "hidden_layer_b") for name in CallGraph(image.elf).reachable(stage)
    ]
    used = set().union(*(mnemonics(image, name) for name in called))
    assert ("smlad" in used, "vdiv.f32" in used) == (board == F407,) * 2
    assert board == F407 or not any(name.startswith("v") for name in used)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_sizes_add_up_and_only_needed_kernels_are_there(toolchain):
    image = build(bare_program(DENSE, arena_bytes=1008), toolchain=toolchain)
    sizes, elf = image.sizes, Elf(image.elf)
    assert (sizes.weights, sizes.quantization, sizes.arena) == (1000, 8, 1008)
    assert sizes.weights + sizes.quantization + sizes.kernels + sizes.harness == sizes.flash
    assert sizes.flash == max(s.address + len(s.data) for s in elf.segments) - FLASH_BASE
    assert sizes.ram + sizes.spare_stack + sizes.batch == 20 * 1024
    kernels = {name: size for name, size in image.function_sizes.items() if name.startswith("arm_")}
    assert set(kernels) == {"arm_fully_connected_s8", "arm_nn_vec_mat_mult_t_s8"}
    assert sum(kernels.values()) < sizes.kernels < sum(kernels.values()) + 200
    assert pickle.loads(pickle.dumps(image)) == image


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_keyword_spotting_fits_the_f103_in_the_documented_layout(toolchain):
    costs = (WindowCost(1960, 512), WindowCost(492, 20))
    program = bare_program(DENSE.replace("main", "classify_x"), arena_bytes=16_000, window_costs=costs)
    image = build(replace(program, harness=True), toolchain=toolchain)
    elf = Elf(image.elf)
    assert elf.symbol("g_in").size == image.in_bytes >= 1960
    assert elf.symbol("g_class").size == image.class_bytes >= 512
    row = [elf.symbol(name) for name in ("g_request", "g_in", "g_reply", "g_class")]
    assert [each.address + each.size for each in row[::2]] == [each.address for each in row[1::2]]
    assert row[1].address < elf.symbol("parser").address < row[2].address  # the harness's own state
    assert elf.symbol("hil_request_area").address == row[0].address
    assert elf.symbol("hil_reply_area").address == row[2].address
    assert elf.symbol("hil_stack_bottom").address == RAM_BASE
    end = FLASH_BASE + image.sizes.flash
    assert elf.read(FLASH_BASE + 0x1C, 12) == b"hil-img1" + end.to_bytes(4, "little")
    assert elf.read(elf.symbol("hil_image_id").address, 16) == image.image_id


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_the_arena_can_lie_in_ccm(toolchain):
    image = build(bare_program(arena_bytes=60_000), F407, toolchain=toolchain, arena_in_ccm=True)
    assert Elf(image.elf).symbol("hil_guarded_arena").address == CCM_BASE
    assert image.sizes.batch > 110_000


def test_too_much_flash_is_refused_with_both_numbers():
    code = "const char big[200000] = {1};\nconst char *classify_x(void) { return big; }\n" + IDLE_MAIN
    with pytest.raises(TooLarge) as caught:
        build(bare_program(code))
    assert (caught.value.memory, caught.value.available) == ("flash", 131_072)
    assert 200_000 < caught.value.needed < 202_000


def test_a_program_can_ask_for_stack():
    assert build(bare_program(stack_bytes=12_000)).sizes.stack >= 12_000 + 1280


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_the_least_stack_holds_the_largest_unoptimized_frame(toolchain):
    code = '#include "arm_nnfunctions.h"\n' + IDLE_MAIN
    code += "void classify_x(int8_t *x) { arm_softmax_s8(x, 1, 4, 1 << 30, 20, -100, x); }\n"
    core = BareCore(build(bare_program(code), toolchain=toolchain, optimize="0"))
    core.core.mem_write(RAM_BASE, b"\xa5" * (core.SCRATCH - RAM_BASE))
    core.call("classify_x", core.SCRATCH)
    used = len(core.core.mem_read(RAM_BASE, core.SCRATCH - RAM_BASE).lstrip(b"\xa5"))
    assert LEAST_STACK_BYTES < used < LEAST_UNOPTIMIZED_STACK_BYTES - 1024


def test_the_optimization_level_reaches_the_kernels():
    plain, small = (build(bare_program(DENSE), toolchain="clang", optimize=o) for o in "0s")
    assert plain.sizes.kernels > 1.5 * small.sizes.kernels


@pytest.mark.parametrize(
    ("options", "words"),
    [({"arena_in_ccm": True}, "no CCM")],
)
def test_impossible_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        build(bare_program(), **options)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_changed_header_is_seen_and_no_path_reaches_flash(tmp_path, toolchain):
    code = '#include "value.h"\nint classify_x(void) { return VALUE; }\n'
    code += "const char *classify_file(void) { return __FILE__; }\n"

    def build_in(folder, value):
        program = with_users_file(tmp_path / folder / "mine.c", code)
        (tmp_path / folder / "value.h").write_text(f"#define VALUE {value}\n")
        return build(program, toolchain=toolchain)

    first, again, changed = (build_in("a b#$é", value) for value in (1, 1, 2))
    assert again == replace(first, cached=True) != first
    assert BareCore(changed).call("classify_x") == 2
    assert changed.image_id != first.image_id
    moved = build_in("elsewhere", 2)
    assert (moved.sha256, moved.image_id) == (changed.sha256, changed.image_id)
    elf = Elf(moved.elf)
    assert "mine.c:2" in elf.locate(elf.symbol("classify_x").address)


def test_a_new_header_that_hides_another_is_seen(tmp_path):
    code = '#include "value.h"\nint classify_x(void) { return VALUE; }\n'
    program = with_users_file(tmp_path / "src" / "mine.c", code, f"-I{tmp_path}")
    for value, folder in enumerate([tmp_path, tmp_path / "src"]):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        assert BareCore(build(program)).call("classify_x") == value


def test_builds_at_once_agree_and_a_damaged_entry_is_made_again():
    program = bare_program(f"{IDLE_MAIN}int classify_x(void) {{ return {secrets.randbelow(1 << 30)}; }}\n")
    with ThreadPoolExecutor() as pool:
        images = list(pool.map(build, [program] * 3))
    assert len({image.elf for image in images}) == 1
    whole = images[0].elf.read_bytes()
    images[0].elf.write_bytes(whole[:100])
    assert build(program).elf.read_bytes() == whole


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("int classify_x(void) { return 1 }", r"mine\.c:1:\d+: error"),
        ("#include <newlib.h>", r"newlib\.h.*(No such file|not found)"),
        ("int absent(void);\nint classify_x(void) { return absent(); }", "undefined.*absent"),
        ('__attribute__((section(".ccm"))) int v = 1;\nint classify_x(void) { return v; }', r"section \.ccm"),
    ],
)
def test_users_faults_are_input_errors_in_the_compilers_words(tmp_path, toolchain, code, words):
    with pytest.raises(InputError, match=words):
        build(with_users_file(tmp_path / "mine.c", code), toolchain=toolchain)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_users_main_is_set_aside_with_all_that_it_calls(tmp_path, toolchain):
    code = "#warning mine\nvoid HAL_Init(void);\nint main(void) { HAL_Init(); }\n"
    image = build(with_users_file(tmp_path / "mine.c", code, "-Dmain=users_main"), toolchain=toolchain)
    assert "users_main" not in image.function_sizes
    assert "mine.c:1" in image.warnings[0]


def test_a_cache_that_cannot_be_written_is_rig_trouble(tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setenv("HIL_HOME", str(tmp_path))
    with pytest.raises(RigError, match="Cannot build in"):
        build(bare_program())
