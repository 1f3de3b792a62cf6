"""The scheduler's policy, against slots whose results are scripted."""

import random
from dataclasses import replace
from functools import cache

import pytest

from hil.probe.slots import Slot
from hil.rack import health
from hil.rack.rack import Job, RackSlot
from hil.rack.scheduler import RackScheduler
from hil.rack.slot_state import SlotState
from hil.rack.tasks import Task
from hil.rack.worker_pool import AttemptResult
from hil.runner.execute import blank_runs
from hil.runner.plan import make_plan
from hil.runner.results import Result
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.target.board import find_board
from tests.support.running import F103

CHECK = "health check"


@cache
def plan():
    suite = open_suite(None, model="a", windows=4)
    return make_plan(suite, Slot(find_board(F103), ""), RunSpec(links=("memory",), forms=("int8",)))


def scripted(attempt, what):
    case = plan().cases[0]
    run = replace(blank_runs(plan())[0], slot=attempt.slot.device_slot)
    if what == "pass":
        run = replace(run, outputs=case.model.outputs)
    if "wrong" in what:
        run = replace(run, outputs=case.model.outputs ^ (2 if "otherwise" in what else 1), wrong_windows=(0,))
    trouble = f"It is {what}.\nMend it." if what.split()[-1] in ("broken", "busy", "late", "bug") else None
    result = Result("infer119", "", (replace(run, rig_error=trouble),))
    return AttemptResult(
        attempt, result, trouble, busy=what == "busy", overran=what == "late", host_fault=what == "bug"
    )


def why_unchecked(task, ended):
    return "Its counter is dead." if "untimed" in ended.attempt.slot.name else None


class Night:
    """Each slot is a word for what always happens there, or a function from an attempt to that word."""

    def __init__(self, path, slots, jobs=1, power=(), busy_timeout_s=60, shuffle=lambda attempts: None):
        rack_slots = [
            RackSlot(name, find_board(F103), f"virtual:{name}" if "virtual" in name else name, power=power)
            for name in slots
        ]
        records = health.register(path, rack_slots, forget_others=True)
        states = [SlotState(each, records[each.probe], lambda event: None) for each in rack_slots]
        job = Job("", plan().spec, (), 10)
        tasks = [Task(replace(job, name=f"job{number}"), plan()) for number in range(jobs)]
        scheduler = RackScheduler(
            tasks, states, lambda slot: plan(), why_unchecked, busy_timeout_s, lambda event: None
        )
        self.attempts, self.jobs, running = [], [], []
        for now in range(1, 2000):
            while attempt := scheduler.next_attempt(now):
                assert attempt.slot not in [other.slot for other in running]
                running.append(attempt)
                self.attempts.append((attempt.slot.name, attempt.title, attempt.remedy))
            self.jobs += scheduler.outcomes()
            shuffle(running)
            if running:
                attempt = running.pop(0)
                script = slots[attempt.slot.name]
                scheduler.conclude(scripted(attempt, script(attempt) if callable(script) else script), now)
        assert scheduler.is_done
        self.health = {state.config.name: state.health() for state in states}
        self.quarantined = [name for name, slot in self.health.items() if slot.state == "quarantined"]
        self.verdicts = [job.verdict for job in self.jobs]
        self.tries = [(attempt.slot, attempt.remedy) for attempt in self.jobs[0].attempts]


@pytest.fixture
def night(tmp_path):
    return lambda slots, **how: Night(tmp_path / "rack.toml", slots, **how)


def in_turn(*words):
    left = list(words)
    return lambda attempt: left.pop(0) if left else words[-1]


def but_for_checks(word):
    return lambda attempt: "pass" if attempt.title == CHECK else word


def test_remedies_escalate_and_then_the_job_moves(night):
    done = night({"a": "broken", "b": "pass"}, power=("relay",))
    assert done.tries == [
        ("a", None),
        ("a", "reconnect"),
        ("a", "reset"),
        ("a", "power cycle"),
        ("b", "move"),
    ]
    assert (done.verdicts, done.jobs[0].slot, done.quarantined) == (["pass"], "b", ["a"])
    assert (done.health["a"].reason, done.health["b"].jobs) == ("It is broken.\nMend it.", 1)


