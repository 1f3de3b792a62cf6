"""What the L4, L4+, G4 and F7 families work out with no chip at hand."""

import struct

import pytest
from elftools.elf.elffile import ELFFile

from hil.paths import shipped
from hil.target.board import Uart
from hil.target.chip import FLASH_BASE, KIB
from hil.target.core import M4
from hil.target.families import find_chip
from hil.target.flash_algorithms import DOUBLE_WORD_CODE, DOUBLE_WORD_ENTRIES
from hil.toolchain.compilers import find_toolchain, run_tool

OPTR, PCROP1SR, PCROP1ER, WRP1AR, WRP1BR = range(0x4002_2020, 0x4002_2034, 4)
PCROP2SR, PCROP2ER, WRP2AR, WRP2BR = range(0x4002_2044, 0x4002_2054, 4)
FLASH_SIZE, OPTCR = 0x1FFF_75E0, 0x4002_3C14
FACTORY_OPTR = 0xFFEF_F8AA


def registers(chip, changes):
    """Factory settings, with every reserved bit at 1."""
    unused = dict.fromkeys((WRP1AR, WRP1BR, WRP2AR, WRP2BR), 0xFF00_FFFF)
    unused |= {PCROP1SR: 0xFFFF_FFFF, PCROP2SR: 0xFFFF_FFFF, PCROP1ER: 0xFFFE_0000, PCROP2ER: 0xFFFE_0000}
    factory = {OPTR: FACTORY_OPTR, FLASH_SIZE: 0xFFFF_0000 | chip.flash_kib, OPTCR: 0xFFFF_AAFD, **unused}
    return (factory | changes).__getitem__


def test_the_stored_algorithm_is_its_source_assembled(tmp_path):
    toolchain, source = find_toolchain(None), shipped("firmware") / "flash" / "double_word.S"
    flags = [*toolchain.target_flags(M4), "-c", str(source), "-o", str(tmp_path / "algorithm.o")]
    done = run_tool([*toolchain.compiler, *flags])
    assert done.returncode == 0, done.stdout
    with (tmp_path / "algorithm.o").open("rb") as file:
        elf = ELFFile(file)
        code = elf.get_section_by_name(".text").data()
        symbols = {each.name: each["st_value"] for each in elf.get_section_by_name(".symtab").iter_symbols()}
        assert elf.get_section_by_name(".rel.text") is None
    words = tuple(word for (word,) in struct.iter_unpack("<I", code))
    assert words == DOUBLE_WORD_CODE, ", ".join(f"0x{word:08X}" for word in words)
    assert {name: symbols[name] for name in DOUBLE_WORD_ENTRIES} == DOUBLE_WORD_ENTRIES
    assert symbols["second_bank"] == len(code)


@pytest.mark.parametrize(
    ("part", "second_bank_kib", "page_kib"),
    [
        ("L476RG", None, None),
        ("L432KC", None, None),
        ("L452RE", None, None),
        ("L476RE", 256, 2),
        ("L4P5ZG", 512, 4),
        ("L4R5ZI", 1024, 4),
        ("G431RB", 128, 2),
        ("G491RE", 512, 2),
        ("G474RE", 256, 2),
        ("G474RC", 256, 2),
    ],
)
def test_pyocds_algorithm_is_used_only_where_it_finds_the_right_page(part, second_bank_kib, page_kib):
    chip = find_chip(f"STM32{part}")
    *code, second_bank, page_bytes = chip.family.flash_algorithm(chip)["instructions"]
    assert (tuple(code) == DOUBLE_WORD_CODE) == (page_kib is not None)
    if page_kib:
        assert (second_bank, page_bytes) == (FLASH_BASE + second_bank_kib * KIB, page_kib * KIB)


