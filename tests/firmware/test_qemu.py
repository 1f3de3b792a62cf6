"""A second opinion on the firmware, from an emulator that we did not write."""

import contextlib
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

from hil.errors import RigError
from hil.link.batch import decode_batch, run_request
from hil.link.messages import decode_reply
from hil.link.uart import UartLink, UartPort
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import find_board
from tests.support.bad_line import free_port


class NoProbe:
    def halted(self):
        return False

    def busy(self):
        return False


@contextlib.contextmanager
def qemu(machine, elf):
    number = free_port()
    usart2 = f"tcp:127.0.0.1:{number},server=on,wait=off,nodelay=on"
    quiet = ["-display", "none", "-monitor", "none", "-serial", "null"]
    process = subprocess.Popen(["qemu-system-arm", "-M", machine, *quiet, "-serial", usart2, "-kernel", elf])
    try:
        for _ in range(300):
            with contextlib.suppress(RigError):
                port = UartPort(f"socket://127.0.0.1:{number}")
                break
            time.sleep(0.1)
        with contextlib.closing(port):
            yield UartLink(port, timeout_s=60)
    finally:
        process.kill()
        process.wait(10)


@pytest.mark.needs("qemu")
@pytest.mark.parametrize(
    ("machine", "name", "ram_kib"),
    [("netduinoplus2", "stm32f407g-disc1", 128), ("stm32vldiscovery", "nucleo-f103rb", 8)],
)
def test_it_boots_and_returns_the_same_outputs(machine, name, ram_kib):
    suite, board = builtin_suite(), find_board(name)
    board = replace(board, chip=replace(board.chip, ram_kib=ram_kib))
    runtime = build_runtime(suite, board, RunSpec())
    with qemu(machine, runtime.image.elf) as link:
        for model in (each.select(slice(None, None, 45)) for each in suite.models):
            entry = runtime.models[model.name].entry
            for windows in (model.int8_windows, model.float_windows):
                request = run_request(entry, windows, fill=0)
                answer = link.exchange(request.encode(1), request.reply_size, NoProbe())
                batch = decode_batch(entry, windows, decode_reply(answer, request, 1))
                assert np.array_equal(batch.outputs, model.outputs)
                assert batch.cycles is None  # QEMU has no DWT, and that must not pass for a count
