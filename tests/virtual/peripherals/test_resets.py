"""Reset causes and watchdogs."""

import time

import pytest

from tests.support import virtual as v
from tests.support.virtual import F1, F4, F103, F407

CSR = {F103: 0x4002_1024, F407: 0x4002_3874}
RMVF, BOR, PIN, POR, SOFTWARE, IWDG, WWDG = (1 << n for n in range(24, 31))
IWDG_KR, IWDG_WINR = 0x4000_3000, 0x4000_3010
WWDG_CR, WWDG_CFR = 0x4000_2C00, 0x4000_2C04
FREEZE = {F103: (0xE004_2004, 1 << 8), F407: (0xE004_2008, 1 << 12)}


def catching_resets(rig, name):
    rig.store({CSR[name]: RMVF})
    rig.target.write32(v.DEMCR, 1 << 24 | 1)
    rig.start_counter()
    return rig


def start_watchdog(rig, reload, base=IWDG_KR):
    """It counts every eighth cycle of LSI."""
    for register, value in ((0, 0xCCCC), (0, 0x5555), (4, 1), (8, reload), (0, 0xAAAA)):
        rig.store({base + register: value})


def cycles_until_reset(rig):
    rig.target.write32(v.CYCCNT, 0)
    rig.start("idle")
    rig.wait()
    return rig.target.read32(v.CYCCNT)


@pytest.mark.parametrize(("name", "at_power_on"), [(F103, PIN | POR), (F407, PIN | POR | BOR)])
def test_reset_flags_add_up_until_they_are_removed(name, at_power_on):
    with v.new_session(name) as session:
        target = session.target
        assert target.read32(CSR[name]) == at_power_on
        target.reset_and_halt()
        assert target.read32(CSR[name]) == at_power_on | SOFTWARE
        target.write32(CSR[name], RMVF)
        assert target.read32(CSR[name]) == 0
        session.probe.reset()
        assert target.read32(CSR[name]) == PIN


@pytest.mark.parametrize(("name", "cycles"), [(F103, 8e6 * 80 / 40e3), (F407, 16e6 * 80 / 32e3)])
def test_the_independent_watchdog_resets_on_time(board, name, cycles):
    rig = catching_resets(board(name), name)
    rig.target.write32(*FREEZE[name])
    start_watchdog(rig, reload=9)
    time.sleep(0.01)
    assert cycles_until_reset(rig) == pytest.approx(cycles, abs=50)
    assert rig.target.read32(CSR[name]) == IWDG | PIN


@pytest.mark.parametrize("name", [F103, F407])
def test_the_option_bytes_start_a_watchdog_that_runs_on_under_a_halted_core(board, name):
    rig = catching_resets(board(f"{name}?option=watchdog"), name)
    rig.target.write32(FREEZE[name][0], 0)
    v.wait_until(lambda: rig.target.read32(CSR[name]) == IWDG | PIN)


@pytest.mark.parametrize(("name", "enable"), [(F103, F1.APB1ENR), (F407, F4.APB1ENR)])
def test_the_window_watchdog_resets_when_late_or_early(board, name, enable):
    rig = catching_resets(board(name), name)
    rig.target.write32(FREEZE[name][0], FREEZE[name][1] << 1 | FREEZE[name][1] >> 1)
    rig.store({enable: 1 << 11, WWDG_CR: 0xC3})
    assert cycles_until_reset(rig) == pytest.approx(4 * 4096, abs=50)
    assert rig.target.read32(CSR[name]) == WWDG | PIN
    rig.store({CSR[name]: RMVF, enable: 1 << 11, WWDG_CR: 0xFF, WWDG_CFR: 0x50})
    rig.start("store", WWDG_CR, 0xFF)
    rig.wait()
    assert rig.target.read32(CSR[name]) == WWDG | PIN


def test_a_loop_that_refreshes_the_watchdog_survives_and_is_still_idle(board):
    rig = catching_resets(board(F407), F407)
    rig.target.write32(*FREEZE[F407])
    start_watchdog(rig, reload=9)
    rig.store({0xE000_E014: 20 * 16_000, 0xE000_E010: 7})  # SysTick after eight of the watchdog's periods
    before = rig.probe.instructions
    rig.call("await_ticks_refreshing", 1)
    assert rig.probe.instructions - before < 100_000


def test_the_newer_independent_watchdog_resets_on_an_early_refresh(plain_board):
    rig = plain_board("nucleo-l476rg")
    rig.target.write32(v.DEMCR, 1)
    rig.target.write32(*FREEZE[F407])
    assert rig.call("load", IWDG_WINR) == 0xFFF
    start_watchdog(rig, reload=100)
    rig.store({IWDG_KR: 0x5555, IWDG_WINR: 50})
    rig.start("store", IWDG_KR, 0xAAAA)
    rig.wait()
    assert rig.target.read32(0x4002_1094) & IWDG


@pytest.mark.parametrize(
    ("name", "flags", "flag", "settings"),
    [
        ("nucleo-l476rg", 0x4002_1094, IWDG, {0xE004_2008: 1 << 12}),
        ("nucleo-wb55rg", 0x5800_0094, IWDG, {0xE004_203C: 1 << 12}),
        ("nucleo-h743zi", 0x5802_44D0, 1 << 26, {0x5C00_1054: 1 << 18}),
        ("nucleo-g071rb", 0x4002_1060, IWDG, {0x4002_103C: 1 << 27, 0x4001_5808: 1 << 12}),
    ],
)
def test_dbgmcu_freezes_the_watchdog_only_while_the_core_is_halted(plain_board, name, flags, flag, settings):
    rig = plain_board(name)
    for address, value in settings.items():
        rig.target.write32(address, value)
    start_watchdog(rig, reload=9, base=0x5800_4800 if "h7" in name else IWDG_KR)
    time.sleep(0.01)
    assert not rig.target.read32(flags) & flag
    rig.start("idle")
    v.wait_until(lambda: rig.target.read32(flags) & flag)