@pytest.mark.parametrize(
    ("part", "changes", "first_kib_of_each"),
    [
        ("L476RG", {}, []),
        ("L476RG", {WRP1AR: 0xFF02_FF01}, [2, 4]),
        ("L476RG", {WRP2BR: 0xFFFF_FFFF}, [1022]),
        ("L476RG", {PCROP1SR: 0xFFFF_01FF, PCROP1ER: 0x7FFF_0200}, [2, 4]),
        ("L476RE", {WRP2AR: 0xFF00_FF00}, [256]),
        ("L432KC", {WRP1BR: 0xFF83_FF83, WRP2AR: 0}, [6]),
        ("L4R5ZI", {WRP2AR: 0xFF01_FF01}, [1028]),
        ("G474RE", {WRP1AR: 0xFF80_FFFF}, []),
        ("G474RE", {PCROP2SR: 0xFFFF_8000, PCROP2ER: 0xFFFF_8001}, [256]),
        ("F746ZG", {OPTCR: 0xC0EF_AAFD}, [128]),
        ("F767ZI", {OPTCR: 0xF7FF_AAFD}, [1792]),
        ("F401RE", {OPTCR: 0x8002_AAED}, [16]),  # SPRMOD
    ],
)
def test_protected_sectors(part, changes, first_kib_of_each):
    chip = find_chip(f"STM32{part}")
    protected = chip.family.protected_sectors(registers(chip, changes), chip)
    assert [(each.start - FLASH_BASE) // KIB for each in protected] == first_kib_of_each


@pytest.mark.parametrize(
    ("part", "changes", "named"),
    [
        ("L476RG", {OPTR: FACTORY_OPTR | 1 << 20}, "BFB2=1"),
        ("L476RG", {OPTR: FACTORY_OPTR & ~(1 << 21)}, None),  # the largest part has two banks anyway
        ("L476RE", {OPTR: FACTORY_OPTR & ~(1 << 21)}, "DUALBANK=0"),
        ("L476RE", {FLASH_SIZE: 1024}, "1024 KiB"),
        ("L476RC", {FLASH_SIZE: 0xFFFF}, "unknown size"),  # its erase could reach a page that was not saved
        ("L476RG", {FLASH_SIZE: 0xFFFF}, None),
        ("G474RC", {FLASH_SIZE: 0xFFFF}, None),  # only its first bank is used
        ("L4R5ZI", {OPTR: FACTORY_OPTR & ~(1 << 22)}, "DBANK=0"),
        ("L4R5ZG", {OPTR: FACTORY_OPTR & ~(1 << 21)}, "DB1M=0"),
        ("G474RC", {OPTR: FACTORY_OPTR & ~(1 << 22)}, "DBANK=0"),
        ("G491RE", {OPTR: FACTORY_OPTR & ~(1 << 22)}, None),  # there, this bit is PB4_PUPEN
        ("F767ZI", {OPTCR: 0xDFFF_AAFD}, "nDBANK=0"),
        ("F746ZG", {OPTCR: 0xC0FF_AAFD}, None),
        ("F429ZG", {OPTCR: 0x4FFF_AAED}, "DB1M=1"),
    ],
)
def test_unhandled_bank_settings_are_named(part, changes, named):
    chip = find_chip(f"STM32{part}")
    setting = chip.family.unhandled_flash_setting(registers(chip, changes), chip, chip.sectors[-1].stop)
    assert named in setting if named else setting is None


@pytest.mark.parametrize(
    ("part", "usart", "tx", "rx", "why"),
    [
        ("G474RE", 2, "PA14", "PA15", "SWD"),
        ("F767ZI", "lpuart1", "PA2", "PA3", "no LPUART"),
        ("F103RB", "lpuart1", "PA9", "PA10", "no LPUART"),
    ],
)
def test_a_serial_port_that_the_chip_cannot_have_is_refused(part, usart, tx, rx, why):
    with pytest.raises(ValueError, match=why):
        find_chip(f"STM32{part}").family.serial_settings(
            Uart(usart=usart, tx=tx, rx=rx, wired_to_probe=False)
        )
