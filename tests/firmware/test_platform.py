"""Start-up, clocks and the USART, on virtual boards that enforce the silicon's rules."""

import contextlib
import struct
from collections import namedtuple

import pytest
import serial
from pyocd.core.session import Session
from pyocd.flash.file_programmer import FileProgrammer
from pyocd.probe.aggregator import DebugProbeAggregator

from hil.target.board import find_board
from tests.support.building import F103, F407, FLASH_BOARDS, TOOLCHAINS, bare_program, build

# It waits for a byte, reports, and then echoes one byte at a higher rate.
FIRMWARE = """
#include "platform.h"
static volatile uint32_t initialized = 1234, zeroed;

static uint8_t get(void)
{
    int byte;
    while ((byte = usart_poll()) < 0) {
    }
    return byte;
}

int main(void)
{
    clock_start(); /* as if a debugger had restarted the firmware with no reset */
    const clock_state_t clock = clock_start();
    usart_start(clock.usart_hz, 115200);
    usart_put('>');
    get();
    cycle_counter_restart();
    const uint32_t before = DWT_CYCCNT, used = stack_high_water();
    const uint32_t report[] = {clock.core_hz, clock.wait_states, clock.prefetch, clock.caches, clock.external,
                               initialized, zeroed, used, stack_size(), DWT_CYCCNT - before};
    for (uint32_t i = 0; i < sizeof report; i++) {
        usart_put(((const uint8_t *)report)[i]);
    }
    usart_start(clock.usart_hz, 460800);
    usart_put(get() + 1);
    return 0;
}
"""
Report = namedtuple("Report", "hz wait_states prefetch caches external initialized zeroed used stack cycles")


def boot(name, query="", **options):
    image = build(bare_program(FIRMWARE), name, **options)
    probe = DebugProbeAggregator.get_probe_with_id(f"virtual:{name}{query}")
    with (
        Session(probe, options={"no_config": True, "hide_programming_progress": True}) as session,
        contextlib.closing(serial.serial_for_url(probe.serial_port, 115200, timeout=60)) as port,
    ):
        FileProgrammer(session, smart_flash=False).program(str(image.elf))
        session.target.reset_and_halt()
        port.reset_input_buffer()
        session.target.resume()
        assert port.read_until(b">").endswith(b">")
        port.write(b"?")
        report = Report(*struct.unpack("<10I", port.read(40)))
        port.baudrate = 460800
        port.timeout = 0.2
        # A byte that arrives while the firmware is still changing its rate is lost.
        assert any(port.write(b"a") and port.read(1) == b"b" for _ in range(100))
        assert probe.violations == []
    family = find_board(name).chip.family.name
    assert (report.initialized, report.zeroed) == (1234, 0)
    assert (report.prefetch, report.caches) == (family != "F7", family != "F1")
    assert 0 < report.used < 256 < report.stack == image.sizes.stack + image.sizes.spare_stack
    assert report.cycles > 0
    return report


@pytest.mark.sweep
@pytest.mark.parametrize("name", FLASH_BOARDS)
@pytest.mark.parametrize("mhz", [None, pytest.param(16, marks=pytest.mark.slow)])
def test_every_board_starts_at_full_clock_and_at_16_mhz(name, mhz):
    board = find_board(name)
    report = boot(name, clock_mhz=mhz)
    assert report.hz == (mhz or board.chip.max_mhz) * 1_000_000
    assert report.external == (board.clock.hse_hz is not None)
    assert report.wait_states == (0 if mhz else len(board.chip.limits.wait_state_mhz) - 1)


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(("name", "mhz"), [(F103, 64), ("nucleo-f446re", 180)])
def test_without_an_external_clock_it_falls_back(name, mhz, toolchain):
    report = boot(name, "?fault=no-hse", toolchain=toolchain)
    assert (report.hz, report.external) == (mhz * 1_000_000, False)


@pytest.mark.parametrize(("name", "mhz"), [("nucleo-g431rb", 170), ("nucleo-f767zi", 216)])
def test_boost_and_over_drive_also_work_from_the_internal_clock(name, mhz):
    report = boot(name, "?fault=no-hse")
    assert (report.hz, report.external) == (mhz * 1_000_000, False)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "mhz"),
    [
        (F103, 30),
        (F407, 12),
        ("nucleo-l432kc", 8),
        ("nucleo-l4r5zi", 80),
        ("nucleo-g474re", 150),
        ("nucleo-f746zg", 180),
    ],
)
def test_a_clock_that_needs_the_ahb_divider_or_just_avoids_boost(name, mhz):
    assert boot(name, clock_mhz=mhz).hz == mhz * 1_000_000
