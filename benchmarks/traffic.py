"""Model b's traffic, beside a plain pyOCD loop that writes, polls and reads one window at a time."""

import struct
import time

import numpy as np

from benchmarks._command import timed_run
from hil.elf.file import Elf
from hil.probe.connection import connect
from hil.probe.slots import Slot
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import open_suite
from hil.target.board import find_board

_FLOAT_COMMAND = 2
_WINDOW_S = 10


def plain_loop(name: str) -> float:
    """Round trips a float window, sent by hand as docs/links.md says. Its polls are a millisecond apart."""
    suite, board = open_suite(None, model="b"), find_board(name)
    model, runtime = suite.models[0], build_runtime(suite, board, RunSpec())
    symbols = [Elf(runtime.image.elf).symbol(each) for each in ("g_request", "g_in", "g_class")]
    request, g_in, g_class = (symbol.address for symbol in symbols if symbol)
    assert model.float_windows is not None
    with connect(Slot(board, f"virtual:{name}")) as device, runtime.load(device) as session:
        session.conditions()
        target = device.target
        device.write(request, struct.pack("<IIIBBHII", 0, 0, 0, _FLOAT_COMMAND, 0, 0, 1, 0))
        before = device.round_trips
        for window, expected in zip(model.float_windows, model.outputs, strict=True):
            target.write_memory_block32(g_in, window.view(np.uint32).tolist())
            target.write32(request, 1)
            device.resume()
            deadline = time.monotonic() + _WINDOW_S
            while not device.status().halted and time.monotonic() < deadline:
                time.sleep(0.001)
            if bytes(target.read_memory_block8(g_class, 16))[12:15] != expected.tobytes():
                raise SystemExit("The plain loop got a wrong output.")
        return (device.round_trips - before) / model.count


def main() -> None:
    print(
        "Model b: probe round trips a window (aim: at most 0.5), and the payload's share of the UART (90 %)"
    )
    print(f"{'':18}{'int8':>6}{'float':>7}{'plain loop':>12}{'UART int8':>11}{'float':>7}")
    runs = timed_run("--virtual", "--model", "b").result["runs"]
    for board in dict.fromkeys(run["board"] for run in runs):
        mine = {(run["link"], run["input"]): run for run in runs if run["board"] == board}
        memory, uart = ([mine[link, form] for form in ("int8", "float")] for link in ("memory", "uart"))
        trips = [run["traffic"]["probe_round_trips"] / run["windows"] for run in memory]
        shares = [run["traffic"]["payload_bytes"] / run["traffic"]["wire_bytes"] for run in uart]
        print(
            f"{board:18}{trips[0]:6.2f}{trips[1]:7.2f}{plain_loop(board):12.1f}{shares[0]:11.1%}{shares[1]:7.1%}"
        )
