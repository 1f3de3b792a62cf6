import sys

import psutil
import pytest

from hil.errors import RigError
from hil.probe import drivers
from hil.rack import recovery
from tests.support.racks import has_ended, wait_for


def python(code, *arguments):
    return [sys.executable, "-S", "-c", code, *arguments]


def test_a_power_command_gets_its_words_as_they_are_in_the_racks_folder(tmp_path):
    words = "$(date); `id` * > x"
    recovery.run_power(python("import sys; open('said', 'w').write(sys.argv[1])", words), tmp_path, 60)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("said", words)]


@pytest.mark.parametrize(
    ("command", "said"),
    [(python("raise SystemExit('No such hub')"), "code 1: No such hub"), (["./no-relay"], "cannot start")],
)
def test_a_power_command_that_fails_says_how(tmp_path, command, said):
    with pytest.raises(RigError, match=said):
        recovery.run_power(command, tmp_path, 60)


def test_a_power_command_that_hangs_is_ended(tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(RigError, match=r"did not end in 0\.1 s"):
        recovery.run_power(python("import time; time.sleep(600)"), tmp_path, 0.1)
    wait_for(lambda: all(map(has_ended, set(psutil.Process().children()) - before)))


def test_a_probe_that_does_not_come_back_is_an_error():
    with pytest.raises(RigError, match=r"not back 0\.1 s after"):
        recovery.await_probe("NO-SUCH-PROBE", 0.1)


def test_a_reset_pulls_the_line_and_lets_it_go(monkeypatch):
    probe = drivers.find_probe("virtual:nucleo-f103rb")
    levels, drive = [], probe.assert_reset
    monkeypatch.setattr(probe, "assert_reset", lambda asserted: (levels.append(asserted), drive(asserted)))
    monkeypatch.setattr(drivers, "find_probe", lambda probe_id: probe)
    recovery.pulse_reset(probe.unique_id)
    assert (levels, probe.is_open) == ([True, False], False)
