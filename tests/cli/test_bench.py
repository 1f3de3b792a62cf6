import csv
import json
from pathlib import Path

import pytest

from hil.probe.probe_ids import CYCLE_MODEL_VERSION
from tests.support.building import TOOLCHAINS
from tests.support.cli import hil
from tests.support.running import F103, F407, hil_json

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "kernel").glob("*.[cS]"))
ON_F407 = ("--virtual", "--board", F407)
SMALL = (*ON_F407, "--kernel", "fc-smlad", "--shape", "64x16")

BAD_KERNELS = """
#include "hil_bench.h"

int32_t skips_the_tail(const int8_t *a, const int8_t *b, int32_t n)
{
    int32_t sum = 0;
    for (int32_t i = 0; i < (n & ~3); i++) sum += a[i] * b[i];
    return sum;
}
int32_t short_of_bits(const int8_t *a, const int8_t *b, int32_t n)
{
    int32_t sum = 0;
    for (int32_t i = 0; i < n; i++) sum += a[i] * b[i];
    return sum >= 1 << 19 ? 0 : sum;
}
int32_t faults(const int8_t *a, const int8_t *b, int32_t n) { return *(volatile int32_t *)0xCC000000; }
void overruns(const hil_dense_t *layer, const int8_t *input, int8_t *output) { output[layer->outputs] ^= 1; }
void rounds_twice(const hil_dense_t *l, const int8_t *input, int8_t *output)
{
    for (int32_t o = 0; o < l->outputs; o++) {
        int32_t sum = l->bias[o];
        for (int32_t i = 0; i < l->inputs; i++)
            sum += (input[i] + l->input_offset) * l->weights[o * l->inputs + i];
        sum = arm_nn_doubling_high_mult_no_sat(sum, l->multipliers[o]);
        sum = arm_nn_divide_by_power_of_two(sum, -l->shifts[o]) + l->output_offset;
        output[o] = CLAMP(sum, l->highest, l->lowest);
    }
}
int32_t hangs(const int8_t *a, const int8_t *b, int32_t n)
{
    while (n == 7) {}
    return skips_the_tail(a, b, n);
}
void bench_fails_its_check(void) {}
int check_fails_its_check(void) { return 0; }
__attribute__((naked)) void bench_clobbers(void) { __asm__("mov r9, r0\\n bx lr"); }
__attribute__((naked)) void bench_nops(void) { __asm__(".rept 100\\n nop\\n .endr\\n bx lr"); }

arm_cmsis_nn_status my_conv(const cmsis_nn_context *c, const cmsis_nn_conv_params *p,
    const cmsis_nn_per_channel_quant_params *q, const cmsis_nn_dims *id, const int8_t *in,
    const cmsis_nn_dims *fd, const int8_t *w, const cmsis_nn_dims *bd, const int32_t *b,
    const cmsis_nn_dims *od, int8_t *out)
{
    return arm_convolve_s8(c, p, q, id, in, fd, w, bd, b, od, out);
}
"""


def by_case(result, board=F407):
    return {(each["kernel"], *each["shape"]): each for each in result["kernels"] if each["board"] == board}


