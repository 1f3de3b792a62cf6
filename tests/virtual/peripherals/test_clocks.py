import pytest

from tests.support import virtual as v
from tests.support.virtual import F1, F4, F103, F407

F401, F411, F446 = "nucleo-f401re", "nucleo-f411re", "nucleo-f446re"
HSION, HSEON, HSERDY, HSEBYP, PLLON, PLLRDY = (1 << n for n in (0, 16, 17, 18, 24, 25))
ODEN, ODSWEN, PWREN = 1 << 16, 1 << 17, 1 << 28
SLOW_F4_BUSES = 0b101 << 10 | 0b100 << 13  # APB1 / 4, APB2 / 2


def pll_from_hsi(mhz, m=16):
    """For an F4: 1 MHz in, and the VCO at twice the output."""
    return {F4.PLLCFGR: m | 2 * mhz << 6, F4.RCC_CR: HSION | PLLON}


def switch_to_pll(rig, mhz, wait_states, buses=SLOW_F4_BUSES):
    """True if the core goes on running."""
    rig.store({F4.FLASH: wait_states, **pll_from_hsi(mhz)})
    assert rig.becomes_set(F4.RCC_CR, PLLRDY)
    rig.start("store", F4.RCC_CFGR, buses | 2)
    rig.wait()
    return rig.register("pc") == rig.symbols["returned"]


@pytest.mark.parametrize(
    ("name", "enable", "bit"), [(F103, F1.APB1ENR, 17), (F407, F4.APB1ENR, 17)], ids=["f1", "f4"]
)
def test_an_unclocked_peripheral_is_dead(board, name, enable, bit):
    rig = board(name)
    rig.store({v.USART2_BRR: 69})
    assert rig.call("load", v.USART2_SR) == 0
    assert "USART2 did not answer: its clock is off." in rig.violations
    rig.store({enable: 1 << bit})
    assert (rig.call("load", v.USART2_SR), rig.call("load", v.USART2_BRR)) == (0xC0, 0)


def test_an_f4s_clock_arrives_late(board):
    rig = board(F407)
    rig.call("store_twice", F4.APB1ENR, 1 << 17, v.USART2_BRR, 139)
    assert rig.call("load", v.USART2_BRR) == 0
    assert "read the enable register back" in rig.violations


def test_a_peripheral_resets_through_rcc(board):
    rig = board(F407)
    rig.store(v.usart_settings(F407))
    for held in (1 << 17, 0):
        rig.store({F4.APB1ENR - 0x20: held})
    assert rig.call("load", v.USART2_BRR) == 0


@pytest.mark.parametrize(
    ("name", "control", "bypass", "starts"),
    [
        (F407, F4.RCC_CR, 0, True),
        (F407, F4.RCC_CR, HSEBYP, False),
        (F103, F1.RCC_CR, HSEBYP, True),
        ("bluepill-f103c8", F1.RCC_CR, 0, True),
    ],
)
def test_hse_needs_the_right_mode(board, name, control, bypass, starts):
    rig = board(name)
    rig.store({control: HSION | HSEON | bypass})
    assert rig.becomes_set(control, HSERDY) == starts
    assert ("HSEBYP" in rig.violations) != starts


def test_an_external_clock_without_bypass_starts_with_a_warning(board, caplog):
    rig = board(F103)
    rig.store({F1.RCC_CR: HSION | HSEON})
    assert rig.becomes_set(F1.RCC_CR, HSERDY)
    assert "without HSEBYP" in rig.violations
    assert [record.levelname for record in caplog.records if record.name == "hil.virtual.chip"] == ["WARNING"]


def test_settings_for_8_mhz_overclock_a_board_with_a_12_mhz_crystal(board):
    rig = board(f"{F407}?hse=12000000")
    rig.store({F4.FLASH: 5, F4.PLLCFGR: 1 << 22 | 336 << 6 | 8, F4.RCC_CR: HSION | HSEON | PLLON})
    assert rig.becomes_set(F4.RCC_CR, PLLRDY)
    assert "locked, although its VCO is 504 MHz" in rig.violations
    rig.fault_of("store", F4.RCC_CFGR, SLOW_F4_BUSES | 2)
    assert rig.core_mhz == 252


