"""What every newer board must show. The figures are from ST's manuals, not from the emulator's tables."""

import random
from typing import NamedTuple

import pytest
from pyocd.core.exceptions import TransferFaultError
from pyocd.flash.loader import FlashLoader

from hil.virtual.catalogue import BOARDS
from tests.support import virtual as v

M0, M0_PLUS, M3, M4, M7, M33 = 0xC20, 0xC60, 0xC23, 0xC24, 0xC27, 0xD21
SYSRESETREQ = 0xE000_ED0C, 0x05FA_0004


class Part(NamedTuple):
    core: int
    dev_id: int
    flash_kib: int
    ram_kib: int
    mhz: float
    dbgmcu: int = 0xE004_2000
    uid: int = 0x1FFF_7590
    flash_size: int = 0x1FFF_75E0
    reset_flags: int = 0x4002_1094
    rmvf: int = 23
    software_flags: int = 1 << 28 | 1 << 26


F7 = {"uid": 0x1FF0_F420, "flash_size": 0x1FF0_F442, "reset_flags": 0x4002_3874, "rmvf": 24}
F3 = {"uid": 0x1FFF_F7AC, "flash_size": 0x1FFF_F7CC, "reset_flags": 0x4002_1024, "rmvf": 24}
PARTS = {
    "nucleo-l476rg": Part(M4, 0x415, 1024, 96, 4),
    "b-l475e-iot01a": Part(M4, 0x415, 1024, 96, 4),
    "nucleo-l432kc": Part(M4, 0x435, 256, 64, 4),
    "nucleo-l4r5zi": Part(M4, 0x470, 2048, 640, 4),
    "nucleo-g474re": Part(M4, 0x469, 512, 128, 16),
    "nucleo-g431rb": Part(M4, 0x468, 128, 32, 16),
    "nucleo-f746zg": Part(M7, 0x449, 1024, 320, 16, **F7),
    "stm32f746g-disco": Part(M7, 0x449, 1024, 320, 16, **F7),
    "nucleo-f767zi": Part(M7, 0x451, 2048, 512, 16, **F7),
    "nucleo-h743zi": Part(
        M7, 0x450, 2048, 128, 64, 0x5C00_1000, 0x1FF1_E800, 0x1FF1_E880, 0x5802_44D0, 16, 0x0142_0000
    ),
    "nucleo-h563zi": Part(M33, 0x484, 2048, 640, 32, 0x4402_4000, 0x08FF_F800, 0x08FF_F80C, 0x4402_0CF4),
    "nucleo-u575zi-q": Part(M33, 0x482, 2048, 768, 4, 0xE004_4000, 0x0BFA_0700, 0x0BFA_07A0, 0x4602_0CF4),
    "nucleo-f303re": Part(M4, 0x446, 512, 64, 8, **F3),
    "nucleo-wb55rg": Part(M4, 0x495, 1024, 202, 4, reset_flags=0x5800_0094),
    "nucleo-l152re": Part(
        M3, 0x437, 512, 80, 2.097152, 0xE004_2000, 0x1FF8_00D0, 0x1FF8_00CC, 0x4002_3834, 24
    ),
    "nucleo-g071rb": Part(M0_PLUS, 0x460, 128, 36, 16, 0x4001_5800, reset_flags=0x4002_1060),
    "nucleo-f091rc": Part(M0, 0x442, 256, 32, 8, 0x4001_5800, **F3),
}


def test_no_board_is_missing_here():
    assert {name for name in BOARDS if "f1" not in name and "f4" not in name} == set(PARTS)


