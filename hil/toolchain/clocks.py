"""Clock plans: worked out here, carried out by firmware/platform/clock.c (RM0008 7.2, RM0090 7.2)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hil.errors import InputError
from hil.target.board import Board

MHZ = 1_000_000
LOWEST_MHZ = 4  # any slower, and the USART's divider is too coarse for 115200 baud
HSI_HZ = {"f1": 8 * MHZ, "f4": 16 * MHZ}

AHB_DIVIDERS = (1, 2, 4, 8, 16)
APB_DIVIDERS = (1, 2, 4, 8, 16)
_F1_PLL_MIN_HZ = 16 * MHZ
_F4_VCO_MAX_HZ = 432 * MHZ
_F4_USB_MAX_HZ = 48 * MHZ


class Pll(NamedTuple):
    """The output is the source / m * n / p. Only the F4 has p and q."""

    m: int
    n: int
    p: int = 1
    q: int = 0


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


def plan_clocks(board: Board, mhz: int | None) -> tuple[ClockPlan, ClockPlan]:
    """The plan for the external clock, and the fastest one on the internal clock that is no faster."""
    wanted = board.clock.max_mhz if mhz is None else mhz
    external = _plan(board, wanted, external=True)
    if external is None:
        raise _unreachable(board, wanted)
    slower = (_plan(board, fallback, external=False) for fallback in range(wanted, 0, -1))
    internal = next(filter(None, slower), None)
    if internal is None:
        raise InputError(
            f"{board.name} cannot fall back to its internal clock at {wanted} MHz or less.",
            "Check the [clock] table of its board file.",
        )
    return external, internal


def reachable_mhz(board: Board) -> list[int]:
    return [mhz for mhz in range(LOWEST_MHZ, board.clock.max_mhz + 1) if _plan(board, mhz, external=True)]


def _unreachable(board: Board, mhz: int) -> InputError:
    nearest = sorted(sorted(reachable_mhz(board), key=lambda other: abs(other - mhz))[:4])
    cure = f"The nearest that it can: {', '.join(map(str, nearest))} MHz."
    return InputError(
        f"{board.name} cannot run at {mhz} MHz.",
        cure if nearest else "Check the [clock] table of its board file.",
    )


def _plan(board: Board, mhz: int, *, external: bool) -> ClockPlan | None:
    if mhz < LOWEST_MHZ:
        return None
    find_plls = _f1_plls if board.chip.family == "f1" else _f4_plls
    for divider in AHB_DIVIDERS:
        if mhz * divider > board.clock.max_mhz:
            break
        for pll in find_plls(board, mhz * divider * MHZ, external):
            return _plan_around(board, pll, mhz, divider, external)
    return None


def _plan_around(board: Board, pll: Pll, mhz: int, ahb_divider: int, external: bool) -> ClockPlan | None:
    clock = board.clock
    top_mhz = clock.overdrive_above_mhz or clock.max_mhz
    overdrive = mhz * ahb_divider > top_mhz
    # Without over-drive the buses' limits shrink with the core's: 42 and 84 MHz instead of 45 and 90.
    share = 1 if overdrive else top_mhz / clock.max_mhz
    # The F1's wait states go by the clock before the AHB divider, the F4's by the clock after it.
    flash_mhz = mhz * ahb_divider if board.chip.family == "f1" else mhz
    if flash_mhz > max(clock.wait_state_mhz, default=0):
        return None

    def apb_divider(limit_mhz: int) -> int:
        return next((d for d in APB_DIVIDERS if mhz / d <= round(limit_mhz * share)), APB_DIVIDERS[-1])

    return ClockPlan(
        external=external,
        core_hz=mhz * MHZ,
        pll=pll,
        ahb_divider=ahb_divider,
        apb1_divider=apb_divider(clock.apb1_max_mhz),
        apb2_divider=apb_divider(clock.apb2_max_mhz),
        wait_states=sum(flash_mhz > limit for limit in clock.wait_state_mhz),
        overdrive=overdrive,
    )


def _f1_plls(board: Board, output_hz: int, external: bool) -> Iterator[Pll]:
    source_hz = board.clock.hse_hz if external else HSI_HZ["f1"]
    for m in (1, 2) if external else (2,):
        n, rest = divmod(output_hz * m, source_hz)
        if rest == 0 and 2 <= n <= 16 and output_hz >= _F1_PLL_MIN_HZ:
            yield Pll(m, n)


def _f4_plls(board: Board, output_hz: int, external: bool) -> Iterator[Pll]:
    """The fastest VCO and the slowest input first: a large n is within every edition of the manuals."""
    source_hz = board.clock.hse_hz if external else HSI_HZ["f4"]
    for p in (8, 6, 4, 2):
        vco_hz = output_hz * p
        if not board.clock.vco_min_mhz * MHZ <= vco_hz <= _F4_VCO_MAX_HZ:
            continue
        for m in range(min(63, source_hz // MHZ), 1, -1):
            n, rest = divmod(vco_hz * m, source_hz)
            if rest == 0 and source_hz <= 2 * MHZ * m and n >= board.clock.vco_min_mhz // 2:
                yield Pll(m, n, p, q=-(-vco_hz // _F4_USB_MAX_HZ))
