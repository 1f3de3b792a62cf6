import os
import random
import socket
import subprocess
import sys

import pytest
from pyocd.core.exceptions import Error, ProbeError, TransferFaultError
from pyocd.core.session import Session
from pyocd.core.target import Target
from pyocd.flash.loader import FlashLoader
from pyocd.probe.aggregator import DebugProbeAggregator

from hil.paths import data_dir, shipped
from hil.target.board import user_boards_dir
from tests.support import virtual as v
from tests.support.virtual import F1, F4, F103, F407

PYOCD = [sys.executable, "-m", "pyocd"]


def uid(rig):
    return rig.target.read_memory_block32(0x1FFF_F7E8, 3)


@pytest.mark.parametrize(
    ("name", "dev_id", "flash_kib", "dp_idcode"),
    [
        (F103, 0x410, 128, 0x1BA0_1477),
        ("bluepill-f103c8", 0x410, 64, 0x1BA0_1477),
        ("bluepill-f103c8?chip=CKS32F103C8", 0x410, 64, 0x2BA0_1477),
        (F407, 0x413, 1024, 0x2BA0_1477),
        ("nucleo-f401re", 0x433, 512, 0x2BA0_1477),
        ("nucleo-f411re", 0x431, 512, 0x2BA0_1477),
        ("nucleo-f446re", 0x421, 512, 0x2BA0_1477),
        ("nucleo-f429zi", 0x419, 2048, 0x2BA0_1477),
    ],
)
def test_pyocd_finds_each_chip_and_flashes_its_last_unit_twice(name, dev_id, flash_kib, dp_idcode):
    with v.rig(name) as rig:
        has_fpu = dev_id != 0x410
        assert rig.probe.read_dp(0) == dp_idcode
        assert rig.target.read32(0xE004_2000) & 0xFFF == dev_id
        assert rig.target.read16(0x1FFF_7A22 if has_fpu else 0x1FFF_F7E0) == flash_kib
        assert rig.target.selected_core.has_fpu == has_fpu
        address = v.FLASH + 1024 * flash_kib - 2048
        for seed in (1, 2):
            content = random.Random(seed).randbytes(2048)
            FlashLoader.program_binary_data(rig.session, address, content)
            assert bytes(rig.target.read_memory_block8(address, 2048)) == content
        assert "Flash" not in rig.violations


def test_new_firmware_replaces_what_was_translated(board):
    rig = board(F103)
    for value in (1, 2):
        FlashLoader.program_binary_data(rig.session, v.FLASH + 0x8000, bytes((value, 0x20, 0x70, 0x47)))
        rig.restart()
        assert rig.call(v.FLASH + 0x8000) == rig.call(0x8000) == value


def test_stock_pyocd_flashes_and_the_board_keeps_it_by_id(offender, tmp_path):
    subprocess.run(
        [*PYOCD, "flash", "-u", f"virtual:{F103}?serial=2", offender.elf], cwd=tmp_path, check=True
    )
    with v.rig(f"{F103}?serial=2") as same, v.rig(F103) as other:
        assert bytes(same.target.read_memory_block8(v.FLASH, len(offender.content))) == offender.content
        assert other.target.read32(v.FLASH) == 0xFFFF_FFFF
        first_uid = uid(same)
        assert first_uid != uid(other)
    with v.rig(f"{F103}?serial=2") as again:
        assert uid(again) == first_uid


