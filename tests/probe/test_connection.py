"""Connecting, mostly through pyOCD's real ST-Link driver."""

import random
import signal
from pathlib import Path

import pytest

from hil.errors import RigError
from hil.probe.connection import ProbeBusy, connect
from hil.probe.flash import flash_image
from hil.probe.slots import Slot
from hil.target.board import FLASH_BASE, RAM_BASE, find_board
from hil.target.core import DEMCR, DHCSR
from hil.virtual.core.core import VirtualCore
from tests.probe.images import KIB, elf_of, firmware, virtual_slot
from tests.support.stlink_bus import dongle, nucleo, plug_in

DBGMCU_IDCODE, DBGMCU_CR = 0xE004_2000, 0xE004_2004


def attach(monkeypatch, probe, board="nucleo-f103rb", port=None):
    plug_in(monkeypatch, probe)
    return connect(Slot(find_board(board), probe.serial, port))


def test_round_trips_are_the_usb_transfers_of_a_real_driver(monkeypatch):
    probe = nucleo()
    with attach(monkeypatch, probe) as device:
        for action, expected in [
            (device.status, 2),
            (lambda: device.write32(RAM_BASE, 1), 2),
            (lambda: device.read(RAM_BASE, 384), 2),
            (lambda: device.read(RAM_BASE + 1, 384), 6),
            (lambda: device.read(RAM_BASE + 1, 3), 2),
            (lambda: device.write(RAM_BASE, bytes(8 * KIB)), 4),
            (lambda: device.write(RAM_BASE + 2, bytes(13_001)), 10),
            (lambda: device.read_register("pc"), 8),
            (device.resume, 2),
        ]:
            counted, seen = device.round_trips, probe.transfers
            action()
            assert (device.round_trips - counted, probe.transfers - seen) == (expected, expected)


@pytest.mark.parametrize("firmware_version", [24, 45])
def test_a_flash_through_the_real_driver(monkeypatch, tmp_path, firmware_version):
    content = firmware(5 * KIB + 1)
    probe = nucleo(board="nucleo-f446re", board_id="0777", firmware=firmware_version)
    with attach(monkeypatch, probe, "nucleo-f446re") as device:
        flash_image(device, elf_of(tmp_path / "app.elf", content))
        assert device.read(FLASH_BASE, len(content)) == content
        assert (device.notes, probe.clock_hz) == ([], 4_600_000)
    assert probe.access == "free"


def test_unaligned_blocks_come_back_as_written():
    chance = random.Random(1)
    with connect(virtual_slot()) as device:
        for size in (0, 1, 2, 5, 6143, 6147, 12_290):
            address, data = RAM_BASE + chance.randrange(8), chance.randbytes(size)
            device.write(address, data)
            assert device.read(address, size) == data


def test_reset_and_halt_arms_the_fault_catch_and_clears_the_reset_flag():
    with connect(virtual_slot()) as device:
        device.reset_and_halt()
        status = device.status()
        assert (status.halted, status.was_reset) == (True, False)
        assert device.read32(DEMCR) & 0x401 == 0x400


def test_the_debug_settings_are_put_back_before_the_firmware_runs(monkeypatch):
    probe = nucleo(board="nucleo-f429zi", board_id="0796")
    with attach(monkeypatch, probe, "nucleo-f429zi") as device:
        device.reset_and_halt()
        assert device.read32(DBGMCU_CR) != 0
        probe.writes.clear()
    resumed = [address for address, _ in probe.writes].index(DHCSR)
    assert dict(probe.writes[:resumed]).items() >= {(DBGMCU_CR, bytes(4)), (DEMCR, bytes(4))}
    assert probe.writes[resumed:] == [(DHCSR, b"\x01\x00\x5f\xa0"), (DHCSR, b"\x00\x00\x5f\xa0")]


def test_ctrl_c_between_a_command_and_its_data_leaves_the_probe_usable(monkeypatch):
    probe = nucleo()
    receive = probe.receive

    def interrupted(packet):
        probe.receive = receive
        receive(packet)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        with attach(monkeypatch, probe) as device:
            probe.receive = interrupted
            with pytest.raises(KeyboardInterrupt):
                device.write(RAM_BASE, bytes(4 * KIB))
            assert device.status().halted
    finally:
        signal.signal(signal.SIGINT, previous)


