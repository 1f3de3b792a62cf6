"""A slower kernel, from its C to the gate and the page, through `hil rack run`."""

import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.cli import hil
from tests.support.pages import text_of

RACK = """
[[slot]]
name = "f103-1"
board = "nucleo-f103rb"
probe = "virtual:nucleo-f103rb"

[[job]]
suite = "infer119"
model = "b"
windows = 5
links = ["memory"]
forms = ["int8"]
gates = { cycles = { percent = 5 } }
"""


@pytest.mark.exhaustive
def test_a_kernel_made_a_tenth_slower_trips_a_five_percent_gate(tmp_path):
    def night(percent_slower=0):
        (tmp_path / "slowness.h").write_text(f"#define PERCENT_SLOWER {percent_slower}\n")
        (tmp_path / "rack.toml").write_text(RACK + 'with = ["slow_dense.c"]\n')
        return hil("rack", "run", "rack.toml", "--html", "night.html", "--junit", "junit.xml", cwd=tmp_path)

    shutil.copy(Path(__file__).with_name("slow_dense.c"), tmp_path)
    first = night()
    assert first.returncode == 0, first.stdout + first.stderr
    assert "no baseline" in first.stdout

    slower = night(10)
    assert slower.returncode == 1, slower.stdout + slower.stderr
    assert [each.get("type") for each in ElementTree.parse(tmp_path / "junit.xml").iter("failure")] == [
        "regression"
    ]
    for told in (slower.stdout, text_of((tmp_path / "night.html").read_text(encoding="utf-8"), "trouble")):
        assert 8 < float(re.search(r"modelled cycles at 72 MHz, \+([\d.]+)% on the baseline", told)[1]) < 13
        assert "Layer 0 (FULLY_CONNECTED), in arm_fully_connected_per_channel_s8, grew most" in told
        assert "): slowness.h edited." in told

    assert hil(*shlex.split(re.search("hil (history accept .*)", slower.stdout)[1])).returncode == 0
    assert night(10).returncode == 0
    slower_still = night(25)
    assert slower_still.returncode == 1
    assert "the baseline (night 2," in slower_still.stdout
