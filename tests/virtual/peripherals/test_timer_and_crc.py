import binascii

import pytest

from tests.support import virtual as v
from tests.support.virtual import F4, F407

TIM2 = 0x4000_0000
CR1, DIER, SR, EGR, CNT, PSC, ARR = (TIM2 + offset for offset in (0x00, 0x0C, 0x10, 0x14, 0x24, 0x28, 0x2C))
CRC_DR, CRC_CR, CRC_INIT, CRC_POL = 0x4002_3000, 0x4002_3008, 0x4002_3010, 0x4002_3014
ISER, VTOR = 0xE000_E100, 0xE000_ED08


def timer_for_each_millisecond(rig, settings):
    """As the HAL sets up its time base, for a timer clock of 16 MHz."""
    rig.store({F4.APB1ENR: 1, **settings})
    rig.store({PSC: 15, ARR: 999, EGR: 1, SR: 0, DIER: 1, ISER: 1 << 28, v.DWT_CTRL: 1})
    rig.store({CR1: 1, v.CYCCNT: 0})


@pytest.mark.parametrize(("apb1_divider", "cycles"), [(0, 16_000), (0b100, 16_000), (0b101, 32_000)])
def test_a_timer_is_a_time_base_at_twice_the_clock_of_a_divided_bus(board, apb1_divider, cycles):
    rig = board(F407)
    timer_for_each_millisecond(rig, {F4.RCC_CFGR: apb1_divider << 10})
    rig.call("await_ticks_refreshing", 10)
    assert rig.target.read32(v.CYCCNT) == pytest.approx(10 * cycles, abs=100)
    assert not rig.violations


def test_a_timers_prescaler_waits_for_an_update_and_one_pulse_stops_it(board):
    rig = board(F407)
    rig.store({F4.APB1ENR: 1, PSC: 99, ARR: 999, v.DWT_CTRL: 1})
    for cycles in (1000, 100_000):
        rig.store({SR: 0, CR1: 0b1001, v.CYCCNT: 0})
        assert rig.becomes_set(SR, 1)
        assert rig.target.read32(v.CYCCNT) == pytest.approx(cycles, abs=40)
        assert (rig.call("load", CR1), rig.call("load", CNT)) == (0b1000, 0)


def test_interrupts_follow_vtor(board):
    rig = board(F407)
    table = [rig.symbols["unexpected"] | 1] * 64
    table[16 + 28] = rig.symbols["returned"] | 1
    rig.target.write_memory_block32(v.SCRATCH, table)
    timer_for_each_millisecond(rig, {VTOR: v.SCRATCH})
    rig.call("idle")
    assert rig.register("xpsr") & 0x1FF == 16 + 28


def test_the_fixed_crc_unit(board):
    rig = board(F407)
    rig.store({CRC_DR: 0x1234_5678})
    assert "CRC did not answer" in rig.violations
    rig.store({F4.AHB1ENR: 1 << 12, CRC_DR: 0x1234_5678})
    assert rig.call("load", CRC_DR) == 0xDF8A_8A2B  # CRC-32/MPEG-2 of those four bytes
    rig.store({CRC_CR: 1})
    assert rig.call("load", CRC_DR) == 0xFFFF_FFFF


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({CRC_CR: 0b1010_0001}, binascii.crc32(b"123456") ^ 0xFFFF_FFFF),
        ({CRC_POL: 0x1021, CRC_INIT: 0, CRC_CR: 0b1001}, binascii.crc_hqx(b"123456", 0)),
    ],
)
def test_the_programmable_crc_unit_takes_any_width(plain_board, settings, expected):
    rig = plain_board("nucleo-l476rg")
    rig.store({0x4002_1048: 1 << 12, **settings, CRC_DR: int.from_bytes(b"1234")})
    for byte in b"56":
        rig.call("store_byte", CRC_DR, byte)
    assert rig.call("load", CRC_DR) == expected
