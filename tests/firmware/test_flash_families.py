"""The L4, L4+, G4 and F7 boards, from flash, on virtual chips that enforce the silicon's rules."""

import pytest

from hil.errors import RigError
from hil.probe.connection import connect
from hil.probe.flash import flash_image
from hil.probe.slots import choose_slots
from hil.runtime import build_runtime
from hil.runtime.call_session import read_clock_tree
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from tests.probe.images import elf_of, firmware
from tests.support.building import TOOLCHAINS, bare_program, build
from tests.support.running import virtual_slot
from tests.support.stlink_bus import nucleo, plug_in

# The clock in MHz and its wait states, from the reference manuals.
FULL_SPEED = {
    "nucleo-l476rg": (80, 4),
    "nucleo-l432kc": (80, 4),
    "b-l475e-iot01a": (80, 4),
    "nucleo-l4r5zi": (120, 5),
    "nucleo-g474re": (170, 4),
    "nucleo-g431rb": (170, 4),
    "nucleo-f746zg": (216, 7),
    "nucleo-f767zi": (216, 7),
    "stm32f746g-disco": (216, 7),
}
RCC_CR, RCC_CFGR, RCC_PLLCFGR, FLASH_ACR = 0x4002_1000, 0x4002_1008, 0x4002_100C, 0x4002_2000


def stream_on_both_links(slot, spec):
    """Returns the clocks, as read from the chip afterwards."""
    suite = builtin_suite()
    model = suite.models[1]
    with connect(slot) as device:
        with build_runtime(suite, slot.board, spec).load(device, spec.baud) as session:
            for link in ("memory", "uart"):
                batches = session.stream(model.name, model.int8_windows[:2], link)
                assert [row for each in batches for row in each.outputs.tolist()] == model.outputs[
                    :2
                ].tolist()
            clocks = read_clock_tree(device)
        assert device.target.session.probe.violations == []
    return clocks


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("name", FULL_SPEED)
def test_every_board_is_exact_at_full_speed_on_both_links(name, toolchain):
    clocks = stream_on_both_links(virtual_slot(name), RunSpec(toolchain=toolchain))
    mhz, wait_states = FULL_SPEED[name]
    assert (clocks.clock_hz, clocks.wait_states, clocks.caches) == (mhz * 1_000_000, wait_states, True)
    assert clocks.external_clock == ("l4" not in name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nucleo-l4r5zi", "nucleo-g474re"])
@pytest.mark.parametrize(("baud", "toolchain"), [(2400, None), (2400, "clang"), (2_000_000, None)])
def test_the_slowest_and_the_fastest_baud_rate(name, baud, toolchain):
    """clang polls fastest, so its waits end soonest."""
    stream_on_both_links(virtual_slot(name), RunSpec(baud=baud, toolchain=toolchain))


@pytest.mark.slow
def test_the_f7_is_exact_behind_a_probe_that_cannot_see_into_its_cache():
    stream_on_both_links(virtual_slot("nucleo-f746zg", "fault=uncached-probe"), RunSpec())


@pytest.mark.parametrize("version", [31, 32])
def test_an_image_in_cached_ram_needs_a_newer_st_link(monkeypatch, version):
    small, large = (build(bare_program(arena_bytes=kib << 10), "nucleo-f746zg").elf for kib in (50, 70))
    plug_in(monkeypatch, nucleo(board="nucleo-f746zg", board_id="0816", firmware=version))
    with connect(choose_slots(boards=["nucleo-f746zg"]).slots[0]) as device:
        flash_image(device, small)
        if version < 32:
            with pytest.raises(RigError, match="before V2J32"):
                flash_image(device, large)
        else:
            assert not flash_image(device, large).skipped


def test_the_clock_of_an_application_on_msi_is_read_back(tmp_path):
    def set_and_await(register, value, ready):
        device.write32(register, value)
        assert any(device.read32(register) & ready == ready for _ in range(1000))
        return read_clock_tree(device)

    with connect(virtual_slot("nucleo-l476rg")) as device:
        flash_image(device, elf_of(tmp_path / "idle.elf", firmware(12)))
        device.resume()
        assert read_clock_tree(device).clock_hz == 4_000_000
        device.write32(FLASH_ACR, 4)
        msi_at_48_mhz = 0xB9
        assert set_and_await(RCC_CR, msi_at_48_mhz, 1 << 1).clock_hz == 48_000_000
        device.write32(RCC_PLLCFGR, 1 << 24 | 1 << 25 | 30 << 8 | 5 << 4 | 1)  # MSI / 6 * 30 / 4
        set_and_await(RCC_CR, msi_at_48_mhz | 1 << 24, 1 << 25)
        clocks = set_and_await(RCC_CFGR, 0x83, 3 << 2)  # the PLL, halved
    assert (clocks.clock_hz, clocks.external_clock, clocks.caches) == (30_000_000, False, False)
