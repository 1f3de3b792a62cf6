import os
import subprocess
import sys

import pytest
import serial
from pyocd.core.exceptions import ProbeDisconnected, TransferError, TransferFaultError
from pyocd.flash.file_programmer import FileProgrammer
from pyocd.probe.aggregator import DebugProbeAggregator

from hil.virtual.faults import Glitches, Noise
from tests.support import virtual as v
from tests.support.virtual import F1, F4, F103, F407


def test_noise_spoils_one_byte_in_2000_however_they_are_grouped():
    sent = bytes(1_000_000)
    received = Noise("1")(sent)
    dropped, flipped = len(sent) - len(received), len(received) - received.count(0)
    assert 200 < dropped < 300
    assert 200 < flipped < 300
    in_pieces = Noise("1")
    assert b"".join(in_pieces(sent[at : at + 250]) for at in range(0, len(sent), 250)) == received
    assert Noise("2")(sent) != received


def test_uart_noise_strikes_both_ways(board):
    rig = board(f"{F407}?fault=uart-noise&seed=3")
    rig.store(v.usart_settings(F407))
    burst = bytes(12_000)
    arriving = Noise("to chip 3")(burst)
    returning = Noise("to host 3")(arriving)
    assert burst != arriving != returning
    with rig.serial() as port:
        rig.start("echo")
        port.write(burst)
        assert port.read(len(returning)) == returning


def test_glitches_thin_out_but_follow_the_firmwares_work():
    glitches = Glitches("0")
    assert sum(glitches() for _ in range(10_000)) == 2
    struck = 0
    for _ in range(5):
        for _ in range(100):
            glitches.on_timed_section()
        struck += sum(glitches() for _ in range(50))
    assert struck == 5


def test_a_glitch_fails_one_transfer_and_the_retry_works(board):
    rig = board(f"{F103}?fault=swd-glitch")
    failures = 0
    for value in range(400):
        try:
            rig.target.write32(v.SCRATCH, value)
        except TransferError:
            failures += 1
            rig.target.write32(v.SCRATCH, value)
    assert failures == 1
    assert rig.target.read32(v.SCRATCH) == 399


def test_reset_strikes_once(board):
    rig = board(f"{F103}?fault=reset")
    rig.store({0x4002_1024: 1 << 24})
    rig.call("time_sections", 90)
    rig.start("time_sections", 100)
    v.wait_until(lambda: rig.target.read32(v.DHCSR) & v.S_RESET_ST)
    assert rig.target.read32(rig.symbols["events"]) == 13
    assert rig.target.read32(0x4002_1024) == 1 << 26  # a pin reset
    rig.restart()
    rig.call("time_sections", 500)


@pytest.mark.parametrize("port_option", ["", "&tcp=0"])
def test_unplug_lasts_for_the_command_and_no_longer(offender, monkeypatch, port_option):
    name = f"{F407}?fault=unplug{port_option}"
    monkeypatch.setenv("HIL_COMMAND_ID", "first")
    with v.rig(name, offender) as rig, rig.serial() as port:
        rig.prepare("time_sections", 200)
        rig.target.write32(v.DHCSR, 0xA05F_0001)
        with pytest.raises(serial.SerialException):
            port.read(1)
        with pytest.raises(ProbeDisconnected):
            rig.target.read32(v.DHCSR)
    with pytest.raises(ProbeDisconnected):
        rig.probe.open()
    assert DebugProbeAggregator.get_probe_with_id(f"virtual:{name}") is None
    monkeypatch.setenv("HIL_COMMAND_ID", "second")
    with v.rig(name) as rig:
        assert rig.target.read32(v.FLASH) == v.STACK_TOP


def test_unplug_reaches_the_commands_other_processes(offender, monkeypatch):
    monkeypatch.setenv("HIL_COMMAND_ID", "shared")
    with v.rig(f"{F103}?fault=unplug", offender) as rig:
        rig.prepare("time_sections", 200)
        rig.target.write32(v.DHCSR, 0xA05F_0001)
        v.wait_until(lambda: rig.probe.board.unplugged)
    look = (
        "import sys, pyocd; print(pyocd.probe.aggregator.DebugProbeAggregator.get_probe_with_id(sys.argv[1]))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", look, rig.probe.unique_id], env=os.environ).strip()
        == b"None"
    )


def test_no_hse(board):
    rig = board(f"{F407}?fault=no-hse")
    rig.store({F4.RCC_CR: 0x1_0001})
    assert not rig.becomes_set(F4.RCC_CR, 1 << 17)
    assert not rig.violations


def test_no_flash_size(board):
    assert board(f"{F407}?fault=no-flash-size").target.read16(0x1FFF_7A22) == 0xFFFF


def test_dwt_dead(board):
    rig = board(f"{F103}?fault=dwt-dead")
    rig.store({v.DWT_CTRL: 1, v.CYCCNT: 0})
    assert rig.call("load", v.CYCCNT) == 0x4000_0000


def test_flash_stuck_spoils_one_bit_and_pyocd_does_not_notice(offender):
    with v.rig(f"{F407}?fault=flash-stuck") as rig:
        FileProgrammer(rig.session).program(str(offender.elf))
        content = rig.target.read_memory_block8(v.FLASH, len(offender.content))
    assert [
        (at, a ^ b) for at, (a, b) in enumerate(zip(content, offender.content, strict=True)) if a != b
    ] == [(7, 0x80)]


@pytest.mark.parametrize(
    ("name", "register", "mask", "level_1"),
    [(F103, F1.FLASH + 0x1C, 2, 2), (F407, F4.FLASH + 0x14, 0xFF00, 0x5500)],
)
def test_read_protected(name, register, mask, level_1):
    with v.rig(f"{name}?fault=read-protected") as rig:
        assert rig.target.read32(register) & mask == level_1
        with pytest.raises(TransferFaultError):
            rig.target.read32(v.FLASH)
        rig.target.write32(v.SCRATCH, 7)
        assert rig.target.read32(v.SCRATCH) == 7


@pytest.mark.parametrize(("name", "own_id"), [(F103, 0x410), (F407, 0x413), ("nucleo-f411re", 0x431)])
def test_wrong_chip(name, own_id):
    with v.rig(f"{name}?fault=wrong-chip") as rig:
        assert rig.probe.board_name == name
        assert rig.target.read32(0xE004_2000) & 0xFFF not in (0, own_id)