@pytest.mark.parametrize("name", PARTS)
def test_each_board_is_what_it_claims_and_runs_code(plain_board, name):
    rig, part = plain_board(name), PARTS[name]
    target = rig.target
    assert target.selected_core.core_type == part.core
    assert rig.probe.models_cycles == (part.core in (M3, M4))
    assert target.read32(part.dbgmcu) & 0xFFF == part.dev_id
    assert target.read32(part.uid).to_bytes(4, "little") == b"VIRT"
    assert target.read16(part.flash_size) == part.flash_kib
    assert rig.core_mhz == part.mhz

    assert rig.call("raise_exceptions") == 0x1232
    last_word = v.RAM + 1024 * part.ram_kib - 4
    rig.store({last_word: 0x4770_2007})  # movs r0, #7; bx lr
    assert rig.call(last_word) == 7
    with pytest.raises(TransferFaultError):
        target.read32(last_word + 4)

    rig.store({part.reset_flags: target.read32(part.reset_flags) | 1 << part.rmvf})
    target.write32(v.DEMCR, 1)
    rig.start("store", *SYSRESETREQ)
    rig.wait()
    assert rig.register("pc") == rig.symbols["idle"]
    assert target.read32(part.reset_flags) & 0xFFFF_0000 == part.software_flags
    assert not rig.violations


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("nucleo-l476rg", "stm32l475xg"),
        ("nucleo-l432kc", "stm32l432kc"),
        ("nucleo-f767zi", "stm32f767zi"),
        ("nucleo-f091rc", "stm32f051"),
        ("nucleo-h743zi", "stm32h743xx"),
    ],
)
def test_pyocds_own_algorithms_program_flash_twice(plain_board, name, target):
    rig = plain_board(name, target)
    address = rig.target.memory_map.get_boot_memory().end + 1 - 1024
    for seed in (1, 2):
        content = random.Random(seed).randbytes(1024)
        FlashLoader.program_binary_data(rig.session, address, content)
        assert bytes(rig.target.read_memory_block8(address, 1024)) == content
    assert "lash" not in rig.violations


# Each chip's highest clock in MHz, the address of FLASH_ACR, and the stores that lead to that clock.
FULL_SPEED = {
    "nucleo-h743zi": (400, 0x5200_2000, [
        (0x5802_480C, 2), (0x5802_4818, 3 << 14), (0x5200_2000, 2), (0x5802_4428, 8 << 4),
        (0x5802_4430, 1 << 9 | 99), (0x5802_4418, 4 << 4 | 8), (0x5802_441C, 0x440), (0x5802_4420, 0x40),
        (0x5802_4400, 1 << 24), (0x5802_4410, 3),
    ]),
    "nucleo-h563zi": (250, 0x4002_2000, [
        (0x4402_0810, 3 << 4), (0x4002_2000, 5), (0x4402_0C28, 8 << 8 | 1), (0x4402_0C34, 1 << 9 | 124),
        (0x4402_0C00, 1 << 24 | 8), (0x4402_0C1C, 3),
    ]),
    "nucleo-u575zi-q": (160, 0x4002_2000, [
        (0x4602_0C94, 4), (0x4602_080C, 7 << 16), (0x4002_2000, 4), (0x4602_0C28, 2),
        (0x4602_0C34, 1 << 24 | 19), (0x4602_0C00, 1 << 24 | 1 << 8), (0x4602_0C1C, 3),
    ]),
    "nucleo-wb55rg": (64, 0x5800_4000, [
        (0x5800_4000, 3), (0x5800_000C, 3 << 28 | 8 << 8 | 2), (0x5800_0000, 0x100_0160), (0x5800_0008, 3),
    ]),
    "nucleo-g071rb": (64, 0x4002_2000, [
        (0x4002_2000, 1 << 18 | 2), (0x4002_100C, 3 << 28 | 8 << 8 | 2), (0x4002_1000, 1 << 24),
        (0x4002_1008, 2),
    ]),
    "nucleo-l152re": (32, 0x4002_3C00, [
        (0x4002_3824, 1 << 28), (0x4000_7000, 1 << 11), (0x4002_3C00, 4), (0x4002_3C00, 5),
        (0x4002_3808, 0x88 << 16), (0x4002_3800, 1 << 24 | 1), (0x4002_3808, 0x88 << 16 | 3),
    ]),
    "nucleo-f303re": (72, 0x4002_2000, [
        (0x4002_2000, 0x12), (0x4002_1004, 0x1C_8400), (0x4002_1000, 1 << 24), (0x4002_1004, 0x1C_8402),
    ]),
    "nucleo-f091rc": (48, 0x4002_2000, [(0x4002_2000, 1), (0x4002_1034, 1 << 16), (0x4002_1004, 3)]),
}  # fmt: skip


@pytest.mark.parametrize("name", FULL_SPEED)
def test_the_boards_that_hil_runs_from_ram_reach_full_speed_and_then_need_wait_states(plain_board, name):
    rig, (mhz, acr, steps) = plain_board(name), FULL_SPEED[name]
    for address, value in steps:
        rig.store({address: value})
    rig.call("await_bits", v.FLASH, 1, 5000)  # while the PLL locks
    rig.call("load", steps[-1][0])
    assert (rig.core_mhz, rig.violations) == (mhz, "")
    rig.fault_of("store", acr, rig.call("load", acr) - 1)
    assert "wait states" in rig.violations
