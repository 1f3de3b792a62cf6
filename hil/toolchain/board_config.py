"""board_config.h: all that the platform firmware knows about a board."""

from hil.errors import InputError
from hil.target.board import Board
from hil.toolchain.clocks import AHB_DIVIDERS, APB_DIVIDERS, ClockPlan

# An F1's USART has fixed pairs of pins, chosen by a field of AFIO_MAPR (RM0008 9.3.8).
_F1_REMAPS = {
    1: {("PA9", "PA10"): 0, ("PB6", "PB7"): 1},
    2: {("PA2", "PA3"): 0, ("PD5", "PD6"): 1},
    3: {("PB10", "PB11"): 0, ("PC10", "PC11"): 1, ("PD8", "PD9"): 3},
}


def board_config(board: Board, external: ClockPlan, internal: ClockPlan) -> str:
    uart = board.uart
    values = {
        "FAMILY": int(board.chip.family[1]),
        "HSE_BYPASS": int(board.clock.hse_bypass),
        "VOLTAGE_SCALE": board.clock.voltage_scale_bits,
        "EXTERNAL_PLAN": _initializer(board, external),
        "INTERNAL_PLAN": _initializer(board, internal),
        "USART": uart.usart,
        "USART_REMAP": _remap(board) if board.chip.family == "f1" else 0,
    }
    for line, pin in (("TX", uart.tx), ("RX", uart.rx)):
        values |= {f"{line}_PORT": ord(pin[1]) - ord("A"), f"{line}_PIN": int(pin[2:])}
    return "".join(f"#define BOARD_{name} {value}\n" for name, value in values.items())


def _remap(board: Board) -> int:
    uart = board.uart
    choices = _F1_REMAPS[uart.usart]
    if (uart.tx, uart.rx) not in choices:
        raise InputError(
            f"Board {board.name}: USART{uart.usart} of an F1 cannot use {uart.tx} and {uart.rx}.",
            f"Set tx and rx to {', or '.join(' and '.join(pair) for pair in choices)}.",
        )
    return choices[uart.tx, uart.rx]


def _initializer(board: Board, plan: ClockPlan) -> str:
    fields = {
        "core_hz": plan.core_hz,
        "usart_hz": plan.core_hz // (plan.apb2_divider if board.uart.usart == 1 else plan.apb1_divider),
        **{f"pll_{name}": factor for name, factor in plan.pll._asdict().items()},
        "hpre": _prescaler(AHB_DIVIDERS.index(plan.ahb_divider), enable=0b1000),
        "ppre1": _prescaler(APB_DIVIDERS.index(plan.apb1_divider), enable=0b100),
        "ppre2": _prescaler(APB_DIVIDERS.index(plan.apb2_divider), enable=0b100),
        "wait_states": plan.wait_states,
        "overdrive": int(plan.overdrive),
        "external": int(plan.external),
    }
    return ", ".join(f".{name} = {value}" for name, value in fields.items())


def _prescaler(halvings: int, enable: int) -> int:
    """The field's top bit turns division on, and the bits below count further halvings."""
    return enable | (halvings - 1) if halvings else 0
