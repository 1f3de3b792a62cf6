"""What a bench says about a user's files, beyond right or wrong outputs."""

import pytest

from hil.bench.options import BenchOptions
from hil.bench.plan import make_plans
from hil.bench.results import Measurement
from hil.bench.running import bench_on_board
from hil.spec import BuildOptions
from tests.support.running import F103, F407, virtual_slot

KERNELS = """#include "hil_bench.h"
#define CYCCNT (*(volatile uint32_t *)0xE0001004)
int32_t values[64], total;
void unsized(void);

void bench_sum(void) { total = 0; for (int i = 0; i < LENGTH; i++) total += values[i]; }
void setup_sum(void) { CYCCNT = 0; }
void bench_removed(void) { int sum = 0; for (int i = 0; i < LENGTH; i++) sum += values[i]; }
void bench_timing(void) { CYCCNT = 0; bench_sum(); }
void bench_overrun(void) { ((volatile int32_t *)values)[LENGTH + 1 + total] = 1; }
void bench_resets(void) { *(volatile uint32_t *)0xE000ED0C = 0x05FA0004; for (;;); }
void bench_deep(void) { volatile int8_t big[20000]; big[0] = 1; bench_sum(); unsized(); }

arm_cmsis_nn_status complains(const cmsis_nn_context *c, const cmsis_nn_conv_params *p,
    const cmsis_nn_per_channel_quant_params *q, const cmsis_nn_dims *id, const int8_t *in,
    const cmsis_nn_dims *fd, const int8_t *w, const cmsis_nn_dims *bd, const int32_t *b,
    const cmsis_nn_dims *od, int8_t *out)
{
    return arm_convolve_s8(c, p, q, id, in, fd, w, bd, b, od, out) - 1;
}
"""
ASSEMBLY = ".syntax unified\n.text\n.global {0}\n.type {0}, %function\n{0}: {1}\nbx lr\n"


def plans_for(folder, files, boards, **options):
    for name, text in files.items():
        (folder / name).write_text(text)
    chosen = BenchOptions(files=tuple(folder / name for name in files), **options)
    return make_plans([virtual_slot(board) for board in boards], chosen, lambda event: None)


@pytest.mark.slow
def test_each_kernel_gets_a_true_count_or_the_reason_for_none(tmp_path):
    files = {"k.c": KERNELS, "u.S": ASSEMBLY.format("unsized", "nop"), "idle.c": "int f(void) { return 1; }"}
    files["sp.S"] = ASSEMBLY.format("bench_pushes", "push {r0, r1}")
    build = BuildOptions(defines=("LENGTH=64",), stack=24_000)
    (plan,) = plans_for(tmp_path, files, [F407], patterns=("sum",), shapes=((3, 3, 2, 3, 2),), build=build)
    events = []
    bench_on_board(plan, events.append)
    found = {each.kernel: each for each in events if isinstance(each, Measurement)}

    assert plan.notes == ("idle.c has no kernel, and no kernel calls into it. It was not run.",)
    assert found["sum"].cycles.median > 64
    assert not any("removed" in text for text in found["sum"].warnings)
    assert any("the compiler has probably removed" in text for text in found["removed"].warnings)
    assert (found["timing"].verdict, found["timing"].cycles, found["timing"].counter_disturbed) == (
        "pass",
        None,
        True,
    )
    assert (found["overrun"].outcome, "past the end of the variable" in found["overrun"].detail) == (
        "wrong",
        True,
    )
    assert (found["resets"].outcome, "SYSRESETREQ" in found["resets"].detail) == ("fault", True)
    assert (found["complains"].outcome, "ARG_ERROR" in found["complains"].detail) == ("wrong", True)
    assert (found["pushes"].outcome, "changes sp," in found["pushes"].detail) == ("wrong", True)
    assert (found["deep"].verdict, found["deep"].code_bytes) == ("pass", None)
    assert "unsized has no .size" in found["deep"].warnings[0]


def test_a_kernel_whose_helper_needs_a_cortex_m4_is_left_out_of_the_m3_only(tmp_path):
    files = {
        "call.c": "void f(void);\nvoid bench_f(void) { f(); }\n",
        "f.S": ASSEMBLY.format("f", "smlad r0, r0, r0, r0"),
    }
    m4, m3 = plans_for(tmp_path, files, [F407, F103], patterns=("f",))
    assert ([each.kernel for each in m4.blanks], m4.left_out) == (["f"], ())
    (left_out,) = m3.left_out
    assert (m3.blanks, left_out.kernel, "f.S:5:" in left_out.reason) == ([], "f", True)
    assert ("smlad" if "gcc" in m4.images[0].image.toolchain else "requires: dsp") in left_out.reason


WITH_SIZE = """#include "hil_bench.h"
int32_t {name}_get_buffer_size(const cmsis_nn_conv_params *p, const cmsis_nn_dims *id,
    const cmsis_nn_dims *fd, const cmsis_nn_dims *od)
{{
    return {size};
}}
arm_cmsis_nn_status {name}(const cmsis_nn_context *c, const cmsis_nn_conv_params *p,
    const cmsis_nn_per_channel_quant_params *q, const cmsis_nn_dims *id, const int8_t *in,
    const cmsis_nn_dims *fd, const int8_t *w, const cmsis_nn_dims *bd, const int32_t *b,
    const cmsis_nn_dims *od, int8_t *out)
{{
    ((int8_t *)c->buf)[100 * fd->h] ^= 1;
    return arm_convolve_s8(c, p, q, id, in, fd, w, bd, b, od, out);
}}
"""


@pytest.mark.slow
def test_a_kernel_gets_the_scratch_that_it_asks_for_and_no_more(tmp_path):
    sizes = {"enough": "100 * fd->h + 1", "short_of_it": "100 * fd->h"}
    text = "".join(WITH_SIZE.format(name=name, size=size) for name, size in sizes.items())
    (plan,) = plans_for(tmp_path, {"k.c": text}, [F407], patterns=("enough",), shapes=((3, 3, 2, 3, 2),))
    events = []
    bench_on_board(plan, events.append)
    found = {each.kernel: each.outcome for each in events if isinstance(each, Measurement)}
    assert (found["enough"], found["short_of_it"]) == ("exact", "wrong")
