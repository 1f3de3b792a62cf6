"""`hil rack`, through real processes on virtual boards."""

import json
import signal
import sys
from dataclasses import replace
from xml.etree import ElementTree

import psutil
import pytest

from hil.paths import data_dir
from hil.probe.locks import last_holder, probe_lock
from hil.rack.history import History
from hil.suite.opening import builtin_suite
from hil.suite.store import save_suite
from hil.virtual.probe_id import parse_probe_id
from tests.support.cli import hil
from tests.support.racks import (
    LONGER_JOB,
    SHORT_JOB,
    has_ended,
    in_background,
    rack_run,
    read_until,
    slot,
    states,
    tries,
    wait_for,
    write_rack,
)
from tests.support.running import F103, F407

BREAKERS = ("unplug", "flash-stuck", "read-protected", "wrong-chip")


def junit_counts(path):
    root = ElementTree.parse(path).getroot()
    return [[each.get("type") for each in root.iter(kind)] for kind in ("failure", "error")]


@pytest.mark.exhaustive
def test_sixteen_slots_with_four_broken_finish_every_job_and_quarantine_the_four(tmp_path):
    boards = F103, F407
    slots = [slot(fault, fault, boards[index % 2]) for index, fault in enumerate(BREAKERS)]
    slots += [slot("glitchy", "swd-glitch", F103), slot("resetting", "reset", F407)]
    slots += [slot(f"sound-{index}", board=boards[index % 2]) for index in range(10)]
    path = write_rack(tmp_path, slots, [LONGER_JOB] * 2)
    done, found = rack_run(path, "--junit", tmp_path / "junit.xml", "--html", tmp_path / "night.html")

    assert (done.returncode, found["format"], found["verdict"]) == (0, 1, "pass")
    assert [(run["exact"], run["virtual"], run["cycles"]["source"]) for run in found["runs"]] == [
        (120, True, "modelled")
    ] * 4
    assert len({(run["job"], run["board"]) for run in found["runs"]}) == 4
    assert all(run["layers"] and run["slot"] not in BREAKERS for run in found["runs"])
    assert len({run["build"]["elf"] for run in found["runs"]}) == 2
    assert "fail" not in {attempt["verdict"] for job in found["jobs"] for attempt in job["attempts"]}
    assert tuple(each["name"] for each in found["slots"] if each["state"] == "quarantined") == BREAKERS
    assert junit_counts(tmp_path / "junit.xml") == [[], []]
    assert "flash-stuck" in (tmp_path / "night.html").read_text()
    lines = done.stdout.splitlines()
    assert "virtual" in lines[0]
    assert "virtual" in lines[-1]
    assert "\x1b" not in done.stdout
    status = hil("rack", "status").stdout
    assert status.count("quarantined") == 4
    assert "RDP level 1" in status


@pytest.mark.slow
def test_a_power_cycle_brings_a_slot_back(tmp_path):
    sick = slot("sick")
    damage = parse_probe_id(sick["probe"]).folder / "STM32F103RB.flash"
    damage.parent.mkdir(parents=True)
    damage.write_text("a state that only the power command clears")
    sick["power"] = [sys.executable, "-S", "-c", "import os, sys; os.remove(sys.argv[1])", str(damage)]
    done, found = rack_run(write_rack(tmp_path, [sick], [SHORT_JOB]))
    assert [attempt[1:] for attempt in tries(found["jobs"][0])] == [
        (None, "error"),
        ("reconnect", "error"),
        ("reset", "error"),
        ("power cycle", "pass"),
    ]
    assert (done.returncode, found["slots"][0]["state"]) == (0, "healthy")


@pytest.mark.slow
def test_a_mismatch_before_an_unplugging_fails_and_the_mended_slot_is_released(tmp_path):
    suite = builtin_suite()
    outputs = suite.models[0].outputs.copy()
    outputs[:, 0] ^= 64
    save_suite(replace(suite, models=(replace(suite.models[0], outputs=outputs),)), tmp_path / "wrong")
    slots = [slot("loose", "unplug"), slot("sound")]
    path = write_rack(tmp_path, slots, [LONGER_JOB | {"suite": "wrong"}])
    done, found = rack_run(path, "--junit", tmp_path / "junit.xml")
    (job,), (run,) = found["jobs"], found["runs"]
    assert (done.returncode, run["slot"], run["verdict"]) == (1, "loose", "fail")
    assert 0 < run["done"] < run["windows"]
    assert tries(job) == [("loose", None, "fail"), ("sound", "second opinion", "fail")]
    assert "the build is at fault" in done.stdout
    failures, errors = junit_counts(tmp_path / "junit.xml")
    assert (len(failures), errors) == (1, [])
    assert [each["state"] for each in found["slots"]] == ["quarantined", "healthy"]

    done, found = rack_run(write_rack(tmp_path, [slot("loose")], [SHORT_JOB]))
    assert (done.returncode, states()) == (0, {"loose": "healthy"})
    assert "loose passed its check, and is released" in done.stdout


