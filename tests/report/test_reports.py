"""Users' text stays text, and modelled cycles never pass for measured ones."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from junitparser import Error, Failure, JUnitXml
from rich.console import Console

from hil.report import profile
from hil.report.html import result_page
from hil.report.json_report import json_text
from hil.report.junit import junit_bytes
from hil.report.terminal import render
from hil.report.wording import mismatch_line
from hil.runner.results import Cycles, Diagnosis, Mismatch, Result
from hil.runtime.runtime import OwnBuild
from hil.runtime.session import LayerCycles
from hil.suite.opening import open_suite
from tests.support import nights
from tests.support.pages import text_of
from tests.support.running import F103, run_here

HOSTILE = "[red]</testcase>&\x1b[2J:smile:"


@pytest.fixture(scope="module")
def run():
    return run_here(open_suite(None, model="b", windows=3), F103)


def on_screen(*runs, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(render(Result(HOSTILE, "litert", runs)))
    return console.file.getvalue()


def test_the_table_fits_80_columns_unfolded(run):
    (row,) = [line for line in on_screen(run).splitlines() if "3/3" in line]
    assert f"{run.cycles.min}/{run.cycles.median}/{run.cycles.max}" in row
    assert row.split()[-1] == f"{run.cycles.median / 72:.1f}"


def test_only_a_real_probe_gives_measured_cycles(run):
    slot = replace(run.slot, probe_id="066DFF")
    real = replace(run, slot=slot, cycles=Cycles.of(np.array([1, 9, 5]), slot))
    assert real.cycles == Cycles("dwt", 1, 5, 9)
    assert ("modelled" in on_screen(real), "virtual" in on_screen(real)) == (False, False)
    assert "measured" not in on_screen(run)
    assert "1 of them on virtual boards, with modelled cycles" in on_screen(run, real, width=200)


def test_hostile_names_stay_text(run):
    failed = replace(run, model=HOSTILE, diagnosis=Diagnosis("kernel", 0, HOSTILE))
    broken = replace(run, link="uart", rig_error=HOSTILE)
    screen = on_screen(failed, broken, width=200)
    assert "\x1b" not in screen
    assert "[red]</testcase>&\ufffd[2J:smile:" in screen
    result = Result(HOSTILE, "litert", (failed, broken))
    ((failure,), (error,)) = [
        case.result for suite in JUnitXml.fromstring(junit_bytes(result)) for case in suite
    ]
    assert (type(failure), failure.type, type(error)) == (Failure, "kernel", Error)
    assert "Cause: kernel. [red]</testcase>" in failure.text
    assert json.loads(json_text(result))["runs"][0]["model"] == HOSTILE


def test_warnings_reach_junit(run):
    ((case,),) = JUnitXml.fromstring(junit_bytes(Result("s", "litert", (run,), warnings=(HOSTILE,))))
    assert (case.is_passed, case.system_err) == (True, "Warning: [red]</testcase>&\ufffd[2J:smile:")


@pytest.mark.parametrize("builds", [1, 2])
def test_a_profile_and_its_page_show_a_negative_remainder_as_a_row(builds):
    layers = (nights.layer(0, 2000), LayerCycles("REMAINDER", None, "", 0, -12))
    result = Result("s", "litert", tuple(nights.run(layers=layers, variant=str(at)) for at in range(builds)))
    console = Console(file=io.StringIO(), width=100)
    console.print(profile.render(result, 100))
    shown = " ".join(console.file.getvalue().split())
    assert re.search(r"sum of the rows 200 2,000 .* remainder -12 .*timed as a whole 200 1,988", shown)
    assert "REMAINDER" not in shown
    assert "Remainder the whole, less the rows above -12" in text_of(result_page(result), "layers")


def test_a_profile_shows_an_image_that_the_user_built():
    build = OwnBuild(Path("mine.elf"), "infer", "ef" * 32, 4321, 99)
    whole = nights.run(layers=(LayerCycles("INFERENCE", None, "infer", 0, 500),), build=build)
    console = Console(file=io.StringIO(), width=100)
    console.print(profile.render(Result("s", "litert", (whole,)), 100))
    assert re.search(r"infer of mine.elf.*INFERENCE +- +500", console.file.getvalue(), re.DOTALL)


def test_a_long_output_is_shown_where_it_differs():
    expected = tuple(range(100))
    line = mismatch_line(Mismatch(4, "output", expected, (*expected[:97], 90, 98, 100)))
    assert line.startswith("window 4 output 88..99: expected [88, 89,")
    assert line.endswith("96, 90, 98, 100] (2 of 100 off by up to 7)")


def test_nothing_run_is_no_pass():
    assert Result("s", "litert", ()).verdict == "error"