def test_with_boot0_high_the_image_in_flash_is_started_all_the_same(monkeypatch, tmp_path):
    reset = VirtualCore.reset

    def into_the_boot_loader(core):
        reset(core)
        core.engine.jump(0x1FFF_F021)

    with connect(virtual_slot()) as device:
        monkeypatch.setattr(VirtualCore, "reset", into_the_boot_loader)
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(100)))
        device.reset_and_halt()
        device.resume()
        device.halt()
        assert (device.read_register("pc"), device.read_register("sp")) == (FLASH_BASE + 8, 0x2000_1000)
        (note,) = device.notes
    assert "BOOT0" in note


def test_a_users_pyocd_files_have_no_say(tmp_path, monkeypatch):
    (tmp_path / "pyocd.yaml").write_text("- not: [valid")
    (tmp_path / "pyocd_user.py").write_text("raise SystemExit('the script ran')")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    slot = Slot(find_board("nucleo-f103rb"), plug_in(monkeypatch, nucleo()).probes[0].serial)
    monkeypatch.setenv("PYOCD_PROJECT_DIR", str(tmp_path / "elsewhere"))
    with connect(slot):
        assert Path.cwd() == tmp_path


def test_the_clock_steps_down_until_long_wires_work(monkeypatch):
    with attach(monkeypatch, nucleo(fastest_hz=1_800_000)) as device:
        assert device.notes == ["Connected with SWD lowered to 1.8 MHz after an error."]


def test_the_clock_steps_down_when_errors_start_later(monkeypatch):
    probe = nucleo()
    with attach(monkeypatch, probe) as device:
        device.write32(RAM_BASE, 0x12345678)
        probe.fastest_hz = 950_000
        assert device.read32(RAM_BASE) == 0x12345678
        assert (probe.clock_hz, device.swd_clock_hz, device.retries) == (950_000, 950_000, 3)


def test_one_glitch_is_counted_and_keeps_the_clock(monkeypatch):
    probe = nucleo()
    with attach(monkeypatch, probe) as device:
        glitches = [True]
        probe.garbles = lambda address: glitches and glitches.pop()
        counted, seen = device.round_trips, probe.transfers
        device.write32(RAM_BASE, 7)
        assert device.round_trips - counted == probe.transfers - seen
        assert (device.read32(RAM_BASE), device.retries, probe.clock_hz) == (7, 1, 4_600_000)


def test_a_flash_starts_again_after_a_burst_of_errors(monkeypatch, tmp_path):
    probe, content = nucleo(), firmware(2 * KIB)
    with attach(monkeypatch, probe) as device:
        burst = [True] * 8
        probe.garbles = lambda address: address == RAM_BASE + 0x1000 and burst and burst.pop()
        flash_image(device, elf_of(tmp_path / "app.elf", content))
        assert (burst, device.read(FLASH_BASE, len(content))) == ([], content)


def test_firmware_that_took_the_swd_pins_is_caught_in_reset(monkeypatch):
    probe = nucleo(needs_reset=True)
    with attach(monkeypatch, probe) as device:
        assert "under reset" in device.notes[0]
        assert device.status().halted
        assert not probe.in_reset


@pytest.mark.parametrize(("volts", "hint"), [(3.3, "SWDIO"), (0.1, "Power the board")])
def test_loose_wires_leave_the_probe_free_and_out_of_reset(monkeypatch, volts, hint):
    probe = dongle(board=None, volts=volts)
    with pytest.raises(RigError, match=f"(?s)No chip answers.*{hint}"), attach(monkeypatch, probe):
        pass
    assert (probe.access, probe.in_reset) == ("free", False)


@pytest.mark.parametrize(
    ("chip", "complaint"),
    [
        ("nucleo-f411re", r"(?s)Wrong chip.*0x431.*nucleo-f411re"),
        ("nucleo-f103rb?fault=read-protected", "Nothing was erased"),
    ],
)
def test_a_refused_chip_gets_no_write_outside_its_debug_registers(monkeypatch, chip, complaint):
    probe = nucleo(board=chip)
    with pytest.raises(RigError, match=complaint), attach(monkeypatch, probe):
        pass
    assert [address for address, _ in probe.writes if address < 0xE000_0000] == []


