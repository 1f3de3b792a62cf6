"""Which serial port reaches a board's USART, or why none does."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from hil.errors import RigError
from hil.probe.probe_ids import REMOTE
from hil.target.board import Board


@dataclass(frozen=True)
class SerialChoice:
    url: str | None
    reason: str = ""  # why there is none, in whole sentences


def port_of_probe(probe_id: str) -> str | None:
    """Finds a port by the probe's USB serial number, because port names change at each plug-in."""
    from serial.tools.list_ports import comports

    # A J-Link's ID is its serial number without the leading zeros.
    wanted = probe_id.upper().lstrip("0")
    ports = [port.device for port in comports() if (port.serial_number or "").upper().lstrip("0") == wanted]
    return min(ports) if ports and wanted else None


def choose_port(board: Board, probe_id: str, *, is_stlink: bool) -> SerialChoice:
    """Chooses the port of a real board for which no port was named."""
    if board.code_in == "ram":
        return SerialChoice(None, "An image in RAM drives no pin, so it has no serial port.")
    if board.uart is None:
        return SerialChoice(
            None, "The board's serial pins are not known. Name it with --board, or add a board file."
        )
    tx, rx = board.uart.tx, board.uart.rx
    adapter = f"For one, wire a 3.3 V adapter (its RX to {tx}, its TX to {rx}, GND) and name it with --port."
    if not board.uart.wired_to_probe:
        return SerialChoice(None, f"The board has no serial port wired to its probe. {adapter}")
    if probe_id.startswith(REMOTE):
        return SerialChoice(None, "A remote probe has no serial port; pass --port socket://HOST:PORT.")
    port = port_of_probe(probe_id)
    if port is None:
        return SerialChoice(None, f"Probe {probe_id} shows no serial port. {adapter}")
    if board.stlink_board_ids and not is_stlink:
        return SerialChoice(
            None,
            f"Probe {probe_id} is not the board's own ST-Link. If its serial port is wired to {tx} and {rx}, "
            f"pass --port {port}.",
        )
    return SerialChoice(port)


def permission_problem(port: str) -> RigError | None:
    """Checks the port's permissions without opening it, which would disturb a run in progress."""
    if sys.platform == "win32" or os.access(port, os.R_OK | os.W_OK):
        return None
    try:
        group = Path(port).group()
    except (OSError, KeyError):
        return RigError(f"Serial port {port} is listed, but cannot be reached.", "Plug the probe in again.")
    return RigError(
        f"This user has no permission to open serial port {port}.",
        f'Join its group with `sudo usermod -aG {group} "$USER"` and log in again, or use --link memory.',
    )
