"""Each core's image in RAM, on an emulator that we did not write. Its GDB server stands in for the probe."""

import contextlib
import socket
import struct
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

from hil.elf.file import Elf
from hil.link.batch import decode_batch, run_request
from hil.link.messages import decode_reply
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import find_board
from tests.support.bad_line import free_port
from tests.support.building import TOOLCHAINS

SP, PC, XPSR = 13, 15, 25
NRF51_WITH_32_KIB = ["microbit", "-global", "nrf51-soc.sram-size=32768"]


class Debugger:
    def __init__(self, connection):
        self._connection, self._replies = connection, connection.makefile("rb")
        self.ask("qXfer:features:read:target.xml:0,10")  # until then, it takes no write of one register

    def ask(self, text):
        self._connection.sendall(f"+${text}#{sum(text.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            reply += (byte := self._replies.read(1))
            assert byte, "QEMU has ended"
        return reply.partition(b"$")[2][:-3].decode()

    def write(self, address, data):
        for at in range(0, len(data), 1024):
            part = data[at : at + 1024]
            assert self.ask(f"M{address + at:x},{len(part):x}:{part.hex()}") == "OK"

    def read(self, address, size):
        parts = (self.ask(f"m{address + at:x},{min(1024, size - at):x}") for at in range(0, size, 1024))
        return bytes.fromhex("".join(parts))

    def set(self, register, value):
        assert self.ask(f"P{register:x}={value.to_bytes(4, 'little').hex()}") == "OK"

    def run_to(self, address):
        self.ask(f"Z0,{address:x},2")
        self.ask("c")
        self.ask(f"z0,{address:x},2")
        assert int.from_bytes(bytes.fromhex(self.ask(f"p{PC:x}")), "little") == address


@contextlib.contextmanager
def qemu(machine):
    port = free_port()
    quiet = ["-display", "none", "-monitor", "none", "-serial", "null"]
    process = subprocess.Popen(
        ["qemu-system-arm", "-M", *machine, *quiet, "-S", "-gdb", f"tcp:127.0.0.1:{port},nodelay=on"]
    )
    try:
        for _ in range(300):
            with contextlib.suppress(OSError):
                connection = socket.create_connection(("127.0.0.1", port), timeout=60)
                break
            time.sleep(0.1)
        with connection:
            yield Debugger(connection)
    finally:
        process.kill()
        process.wait(10)


@pytest.mark.sweep
@pytest.mark.needs("qemu")
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    ("machine", "part"),
    [
        (NRF51_WITH_32_KIB, "stm32f091rc"),
        (NRF51_WITH_32_KIB, "stm32g071rb"),
        (["mps2-an386"], "stm32wl55jc"),
        (["mps2-an500"], "stm32f746zg"),
        (["mps2-an500"], "stm32f767zi"),
        (["mps2-an505"], "stm32u575zi"),
    ],
    ids=["M0", "M0+", "M4", "M7", "M7-double", "M33"],
)
def test_it_returns_the_same_outputs(machine, part, toolchain):
    suite, board = builtin_suite(), find_board(part).running_from("ram")
    # These machines have no IWDG, so the firmware refreshes a word past the image's 24 KiB.
    family = replace(board.chip.family, watchdog_base=0x2000_7000)
    board = replace(board, chip=replace(board.chip, family=family, ram_kib=24))
    runtime = build_runtime(suite, board, RunSpec(toolchain=toolchain))
    elf = Elf(runtime.image.elf)
    halt = elf.symbol("hil_halt").address & ~1
    with qemu(machine) as debugger:
        for segment in elf.segments:
            debugger.write(segment.address, segment.data)
        stack, entry = struct.unpack("<II", elf.read(elf.ram_vector_table, 8))
        for register, value in ((SP, stack), (PC, entry - 1), (XPSR, 1 << 24)):
            debugger.set(register, value)
        debugger.run_to(elf.symbol("watchdog_refresh").address)  # the first turn of the main loop
        for model in (each.select(slice(None, None, 90)) for each in suite.models):
            entry = runtime.models[model.name].entry
            for windows in (model.int8_windows, model.float_windows):
                request = run_request(entry, windows, fill=0)
                debugger.write(elf.symbol("g_request").address, b"\1\0\0\0" + request.encode(1)[4:])
                debugger.run_to(halt)
                debugger.set(PC, halt + 2)
                answer = debugger.read(elf.symbol("g_reply").address, request.reply_size)
                batch = decode_batch(entry, windows, decode_reply(answer, request, 1))
                assert np.array_equal(batch.outputs, model.outputs)
