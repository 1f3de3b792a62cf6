import re
import signal
from itertools import pairwise

import pytest

from hil.errors import InputError, RigError
from hil.probe.connection import connect
from hil.probe.flash import find_backup, flash_image, restore_backup
from hil.probe.slots import Slot
from hil.target.board import FLASH_BASE, find_board
from tests.probe.images import KIB, elf_of, firmware, flash_by_hand, flash_of, virtual_slot, write_protect
from tests.support.building import FLASH_BOARDS
from tests.support.stlink_bus import nucleo, plug_in


@pytest.mark.slow
@pytest.mark.parametrize("board", [*map(find_board, FLASH_BOARDS)], ids=FLASH_BOARDS)
def test_every_board_takes_one_image_over_another_at_both_ends_of_its_flash(tmp_path, board):
    end = board.chip.sectors[-1].stop
    with connect(virtual_slot(board.name)) as device:
        assert device.identity.flash_kib == board.chip.flash_kib
        for seed, address in enumerate((FLASH_BASE, FLASH_BASE, end - 1501, end - 1501)):
            content = firmware(1501, seed)
            assert not flash_image(device, elf_of(tmp_path / "app.elf", content, address)).skipped
            assert device.read(address, len(content)) == content
        assert device.read(FLASH_BASE, 1501) == firmware(1501, 1)
        assert device.target.session.probe.violations == []


def test_an_image_that_is_there_costs_a_few_round_trips(tmp_path):
    elf = elf_of(tmp_path / "app.elf", firmware(7 * KIB))
    with connect(virtual_slot()) as device:
        flash_image(device, elf)
    with connect(virtual_slot()) as device:
        before = device.round_trips
        assert flash_image(device, elf).skipped
        assert device.round_trips - before <= 10


@pytest.mark.parametrize("board", ["nucleo-f103rb", "nucleo-f401re", "nucleo-g431rb", "nucleo-f746zg"])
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


@pytest.mark.parametrize("board", ["nucleo-f103rb", "nucleo-f401re", "nucleo-g431rb"])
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


@pytest.mark.parametrize(
    ("board", "option", "why"),
    [
        ("nucleo-l476rg", "write-protected", "write-protect 2 .* 0x08001000"),
        ("nucleo-l4r5zi", "write-protected", "write-protect 2 .* 0x08002000"),
        ("nucleo-g431rb", "write-protected", "write-protect 2 .* 0x08001000"),
        ("nucleo-f746zg", "write-protected", "write-protect 1 .* 0x08008000"),
        ("nucleo-l476rg", "swap-banks", "BFB2=1"),
        ("nucleo-g474re", "swap-banks", "BFB2=1"),
        ("nucleo-g474re", "single-bank", "DBANK=0"),
        ("nucleo-l4r5zi", "single-bank", "DBANK=0"),
        ("nucleo-f767zi", "dual-bank", "nDBANK=0"),
    ],
)
def test_option_bytes_that_are_in_the_way_are_refused_with_nothing_written(tmp_path, board, option, why):
    with connect(virtual_slot(board, f"?option={option}")) as device:
        with pytest.raises(RigError, match=why):
            flash_image(device, elf_of(tmp_path / "app.elf", firmware(40 * KIB)))
        assert device.read(FLASH_BASE, 4 * KIB) == b"\xff" * 4 * KIB


@pytest.mark.parametrize("board", ["nucleo-l476rg", "nucleo-l4r5zi", "nucleo-g474re"])
def test_an_image_across_two_banks_erases_no_other_page(tmp_path, board):
    with connect(virtual_slot(board)) as device:
        sectors = device.slot.board.chip.sectors
        half = len(sectors) // 2
        kept = {sectors[number].start: firmware(16, number) for number in (0, half - 2, half + 1, -1)}
        for address, content in kept.items():
            flash_by_hand(device, content, address)
        for seed in range(2):
            flash_image(device, elf_of(tmp_path / "app.elf", firmware(99, seed), sectors[half].start - 50))
        assert {address: device.read(address, 16) for address in kept} == kept


