"""`hil bench` on a user's kernels, with a released result as its baseline."""

import csv
import shutil

import pytest

from tests.golden.comparing import lost_fields, pick
from tests.golden.lab import SAMPLES, released

# The second shape does not fit, so that `left_out` has entries.
COMMAND = "bench kernels.c --virtual --board nucleo-f103rb --shape 7x3 --shape 1024x160 --kernel fc-c"


@pytest.fixture(scope="module")
def result(lab):
    shutil.copy(SAMPLES / "results/bench.json", lab.folder / "baseline.json")
    return lab.result("bench", f"{COMMAND} --baseline baseline.json --threshold 900 --csv bench.csv")


def rows(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))


@pytest.mark.slow
def test_the_result_is_the_released_one(result):
    old = released("bench")
    assert lost_fields(old, result) == []
    assert (result["format"], result["verdict"]) == (1, "pass")
    fields = (
        "board probe virtual kernel shape macs exact outcome cycles.source clock_hz weights data rounding"
    )
    assert pick(result["kernels"], fields) == pick(old["kernels"], fields)


def test_a_released_result_is_a_baseline(result):
    medians = {each["kernel"]: each["cycles"]["median"] for each in released("bench")["kernels"]}
    assert {each["kernel"]: each["baseline_cycles"] for each in result["kernels"]} == medians


def test_the_csv_keeps_its_columns_in_their_places(lab, result):
    new, old = rows(lab.folder / "bench.csv"), rows(SAMPLES / "results/bench.csv")
    assert list(new[0])[: len(old[0])] == list(old[0])
    fields = "board kernel shape macs exact outcome source clock_hz weights data rounding optimization dsp"
    assert pick(new, fields) == pick(old, fields)
