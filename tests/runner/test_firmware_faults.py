"""Code under test that does not come back."""

from dataclasses import replace

import pytest

from hil.pipeline import run_suite
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from tests.support.running import F103, F407, virtual_slot

SOURCE = """#include <stdint.h>
__attribute__((noinline)) int misbehave(int depth)
{
    %s
}
int classify_a(const float *window, int8_t *output)
{
    static int calls;
    output[0] = (int8_t)window[0];
    return ++calls == 3 ? misbehave(calls) + 1 : 0;
}
"""
WILD_READ = "return *(volatile int *)0x30000000 + depth;"
RECURSION = "volatile int pad[16]; pad[0] = depth; return depth ? misbehave(depth + 1) + pad[0] : 0;"
SPIN = 'for (;;) __asm__ volatile(".rept 60\\n udiv r0, %0, %1\\n .endr" :: "r"(~depth), "r"(1) : "r0");'


def run_source(tmp_path, body, board, link):
    (tmp_path / "mine.c").write_text(SOURCE % body)
    suite = builtin_suite()
    model = replace(suite.models[0].select(slice(5)), tflite=None, graph=None, quantizer=None)
    suite = replace(suite, models=(model,), firmware="user", user_source=tmp_path / "mine.c")
    (run,) = run_suite(suite, [virtual_slot(board)], RunSpec(links=(link,))).runs
    return run


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("body", "board", "link", "cause", "words"),
    [
        (WILD_READ, F407, "memory", "fault", ["0x30000000", "misbehave at mine.c:4"]),
        (WILD_READ, F103, "uart", "fault", ["0x30000000", "misbehave at mine.c:4"]),
        ('__asm__ volatile("udf #1"); return depth;', F103, "memory", "fault", ["undefined", "mine.c:4"]),
        ('__asm__ volatile("bkpt #0"); return depth;', F407, "memory", "fault", ["breakpoint", "mine.c:4"]),
        (RECURSION, F103, "memory", "stack-overflow", ["overflow"]),
        (RECURSION, F407, "uart", "stack-overflow", ["overflow"]),
        (SPIN, F407, "memory", "hang", ["hangs", "misbehave at mine.c:4"]),
        (SPIN, F103, "uart", "hang", ["hangs", "misbehave at mine.c:4"]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_it_fails_the_run_and_says_where(tmp_path, body, board, link, cause, words):
    run = run_source(tmp_path, body, board, link)
    assert (run.verdict, run.rig_error, run.diagnosis.cause) == ("fail", None, cause)
    assert "window 2" in run.diagnosis.text
    for word in words:
        assert word.lower() in run.diagnosis.text.lower()
