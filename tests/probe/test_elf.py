import contextlib
import random

import pytest

from hil.elf.file import Elf
from hil.errors import InputError
from hil.target.board import FLASH_BASE, find_board
from tests.probe.conftest import FAULTY_C
from tests.probe.images import KIB, build, elf_of, firmware

BLUE_PILL = find_board("bluepill-f103c8")


def test_symbols_and_initial_values(faulty_elf):
    elf = Elf(faulty_elf)
    main, answer = elf.symbol("main"), elf.symbol("answer")
    assert int.from_bytes(elf.read(FLASH_BASE + 4, 4), "little") == main.address + 1
    assert elf.read(answer.address, answer.size) == bytes.fromhex("44332211")
    assert elf.symbol("absent") is None
    elf.check_fits(BLUE_PILL)


def test_locate(faulty_elf, line_of):
    elf = Elf(faulty_elf)
    assert elf.locate(elf.symbol("undefined").address | 1) == f"undefined at {line_of('undefined')}"
    assert elf.locate(0x2000_4000) == "0x20004000, outside every function"


@pytest.mark.needs("gcc")
def test_the_elf_header_is_not_flashed_over_a_bootloader(tmp_path):
    elf = Elf(build(FAULTY_C, tmp_path, "gcc", origin=FLASH_BASE + 0x400))
    assert elf.segments[0].address == FLASH_BASE + 0x400


@pytest.mark.parametrize(
    ("content", "address", "complaint"),
    [
        (firmware(64 * KIB + 1), FLASH_BASE, "outside the 64 KiB of flash"),
        (firmware(64), 0x2000_4FF0, "outside the RAM of"),
        (bytes.fromhex("00000220") + firmware(64), FLASH_BASE, "uses RAM up to 0x20020000"),
        (bytes.fromhex("00000110") + firmware(64), FLASH_BASE, "CCM"),
    ],
    ids=["too-long", "past-ram", "stack-past-ram", "stack-in-ccm"],
)
def test_an_image_for_another_chip_is_refused(tmp_path, content, address, complaint):
    with pytest.raises(InputError, match=complaint):
        Elf(elf_of(tmp_path / "app.elf", content, address)).check_fits(BLUE_PILL)


def test_an_image_may_fill_the_flash(tmp_path):
    elf = Elf(elf_of(tmp_path / "app.elf", firmware(64 * KIB)))
    elf.check_fits(BLUE_PILL)
    assert len(elf.segments[0].data) == 64 * KIB


def test_an_m4_image_is_refused_for_an_m3(tmp_path):
    elf = Elf(build(FAULTY_C, tmp_path, cpu="cortex-m4"))
    elf.check_fits(find_board("nucleo-f401re"))
    with pytest.raises(InputError, match="instructions that the cortex-m3 lacks"):
        elf.check_fits(BLUE_PILL)


def test_foreign_files_are_refused_by_name(tmp_path, faulty_elf):
    (tmp_path / "app.hex").write_text(":020000040800F2\n")
    (tmp_path / "cut.elf").write_bytes(elf_of(tmp_path / "whole.elf", firmware(512)).read_bytes()[:300])
    complaints = {
        tmp_path / "absent.elf": "Cannot read",
        tmp_path: "Cannot read",
        tmp_path / "app.hex": "not an ELF file",
        tmp_path / "cut.elf": "cut short",
        elf_of(tmp_path / "riscv.elf", firmware(64), machine=243): "RISC-V",
        elf_of(tmp_path / "empty.elf", b""): "nothing to flash",
        faulty_elf.with_suffix(".o"): "not a linked image",
    }
    for path, complaint in complaints.items():
        with pytest.raises(InputError, match=complaint):
            Elf(path)


def test_damage_gives_an_input_error_or_an_answer(tmp_path, faulty_elf):
    whole, chance = faulty_elf.read_bytes(), random.Random(1)
    main = Elf(faulty_elf).symbol("main").address
    refused = 0
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(6):
            damaged[chance.choice([chance.randrange(120), -chance.randrange(1, 4000)])] = chance.randrange(
                256
            )
        (tmp_path / "damaged.elf").write_bytes(damaged)
        refused += 1
        with contextlib.suppress(InputError):
            elf = Elf(tmp_path / "damaged.elf")
            assert elf.locate(main)
            elf.check_fits(BLUE_PILL)
            refused -= 1
    assert 0 < refused < 40
