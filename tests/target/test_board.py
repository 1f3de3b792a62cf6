import re
from dataclasses import replace
from pathlib import Path

import pytest
from pyocd.board.board_ids import BOARD_ID_TO_INFO

from hil.errors import InputError
from hil.target.board import FLASH_BASE, find_board, known_boards, read_board, user_boards_dir
from hil.target.families import find_chip

F401 = Path(__file__).with_name("format-1.toml").read_text()


def test_board_ids_agree_with_pyocds_table():
    claims = [(board, id_) for board in known_boards().values() for id_ in board.stlink_board_ids]
    assert len(claims) >= 6
    for board, board_id in claims:
        assert find_chip(BOARD_ID_TO_INFO[board_id].target).dev_id == board.chip.dev_id


def test_a_file_of_format_1_gives_the_same_board_as_the_chip_table():
    old, new = read_board(Path(__file__).with_name("format-1.toml")), find_board("nucleo-f401re")
    assert replace(old, chip=replace(old.chip, page_kib=0)) == new


def test_sectors_tile_both_banks():
    sectors = find_board("nucleo-f429zi").chip.sectors
    assert sectors[12] == range(FLASH_BASE + 0x10_0000, FLASH_BASE + 0x10_4000)
    assert sectors[-1].stop == FLASH_BASE + 0x20_0000


def test_a_user_adds_the_board_file_from_the_docs():
    user_boards_dir().mkdir(parents=True)
    manual = (Path(__file__).parents[2] / "docs" / "boards.md").read_text()
    (user_boards_dir() / "mine.toml").write_text(re.search("```toml(.*?)```", manual, re.DOTALL)[1])
    assert find_board("blackpill-f411ce").clock.hse_hz == 25_000_000
    with pytest.raises(InputError, match=r"Unknown board 'mine'.*blackpill-f411ce"):
        find_board("mine")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format = 1", "format = 3", "has format 3"),
        ("flash_kib = 512", "flash_kib = 256", "add up to 512 KiB"),
        ("[[4, 16], [1, 64], [3, 128]]", "[[4, 128]]", "4 of 16 KiB"),
        ('family = "f4"', 'family = "f1"', "pages of 1 or 2 KiB"),
        ('family = "f4"', 'family = "l4"', "chip.family"),
        ("ram_kib = 96", "ram_kib = 8", "chip.ram_kib"),
        ("[30, 60, 84]", "[30, 60]", "reach max_mhz"),
        ('"PA3"', '"PA2"', "both PA2"),
        ('["0720"]', '["720"]', "stlink_board_ids"),
        ("usart = 2", "usart = 2\nbaud = 9600", "uart.baud"),
        ("[uart]", "[uart", "Cannot read"),
    ],
)
def test_a_wrong_board_file_names_its_mistake(tmp_path, old, new, complaint):
    (tmp_path / "board.toml").write_text(F401.replace(old, new))
    with pytest.raises(InputError, match=complaint):
        read_board(tmp_path / "board.toml")