@pytest.mark.sweep
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_a_signal_keeps_finished_jobs_and_leaves_nothing_behind(tmp_path, number):
    only = slot("a")
    path = write_rack(
        tmp_path, [only], [SHORT_JOB | {"name": "short"}, {"name": "long", "suite": "infer119"}]
    )
    with in_background(path, "--json", tmp_path / "result.json") as run:
        read_until(run, "PASS short")
        wait_for(lambda: last_holder(only["probe"]).pid in [child.pid for child in run.children()])
        children = run.children(recursive=True)
        run.send_signal(number)
        assert run.wait(120) == (-number if number == signal.SIGKILL else 3)
    wait_for(lambda: all(map(has_ended, children)))

    found = json.loads((tmp_path / "result.json").read_text())
    assert (found["verdict"], found["jobs"][0]["verdict"]) == ("error", "pass")
    with History.open() as history, probe_lock(only["probe"]):
        night = history.night()
        assert night.verdict == "error"
        assert [job.job for job in history.jobs(night) if job.verdict == "pass"] == ["short"]
    if number == signal.SIGKILL:
        done, found = rack_run(path, "--job", "short")
        assert (done.returncode, tries(found["jobs"][0])) == (0, [("a", None, "pass")])


@pytest.mark.slow
def test_a_slot_that_another_run_holds_is_waited_for(tmp_path):
    only = slot("a")
    path = write_rack(tmp_path, [only], [SHORT_JOB])
    with in_background(path, "--json", tmp_path / "result.json") as run:
        with probe_lock(only["probe"]):
            read_until(run, "a is busy")
            assert f"in use by process {psutil.Process().pid}" in hil("rack", "status", path).stdout
        assert run.wait(120) == 0
    found = json.loads((tmp_path / "result.json").read_text())
    assert (tries(found["jobs"][0]), found["slots"][0]["failures"]) == ([("a", None, "pass")], 0)


@pytest.mark.slow
def test_a_job_past_its_deadline_is_an_error_and_its_slot_is_not_blamed(tmp_path):
    path = write_rack(tmp_path, [slot("a")], [{"suite": "infer119", "links": "memory", "deadline": 0.01}])
    done, found = rack_run(path, "--junit", tmp_path / "junit.xml")
    assert (done.returncode, found["verdict"], found["jobs"][0]["slot"]) == (3, "error", None)
    assert "deadline of 0.01 s" in done.stdout
    assert found["slots"][0]["state"] == "healthy"
    failures, errors = junit_counts(tmp_path / "junit.xml")
    assert (failures, set(errors)) == ([], {"rig"})


@pytest.mark.slow
def test_a_mistake_that_only_the_build_finds_still_touches_no_board(tmp_path):
    jobs = [SHORT_JOB, SHORT_JOB | {"name": "fast", "clock": 500}, SHORT_JOB | {"name": "odd", "model": "c"}]
    done, found = rack_run(write_rack(tmp_path, [slot("a")], jobs))
    assert (done.returncode, found["verdict"], found["runs"]) == (2, "error", [])
    assert f"job fast, on {F103}:" in done.stderr
    assert "job odd, suite: The suite infer119 has no model c" in done.stderr
    assert not (data_dir() / "virtual").exists()
    with History.open() as history:
        assert (history.night().outcome, "has no model c" in history.night().error) == ("ERROR", True)
    (tmp_path / "rack.toml").write_text("[[job")
    rack_run(tmp_path / "rack.toml")
    with History.open() as history:
        assert (history.night().id, "is not TOML" in history.night().error) == (2, True)


@pytest.mark.slow
def test_a_gated_job_moves_off_slots_that_cannot_time_it_or_has_no_verdict(tmp_path):
    gated = [SHORT_JOB | {"gates": {"cycles": {"percent": 5}}}]
    untimed, junit = [slot("dead", "dwt-dead"), slot("slow", "no-hse")], tmp_path / "junit.xml"
    done, found = rack_run(write_rack(tmp_path, untimed, gated), "--junit", junit)
    assert (done.returncode, found["jobs"][0]["verdict"], junit_counts(junit)) == (3, "error", [[], ["rig"]])
    assert "fell back to its internal clock" in found["jobs"][0]["error"]
    assert "gave no cycle count" in done.stdout

    done, found = rack_run(
        write_rack(tmp_path, [*untimed, slot("good")], gated * 3), "--junit", junit, "--parallel=1"
    )
    assert (done.returncode, {job["slot"] for job in found["jobs"]}) == (0, {"good"})
    assert any(len(job["attempts"]) > 1 for job in found["jobs"])
    assert "Warning: The cycles gate had no baseline" in junit.read_text()


@pytest.mark.slow
def test_scan_turns_virtual_only_when_told_to_and_overwrites_nothing(tmp_path):
    path = tmp_path / "rack.toml"
    done = hil("rack", "scan", "--out", path)
    assert path.exists() == (done.returncode == 0)
    assert not path.exists() or "virtual" not in path.read_text()
    path.unlink(missing_ok=True)
    assert hil("rack", "scan", "--virtual", "--out", path).returncode == 0
    assert "nucleo-f103rb-1" in hil("rack", "check", path).stdout
    assert hil("rack", "scan", "--virtual", "--out", path).returncode == 2
