"""`hil run` and `hil profile` on the stored suite, board files and reproducers."""

import pytest

from tests.golden.comparing import junit_cases, lost_fields, pick
from tests.golden.lab import SAMPLES, released

# By the name of the released result: the command, and its exit code.
COMMANDS = {
    "run": ("run suite --virtual --board my-f1 --board my-f4", 0),
    "profile": ("profile suite --virtual --board my-f1", 0),
    "broken-rig": ("run suite --probe virtual:my-f1?fault=read-protected --link memory", 3),
    "reproducer-with": ("run reproducer-with", 1),
    "reproducer-elf": ("run reproducer-elf", 1),
    "reproducer-built-in": ("run reproducer-built-in --link memory", 1),
    "reproducer-infer119": ("run reproducer-infer119 --link memory", 1),
}
SLOW = ("reproducer-built-in", "reproducer-infer119")
# The release blamed the stored outputs here, and the header's weights are transposed.
CORRECTED = {("reproducer-infer119", ("failure", "stored-outputs")): ("failure", "weights")}
OUTCOME = """board probe virtual link input model verdict windows done exact same_class correct wrong_windows
    outputs clock_hz cycles.source"""


@pytest.fixture(scope="module")
def results(lab):
    """Runs each command once, when a test first asks for its result."""
    made = {}

    def result(name):
        if name not in made:
            words, exits = COMMANDS[name]
            made[name] = lab.result(name, f"{words} --junit {name}.xml", exits)
        return made[name]

    return result


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in COMMANDS]
)
def test_the_result_is_the_released_one(lab, results, name):
    new, old = results(name), released(name)
    assert lost_fields(old, new) == []
    assert pick([new], "format verdict suite reference") == pick([old], "format verdict suite reference")
    assert pick(new["runs"], OUTCOME) == pick(old["runs"], OUTCOME)
    cases = {
        (*case, CORRECTED.get((name, outcome), outcome))
        for *case, outcome in junit_cases(SAMPLES / "results" / f"{name}.xml")
    }
    assert junit_cases(lab.folder / f"{name}.xml") >= cases


def test_board_files_set_the_clock(results):
    fields = "board conditions.clock_hz conditions.wait_states conditions.dev_id"
    assert pick(results("run")["runs"], fields) == pick(released("run")["runs"], fields)


def test_a_profile_has_a_row_for_each_layer(results):
    old_runs = {run["input"]: run for run in released("profile")["runs"]}
    for run in results("profile")["runs"]:
        layers = pick(run["layers"], "op operator macs")
        for layer in pick(old_runs[run["input"]]["layers"], "op operator macs"):
            assert layer in layers


def test_a_reproducer_builds_with_its_options_and_files(results):
    fields = "build.dsp build.dense build.rounding build.replaced diagnosis.cause diagnosis.layer"
    runs = results("reproducer-with")["runs"]
    assert pick(runs, fields) == pick(released("reproducer-with")["runs"], fields)
    assert "clang" in runs[0]["build"]["toolchain"]
    assert "-Os" in runs[0]["build"]["flags"]