@pytest.mark.parametrize("board", ["nucleo-l432kc", "nucleo-g431rb"])
def test_after_a_restore_blank_words_with_ecc_can_still_be_programmed(tmp_path, board):
    users = firmware(20) + b"\xff" * 21 + b"log entry"
    with connect(virtual_slot(board)) as device:
        flash_by_hand(device, users)
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(3 * KIB, 1)))
        restore_backup(device, find_backup(device))
        assert device.read(FLASH_BASE, 3 * KIB) == users.ljust(3 * KIB, b"\xff")
        for address in (FLASH_BASE + 24, FLASH_BASE + 56):
            program_double_word(device, address, 0x1234)
            assert device.read32(address) == 0x1234
        assert device.target.session.probe.violations == []


def test_a_word_with_ecc_that_only_looks_erased_is_erased_first(tmp_path):
    with connect(virtual_slot("nucleo-g431rb")) as device:
        program_double_word(device, FLASH_BASE + 8, 0xFFFF_FFFF)
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(100)))
        assert device.target.session.probe.violations == []


def program_double_word(device, address, word):
    """As firmware on an L4 or G4 does."""
    device.reset_and_halt()
    for key in (0x4567_0123, 0xCDEF_89AB):
        device.write32(0x4002_2008, key)
    device.write32(0x4002_2014, 1)
    device.write32(address, word)
    device.write32(address + 4, word)


@pytest.mark.parametrize("board", ["nucleo-l432kc", "nucleo-l4r5zi"])
def test_a_chip_that_was_blank_at_power_on_starts_its_new_flash(tmp_path, board):
    flash_sr, pempty = 0x4002_2010, 1 << 17
    with connect(virtual_slot(board)) as device:
        assert device.read32(flash_sr) & pempty
        for seed in range(2):
            flash_image(device, elf_of(tmp_path / "app.elf", firmware(100, seed)))
            assert not device.read32(flash_sr) & pempty
        assert device.notes == []


@pytest.mark.parametrize("board", ["nucleo-f401re", "nucleo-l476rg", "nucleo-g474re", "nucleo-f746zg"])
def test_a_watchdog_that_the_option_bytes_start_does_not_cut_an_erase_short(tmp_path, board, caplog):
    with connect(virtual_slot(board, "?option=watchdog")) as device:
        last = device.slot.board.chip.sectors[-1].start
        for seed in range(2):
            flash_image(device, elf_of(tmp_path / "app.elf", firmware(100, seed), last))
    assert "trying again" not in caplog.text


def test_the_watchdog_is_refreshed_for_each_page_of_an_f1(monkeypatch, tmp_path):
    """Its algorithm never does so, and 512 KiB take longer than the longest period."""
    plug_in(monkeypatch, probe := nucleo(board="nucleo-f103rb?option=watchdog"))
    with connect(Slot(find_board("nucleo-f103rb"), probe.serial)) as device:
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(3 * KIB)))
    refresh, page_buffer = 0x4000_3000, 0x2000_1000
    order = [address for address, _ in probe.writes if address in (refresh, page_buffer)]
    assert [before for before, address in pairwise(order) if address == page_buffer] == 3 * [refresh]


def test_ctrl_c_between_the_registers_of_an_erase_erases_nothing(monkeypatch, tmp_path, request):
    """The call's address is set, but r0 still holds 0, which is in the boot loader's sector."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # `make test &` ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    plug_in(monkeypatch, probe := nucleo(board="nucleo-f401re"))
    slot = Slot(find_board("nucleo-f401re"), probe.serial)
    dhcsr, dcrsr, dcrdr = 0xE000_EDF0, 0xE000_EDF4, 0xE000_EDF8
    chip, interrupted = slot.board.chip, []
    erase = chip.family.flash_algorithm(chip)["pc_erase_sector"].to_bytes(4, "little")

    def interrupt(address):
        if (
            not interrupted
            and [at for at, _ in probe.writes[-2:]] == [dcrdr, dcrsr]
            and probe.writes[-2][1] == erase
        ):
            interrupted.append(address)
            signal.raise_signal(signal.SIGINT)
        if interrupted and probe.writes[-1][0] == dhcsr:
            probe.probe.board.chip.core.debug.halted.wait(0.05)  # a resumed core gets time to run

    with connect(slot) as device:
        for sector in chip.sectors[:2]:
            flash_by_hand(device, firmware(100), sector.start)
    probe.garbles = interrupt
    with pytest.raises(KeyboardInterrupt), connect(slot) as device:
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(100, 1), chip.sectors[1].start))
    probe.garbles = lambda address: False
    assert flash_of(slot, 100) == firmware(100)
