"""The traps of the families around the Cortex-M7 and Cortex-M33."""

import pytest
from pyocd.core.exceptions import TransferError, TransferFaultError
from pyocd.flash.eraser import FlashEraser

from tests.support import virtual as v
from tests.support.virtual import F4

F746, F767, H743, H563, U575 = (f"nucleo-{n}" for n in ("f746zg", "f767zi", "h743zi", "h563zi", "u575zi-q"))
KEYS, BLANK = (0x4567_0123, 0xCDEF_89AB), 0xFFFF_FFFF
H7_CSR1, H7_CR3, ACTVOSRDY = 0x5802_4804, 0x5802_480C, 1 << 13
H5_UID, ICACHE_CR, DSCSR = 0x08FF_F800, 0x4003_0400, 0xE000_EE08


def unlock(rig, register):
    for key in KEYS:
        rig.target.write32(register, key)


@pytest.mark.parametrize(
    ("overdrive", "wait_states", "words"), [(1, 7, ""), (0, 7, "allow 180"), (1, 6, "needs 7")]
)
def test_the_f7_reaches_216_mhz_only_with_overdrive(plain_board, overdrive, wait_states, words):
    rig = plain_board(F767)
    rig.store({F4.APB1ENR: 1 << 28, F4.FLASH: wait_states, F4.PLLCFGR: 216 << 6 | 8, F4.RCC_CR: 1 << 24})
    for control, ready in ((1 << 16, 1 << 16), (3 << 16, 1 << 17)) if overdrive else ():
        rig.store({F4.PWR_CR: 3 << 14 | control})
        assert rig.becomes_set(F4.PWR_CSR, ready)
    assert rig.becomes_set(F4.RCC_CR, 1 << 25)
    rig.start("store", F4.RCC_CFGR, 0b101 << 10 | 0b100 << 13 | 2)
    rig.wait()
    assert (rig.register("pc") == rig.symbols["returned"]) == (not words)
    assert words in rig.violations if words else (rig.core_mhz, rig.violations) == (216, "")


@pytest.mark.parametrize(
    ("name", "start_kib", "kib"), [(F767, 256, 256), (f"{F767}?option=dual-bank", 128, 128)]
)
def test_ndbank_halves_the_f767s_sectors(plain_board, name, start_kib, kib):
    rig = plain_board(name)
    unlock(rig, F4.FLASH + 4)
    start, end = v.FLASH + 1024 * start_kib, v.FLASH + 1024 * (start_kib + kib)
    edges = (start - 4, start, end - 4, end)
    rig.store({F4.FLASH + 0x10: 2 << 8 | 1, **dict.fromkeys(edges, 0)})
    rig.store({F4.FLASH + 0x10: 1 << 16 | 5 << 3 | 2})
    assert [rig.target.read32(address) for address in edges] == [0, BLANK, BLANK, 0]


def test_the_f7_has_ram_at_0_and_flash_at_2_mib(plain_board):
    rig = plain_board(F746)
    rig.store({0: 5})
    assert [rig.call("load", address) for address in (0, 0x20_0000, 0xE000_ED08)] == [
        5,
        v.STACK_TOP,
        0x20_0000,
    ]


def test_the_h7s_supply_is_chosen_once_and_before_ram_is_written(plain_board):
    rig = plain_board(H743)
    assert not rig.target.read32(H7_CSR1) & ACTVOSRDY
    rig.target.write32(H7_CR3, 0b010)
    rig.target.write32(v.SCRATCH, 1)
    rig.restart()
    rig.store({H7_CR3: 0b001})
    assert (rig.call("load", H7_CR3), rig.call("load", H7_CSR1) & ACTVOSRDY) == (0b010, ACTVOSRDY)
    assert not rig.violations
    early = plain_board(f"{H743}?serial=2")
    early.target.write32(v.SCRATCH, 1)
    assert "before PWR_CR3" in early.violations


@pytest.mark.parametrize(("name", "supply"), [(H743, 0b100), (f"{H743}?chip=STM32H745ZI", 0b010)])
def test_a_wrong_h7_supply_cuts_the_cores_power_until_a_power_cycle(small_offender, name, supply):
    with v.rig(name, small_offender, target_override="cortex_m") as rig:
        rig.prepare("store", H7_CR3, supply)
        rig.target.write32(v.DHCSR, 0xA05F_0001)
        v.wait_until(lambda: "lost its power" in rig.violations)
        rig.probe.reset()
        with pytest.raises(TransferError, match="No ACK"):
            rig.probe.read_dp(0)
    with v.rig(name, target_override="cortex_m") as rig:
        assert rig.target.read32(v.FLASH) == v.STACK_TOP