def test_a_job_moves_to_a_slot_that_can_check_its_gates(night):
    done = night({"untimed-1": "pass", "untimed-2": "pass", "timed": "pass"})
    assert done.tries == [("untimed-1", None), ("untimed-2", "move"), ("timed", "move")]
    assert [attempt.verdict for attempt in done.jobs[0].attempts] == ["error", "error", "pass"]
    assert (done.jobs[0].slot, done.quarantined) == ("timed", [])


@pytest.mark.parametrize(("second", "slot"), [("broken", "untimed"), ("wrong", "b")])
def test_the_history_gets_the_unchecked_result_unless_another_slot_fails_the_job(night, second, slot):
    (job,) = night({"untimed": "pass", "b": second}).jobs
    assert job.slot == slot
    assert ("It passed on untimed" in (job.second_opinion or "")) == (second == "wrong")


def test_trouble_in_hil_ends_the_job_at_once_and_blames_no_slot(night):
    done = night({"a": in_turn("bug", "pass"), "b": "pass"}, power=("relay",))
    assert (done.attempts, done.verdicts) == ([("a", "job0", None)], ["error"])
    assert done.jobs[0].error == "It is bug.\nMend it."
    assert (done.health["a"].failures, done.health["a"].reason, done.quarantined) == (0, "", [])


def test_trouble_in_hil_during_a_check_neither_starts_nor_ends_a_quarantine(night):
    night({"a": "broken", "b": "pass"})
    assert night({"a": "bug", "b": "pass"}).quarantined == ["a"]
    assert night({"c": in_turn("broken", "broken", "broken", "bug")}).quarantined == []


def test_a_remedy_that_works_ends_the_escalation(night):
    done = night({"a": in_turn("broken", "broken", "pass"), "b": "pass"})
    assert done.tries == [("a", None), ("a", "reconnect"), ("a", "reset")]
    assert (done.verdicts, done.quarantined, done.health["b"].state) == (["pass"], [], "unused")


def test_a_job_that_no_slot_could_run_is_an_error_that_says_why(night):
    done = night({"a": "broken", "b": "broken"}, jobs=3)
    assert (done.verdicts, done.quarantined) == (["error"] * 3, ["a", "b"])
    for job in done.jobs:
        assert job.slot is None
        assert job.result.error.count("It is broken.") == 2


def test_a_job_that_breaks_every_slot_costs_no_slot_and_no_other_job(night):
    def script(attempt):
        return "broken" if attempt.title == "job0" else "pass"

    done = night({"a": script, "b": script}, jobs=6)
    assert {job.job for job in done.jobs if job.verdict != "pass"} == {"job0"}
    assert done.quarantined == []


def test_a_slot_that_cannot_run_what_another_can_is_quarantined_whatever_its_check_says(night):
    assert night({"a": but_for_checks("broken"), "b": "pass"}).quarantined == ["a"]


@pytest.mark.parametrize(
    ("first", "second", "opinion", "quarantined"),
    [
        ("wrong", "wrong", "the build is at fault", []),
        ("wrong", "wrong otherwise", "with other outputs", []),
        ("wrong", "pass", "suspect the board in a", ["a"]),
        ("wrong", "broken", "no second opinion", ["b"]),
        ("wrong, then broken", "pass", "It passed on b", ["a"]),
    ],
)
def test_a_mismatch_stands_whatever_the_second_slot_finds(night, first, second, opinion, quarantined):
    done = night({"a": in_turn(first, "pass"), "b": second})
    assert done.tries[:2] == [("a", None), ("b", "second opinion")]
    assert (done.verdicts, done.jobs[0].slot, done.quarantined) == (["fail"], "a", quarantined)
    assert opinion in done.jobs[0].second_opinion


