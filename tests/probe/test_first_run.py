"""A user's first day, through the real command and pyOCD's real ST-Link driver."""

import json

import pytest

from hil.probe.connection import connect
from hil.probe.slots import Slot
from hil.target.board import find_board
from tests.probe.images import KIB, firmware, flash_by_hand, flash_of
from tests.support.cli import hil
from tests.support.stlink_bus import environment, nucleo


@pytest.mark.slow
def test_plain_hil_run_finds_a_nucleo_passes_and_gives_the_firmware_back(tmp_path):
    probe = nucleo()
    behind_the_probe = Slot(find_board("nucleo-f103rb"), probe.chip)
    with connect(behind_the_probe) as device:
        flash_by_hand(device, firmware(3 * KIB))
    before = flash_of(behind_the_probe, 128 * KIB)
    plugged_in = environment(tmp_path, probe)

    done = hil("run", "--windows", 20, "--json", tmp_path / "result.json", env=plugged_in)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "`hil restore` puts it back" in done.stdout
    runs = json.loads((tmp_path / "result.json").read_text())["runs"]
    assert {(run["board"], run["virtual"], run["exact"]) for run in runs} == {("nucleo-f103rb", False, 20)}
    assert {run["link"] for run in runs} == {"memory", "uart"}

    assert hil("restore", env=plugged_in).returncode == 0
    assert flash_of(behind_the_probe, 128 * KIB) == before

    unplugged = hil("run", "--windows", 20, env=environment(tmp_path))
    assert (unplugged.returncode, "has used a real one" in unplugged.stderr) == (3, True)
