"""Places blocks in one arena so that none overlaps another that is alive at the same time."""

import random
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

_GOOD_ENOUGH = 1.02  # times the peak
_SEARCH_EFFORT = 3_000_000  # pairs of blocks compared in all: about half a second
_MAX_TRIES = 300
_WORD = 4


@dataclass(frozen=True)
class ArenaBlock:
    key: Hashable
    size: int
    first: int  # the first and last steps at which it is alive
    last: int
    item_bytes: int = 1


_Order = list[tuple[ArenaBlock, int | None]]  # each block with its ceiling, as _find_room takes them


@dataclass(frozen=True)
class Arena:
    offsets: dict[Hashable, int]
    size: int


def peak_bytes(blocks: Sequence[ArenaBlock]) -> int:
    """The most that is alive at once, which is the lower limit for any plan."""
    return max(live_bytes(blocks, step) for step in {block.first for block in blocks})


def live_bytes(blocks: Sequence[ArenaBlock], step: int) -> int:
    return sum(block.size for block in blocks if block.first <= step <= block.last)


def plan_arena(blocks: Sequence[ArenaBlock]) -> Arena:
    """Tries the orders that usually work, then places the blocks that end above the peak earlier."""
    peak = peak_bytes(blocks)
    orders, plans, chance = list(_usual_orders(blocks, peak)), [], random.Random(0)
    for attempt in range(len(orders) + min(_MAX_TRIES, _SEARCH_EFFORT // len(blocks) ** 2)):
        turn = attempt % len(orders)
        plans.append(_place(orders[turn]))
        if plans[-1].size <= peak * _GOOD_ENOUGH:
            break
        orders[turn] = _promoted(orders[turn], plans[-1], peak * _GOOD_ENOUGH, chance)
    return min(plans, key=lambda plan: plan.size)


def _usual_orders(blocks: Sequence[ArenaBlock], peak: int) -> Iterator[_Order]:
    """Working from both ends in order of time is best for a chain, and largest first for most branches."""
    by_time = sorted(blocks, key=lambda block: (block.first, -block.size))
    for order in (sorted(blocks, key=lambda block: block.size, reverse=True), by_time, by_time[::-1]):
        for ceiling in (None, peak + _WORD - 1):
            yield [(block, ceiling) for block in order]


def _promoted(order: _Order, plan: Arena, limit: float, chance: random.Random) -> _Order:
    promoted = list(order)
    for position, (block, _) in enumerate(order):
        if plan.offsets[block.key] + block.size > limit:
            promoted.insert(chance.randint(0, position), promoted.pop(position))
    return promoted


def _place(order: _Order) -> Arena:
    placed: list[tuple[int, ArenaBlock]] = []
    for block, ceiling in order:
        placed.append((_find_room(block, placed, ceiling), block))
    return Arena({block.key: at for at, block in placed}, max(at + block.size for at, block in placed))


def _find_room(block: ArenaBlock, placed: list[tuple[int, ArenaBlock]], ceiling: int | None) -> int:
    """The lowest free place or, given a ceiling, the free place nearest to either end."""
    size = block.size
    # Kernels read a word at a time. The rows of an odd-sized tensor are unaligned wherever it starts.
    alignment = block.item_bytes if size % _WORD else _WORD
    barred = [  # open intervals in which the block cannot start
        (at - size, at + other.size)
        for at, other in placed
        if other.first <= block.last and block.first <= other.last
    ]
    lowest = 0
    for start, end in sorted(barred):
        if start < lowest < end:
            lowest = end + -end % alignment
    if ceiling is None:
        return lowest
    top = highest = (ceiling - size) // alignment * alignment
    for start, end in sorted(barred, key=lambda interval: -interval[1]):
        if start < highest < end:
            highest = start - start % alignment
    return highest if highest >= 0 and top - highest < lowest else lowest