def test_pyocds_h743_algorithm_erases_a_sector_too_many(plain_board):
    rig = plain_board(H743, "stm32h743xx")
    sectors = [v.FLASH + 0x2_0000 * number for number in (1, 2, 3)]
    unlock(rig, 0x5200_2004)
    rig.target.write32(0x5200_200C, 0b10)
    for address in sectors:
        rig.target.write_memory_block32(address, [0] * 8)
    FlashEraser(rig.session, FlashEraser.Mode.SECTOR).erase([sectors[0]])
    assert [rig.target.read32(address) for address in sectors] == [BLANK, BLANK, 0]


@pytest.mark.parametrize(
    ("name", "own", "port", "alias", "dev_id"),
    [(H743, 0x5C00_1000, 2, 0xE00E_1000, 0x450), (H563, 0x4402_4000, 0, 0xE00E_4000, 0x484)],
)
def test_under_reset_dbgmcu_answers_only_on_another_port(plain_board, name, own, port, alias, dev_id):
    rig = plain_board(name)
    rig.probe.assert_reset(True)
    with pytest.raises(TransferFaultError):
        rig.target.read32(own)
    other = rig.target.aps[port]
    assert other.read32(alias) & 0xFFF == dev_id
    with pytest.raises(TransferFaultError):
        other.read32(v.RAM)


def test_the_h5s_core_is_on_ap1_and_its_uid_needs_words_and_no_cache(plain_board):
    rig = plain_board(H563)
    assert rig.target.selected_core.ap.address.apsel == 1
    assert rig.call("load", H5_UID) == int.from_bytes(b"VIRT", "little")
    assert rig.fault_of("load_byte", H5_UID) & v.PRECISERR
    rig.restart()
    rig.store({ICACHE_CR: 1})
    assert rig.fault_of("load", H5_UID) & v.PRECISERR
    assert "by bytes" in rig.violations
    assert "with ICACHE on" in rig.violations


@pytest.mark.parametrize(
    ("name", "register", "mask", "on"),
    [(U575, 0x4002_2040, 1 << 31, 1 << 31), (H563, 0x4002_2070, 0xFF << 24, 0xB4 << 24)],
)
def test_trustzone_shows_and_moves_ram(plain_board, name, register, mask, on):
    plain, secure = plain_board(name).target, plain_board(f"{name}?option=trustzone").target
    assert (plain.read32(DSCSR), plain.read32(register) & mask != on) == (0, True)
    assert (secure.read32(DSCSR), secure.read32(register) & mask) == (1 << 16, on)
    for address in (v.RAM, 0x3000_0000):
        secure.write32(address, 7)
    assert (secure.read32(v.RAM), secure.read32(0x3000_0000)) == (0, 7)


@pytest.mark.parametrize(
    ("name", "keys", "program", "erase"),
    [
        (U575, 0x4002_2008, 1, 1 << 16 | 1 << 11 | 2 << 3 | 2),
        (H563, 0x4002_2004, 2, 1 << 31 | 2 << 6 | 1 << 5 | 4),
    ],
)
def test_flash_words_of_128_bits(plain_board, name, keys, program, erase):
    rig, control, address = plain_board(name), 0x4002_2028, v.FLASH + 0x10_4000
    unlock(rig, keys)
    rig.store({control: program, address: 1, address + 4: 2, address + 8: 3})
    assert rig.call("load", address) == BLANK
    rig.store({address + 12: 4})
    assert (rig.target.read_memory_block32(address, 4), rig.violations) == ([1, 2, 3, 4], "")
    rig.target.write_memory_block32(address, [1, 2, 3, 4])
    assert "programmed twice" in rig.violations
    rig.store({0x4002_2020: 0xFF, control: erase})
    assert rig.call("load", address) == BLANK


def test_the_u5_bears_a_fast_msi_without_wait_states_with_a_warning(plain_board):
    rig = plain_board(U575)
    rig.store({0x4602_0C94: 1 << 2, 0x4602_080C: 3 << 16, 0x4602_0C08: 1 << 23})
    assert (rig.call("load", v.FLASH), rig.core_mhz) == (v.STACK_TOP, 48)
    assert "although 48 MHz needs 1 wait states" in rig.violations
