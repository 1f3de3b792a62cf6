import re

import pytest

from hil.errors import InputError, RigError
from hil.probe.connection import connect
from hil.probe.flash import flash_image
from hil.target.board import FLASH_BASE, known_boards
from tests.probe.images import KIB, elf_of, firmware, flash_by_hand, flash_of, virtual_slot, write_protect


@pytest.mark.parametrize("board", known_boards().values(), ids=lambda board: board.name)
def test_every_board_takes_one_image_over_another_at_both_ends_of_its_flash(tmp_path, board):
    end = board.chip.sectors[-1].stop
    with connect(virtual_slot(board.name)) as device:
        assert device.identity.flash_kib == board.chip.flash_kib
        for seed, address in enumerate((FLASH_BASE, FLASH_BASE, end - 1501, end - 1501)):
            content = firmware(1501, seed)
            assert not flash_image(device, elf_of(tmp_path / "app.elf", content, address)).skipped
            assert device.read(address, len(content)) == content
        assert device.read(FLASH_BASE, 1501) == firmware(1501, 1)


def test_an_image_that_is_there_costs_a_few_round_trips(tmp_path):
    elf = elf_of(tmp_path / "app.elf", firmware(7 * KIB))
    with connect(virtual_slot()) as device:
        flash_image(device, elf)
    with connect(virtual_slot()) as device:
        before = device.round_trips
        assert flash_image(device, elf).skipped
        assert device.round_trips - before <= 10


@pytest.mark.parametrize("board", ["nucleo-f103rb", "nucleo-f401re"])
def test_a_large_image_is_compared_on_the_chip(tmp_path, board):
    content = firmware(300) + b"\xff" * 60 * KIB + firmware(300)
    changed = content[: 30 * KIB] + b"\xfe" + content[30 * KIB + 1 :]
    with connect(virtual_slot(board)) as device:
        flash_image(device, elf_of(tmp_path / "app.elf", content))
        assert flash_image(device, tmp_path / "app.elf").skipped
        assert not flash_image(device, elf_of(tmp_path / "app.elf", changed)).skipped
        assert device.read(FLASH_BASE, len(changed)) == changed


def test_an_image_past_the_end_writes_nothing(tmp_path):
    slot = virtual_slot("bluepill-f103c8")
    with connect(slot) as device, pytest.raises(InputError, match="outside the 64 KiB"):
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(65 * KIB)))
    assert flash_of(slot, KIB) == b"\xff" * KIB


@pytest.mark.parametrize("board", ["nucleo-f103rb", "nucleo-f401re"])
def test_a_stuck_bit_is_reported_with_its_address(tmp_path, board):
    content = firmware(12) + bytes(4 * KIB)
    with connect(virtual_slot(board, "?fault=flash-stuck")) as device:
        with pytest.raises(RigError, match="flash is worn") as caught:
            flash_image(device, elf_of(tmp_path / "app.elf", content))
        address = int(re.search("at (0x[0-9A-F]{8})", caught.value.cause)[1], 16)
        found = device.read(FLASH_BASE, address - FLASH_BASE + 1)
    assert found[:-1] == content[: len(found) - 1]
    assert found[-1] != content[len(found) - 1]


@pytest.mark.parametrize("seed", range(3))
def test_glitches_on_the_wire_are_retried(tmp_path, seed):
    content = firmware(6 * KIB, seed)
    with connect(virtual_slot(query=f"?fault=swd-glitch&seed={seed}")) as device:
        flash_image(device, elf_of(tmp_path / "app.elf", content))
        for _ in range(200):
            assert device.read(FLASH_BASE, len(content)) == content
            if device.retries:
                break
        assert device.retries > 0


@pytest.mark.parametrize(
    ("board", "number"), [("nucleo-f103rb", 4), ("nucleo-f401re", 1), ("nucleo-f429zi", 13)]
)
def test_write_protection_is_found_before_the_first_erase(tmp_path, board, number):
    with connect(virtual_slot(board)) as device:
        before, protected = device.slot.board.chip.sectors[number - 1 : number + 1]
        flash_by_hand(device, firmware(100), before.start)
        write_protect(device, number)
        with pytest.raises(RigError, match=f"write-protect 1 .* 0x{protected.start:08X}") as caught:
            flash_image(device, elf_of(tmp_path / "app.elf", firmware(200), protected.start - 100))
        assert "--from ram" in caught.value.cure
        assert device.read(before.start, 100) == firmware(100)
        assert not flash_image(device, elf_of(tmp_path / "app.elf", firmware(100, 1), before.start)).skipped
