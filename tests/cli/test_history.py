"""`hil history`, its filters, and `hil history accept`."""

import json
import shlex
from pathlib import Path

import pytest

from hil.rack.history.listing import sparkline
from hil.rack.rack import Gate
from tests.support.cli import hil
from tests.support.nights import F407, RACK_FILE, job, night, run

GATES = [Gate("cycles", percent=5)]
NAME = "[red]it's a job"


def nightly(cycles, **how):
    return night(job(run(cycles, virtual=True), name=NAME), job(run(cycles), board=F407), gates=GATES, **how)


@pytest.fixture
def three_nights():
    return [nightly(cycles) for cycles in (1000, 1000, 1100)][-1]


@pytest.mark.usefixtures("three_nights")
def test_trends_show_the_change_and_when_it_came():
    done = hil("history", env={"PYTHONPROFILEIMPORTTIME": "1"})
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert "3 nights" in lines[0]
    assert lines[1].endswith("FAIL")
    at = lines.index(f"{NAME} on nucleo-f103rb")
    assert lines[at + 2 : at + 6] == [
        "modelled cycles at 72 MHz",
        "! model a, int8 1,100 1,000 +10.0% ▁▁█ +10.0%, night 3",
        "bytes",
        "flash 10,000 10,000 same ▁▁▁",
    ]
    assert "measured cycles at 72 MHz" in lines
    assert "numpy" not in done.stderr


@pytest.mark.usefixtures("three_nights")
def test_json_with_filters():
    found = json.loads(hil("history", "--board", F407, "--measure", "cycles", "--nights", 2, "--json").stdout)
    assert found["format"] == 1
    assert [(each["id"], each["verdict"]) for each in found["nights"]] == [(2, "pass"), (3, "fail")]
    points = [
        {"night": at, "value": value, "baseline": 1000, "limit": 1050} for at, value in ((2, 1000), (3, 1100))
    ]
    assert found["series"] == [
        {"job": "gestures", "board": F407, "measure": "cycles", "model": "a", "input": "int8"}
        | {"clock_hz": 72_000_000, "source": "dwt", "basis": "dwt", "baseline": 1000, "points": points}
    ]


@pytest.mark.usefixtures("three_nights")
def test_json_to_a_file_and_a_terminal_without_unicode(tmp_path):
    done = hil("history", "--json", tmp_path / "a/b.json", env={"PYTHONIOENCODING": "ascii"})
    assert "__#" in done.stdout
    assert len(json.loads((tmp_path / "a/b.json").read_text())["series"]) == 6


def test_the_command_that_a_regression_offers_accepts_that_job_alone(three_nights):
    offered = shlex.split(three_nights[0].regressions[0].text.rpartition(": hil ")[2])
    nightly(5000, rack_file=Path("/lab/other.toml"))
    done = hil(*offered)
    assert "model a, int8: from 1,000 to 1,100 modelled cycles at 72 MHz (+10.0%)" in done.stdout
    assert [each.verdict for each in nightly(1100)] == ["pass", "fail"]


@pytest.mark.usefixtures("three_nights")
def test_nights_are_listed_by_rack():
    nightly(1000, rack_file=Path("/lab/other.toml"))
    nightly(1000, finish=False)
    rows = [line.split() for line in hil("history", "nights", "--rack", RACK_FILE).stdout.splitlines()[2:]]
    assert [(row[0], *row[5:9]) for row in rows] == [
        ("1", "2", "0", "0", "PASS"),
        ("2", "2", "0", "0", "PASS"),
        ("3", "0", "2", "0", "FAIL"),
        ("5", "2", "0", "0", "ERROR"),
    ]


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--job", "gesture"], "gestures"),
        (["--night", "9" * 30], "holds no night 999"),
        (["--night", "monday"], "neither a night's number nor a date"),
        (["--rack", "nowhere.toml"], "rack.toml"),
        (["--job", "gestures", "accept"], "Put --job after `accept`"),
    ],
)
def test_mistakes_are_explained(words, told):
    nightly(1000)
    done = hil("history", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert told in done.stderr


def test_with_no_history_it_says_so_and_makes_none(hil_home):
    done = hil("history")
    assert done.returncode == 2
    assert "hil rack run" in done.stderr
    assert not (hil_home / "data/history.sqlite").exists()


def test_a_sparkline_keeps_a_spike_and_ignores_noise():
    assert sparkline([1000] * 200 + [2000] + [1000] * 164).count("█") == 1
    assert sparkline([100_000, 100_001, 100_000]) == "▁▁▁"
