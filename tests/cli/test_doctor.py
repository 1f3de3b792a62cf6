"""In this process, where the stand-in bus is cheap; the last tests run the real command."""

import os
from pathlib import Path

import pytest

from hil.cli.doctor import command
from hil.probe.slots import remember_real_probe
from hil.target.board import user_boards_dir
from tests.support.cli import hil, invoke
from tests.support.stlink_bus import dongle, environment, nucleo, plug_in


def doctor(monkeypatch, probes, *words):
    plug_in(monkeypatch, *probes)
    result = invoke(command, *words)
    return result.exit_code, result.output


def test_a_good_board_is_ready(monkeypatch):
    code, text = doctor(monkeypatch, [nucleo()])
    assert code == 0
    assert "ST-Link/V2-1 (V2J45M26): nucleo-f103rb" in text
    assert f"ok       Serial port  {os.devnull}" in text


@pytest.mark.parametrize(
    ("probe", "cure"),
    [
        (lambda: nucleo(access="forbidden"), 'ATTRS{idProduct}=="374b"'),
        (lambda: dongle(firmware=21), "STSW-LINK007"),
        (lambda: nucleo(access="claimed"), "Close the debugger"),
        (lambda: dongle(board=None), "SWDIO"),
    ],
    ids=["forbidden", "old-firmware", "busy", "loose-wires"],
)
def test_each_probe_problem_comes_with_its_cure(monkeypatch, probe, cure):
    code, text = doctor(monkeypatch, [probe()])
    assert (code, cure in text) == (3, True), text


def test_the_udev_rule_in_the_docs_is_the_one_it_prints(monkeypatch):
    _, text = doctor(monkeypatch, [nucleo(access="forbidden")])
    (rule,) = (line.strip() for line in text.splitlines() if "ATTRS" in line)
    assert rule in (Path(__file__).parents[2] / "docs" / "first-board.md").read_text()


def test_a_serial_port_without_permission(monkeypatch):
    access = os.access  # root may open anything, so the refusal is staged
    monkeypatch.setattr(os, "access", lambda path, mode: path != os.devnull and access(path, mode))
    code, text = doctor(monkeypatch, [nucleo()])
    assert (code, "usermod -aG" in text) == (3, True)


def test_what_only_needs_an_option_is_no_problem(monkeypatch):
    code, text = doctor(monkeypatch, [dongle(), dongle("55FF6B064967485632160002", "nucleo-f103rb")])
    assert code == 0
    assert all(words in text for words in ("internal clock", "--board bluepill-f103c8", "--all"))


def test_it_says_when_old_firmware_hides_the_board_id(monkeypatch):
    code, text = doctor(monkeypatch, [nucleo(firmware=35)])
    assert (code, "V2J35M26, hides the board's ID: that needs V2J36" in text) == (0, True)
    for probe in (nucleo(firmware=36), dongle(firmware=35)):
        assert "hides" not in doctor(monkeypatch, [probe])[1]


def test_no_probe_is_a_problem_only_where_one_is_expected(monkeypatch):
    assert doctor(monkeypatch, [])[0] == 0
    assert doctor(monkeypatch, [], "--hardware")[0] == 3
    remember_real_probe("066D")
    assert doctor(monkeypatch, [])[0] == 3


def test_every_problem_is_reported_and_not_only_the_first(tmp_path):
    user_boards_dir().mkdir(parents=True)
    (user_boards_dir() / "mine.toml").write_text("format = 1")
    variables = {"PATH": str(tmp_path), "HIL_CMSIS_NN": str(tmp_path / "absent")}
    done = hil("doctor", "--toolchain", "gcc", env=variables)
    assert done.returncode == 3
    assert all(words in done.stdout for words in ("No compiler", "No CMSIS-NN", "mine.toml", "3 problems"))


def test_a_fresh_machine_is_ready(tmp_path):
    done = hil("doctor", env=environment(tmp_path))
    assert done.returncode == 0
    assert "`hil run` uses virtual boards" in done.stdout
