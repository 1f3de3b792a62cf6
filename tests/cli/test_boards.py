import re

from hil.target.board import known_boards
from tests.support.cli import hil
from tests.support.stlink_bus import dongle, environment, nucleo


def test_it_lists_what_is_known_and_that_nothing_is_attached(tmp_path):
    done = hil("boards", env=environment(tmp_path))
    assert done.returncode == 0
    assert all(name in done.stdout for name in known_boards())
    assert "No debug probe is attached." in done.stdout


def test_it_lists_each_probe_with_its_board_or_its_problem(tmp_path):
    own, open_question = nucleo(), dongle(board="nucleo-f103rb")
    forbidden = nucleo("0670FF485550755187120002", access="forbidden")
    done = hil("boards", env=environment(tmp_path, own, open_question, forbidden))
    assert done.returncode == 0
    assert re.search(rf"{own.serial} +ST-Link/V2-1 \(V2J45M26\) +nucleo-f103rb", done.stdout)
    assert re.search(
        rf"{open_question.serial} .* stm32f103xb, perhaps on bluepill-f103c8 or nucleo-f103rb", done.stdout
    )
    assert "The ST-Link at usb:1-4 is attached, but this user has no permission" in done.stdout
