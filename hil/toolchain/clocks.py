"""Computes clock plans, which firmware/platform/clock.c applies."""

from dataclasses import dataclass

from hil.errors import InputError
from hil.target.board import Board
from hil.target.chip import ClockLimits
from hil.target.family import MHZ, Pll

LOWEST_MHZ = 4  # any slower, and the USART's divider is too coarse for 115200 baud
_FASTEST_BUS_MHZ = 150  # much faster, and the divider for 2400 baud does not fit in 16 bits
AHB_DIVIDERS = (1, 2, 4, 8, 16)
APB_DIVIDERS = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class ClockPlan:
    external: bool
    core_hz: int
    pll: Pll
    ahb_divider: int
    apb1_divider: int
    apb2_divider: int
    wait_states: int
    overdrive: bool
    ahb_step: bool


def plan_clocks(board: Board, mhz: int | None) -> tuple[ClockPlan, ClockPlan]:
    """The plan to try first, and the fastest one on the internal clock that is no faster.

    The first uses the external clock, if the board is known to have one.
    """
    external = board.clock.hse_hz is not None
    first = (
        _plan(board, mhz, external) if mhz is not None else _fastest(board, _limits(board).max_mhz, external)
    )
    if first is None:
        raise _unreachable(board, _limits(board).max_mhz if mhz is None else mhz)
    fallback = _fastest(board, first.core_hz // MHZ, external=False)
    if fallback is None:
        raise InputError(
            f"{board.name} cannot fall back to its internal clock at {first.core_hz // MHZ} MHz or less.",
            "Choose a faster clock, or check the [clock] table of its board file.",
        )
    return first, fallback


def reachable_mhz(board: Board) -> list[int]:
    external = board.clock.hse_hz is not None
    return [mhz for mhz in range(LOWEST_MHZ, _limits(board).max_mhz + 1) if _plan(board, mhz, external)]


def _limits(board: Board) -> ClockLimits:
    assert board.chip.limits, f"hil cannot set the clock of the {board.chip.name}"
    return board.chip.limits


def _unreachable(board: Board, mhz: int) -> InputError:
    nearest = sorted(sorted(reachable_mhz(board), key=lambda other: abs(other - mhz))[:4])
    cure = f"The nearest possible clocks: {', '.join(map(str, nearest))} MHz."
    return InputError(
        f"{board.name} cannot run at {mhz} MHz.",
        cure if nearest else "Check the [clock] table of its board file.",
    )


def _fastest(board: Board, most_mhz: int, external: bool) -> ClockPlan | None:
    return next(filter(None, (_plan(board, mhz, external) for mhz in range(most_mhz, 0, -1))), None)


def _plan(board: Board, mhz: int, external: bool) -> ClockPlan | None:
    if mhz < LOWEST_MHZ:
        return None
    family = board.chip.flash_family
    source_hz = board.clock.hse_hz if external and board.clock.hse_hz else family.hsi_hz
    for divider in AHB_DIVIDERS:
        if mhz * divider > _limits(board).max_mhz:
            break
        for pll in family.plls(board.chip, source_hz, mhz * divider * MHZ, external=external):
            return _plan_around(board, pll, mhz, divider, external)
    return None


def _plan_around(board: Board, pll: Pll, mhz: int, ahb_divider: int, external: bool) -> ClockPlan | None:
    limits = _limits(board)
    top_mhz = limits.overdrive_above_mhz or limits.max_mhz
    overdrive = mhz * ahb_divider > top_mhz
    # Without over-drive the buses' limits shrink with the core's: 42 and 84 MHz instead of 45 and 90.
    share = 1 if overdrive else top_mhz / limits.max_mhz
    flash_mhz = board.chip.flash_family.flash_clock_mhz(mhz, ahb_divider)
    if flash_mhz > max(limits.wait_state_mhz, default=0):
        return None

    def apb_divider(limit_mhz: int) -> int:
        most_mhz = min(round(limit_mhz * share), _FASTEST_BUS_MHZ)
        return next((d for d in APB_DIVIDERS if mhz / d <= most_mhz), APB_DIVIDERS[-1])

    return ClockPlan(
        external=external,
        core_hz=mhz * MHZ,
        pll=pll,
        ahb_divider=ahb_divider,
        apb1_divider=apb_divider(limits.apb1_max_mhz),
        apb2_divider=apb_divider(limits.apb2_max_mhz),
        wait_states=sum(flash_mhz > limit for limit in limits.wait_state_mhz),
        overdrive=overdrive,
        ahb_step=ahb_divider == 1 and mhz > (limits.ahb_step_above_mhz or limits.max_mhz),
    )
