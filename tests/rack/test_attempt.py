from dataclasses import replace

import pytest

from hil.rack.attempt import Attempt, RackSettings, run_attempt
from hil.rack.rack import RackSlot
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.target.board import find_board
from tests.support.running import F103


@pytest.mark.slow
def test_a_mismatch_is_told_before_its_run_ends_so_that_a_deadline_cannot_hide_it(tmp_path):
    suite = open_suite(None, model="a", windows=64)
    suite = replace(suite, models=(replace(suite.models[0], outputs=suite.models[0].outputs ^ 1),))
    slot = RackSlot("a", find_board(F103), f"virtual:{F103}")
    plan = make_plan(suite, slot.device_slot, RunSpec(links=("memory",), forms=("int8",)))
    events = []
    run_attempt(
        (Attempt(slot, "job", plan, None, 60, 0), RackSettings(tmp_path, 1, hardware=False)), events.append
    )
    early, *_, last = [event for event in events if isinstance(event, Run)]
    assert (early.verdict, last.verdict) == ("fail", "fail")
    assert early.done < last.done
