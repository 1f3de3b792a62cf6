"""The small C library, against Python and NumPy."""

import itertools
import math
import re

import numpy as np
import pytest
from unicorn import arm_const

from hil.paths import shipped
from tests.support.building import F407, IDLE_MAIN, TOOLCHAINS, BareCore, bare_program, build

LIBC = shipped("firmware") / "platform" / "libc"
MATH = re.findall(r"^\w+ (\w+)\(", (LIBC / "math.h").read_text(), re.MULTILINE)
KEEP = "const void *classify_keep(int i) { return all[i]; }\n"
EVERYTHING = f"""
{"".join(f"#include <{header.name}>{chr(10)}" for header in sorted(LIBC.glob("*.h")))}
const void *const all[] = {{memcpy, memmove, memset, memcmp, strlen, strcmp, abs, {", ".join(MATH)}}};
const void *classify_keep(int i) {{ assert(i); printf("%" PRId32, (int32_t)i); return all[i]; }}
{IDLE_MAIN}"""


@pytest.fixture(scope="module", params=TOOLCHAINS)
def core(request):
    return BareCore(build(bare_program(EVERYTHING), toolchain=request.param))


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_all_of_math_h_links_with_an_fpu_too(toolchain):
    assert set(MATH) <= set(build(bare_program(EVERYTHING), F407, toolchain=toolchain).function_sizes)


def test_copies_and_fills_at_every_alignment_and_overlap(core):
    check_copies_and_fills(core)


def test_the_m0s_copies_and_fills_use_no_unaligned_word():
    code = f"#include <string.h>\nconst void *const all[] = {{memcpy, memmove, memset}};\n{KEEP}{IDLE_MAIN}"
    check_copies_and_fills(
        BareCore(build(bare_program(code), "nucleo-g071rb"), arm_const.UC_CPU_ARM_CORTEX_M0)
    )


def check_copies_and_fills(core):
    base, before = core.SCRATCH, bytes(range(1, 201))
    for size, to in itertools.product([*range(22), 31, 32, 33, 47], range(60, 64)):
        moves = [
            ("memcpy", 130),
            ("memcpy", 3),
            ("memcpy", 128),
            *(("memmove", to + gap) for gap in (-17, -1, 0, 1, 5)),
        ]
        cases = [(name, base + source, before[source : source + size]) for name, source in moves]
        for name, argument, middle in [*cases, ("memset", 0xFFFFFF80, b"\x80" * size)]:
            core.core.mem_write(base, before)
            assert core.call(name, base + to, argument, size) == base + to
            assert core.core.mem_read(base, 200) == before[:to] + middle + before[to + size :]


def test_rounding_is_exact(core):
    edges = [0, 1e-40, 0.49999997, 0.5, 0.50000006, 1, 1.5, 2.5, 255.5, 8388607.5, 8388609, 1e30, np.inf]
    values = np.float32([*edges, *np.random.default_rng(1).uniform(0, 300, 30)])
    rules = {"floorf": np.floor, "ceilf": np.ceil, "truncf": np.trunc, "rintf": np.rint}
    rules["roundf"] = lambda x: np.copysign(np.floor(abs(np.float64(x)) + 0.5), x)
    for (name, rule), x in itertools.product(rules.items(), [*values, *-values]):
        assert np.float32(core.call_float(name, x)).tobytes() == np.float32(rule(x)).tobytes(), (name, x)
    assert math.isnan(core.call_float("floorf", math.nan))
    bits = int(np.float32(2.5).view(np.uint32))
    assert (core.call("lrintf", bits), core.call("lroundf", bits)) == (2, 3)


def test_other_functions_are_close(core):
    for name in ("exp", "log", "log1p", "sqrt", "sin", "tanh", "atan"):
        assert core.call_float(f"{name}f", 0.75) == pytest.approx(getattr(math, name)(0.75), rel=1e-6)
    for name in ("pow", "atan2", "fmod"):
        assert core.call_float(f"{name}f", 2.5, 1.5) == pytest.approx(getattr(math, name)(2.5, 1.5), rel=1e-6)
