"""How fast the virtual core runs CMSIS-NN's dense kernel, with the cycle model on."""

import time

import numpy as np

from hil.probe.connection import connect
from hil.probe.slots import Slot
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import find_board

BOARDS = ("stm32f407g-disc1", "nucleo-f103rb")
AIM = 15e6
REPEATS = 4
ROUNDS = 3


def measure(name: str) -> tuple[int, float, float]:
    """Instructions, wall seconds and CPU seconds for model B, which is two dense layers: the best round."""
    suite, board = builtin_suite(), find_board(name)
    windows = next(model.int8_windows for model in suite.models if model.name == "b")
    assert windows is not None
    runtime = build_runtime(suite, board, RunSpec())
    with connect(Slot(board, f"virtual:{name}?serial=bench")) as device, runtime.load(device) as session:
        probe = device.target.session.probe
        session.outputs("b", windows)  # so that it is translated
        rounds = []
        for _ in range(ROUNDS):
            instructions, wall, cpu = probe.instructions, time.perf_counter(), time.process_time()
            session.outputs("b", np.tile(windows, (REPEATS, 1)))
            rounds.append(
                (probe.instructions - instructions, time.perf_counter() - wall, time.process_time() - cpu)
            )
    return max(rounds, key=lambda each: each[0] / each[1])


def main() -> None:
    print(f"Emulator speed on CMSIS-NN's dense kernel (aim: {AIM / 1e6:.0f} million instructions a second)")
    for name in BOARDS:
        instructions, wall, cpu = measure(name)
        print(
            f"  {name:18} {instructions / 1e6:5.1f} M instructions in {wall:4.1f} s:"
            f" {instructions / wall / 1e6:3.0f} M a second, {instructions / cpu / 1e6:3.0f} M a second of CPU"
        )


if __name__ == "__main__":
    main()