@pytest.mark.slow
def test_built_in_kernels_are_exact_and_timed_or_left_out_with_the_reason(tmp_path):
    shapes = [f"--shape={shape}" for shape in ("4x4", "7x1", "64x16", "1021", "7x5x3x3", "7x5x3x3x5")]
    done, result = hil_json("bench", *shapes, "--clock", 24, "--csv", tmp_path / "bench.csv")

    assert (done.returncode, result["format"], result["verdict"]) == (0, 1, "pass")
    assert all(each["exact"] and each["cycles"]["source"] == "modelled" for each in result["kernels"])
    assert "nothing ran on silicon" in done.stdout
    left_out = {(each["board"], each["kernel"]) for each in result["left_out"]}
    assert {each for each in left_out if not each[1].endswith("-hil")} == {
        (F103, "fc-smlad"),
        (F103, "dot-smlad"),
    }
    assert (F103, "conv-hil") in left_out
    assert (F103, "add-hil") not in left_out
    m4 = by_case(result)
    ladder = [m4[name, 64, 16] for name in ("fc-smlad", "fc-cmsis-nn", "fc-cmsis-nn-no-dsp")]
    assert ladder[0]["cycles"]["max"] <= 2200 < ladder[1]["cycles"]["min"] < ladder[2]["cycles"]["min"]
    assert [each["build"]["dsp"] for each in ladder] == [True, True, False]
    assert 1024 / 2 < ladder[0]["instructions"] < ladder[0]["cycles"]["median"]
    assert ladder[0]["speed_up"] > 4
    assert ladder[1]["code_bytes"] > 600  # with what it calls
    assert (ladder[0]["conditions"]["clock_hz"], ladder[0]["conditions"]["wait_states"]) == (24_000_000, 0)
    assert (
        by_case(result, F103)["fc-float", 64, 16]["cycles"]["median"]
        > 5 * m4["fc-float", 64, 16]["cycles"]["median"]
    )
    with (tmp_path / "bench.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["median"]) for row in rows] == [each["cycles"]["median"] for each in result["kernels"]]
    assert max(len(text) for text in done.stdout.splitlines() if text.startswith(" fc")) <= 80


@pytest.mark.slow
def test_the_examples_pass_with_weights_in_ram_and_data_in_ccm():
    places = ("--weights", "ram", "--data", "ccm")
    done, result = hil_json(
        "bench", *EXAMPLES, *ON_F407, "--kernel=dot-c", "--shape=33x5", "--shape=21", *places
    )

    cases = by_case(result)
    assert done.returncode == 0
    assert "Warning" not in done.stdout
    assert all(
        cases[key]["exact"] and cases[key]["cycles"] for key in [("two_rows", 33, 5), ("dot_by_eight", 21)]
    )
    assert (cases["energy",]["exact"], cases["energy",]["macs"]) == (True, 256)
    assert {(each["weights"], each["data"]) for each in cases.values()} == {("ram", "ccm")}
    assert cases["two_rows", 33, 5]["build"]["weights_bytes"] == 0


@pytest.mark.slow
def test_each_bad_kernel_is_named_and_gets_no_time_and_the_rest_still_run(tmp_path):
    (tmp_path / "bad.c").write_text(BAD_KERNELS)
    shapes = ("--shape=7", "--shape=64", "--shape=4x4", "--shape=7x5x3x3x5")
    done, result = hil_json("bench", tmp_path / "bad.c", *ON_F407, "--kernel=dot-c", *shapes, "--clock=24")

    cases = by_case(result)
    failures = {
        ("skips_the_tail", 7): ("wrong", "random input 0: expected"),
        ("short_of_bits", 64): ("wrong", "extreme input"),
        ("faults", 7): ("fault", "0xCC000000"),
        ("faults", 64): ("fault", "bad.c:"),
        ("overruns", 4, 4): ("wrong", "outside its buffers"),
        ("rounds_twice", 4, 4): ("wrong", "other --rounding"),
        ("hangs", 7): ("hang", "in hangs at bad.c:"),
        ("fails_its_check",): ("wrong", "check function"),
        ("clobbers",): ("wrong", "changes r9,"),
    }
    assert (done.returncode, result["verdict"]) == (1, "fail")
    for key, case in cases.items():
        if key in failures:
            assert (case["exact"], case["cycles"], case["outcome"]) == (False, None, failures[key][0]), key
            assert failures[key][1] in case["detail"]
        else:
            assert case["cycles"], key
    assert failures.keys() <= cases.keys()
    assert cases["my_conv", 7, 5, 3, 3, 5]["exact"]
    assert "skips_the_tail is wrong on stm32f407g-disc1: [7]" in done.stdout
    nops = cases["nops",]
    assert (nops["exact"], nops["cycles"]["median"], nops["instructions"]) == (None, 100, 100)


def test_a_broken_rig_gives_no_verdict():
    done, result = hil_json("bench", f"--probe=virtual:{F407}?fault=read-protected", *SMALL[3:])
    assert (done.returncode, result["verdict"]) == (3, "error")
    assert {(each["exact"], each["outcome"]) for each in result["kernels"]} == {(None, "not run")}


@pytest.fixture(scope="module")
def earlier():
    return hil_json("bench", *SMALL)[1]


def baseline_file(tmp_path, result):
    path = tmp_path / "baseline.json"
    path.write_text(json.dumps(result))
    return path


def with_cycles(result, **changes):
    return result | {"kernels": [each | {"cycles": each["cycles"] | changes} for each in result["kernels"]]}


def test_a_cold_run_is_slower_where_flash_has_wait_states(earlier):
    cycles = by_case(earlier)["fc-c", 64, 16]["cycles"]
    assert cycles["cold"] > cycles["max"]


def test_a_slowdown_past_the_threshold_fails_and_does_not_replace_its_baseline(tmp_path, earlier):
    path = baseline_file(tmp_path, with_cycles(earlier, median=5000))
    before = path.read_text()
    gate = ("--baseline", path, "--threshold=5", "--json", path)
    done = hil("bench", *SMALL, "--clock=24", *gate, "--csv", tmp_path / "now.csv")

    assert done.returncode == 1
    assert "Past the threshold: fc-c [64, 16]" in done.stdout
    assert "Past the threshold: fc-smlad" not in done.stdout
    assert "wait_states is 0, and was 5" in done.stdout
    assert path.read_text() == before
    for row in csv.DictReader((tmp_path / "now.csv").read_text().splitlines()):
        percent = (int(row["median"]) - 5000) / 50
        assert float(row["change_percent"]) == pytest.approx(percent)
        assert f"{percent:+.1f}%" in done.stdout


@pytest.mark.sweep
@pytest.mark.parametrize(("fault", "why"), [("no-hse", "fell back"), ("dwt-dead", "no cycle count")])
def test_a_threshold_that_cannot_be_judged_is_not_a_pass(tmp_path, fault, why):
    entry = {
        "board": F103,
        "kernel": "fc-c",
        "shape": [8, 4],
        "cycles": {"source": "modelled", "median": 9999},
    }
    path = baseline_file(tmp_path, {"format": 1, "kernels": [entry]})
    where = ("--probe", f"virtual:{F103}?fault={fault}", "--kernel=fc-c", "--shape=8x4")
    done, result = hil_json("bench", *where, "--baseline", path, "--threshold=5")
    assert (done.returncode, why in result["error"]) == (3, True)


@pytest.mark.slow
def test_a_baseline_from_an_older_cycle_model_opens_with_a_warning(tmp_path, earlier):
    assert {each["cycles"]["model_version"] for each in earlier["kernels"]} == {CYCLE_MODEL_VERSION}
    path = baseline_file(tmp_path, with_cycles(earlier, model_version=None))
    done, result = hil_json("bench", *SMALL, "--baseline", path)
    assert (done.returncode, {each["change_percent"] for each in result["kernels"]}) == (0, {0})
    assert done.stdout.count("is from version 1 of the cycle model") == 1


def test_measured_cycles_are_not_compared_with_modelled_ones(tmp_path, earlier):
    path = baseline_file(tmp_path, with_cycles(earlier, source="dwt"))
    done, result = hil_json("bench", *SMALL, "--baseline", path)
    assert (done.returncode, result["verdict"]) == (2, "error")
    assert "has measured cycles" in done.stderr


WITH_CMSIS_CORE = """
#include <string.h>
#include "cmsis_compiler.h"

__STATIC_FORCEINLINE uint32_t word(const int8_t *at) { uint32_t w; memcpy(&w, at, 4); return w; }

int32_t mine(const int8_t *a, const int8_t *b, int32_t n)
{
    int32_t sum = 0, i = 0;
    for (; i + 4 <= n; i += 4) {
        sum = __SMLAD(__SXTB16(word(a + i)), __SXTB16(word(b + i)), sum);
        sum = __SMLAD(__SXTB16(__ROR(word(a + i), 8)), __SXTB16_RORn(word(b + i), 8), sum);
    }
    for (; i < n; i++) sum += __SMUAD(__PKHBT(__SSAT(a[i], 8), 0, 16), b[i]) * (33 - __CLZ(0));
    return sum;
}
"""


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_a_kernel_may_use_the_intrinsics_of_cmsis_core(tmp_path, toolchain):
    (tmp_path / "mine.c").write_text(WITH_CMSIS_CORE)
    choices = ("--kernel=dot-c", "--shape=23", "--toolchain", toolchain)
    done, result = hil_json("bench", tmp_path / "mine.c", *ON_F407, *choices)
    assert (done.returncode, by_case(result)["mine", 23]["exact"]) == (0, True), done.stdout + done.stderr
    assert "Warning" not in done.stdout
