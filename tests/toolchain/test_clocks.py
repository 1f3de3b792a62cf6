from dataclasses import replace

import pytest

from hil.errors import InputError
from hil.target.board import Clock, find_board
from hil.toolchain.board_config import board_config
from hil.toolchain.clocks import MHZ, plan_clocks, reachable_mhz

# From the data sheets: top clock, APB1 and APB2 without over-drive, lowest VCO.
LIMITS = {
    "nucleo-f103rb": (72, 36, 72, None),
    "bluepill-f103c8": (72, 36, 72, None),
    "stm32f407g-disc1": (168, 42, 84, 100),
    "nucleo-f401re": (84, 42, 84, 192),
    "nucleo-f411re": (100, 50, 100, 100),
    "nucleo-f446re": (180, 42, 84, 100),
    "nucleo-f429zi": (180, 42, 84, 100),
}


def check_plan(plan, name):
    top, apb1, apb2, vco_min = LIMITS[name]
    pll, mhz = plan.pll, plan.core_hz / MHZ
    source = 8 if plan.external or vco_min is None else 16
    system = source * pll.n / pll.m / pll.p
    assert system / plan.ahb_divider == mhz
    assert system <= top
    assert plan.overdrive == (system > 168)
    apb1, apb2 = (45, 90) if plan.overdrive else (apb1, apb2)
    assert mhz / plan.apb1_divider <= apb1
    assert mhz / plan.apb2_divider <= apb2
    if vco_min is None:
        assert pll.m in ((1, 2) if plan.external else (2,))
        assert 2 <= pll.n <= 16
        assert system >= 16
        assert plan.wait_states == (system - 1) // 24
    else:
        assert 1 <= source / pll.m <= 2
        assert vco_min <= system * pll.p <= 432
        assert 2 <= pll.q <= 15
        assert system * pll.p / pll.q <= 48
        assert plan.wait_states == (mhz - 1) // 30


@pytest.mark.parametrize("name", LIMITS)
def test_every_plan_keeps_the_data_sheets_limits(name):
    board = find_board(name)
    reachable = reachable_mhz(board)
    assert {8, 16, 24, 48, 72, LIMITS[name][0]} <= set(reachable)
    for mhz in reachable:
        external, internal = plan_clocks(board, mhz)
        assert internal.core_hz <= external.core_hz == mhz * MHZ
        check_plan(external, name)
        check_plan(internal, name)


def test_the_f407_gets_the_settings_of_sts_examples():
    plan, _ = plan_clocks(find_board("stm32f407g-disc1"), None)
    assert (plan.pll, plan.apb1_divider, plan.apb2_divider, plan.wait_states) == ((8, 336, 2, 7), 4, 2, 5)


@pytest.mark.parametrize(("name", "mhz"), [("nucleo-f103rb", 64), ("nucleo-f446re", 180)])
def test_the_fallback_is_the_fastest_that_the_internal_clock_gives(name, mhz):
    assert plan_clocks(find_board(name), None)[1].core_hz == mhz * MHZ


@pytest.mark.parametrize(
    ("mhz", "near"), [(50, "44, 48, 52, 56"), (100, "56, 60, 64, 72"), (0, "4, 5, 6, 7")]
)
def test_an_unreachable_clock_lists_near_ones(mhz, near):
    with pytest.raises(InputError, match=f"cannot run at {mhz} MHz") as caught:
        plan_clocks(find_board("nucleo-f103rb"), mhz)
    assert near in caught.value.cure


def test_f1_pins_choose_the_remap_or_are_refused():
    def config(tx, rx):
        board = find_board("bluepill-f103c8")
        board = replace(board, uart=board.uart.model_copy(update={"tx": tx, "rx": rx}))
        return board_config(board).header

    assert "BOARD_USART_REMAP 1" in config("PB6", "PB7")
    with pytest.raises(InputError, match="PA9 and PA10, or PB6 and PB7"):
        config("PA2", "PA3")


# From ST's drivers: the top clock, where boost begins, and the MHz per wait state without and with it.
@pytest.mark.parametrize(
    ("chip", "top", "boost_above", "steps"),
    [
        ("stm32l476rg", 80, 80, (16, 16)),
        ("stm32l4r5zi", 120, 80, (20, 20)),
        ("stm32g474re", 170, 150, (30, 34)),
    ],
)
@pytest.mark.parametrize("hse_mhz", [None, 8, 24])
def test_every_l4_and_g4_plan_keeps_the_limits(chip, top, boost_above, steps, hse_mhz):
    board = replace(find_board(chip), clock=Clock(hse_hz=hse_mhz and hse_mhz * MHZ))
    assert {4, 16, 24, 48, 80, top} <= set(reachable_mhz(board))
    for mhz in reachable_mhz(board):
        for plan in plan_clocks(board, mhz):
            pll_input = (hse_mhz if plan.external else 16) / plan.pll.m
            system = pll_input * plan.pll.n / plan.pll.p
            assert system == pytest.approx(plan.ahb_divider * plan.core_hz / MHZ)
            assert 4 <= pll_input <= 8
            assert 8 <= plan.pll.n <= 86
            assert 96 <= round(system * plan.pll.p) <= 344
            assert round(system) <= (top if plan.overdrive else boost_above)
            assert plan.core_hz <= (plan.wait_states + 1) * steps[plan.overdrive] * MHZ
            assert plan.ahb_step == (plan.core_hz > 80 * MHZ and plan.ahb_divider == 1)
            assert plan.core_hz / plan.apb1_divider / 2400 < 1 << 16


def test_the_f7_gets_the_settings_of_sts_examples():
    plan, _ = plan_clocks(replace(find_board("stm32f767zi"), clock=Clock(hse_hz=8 * MHZ)), None)
    assert (plan.pll, plan.apb1_divider, plan.apb2_divider, plan.wait_states) == ((8, 432, 2, 9), 4, 2, 7)
    assert plan.overdrive
    assert not plan_clocks(find_board("stm32f767zi"), 180)[0].overdrive


@pytest.mark.parametrize(("part", "mhz"), [("f101c8", 36), ("f101zg", 36), ("f102c6", 48), ("f103c8", 64)])
def test_a_slower_line_of_the_same_die_keeps_to_its_own_limit(part, mhz):
    first, _ = plan_clocks(find_board(f"stm32{part}"), None)
    assert first.core_hz == mhz * MHZ
