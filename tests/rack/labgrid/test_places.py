"""Racks of labgrid places, against a real coordinator and two exporters."""

import contextlib
import signal
import socket

import pytest

from tests.support.lab import LOOPBACK, Lab
from tests.support.racks import (
    SHORT_JOB,
    in_background,
    rack_run,
    read_until,
    slot,
    tries,
    wait_for,
    write_rack,
)
from tests.support.running import F103

pytestmark = pytest.mark.needs("labgrid")


@pytest.fixture(scope="module", autouse=True)
def _no_proxies():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LG_PROXY", raising=False)
        patch.setenv("no_proxy", LOOPBACK)
        yield


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Lab(tmp_path_factory.mktemp("lab"), stack)


def test_jobs_spread_over_both_hosts_and_their_cycles_are_called_modelled(lab, tmp_path):
    jobs = [SHORT_JOB, SHORT_JOB | {"links": ["uart"], "baud": 115200}]
    done, found = rack_run(write_rack(tmp_path, [], jobs, labgrid=lab.table()))
    assert done.returncode == 0, done.stdout
    assert [(run["slot"], run["link"], run["exact"]) for run in found["runs"]] == [
        ("a", "memory", 8),
        ("b", "uart", 8),
    ]
    assert {(run["virtual"], run["cycles"]["source"]) for run in found["runs"]} == {(True, "modelled")}
    lines = done.stdout.splitlines()
    assert "virtual" in lines[0]
    assert "virtual" in lines[-1]
    assert (lab.holders(), lab.reservations()) == ({}, [])


def test_a_dead_board_is_brought_back_by_its_places_power_driver(lab, tmp_path):
    lab.benches["b"].power_off()
    done, found = rack_run(
        write_rack(tmp_path, [], [SHORT_JOB], labgrid=lab.table(bench="b"), power_timeout=120)
    )
    assert (done.returncode, tries(found["jobs"][0])[-1]) == (0, ("b", "power cycle", "pass"))
    assert (lab.benches["b"].switchings, lab.benches["a"].switchings) == (["off", "on"], [])
    assert (lab.holders(), lab.reservations()) == ({}, [])


def test_what_a_crash_left_held_is_released_and_a_colleagues_place_is_not(lab, tmp_path):
    path = write_rack(tmp_path, [], [{"suite": "infer119", "links": "memory"}], labgrid=lab.table())
    with in_background(path) as run:
        wait_for(lab.holders)
        for process in [run, *run.children()]:
            process.kill()
    assert [*lab.holders()] == ["a"]

    lab.as_a_colleague("b", "acquire")
    colleague = lab.holders()["b"]
    with in_background(write_rack(tmp_path, [], [{"suite": "infer119"}] * 2, labgrid=lab.table())) as run:
        read_until(run, "Released place a")
        read_until(run, f"b is busy: Place b is held by {colleague}")
        wait_for(lambda: "a" in lab.holders())
        run.send_signal(signal.SIGINT)
        assert run.wait(120) == 3
    assert (lab.holders(), lab.reservations()) == ({"b": colleague}, [])
    lab.as_a_colleague("b", "release")


def test_without_its_coordinator_a_rack_uses_its_own_slots_and_misses_the_rest(tmp_path):
    with socket.socket() as silent:
        silent.bind((LOOPBACK, 0))
        table = {"coordinator": f"{LOOPBACK}:{silent.getsockname()[1]}"}
        jobs = [SHORT_JOB | {"boards": [F103, "nucleo-f401re"]}]
        done, found = rack_run(write_rack(tmp_path, [slot("here")], jobs, labgrid=table))
    assert (done.returncode, [job["verdict"] for job in found["jobs"]]) == (3, ["pass", "error"])
    assert "Cannot reach the labgrid coordinator" in found["error"]
