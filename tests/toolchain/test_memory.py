import pickle
import random

import pytest

from hil.target.board import find_board
from hil.toolchain.memory import RamNeeds, TooLarge, plan_ram
from hil.toolchain.program import WindowCost
from tests.support.building import F103, F407

BOARDS = {name: find_board(name) for name in (F103, F407)}
FLOAT, INT8 = WindowCost(1960, 512), WindowCost(492, 20)


def plan(board, arena, costs=(FLOAT, INT8), ccm=False):
    return plan_ram(BOARDS[board], RamNeeds(500, arena, 1280, costs), ccm)


def test_all_ram_is_used_and_every_cost_that_can_fit_does():
    rng = random.Random(1)
    for _ in range(500):
        arena = 16 * rng.randrange(900)
        costs = [WindowCost(4 * rng.randint(1, 500), 4 * rng.randint(1, 500)) for _ in range(3)]
        got = plan(F103, arena, costs)
        assert 500 + arena + got.stack_bytes + got.in_bytes + got.class_bytes == 20 * 1024
        assert got.in_bytes % 4 == got.class_bytes % 4 == got.stack_bytes % 8 == 0
        assert got.in_bytes >= max(cost.request_bytes for cost in costs)
        assert got.class_bytes >= max(cost.reply_bytes for cost in costs)


def test_the_split_follows_the_dearest_cost_that_fits():
    roomy = plan(F407, 0)
    assert roomy.in_bytes // 1960 == roomy.class_bytes // 512 == 49
    assert roomy.stack_bytes == 8192
    tight = plan(F103, 17_008)
    assert tight.in_bytes // 492 == tight.class_bytes // 20 == 3
    assert tight.stack_bytes == 1280


def test_too_large_says_needed_against_available_and_survives_pickling():
    with pytest.raises(TooLarge, match=r"needs 22,292 bytes of RAM.*has 20,480") as caught:
        plan(F103, 20_000)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.memory, copy.needed, copy.available, str(copy)) == ("RAM", 22_292, 20_480, str(caught.value))


def test_the_arena_moves_to_ccm_only_when_asked_or_when_nothing_else_fits():
    assert not plan(F407, 60_000).arena_in_ccm
    assert plan(F407, 60_000, ccm=True).arena_in_ccm
    assert plan(F407, 60_000, [WindowCost(100_000, 4)]).arena_in_ccm
    with pytest.raises(TooLarge, match="CCM"):
        plan(F407, 70_000, ccm=True)
