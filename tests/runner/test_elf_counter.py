"""A function of the user's own image that disturbs the cycle counter."""

import pytest

from tests.cli.test_run_own_code import build_app
from tests.support.running import hil_json

LOOP = "    for (int i = 0; i < 6; i++)"
SLOWLY = "for (volatile int n = 0; n < 20; n++) {}"
CYCCNT, DWT_CTRL = "*(volatile uint32_t *)0xE0001004", "*(volatile uint32_t *)0xE0001000"
# As ST's HAL would, but from the divided clock, and with a period far shorter than a call.
STARTS_SYSTICK = "*(volatile uint32_t *)0xE000E014 = 19; *(volatile uint32_t *)0xE000E010 = 1; main(); }"


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("code", "start", "counted"),
    [
        (f"{SLOWLY} {CYCCNT} = 0;", "main(); }", False),
        (f"{DWT_CTRL} &= ~1u; {SLOWLY} {DWT_CTRL} |= 1;", "main(); }", False),
        (SLOWLY, STARTS_SYSTICK, True),
    ],
    ids=["zeroed", "paused", "own SysTick"],
)
def test_a_count_is_true_or_absent(tmp_path, code, start, counted):
    done, result = hil_json("run", *build_app(tmp_path, (LOOP, f"{code}\n{LOOP}"), ("main(); }", start)))
    (run,) = result["runs"]
    assert (done.returncode, run["cycles"] is not None) == (0, counted)
    assert any("writes or stops the cycle counter" in text for text in result["warnings"]) != counted