def test_the_f411_bears_100_mhz_at_scale_2_with_a_warning(board):
    rig = board(F411)
    assert switch_to_pll(rig, 100, 3)
    assert "allow 84" in rig.violations
    assert rig.fault_of("store", F4.FLASH, 2) == v.UNDEFINSTR


def test_overdrive_after_another_clock_works_with_a_warning(board):
    rig = board(F446)
    rig.store({F4.APB1ENR: PWREN | 1 << 4})
    for control, ready in ((ODEN, 1 << 16), (ODEN | ODSWEN, 1 << 17)):
        rig.store({F4.PWR_CR: 3 << 14 | control})
        assert rig.becomes_set(F4.PWR_CSR, ready)
    assert "clock of TIM6" in rig.violations


def test_the_low_speed_oscillators_and_other_plls_become_ready(board):
    rig = board(F446)
    for register, on in ((F4.RCC_CR, 1 << 26), (F4.RCC_CR + 0x70, 1), (F4.RCC_CR + 0x74, 1)):
        assert not rig.call("load", register) & on << 1
        rig.store({register: on})
        assert rig.call("load", register) & on << 1


def test_bypass_cannot_change_while_hse_is_on(board):
    rig = board(F407)
    for control in (HSEON, HSEON | HSEBYP):
        rig.store({F4.RCC_CR: HSION | control})
    assert not rig.call("load", F4.RCC_CR) & HSEBYP
    assert "while HSE was on" in rig.violations


def test_a_bounded_wait_counts_every_turn_although_they_are_skipped(board):
    rig = board(F407)
    rig.start_counter()
    rig.store({F4.RCC_CR: HSION | HSEON})
    before = rig.probe.instructions
    assert rig.call("await_bits", F4.RCC_CR, HSERDY, 1000) == 1000  # too short for a crystal
    cycles_a_turn = round(rig.target.read32(v.CYCCNT) / 1000)
    assert rig.call("await_counting_down", F4.RCC_CR, HSERDY, 500) == 0
    assert rig.call("await_300_turns", F4.RCC_CR, HSERDY) == 300
    cycles_left = 32_000 - rig.target.read32(v.CYCCNT)  # of 2 ms at 16 MHz
    assert rig.call("await_bits", F4.RCC_CR, HSERDY, 10**6) == pytest.approx(
        cycles_left / cycles_a_turn, abs=4
    )
    assert rig.probe.instructions - before < 1000


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        (F407, pll_from_hsi(50, m=4), "its input is 4 MHz"),
        (F407, pll_from_hsi(250, m=8), "its VCO is 1000 MHz"),
        (F401, pll_from_hsi(84), "its VCO is 168 MHz, outside 192 to 432"),
        (
            F103,
            {F1.RCC_CFGR: 1 << 16 | 14 << 18, F1.RCC_CR: HSION | HSEON | HSEBYP | PLLON},
            "output is 128 MHz",
        ),
        (F103, {F1.RCC_CFGR: 1 << 18, F1.RCC_CR: HSION | PLLON}, "output is 12 MHz"),
    ],
)
def test_a_pll_out_of_range_never_locks(board, name, settings, words):
    rig = board(name)
    rig.store(settings)
    assert not rig.becomes_set(F1.RCC_CR if name == F103 else F4.RCC_CR, PLLRDY)
    assert words in rig.violations


def test_a_running_pll_keeps_its_settings_and_the_scale(board):
    rig = board(F411)
    rig.store({F4.APB1ENR: PWREN, **pll_from_hsi(84)})
    rig.store({F4.PLLCFGR: 16 | 200 << 6, F4.PWR_CR: 3 << 14})
    assert (rig.call("load", F4.PLLCFGR), rig.call("load", F4.PWR_CR)) == (16 | 168 << 6, 2 << 14)
    assert len(rig.probe.violations) == 2


