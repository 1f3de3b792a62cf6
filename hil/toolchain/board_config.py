"""What the platform firmware is built from for one board: its sources, and board_config.h."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hil.errors import InputError
from hil.paths import shipped
from hil.target.board import Board
from hil.toolchain.clocks import AHB_DIVIDERS, APB_DIVIDERS, ClockPlan, plan_clocks


@dataclass(frozen=True)
class BoardConfig:
    header: str  # the text of board_config.h: all that the firmware knows about the board
    folder: Path  # the family's part of the platform, for the include path
    sources: tuple[Path, ...]
    clock_hz: int


def board_config(board: Board, mhz: int | None = None) -> BoardConfig:
    return _for_ram(board, mhz) if board.code_in == "ram" else _for_flash(board, mhz)


def _for_ram(board: Board, mhz: int | None) -> BoardConfig:
    reset_hz = board.chip.family.reset_hz
    if mhz is not None and mhz * 1_000_000 != reset_hz:
        raise InputError(
            f"From RAM, {board.name} runs at its reset clock of {reset_hz / 1e6:.3g} MHz, not at {mhz} MHz.",
            "Omit --clock, or pass --from flash." if board.chip.is_programmable else "Omit --clock.",
        )
    return _config(board, "ram", {"RESET_HZ": reset_hz, "USART": 0}, reset_hz)


def _for_flash(board: Board, mhz: int | None) -> BoardConfig:
    first, fallback = plan_clocks(board, mhz)
    assert board.chip.limits
    values = {
        "HSE_BYPASS": int(board.clock.hse_bypass),
        "VOLTAGE_SCALE": board.chip.limits.voltage_scale_bits,
        "FIRST_PLAN": _initializer(board, first),
        "FALLBACK_PLAN": _initializer(board, fallback),
        **_serial_values(board),
    }
    return _config(board, board.chip.flash_family.firmware, values, first.core_hz)


def _config(board: Board, folder_name: str, more: Mapping[str, object], clock_hz: int) -> BoardConfig:
    family, core = board.chip.family, board.chip.core
    values = {
        "CODE_IN_RAM": int(board.code_in == "ram"),
        "HAS_VTOR": int(core.has_vtor),
        "HAS_DWT_LOCK": int(core.has_dwt_lock),
        "UID_ADDRESSES": ", ".join(f"{family.uid_address + offset:#x}u" for offset in family.uid_offsets),
        "WATCHDOG_BASE": f"{family.watchdog_base:#x}u",
        **more,
    }
    header = "".join(f"#define BOARD_{name} {value}\n" for name, value in values.items())
    folder = shipped("firmware") / "platform" / folder_name
    return BoardConfig(header, folder, _sources(folder), clock_hz)


def _sources(folder: Path) -> tuple[Path, ...]:
    """Lists the platform's sources.

    A file in the family's folder replaces the shared one of the same name.
    """
    by_name = {path.name: path for each in (folder.parent, folder) for path in each.glob("*.c")}
    return tuple(by_name[name] for name in sorted(by_name))


def _serial_values(board: Board) -> dict[str, int]:
    uart = board.uart
    if uart is None:
        return {"USART": 0}
    try:
        values = board.chip.flash_family.serial_settings(uart)
    except ValueError as error:
        raise InputError(f"Board {board.name}: {error}.", "Correct [uart] in its board file.") from error
    values |= {"USART": uart.usart, "LPUART": int(uart.is_lpuart)}
    for line, pin in (("TX", uart.tx), ("RX", uart.rx)):
        values |= {f"{line}_PORT": ord(pin[1]) - ord("A"), f"{line}_PIN": int(pin[2:])}
    return values


def _initializer(board: Board, plan: ClockPlan) -> str:
    buses_hz = plan.core_hz // plan.apb1_divider, plan.core_hz // plan.apb2_divider
    usart_hz = board.chip.flash_family.usart_clock_hz(board.uart, *buses_hz) if board.uart else buses_hz[0]
    fields = {
        "core_hz": plan.core_hz,
        "usart_hz": usart_hz,
        **{f"pll_{name}": factor for name, factor in plan.pll._asdict().items()},
        "hpre": _prescaler(AHB_DIVIDERS.index(plan.ahb_divider), enable=0b1000),
        "ppre1": _prescaler(APB_DIVIDERS.index(plan.apb1_divider), enable=0b100),
        "ppre2": _prescaler(APB_DIVIDERS.index(plan.apb2_divider), enable=0b100),
        "wait_states": plan.wait_states,
        "overdrive": int(plan.overdrive),
        "ahb_step": int(plan.ahb_step),
        "external": int(plan.external),
    }
    return ", ".join(f".{name} = {value}" for name, value in fields.items())


def _prescaler(halvings: int, enable: int) -> int:
    """Encodes a bus divider.

    The field's top bit turns division on, and the bits below count further halvings.
    """
    return enable | (halvings - 1) if halvings else 0