@pytest.mark.parametrize(
    ("content", "words"), [(b"junk", "damaged"), (b"hilflash\x02\x00\x10\x00", "newer hil")]
)
def test_stored_flash_that_cannot_be_used_is_refused(offender, content, words):
    with v.rig(F103, offender):
        pass
    (stored,) = data_dir().glob("virtual/*/*.flash")
    stored.write_bytes(content)
    with pytest.raises(ProbeError, match=words):
        v.new_session(F103).open()
    assert stored.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "options"),
    [(F103, "a55a" + "ff00" * 7), (F407, "ecaa000000000000" + "ff0f000000000000" * 2)],
)
def test_flash_that_was_stored_in_format_1_opens(offender, name, options):
    with v.rig(name, offender):
        pass
    (stored,) = data_dir().glob("virtual/*/*.flash")
    stored.write_bytes(b"hilflash\x01\x00" + bytes((len(options) // 2, 0)) + bytes.fromhex(options) + b"abcd")
    with v.rig(name) as rig:
        assert bytes(rig.target.read_memory_block8(v.FLASH, 5)) == b"abcd\xff"
        assert not rig.probe.board.chip.watchdogs[0].is_running


def test_virtual_probes_are_not_listed():
    from hil.virtual.probe import VirtualProbe

    assert VirtualProbe.get_all_connected_probes() == VirtualProbe.get_all_connected_probes(F103) == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("../nothing", "no virtual board"),
        (f"{F103}?fault=fire", "uart-noise"),
        (f"{F103}?colour=red", "no option 'colour'"),
        (f"{F103}?tcp=70000", "0 to 65535"),
        (f"{F103}?seed=x", "cannot be 'x'"),
        (f"{F103}?hse=5", "1000000 to 50000000"),
        (f"{F103}?option=trustzone", "Its settings are watchdog, write-protected"),
        (f"{F103}?chip=Z80", "STM32F103RB"),
    ],
)
def test_a_wrong_id_is_explained(name, words):
    with pytest.raises(ProbeError, match=words):
        DebugProbeAggregator.get_probe_with_id(f"virtual:{name}")


def test_a_users_board_gives_the_wiring_and_not_the_chips_limits(board):
    text = (shipped("boards") / "nucleo-f401re.toml").read_text()
    for old, new in {'"nucleo-f401re"': '"mine"', "8_000_000": "25_000_000", "= 96": "= 128"}.items():
        text = text.replace(old, new)
    user_boards_dir().mkdir(parents=True)
    (user_boards_dir() / "mine.toml").write_text(text.replace("hse_bypass = true", "hse_bypass = false"))
    rig = board("mine")
    rig.store({F4.RCC_CR: 0x1_0001})
    assert rig.becomes_set(F4.RCC_CR, 1 << 17)
    rig.store({F4.RCC_CFGR: 1})
    assert rig.probe.board.chip.rcc.clocks.core_hz == 25e6
    assert rig.fault_of("load", v.RAM + 96 * 1024) & v.PRECISERR


@pytest.mark.parametrize("name", ["stm32f407vg", "STM32F407xG"])
def test_a_chip_needs_no_board(name):
    with v.rig(name) as rig:
        assert rig.target.read32(0xE004_2000) & 0xFFF == 0x413


def test_a_bus_error_sticks_until_it_is_cleared(board):
    rig = board(F103)
    rig.probe.write_ap(4, 0x3000_0000)
    for register in (0xC, 0xFC):
        with pytest.raises(TransferFaultError):
            rig.probe.read_ap(register)
    assert rig.probe.read_dp(4) & 1 << 5
    rig.probe.write_dp(0, 1 << 2)
    assert rig.probe.read_ap(0xFC) == 0x1477_0011


def test_a_block_transfer_wraps_at_4_kib(board):
    rig = board(F103)
    rig.target.write32(v.SCRATCH, 0)
    rig.probe.write_ap(4, v.SCRATCH + 0xFFC)
    rig.probe.write_ap_multiple(0xC, [1, 2])
    assert (rig.target.read32(v.SCRATCH + 0xFFC), rig.target.read32(v.SCRATCH)) == (1, 2)


def test_memory_reads_as_zero_under_a_sleeping_core(board):
    rig = board(F407)
    rig.target.write32(0xE004_2004, 1)
    rig.start("sleep")
    v.wait_until(lambda: rig.target.read32(v.DHCSR) & v.S_SLEEP)
    assert rig.target.read32(v.FLASH) == v.STACK_TOP
    rig.target.write32(0xE004_2004, 0)
    assert rig.target.read32(v.FLASH) == 0


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (F103, {F1.APB2ENR: 1, F1.AFIO_MAPR: 4 << 24}),
        (F407, {F4.AHB1ENR: 1, F4.GPIOA_MODER: 0}),
        (F407, {0xE000_ED10: 4}),
    ],
    ids=["f1 pins", "f4 pins", "stop mode"],
)
def test_firmware_that_shuts_the_debugger_out_yields_to_connect_under_reset(tmp_path, name, settings):
    stores = "".join(
        f"ldr r0, ={at}; ldr r1, ={value}; str r1, [r0]; ldr r1, [r0];" for at, value in settings.items()
    )
    (tmp_path / "lock_out.s").write_text(f".thumb_func\nlock_out: {stores} 1: wfi; b 1b")
    firmware = v.build(tmp_path, tmp_path / "lock_out.s", *v.CORTEX_M3)
    entry = firmware.symbols["lock_out"]
    content = firmware.content[:4] + (entry | 1).to_bytes(4, "little") + firmware.content[8:]
    with v.rig(name, v.Firmware(firmware.elf, content, firmware.symbols)):
        pass
    with pytest.raises(Error, match="not detected"), v.new_session(name):
        pass
    with v.new_session(name, connect_mode="under-reset") as session:
        assert session.target.get_state() == Target.State.HALTED
        assert session.target.read_core_register("pc") == entry


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_a_served_board_and_its_serial_port_outlive_each_client(offender, tmp_path):
    serial_port, probe_port = free_port(), free_port()
    name = f"{F103}?tcp={serial_port}"
    with v.rig(name, offender):
        pass
    command = [*PYOCD, "server", "-u", f"virtual:{name}", "-p", str(probe_port)]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            v.wait_until(lambda: accepts(serial_port) and accepts(probe_port))
            for letter in b"ab":
                probe = DebugProbeAggregator.get_probe_with_id(f"remote:127.0.0.1:{probe_port}")
                with (
                    socket.create_connection(("127.0.0.1", serial_port), timeout=60) as line,
                    Session(
                        probe, no_config=True, user_script=os.devnull, target_override="cortex_m"
                    ) as session,
                ):
                    rig = v.Rig(session, offender)
                    if letter == ord("a"):
                        rig.store(v.usart_settings(F103))
                    rig.call("send_and_drain", letter, 1)
                    assert line.recv(1)[0] == letter
                    rig.start("idle")
        finally:
            server.terminate()


def test_a_tcp_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ProbeError, match="cannot listen"):
        v.new_session(f"{F103}?tcp={taken.getsockname()[1]}").open()