@pytest.mark.parametrize(
    ("name", "scale", "mhz", "wait_states", "words"),
    [
        (F407, None, 168, 5, ""),
        (F407, None, 168, 4, "168 MHz needs 5 wait states, and LATENCY is 4"),
        (F407, 0, 150, 5, "allow 144"),
        (F411, 3, 100, 3, ""),
        (F446, None, 180, 5, "allow 168"),
    ],
)
def test_a_core_too_fast_for_flash_or_the_regulator_crashes(board, name, scale, mhz, wait_states, words):
    rig = board(name)
    if scale is not None:
        rig.store({F4.APB1ENR: PWREN, F4.PWR_CR: scale << 14})
    assert switch_to_pll(rig, mhz, wait_states) == (not words)
    assert words in rig.violations if words else not rig.violations


def test_wait_states_may_drop_only_after_the_clock(board):
    rig = board(F407)
    assert switch_to_pll(rig, 168, 5)
    assert rig.fault_of("store", F4.FLASH, 0) == v.UNDEFINSTR


def test_the_f103_needs_its_wait_states(board):
    rig = board(F103)
    rig.store({F1.FLASH: 0x11, F1.RCC_CFGR: 14 << 18, F1.RCC_CR: HSION | PLLON})
    assert rig.becomes_set(F1.RCC_CR, PLLRDY)
    rig.fault_of("store", F1.RCC_CFGR, 14 << 18 | 4 << 8 | 2)
    assert "64 MHz needs 2 wait states" in rig.violations


def test_an_overclocked_bus_is_dead(board):
    rig = board(F407)
    rig.store({F4.APB1ENR: 1 << 17})
    assert switch_to_pll(rig, 168, 5, buses=0b100 << 10 | 0b100 << 13)
    assert rig.call("load", v.USART2_SR) == 0
    assert "APB1 runs at 84 MHz, above its 42" in rig.violations


def test_overdrive_in_order_allows_180_mhz(board):
    rig = board(F446)
    rig.store({F4.APB1ENR: PWREN})
    for control, ready in ((ODEN, 1 << 16), (ODEN | ODSWEN, 1 << 17)):
        rig.store({F4.PWR_CR: 3 << 14 | control})
        assert rig.becomes_set(F4.PWR_CSR, ready)
    assert switch_to_pll(rig, 180, 5)
    assert not rig.violations


@pytest.mark.parametrize("mistake", ["before ODRDY", "from the PLL", "PWR did not answer"])
def test_overdrive_out_of_order_never_starts(board, mistake):
    rig = board(F446)
    rig.store({F4.APB1ENR: 0 if mistake == "PWR did not answer" else PWREN})
    if mistake == "from the PLL":
        switch_to_pll(rig, 120, 5)
    rig.store({F4.PWR_CR: 3 << 14 | ODEN})
    if mistake != "before ODRDY":
        rig.call("await_bits", F4.PWR_CSR, 1 << 16, 1000)
    rig.store({F4.PWR_CR: 3 << 14 | ODEN | ODSWEN})
    assert rig.call("await_bits", F4.PWR_CSR, 1 << 17, 1000) == 1000
    assert mistake in rig.violations


def test_the_f103s_prefetch_is_switched_only_when_slow_and_undivided(board):
    rig = board(F103)
    rig.store({F1.RCC_CFGR: 0x80, F1.FLASH: 0})
    assert rig.call("load", F1.FLASH) == 0x30
    assert "Prefetch was switched" in rig.violations
    rig.store({F1.RCC_CFGR: 0, F1.FLASH: 0})
    assert rig.call("load", F1.FLASH) == 0
    rig.fault_of("store", F1.RCC_CFGR, 0x80)
    assert "prefetch is off while AHB is divided" in rig.violations


def test_the_first_f407_has_the_f2s_id_and_no_prefetch(board):
    rig = board(f"{F407}?chip=STM32F407VG-A")
    assert rig.call("load", 0xE004_2000) & 0xFFF == 0x411
    rig.fault_of("store", F4.FLASH, 1 << 8)
    assert "revision A" in rig.violations
