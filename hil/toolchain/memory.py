"""Shares a chip's RAM between the stack, the arena, the batch, and an image that runs there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hil.errors import DoesNotFit
from hil.target.board import Board
from hil.target.chip import AXI_RAM_BASE, FLASH_BASE, KIB
from hil.toolchain.program import WindowCost

WORD = 4
_NOTHING = WindowCost(0, 0)
_ARENA_ALIGNMENT = 16
_VECTOR_ALIGNMENT = 256  # what VTOR needs on every core
_STACK_STEP = 256  # variables lie above the stack, and must be padded alike in both links
# The harness, a layer and CMSIS-NN's deepest chain of calls: about 900 bytes, or 3,900 unoptimized.
LEAST_STACK_BYTES = 1280
LEAST_UNOPTIMIZED_STACK_BYTES = 5120
_ROOMY_STACK_BYTES = 8 * KIB
_STACK_SHARE_OF_SPARE = 8  # one part in this many; the rest makes batches longer


class TooLarge(DoesNotFit):
    def __init__(
        self, cause: str, cure: str, memory: Literal["flash", "RAM"], needed: int, available: int
    ) -> None:
        super().__init__(cause, cure)
        self.args = (cause, cure, memory, needed, available)  # what pickle passes back to this constructor
        self.memory = memory
        self.needed = needed
        self.available = available


@dataclass(frozen=True)
class RamPlan:
    stack_bytes: int
    in_bytes: int
    class_bytes: int
    arena_in_ccm: bool
    image: range  # the addresses for code and constants
    ram: range  # and those for all the rest


@dataclass(frozen=True)
class RamNeeds:
    fixed_bytes: int  # variables, and the headers of request and reply
    arena_bytes: int  # with its guards
    stack_bytes: int
    window_costs: Sequence[WindowCost]
    least_exchange: WindowCost = _NOTHING
    image_bytes: int = 0


def check_flash(board: Board, needed: int) -> None:
    """Checks the memory that holds the image, unless the variables share it."""
    chip = board.chip
    if board.code_in == "flash" and needed > chip.usable_flash_bytes:
        raise _too_large(board, "flash", needed, chip.usable_flash_bytes)
    if board.code_in == "ram" and 0 < chip.axi_ram_kib * KIB < needed:
        raise _too_large(board, "RAM", needed, chip.axi_ram_kib * KIB, "AXI RAM for code and weights")


def _divide_memory(board: Board, image_bytes: int) -> tuple[range, range]:
    """The addresses for the image, and for the rest. The second is empty if the image takes all RAM."""
    chip = board.chip
    ram = chip.rams[0]
    if board.code_in == "flash":
        return range(FLASH_BASE, FLASH_BASE + chip.usable_flash_bytes), ram
    if chip.axi_ram_kib:  # the rest stays in DTCM, which is never cached
        return range(AXI_RAM_BASE, AXI_RAM_BASE + chip.axi_ram_kib * KIB), ram
    # The image goes on top, so that a stack overflow still runs off the bottom. Without VTOR, a copy of the
    # vectors lies there.
    start = ram.stop - _round_up(image_bytes, _VECTOR_ALIGNMENT)
    return range(start, ram.stop), range(ram.start + (0 if chip.core.has_vtor else _VECTOR_ALIGNMENT), start)


def _about_code(board: Board, image: range) -> tuple[str, str]:
    """Returns the description and the cure for a RAM that is too small and also holds the image."""
    if image.stop != board.chip.rams[0].stop:
        return "", ""
    cure = "Pass --from flash, or choose a larger board." if board.chip.is_programmable else ""
    return f"RAM, of which {len(image):,} hold the code and weights", cure


def plan_ram(board: Board, needs: RamNeeds, arena_in_ccm: bool) -> RamPlan:
    image, data = _divide_memory(board, needs.image_bytes)
    ram, ccm = data.stop - data.start, board.chip.ccm_kib * KIB
    arena, stack = _round_up(needs.arena_bytes, _ARENA_ALIGNMENT), _round_up(needs.stack_bytes, _STACK_STEP)
    costs = [_in_words(cost) for cost in needs.window_costs or [_NOTHING]]
    cheapest = _covering(min(costs, key=_total), _in_words(needs.least_exchange))
    least = needs.fixed_bytes + stack + _total(cheapest)
    if arena_in_ccm and arena > ccm:
        raise _too_large(board, "RAM", arena, ccm, "CCM for its arena", "Leave the arena in ordinary RAM.")
    arena_in_ccm = arena_in_ccm or (least + arena > ram >= least and arena <= ccm)
    arena_in_ram = 0 if arena_in_ccm else arena
    if least + arena_in_ram > ram:
        whole = board.chip.ram_kib * KIB
        raise _too_large(board, "RAM", least + arena_in_ram + whole - ram, whole, *_about_code(board, image))

    free = ram - needs.fixed_bytes - stack - arena_in_ram
    leading, floor = _costs_that_fit(costs, cheapest, free)
    if board.code_in == "flash":
        # Short batches keep the arena and the exchange area out of a data cache, as far as they can.
        cached = ram - board.chip.uncached_ram_kib * KIB
        free = max(free - cached, _total(floor))
    share = (free - _total(floor)) // _STACK_SHARE_OF_SPARE
    more_stack = min(share, _ROOMY_STACK_BYTES - LEAST_STACK_BYTES) // _STACK_STEP * _STACK_STEP
    free -= more_stack
    reply = free // _total(leading) * leading.reply_bytes
    reply = min(max(reply, floor.reply_bytes), free - floor.request_bytes)
    return RamPlan(stack + more_stack, free - reply, reply, arena_in_ccm, image, data)


def _costs_that_fit(
    costs: list[WindowCost], cheapest: WindowCost, free: int
) -> tuple[WindowCost, WindowCost]:
    """The first cost that fits, and the least that each direction needs so that all which fit still do."""
    floor, fitting = cheapest, []
    for cost in costs:
        both = _covering(floor, cost)
        if _total(both) <= free:
            floor = both
            fitting.append(cost)
    return fitting[0], floor


def _covering(one: WindowCost, other: WindowCost) -> WindowCost:
    return WindowCost(max(one.request_bytes, other.request_bytes), max(one.reply_bytes, other.reply_bytes))


def _total(cost: WindowCost) -> int:
    return cost.request_bytes + cost.reply_bytes


def _in_words(cost: WindowCost) -> WindowCost:
    return WindowCost(*(_round_up(max(size, 1), WORD) for size in (cost.request_bytes, cost.reply_bytes)))


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _too_large(
    board: Board, memory: Literal["flash", "RAM"], needed: int, available: int, what: str = "", cure: str = ""
) -> TooLarge:
    cause = f"Too large for {board.name}: it needs {needed:,} bytes of {what or memory}"
    cause += f", and the {board.chip.name} has {available:,}."
    return TooLarge(cause, cure or "Choose a larger board, or a smaller model.", memory, needed, available)