@pytest.mark.parametrize("board", ["nucleo-f103rb", "stm32f407g-disc1"])
@pytest.mark.parametrize(
    ("fault", "complaint"), [("wrong-chip", "Nothing was written"), ("read-protected", "RDP level 1")]
)
def test_a_chip_that_must_not_be_written_is_refused(board, fault, complaint):
    with pytest.raises(RigError, match=complaint), connect(virtual_slot(board, f"?fault={fault}")):
        pass


def test_too_little_flash_is_a_wrong_chip(monkeypatch):
    with pytest.raises(RigError, match="with 64 KiB of flash"), attach(monkeypatch, dongle()):
        pass


@pytest.mark.parametrize(
    ("board", "oddity", "remark"),
    [
        ("stm32f407g-disc1", {"words": {DBGMCU_IDCODE: 0x2000_6411}}, "revision A"),
        ("bluepill-f103c8", {"words": {DBGMCU_IDCODE: 0x1303_0410}}, "GD32F103"),
        ("bluepill-f103c8", {"dpidr": 0x2BA0_1477}, "CKS32"),
        ("bluepill-f103c8", {"words": {0x1FFF_F7E0: 0xFFFF_0080}}, "reports 128 KiB"),
    ],
)
def test_odd_chips_are_accepted_with_a_note(monkeypatch, board, oddity, remark):
    with attach(monkeypatch, dongle(board=board, **oddity), board) as device:
        (note,) = device.notes
    assert remark in note


def test_an_f2_is_not_taken_for_an_f407(monkeypatch):
    probe = dongle(board="stm32f407g-disc1", words={DBGMCU_IDCODE: 0x2000_6411, 0xE000_ED00: 0x412F_C230})
    with (
        pytest.raises(RigError, match=r"Wrong chip.*0x411"),
        attach(monkeypatch, probe, "stm32f407g-disc1"),
    ):
        pass


def test_a_probe_that_another_program_holds_is_busy(monkeypatch):
    with pytest.raises(ProbeBusy, match="another program"), attach(monkeypatch, nucleo(access="claimed")):
        pass


def test_an_unplugged_probe_raises_rig_errors_and_closes_quietly(monkeypatch):
    probe = nucleo()
    bus = plug_in(monkeypatch, probe)
    with connect(Slot(find_board("nucleo-f103rb"), probe.serial)) as device:
        bus.probes.clear()
        for action in (device.status, device.halt, device.resume, device.reset_and_halt, device.slow_down):
            with pytest.raises(RigError, match="Lost probe"):
                action()
    assert probe.access == "free"


def test_a_bad_address_is_a_rig_error_and_the_next_transfer_works():
    with connect(virtual_slot()) as device:
        with pytest.raises(RigError, match="0x30000000"):
            device.read32(0x3000_0000)
        assert device.status().halted
        assert device.swd_clock_hz == 4_600_000


def test_a_nucleos_port_is_found_by_its_serial_number(monkeypatch):
    probe = nucleo()
    plug_in(monkeypatch, nucleo("066DFF485550755187120001"), probe)
    with connect(Slot(find_board("nucleo-f103rb"), probe.serial)) as device:
        assert device.serial_port().url == probe.probe.serial_port


@pytest.mark.parametrize(
    ("probe", "board", "reason"),
    [
        (lambda: nucleo(board="stm32f407g-disc1", board_id="0830"), "stm32f407g-disc1", "RX to PA2"),
        (dongle, "bluepill-f103c8", "RX to PA9"),
        (lambda: dongle(board="nucleo-f103rb"), "nucleo-f103rb", "shows no serial port"),
    ],
)
def test_a_board_with_no_wired_port_says_why(monkeypatch, probe, board, reason):
    with attach(monkeypatch, probe(), board) as device:
        choice = device.serial_port()
    assert choice.url is None
    assert reason in choice.reason
    with attach(monkeypatch, probe(), board, port="COM7") as device:
        assert device.serial_port().url == "COM7"