def test_a_mismatch_on_the_only_slot_is_not_tried_again(night):
    done = night({"a": in_turn("wrong, then broken", "pass")})
    assert (done.verdicts, done.tries) == (["fail"], [("a", None)])


def test_silicon_goes_first_and_is_not_blamed_on_a_virtual_boards_word(night):
    done = night({"virtual": "pass", "real": "wrong"})
    assert (done.jobs[0].slot, done.quarantined) == ("real", [])


def test_quarantine_lasts_until_a_check_passes(night):
    night({"a": "broken", "b": "pass"})
    second = night({"a": "wrong", "b": "pass"}, jobs=2, power=("relay",))
    assert [attempt[1:] for attempt in second.attempts if attempt[0] == "a"] == [
        (CHECK, None),
        (CHECK, "power cycle"),
    ]
    assert second.quarantined == ["a"]
    third = night({"a": "pass"})
    assert third.attempts == [("a", CHECK, None), ("a", "job0", None)]
    assert (third.verdicts, third.quarantined) == (["pass"], [])


def test_a_slot_that_needs_a_remedy_for_every_job_is_quarantined_unless_it_is_the_last(night):
    def flaky(attempt):
        return "pass" if attempt.remedy else "broken"

    assert night({"a": flaky}, jobs=4).verdicts == ["pass"] * 4
    assert night({"a": flaky, "b": "pass"}, jobs=2).quarantined == ["a"]


def test_jobs_go_round_the_rack_over_the_nights(night):
    slots = dict.fromkeys("abcde", "pass")
    assert [night(slots).jobs[0].slot for _ in range(6)] == [*"abcdea"]


def test_a_busy_slot_is_passed_over_and_not_blamed(night):
    done = night({"a": "busy", "b": "pass"})
    assert (done.tries, done.health["a"].failures, done.quarantined) == ([("b", None)], 0, [])


def test_a_job_waits_for_a_busy_slot_but_not_for_ever(night):
    assert night({"a": in_turn("busy", "busy", "busy", "pass")}).tries == [("a", None)]
    done = night({"a": "busy"})
    assert (done.verdicts, done.quarantined) == (["error"], [])
    assert "stayed busy for 60 s" in done.jobs[0].result.error
    assert len(done.attempts) < 20


def test_a_check_does_not_wait_for_a_busy_slot_that_no_job_needs(night):
    night({"a": "broken", "b": "pass"})
    done = night({"a": "busy", "b": "pass"})
    assert (len(done.attempts), done.quarantined) == (2, ["a"])


def test_a_missed_deadline_moves_the_job_at_once(night):
    done = night({"a": "late", "b": "pass"})
    assert (done.tries, done.quarantined) == ([("a", None), ("b", "move")], ["a"])


def test_a_missed_deadline_on_the_only_slot_gets_the_strongest_remedy(night):
    assert night({"a": in_turn("late", "pass")}, power=("relay",)).tries == [
        ("a", None),
        ("a", "power cycle"),
    ]


def test_a_job_that_is_too_long_does_not_tour_the_whole_rack(night):
    done = night(dict.fromkeys("abcdef", but_for_checks("late")))
    assert (done.verdicts, len(done.tries), done.quarantined) == (["error"], 3, [])


@pytest.mark.parametrize("seed", range(12))
def test_any_night_ends_and_no_mismatch_becomes_a_pass(night, seed):
    dice, seen = random.Random(seed), {}

    def script(attempt):
        word = dice.choice(
            ["pass", "pass", "broken", "broken", "busy", "late", "wrong", "wrong, then broken"]
        )
        seen.setdefault(attempt.title, []).append(word)
        return word

    done = night(dict.fromkeys("abcd", script), jobs=8, power=("relay",), shuffle=dice.shuffle)
    assert sorted(job.job for job in done.jobs) == [f"job{number}" for number in range(8)]
    for job in done.jobs:
        words = " ".join(seen.get(job.job, []))
        assert job.verdict == ("fail" if "wrong" in words else "pass" if "pass" in words else "error")
