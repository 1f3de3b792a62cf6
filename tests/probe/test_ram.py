"""Running from RAM."""

from dataclasses import replace

import pytest

from hil.errors import DoesNotFit, InputError, RigError
from hil.pipeline import run_suite
from hil.probe.backups import backups_dir
from hil.probe.connection import connect
from hil.probe.flash import flash_image
from hil.probe.slots import Slot
from hil.report.comparison import CycleBasis
from hil.report.fields import as_fields
from hil.report.json_report import run_fields
from hil.runner.plan import make_plan
from hil.runner.results import cycle_source
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import FLASH_BASE, find_board
from tests.probe.images import KIB, elf_of, firmware, flash_by_hand
from tests.support.running import F103, F407, run_here, session_for, virtual_slot
from tests.support.stlink_bus import nucleo, plug_in
from tests.support.users_code import planted

F091, G071, H743 = "nucleo-f091rc", "nucleo-g071rb", "nucleo-h743zi"
FROM_RAM = RunSpec(code_in="ram")


@pytest.fixture(scope="module")
def suite():
    whole = builtin_suite()
    return replace(whole, models=(whole.models[1].select(slice(4)),))


def dense_with(tmp_path, statement):
    return (planted(tmp_path, "dense.c", ("    const int depth", f"    {statement}\n    const int depth")),)


def test_no_flash_is_written_and_the_users_firmware_runs_again(suite):
    slot, content = virtual_slot(F103), firmware(2 * KIB)
    with connect(slot) as device:
        flash_by_hand(device, content)
    with session_for(suite, slot.running_from("ram"), FROM_RAM) as session:
        conditions, model = session.conditions(), suite.models[0]
        assert (session.outputs("b", model.int8_windows) == model.outputs).all()
        assert session.device.read(FLASH_BASE, 3 * KIB) == content + b"\xff" * KIB
    assert (conditions.code_in, conditions.clock_hz) == ("ram", 8_000_000)
    assert session.device.ram_image is None
    assert not backups_dir().exists()


def test_cycles_from_ram_are_never_comparable_with_cycles_from_flash(suite):
    runs = [run_here(suite, F407, clock_mhz=16, code_in=code_in) for code_in in ("flash", "ram")]
    from_flash, from_ram = (CycleBasis.of(as_fields(run_fields(run))).key for run in runs)
    assert from_flash != from_ram
    assert "ram" not in from_flash  # so that the baselines of older versions still apply
    assert runs[0].instructions == pytest.approx(runs[1].instructions, abs=4)
    assert runs[0].instructions < runs[0].cycles.median < runs[1].cycles.median


@pytest.mark.slow
def test_the_image_is_loaded_again_after_a_reset():
    whole = builtin_suite()
    suite = replace(whole, models=whole.models[:1])
    (run,) = run_suite(suite, [virtual_slot(F407, "fault=reset")], replace(FROM_RAM, forms=("int8",))).runs
    assert (run.verdict, run.traffic.retries > 0) == ("pass", True)


def test_a_kernel_that_overwrites_the_image_is_told_so(suite, tmp_path):
    spoil = dense_with(tmp_path, "((volatile int32_t *)b)[0] += 100000;")
    run = run_here(suite, F407, code_in="ram", replacements=spoil)
    assert (run.verdict, run.diagnosis.cause) == ("fail", "memory")
    assert "The image in RAM was overwritten" in run.diagnosis.text


def test_a_reset_by_the_code_under_test_is_caught_before_the_flash_firmware_starts(suite, tmp_path):
    reset = dense_with(tmp_path, "*(volatile uint32_t *)0xE000ED0C = 0x05FA0004;")
    run = run_here(suite, F407, diagnose=False, code_in="ram", replacements=reset)
    assert (run.verdict, run.diagnosis.cause) == ("fail", "reset")


@pytest.mark.parametrize(
    ("board", "options", "error", "words"),
    [
        ("stm32l053r8", {}, DoesNotFit, r"needs [\d,]+ bytes of RAM, of which .* has 8,192"),
        (H743, {"code_in": "flash"}, InputError, "cannot program the flash of the STM32H743ZI"),
        (F407, {"code_in": "ram", "clock_mhz": 168}, InputError, "reset clock of 16 MHz"),
        (F407, {"code_in": "ram", "links": ("uart",)}, InputError, "no serial port"),
    ],
)
def test_what_cannot_run_is_refused_before_any_board_is_touched(suite, board, options, error, words):
    with pytest.raises(error, match=words):
        make_plan(suite, Slot(find_board(board), "not attached"), RunSpec(**options))


def test_an_image_that_is_linked_for_flash_is_not_flashed(tmp_path):
    with connect(virtual_slot(F103).running_from("ram")) as device:
        with pytest.raises(InputError, match="linked for flash"):
            flash_image(device, elf_of(tmp_path / "app.elf", firmware(100)))
        assert device.read32(FLASH_BASE) == 0xFFFF_FFFF


@pytest.mark.parametrize("words", [{}, {0xE000_EE08: 0}], ids=["secure", "in its non-secure application"])
@pytest.mark.parametrize("board", ["nucleo-u575zi-q", "nucleo-h563zi"])
def test_trustzone_is_refused_with_no_write_outside_the_debug_registers(monkeypatch, board, words):
    plug_in(monkeypatch, probe := nucleo(board=f"{board}?option=trustzone", words=words))
    with pytest.raises(RigError, match="TrustZone enabled"), connect(Slot(find_board(board), probe.serial)):
        pass
    assert [address for address, _ in probe.writes if address < 0xE000_0000] == []


def test_the_h7s_supply_is_chosen_only_for_a_board_that_its_probe_confirms(monkeypatch, suite):
    """The user names a NUCLEO-H743ZI, but the board is an H745ZI-Q, whose supply is another."""
    plug_in(monkeypatch, probe := nucleo(board=H743, board_id="0843"))
    with session_for(suite, Slot(find_board(H743), probe.serial)) as session:
        with pytest.raises(RigError, match="does not guess"):
            session.conditions()
        assert [address for address, _ in probe.writes if 0x2000_0000 <= address < 0x4000_0000] == []
    assert 0x5802_480C not in dict(probe.writes)


@pytest.mark.sweep
@pytest.mark.parametrize("board", [F091, G071])
def test_systick_counts_through_its_wraps(suite, tmp_path, board):
    turns = 4_500_000  # of two instructions, in each of two layers: more than 2**24 in all
    loop = (
        f'int n = {turns}; __asm__ volatile(".syntax unified\\n1: subs %0, #1\\n bne 1b" : "+l"(n) :: "cc");'
    )
    one = replace(suite, models=(suite.models[0].select(slice(1)),))
    run = run_here(one, board, forms=("int8",), replacements=dense_with(tmp_path, loop))
    assert (run.verdict, run.cycles) == ("pass", None)
    assert 4 * turns < run.instructions < 4 * turns + 50_000
    assert cycle_source(Slot(find_board(board), "a real probe")) == "systick"


def test_an_unaligned_load_on_an_m0_is_a_fault_with_its_place(suite, tmp_path):
    load = 'int v; __asm__ volatile("ldr %0, [%1]" : "=l"(v) : "l"((uintptr_t)out | 1));'
    run = run_here(suite, G071, diagnose=False, replacements=dense_with(tmp_path, load))
    assert (run.verdict, run.diagnosis.cause) == ("fail", "fault")
    assert all(words in run.diagnosis.text for words in ("unaligned", "dense.c:"))
