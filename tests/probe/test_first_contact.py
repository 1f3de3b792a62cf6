"""Boards as users bring them, through pyOCD's real ST-Link driver."""

import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from hil.errors import RigError
from hil.probe import drivers
from hil.probe.connection import connect
from hil.probe.slots import Slot, attached_probes, choose_slots
from hil.runner.execute import execute_plans
from hil.runner.plan import make_plan
from hil.runner.results import Run
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import find_board, known_boards, read_board
from tests.probe.images import firmware_that_stores
from tests.support.building import TOOLCHAINS
from tests.support.running import F103, F407, session_for, virtual_slot
from tests.support.stlink_bus import dongle, nucleo, plug_in
from tests.support.virtual import Firmware, rig

AIRCR = 0xE000_ED0C
WITH_V3 = ("nucleo-g474re", "nucleo-g431rb", "nucleo-h563zi", "nucleo-u575zi-q")
WITH_ID = [board for board in known_boards().values() if board.stlink_board_ids]


@pytest.fixture(scope="module")
def suite():
    whole = builtin_suite()
    return replace(whole, models=tuple(model.select(slice(2)) for model in whole.models))


def own_probe(board):
    firmware = {"hardware": 3, "firmware": 13} if board.name in WITH_V3 else {}
    return nucleo(board=board.name, board_id=board.stlink_board_ids[0], **firmware)


def plain_run(suite, **options):
    """What `hil run` does with the one attached probe. Gives the runs, and the notes."""
    (slot,) = choose_slots().slots
    events = []
    execute_plans([make_plan(suite, slot, RunSpec(**options))], events.append)
    notes = " ".join(event.text for event in events if hasattr(event, "warning"))
    return [event for event in events if isinstance(event, Run)], notes


@pytest.mark.slow
@pytest.mark.parametrize("board", WITH_ID, ids=lambda board: board.name)
def test_each_board_is_found_by_its_id_and_each_chip_without_one(monkeypatch, board):
    plug_in(monkeypatch, own_probe(board))
    (slot,) = choose_slots().slots
    with connect(slot) as device:
        assert (slot.board, device.notes) == (board, [])
    plug_in(monkeypatch, dongle(board=board.name))
    (slot,) = choose_slots().slots
    assert (slot.board.chip.dev_id, slot.board.chip.flash_kib) == (board.chip.dev_id, board.chip.flash_kib)
    assert slot.board.chip.ram_kib <= board.chip.ram_kib


@pytest.mark.sweep
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize("board", [b for b in WITH_ID if b.code_in == "ram"], ids=lambda board: board.name)
def test_each_board_that_runs_from_ram_passes_and_breaks_no_rule(
    monkeypatch, caplog, suite, board, toolchain
):
    plug_in(monkeypatch, own_probe(board))
    runs, _ = plain_run(suite, toolchain=toolchain)
    assert [(run.verdict, run.conditions.code_in, run.traffic.retries) for run in runs] == 4 * [
        ("pass", "ram", 0)
    ]
    assert {run.cycles.source for run in runs} == {"dwt" if board.chip.core.has_cycle_counter else "systick"}
    assert [each.getMessage() for each in caplog.records if each.name.startswith("hil.virtual")] == []


@pytest.mark.parametrize("board", ["nucleo-h743zi", "nucleo-f767zi", "nucleo-h563zi", "nucleo-f091rc"])
def test_a_chip_of_each_kind_of_debug_unit_is_caught_under_reset(monkeypatch, board):
    board = find_board(board)
    plug_in(monkeypatch, probe := replace(own_probe(board), needs_reset=True))
    if board.chip.core.label == "M7":  # pyOCD's F767 target says that discovery does not work under reset
        probe.garbles = lambda address: probe.in_reset
    with connect(choose_slots().slots[0]) as device:
        assert "under reset" in device.notes[0]
        assert device.status().halted


def test_an_h5_whose_firmware_turns_its_cache_on_is_identified(monkeypatch):
    icache_cr = 0x4003_0400
    plug_in(monkeypatch, probe := dongle(board="nucleo-h563zi"))
    with rig(probe.chip.removeprefix("virtual:"), Firmware(None, firmware_that_stores(icache_cr, 1), {})):
        pass
    (found,) = attached_probes()
    assert (found.problem, found.board.chip.dev_id, found.chip.uid) == (None, 0x484, b"")
    assert [address for address, _ in probe.writes if address == AIRCR] == []
    with connect(choose_slots().slots[0]) as device:
        assert (device.identity.is_virtual, device.identity.flash_kib) == (True, 2048)
    assert probe.nrst_pulses == 0


@pytest.mark.parametrize(
    ("board", "cached"), [("nucleo-f746zg", 0x2001_0000), ("nucleo-h743zi", 0x2400_0000)]
)
def test_an_old_st_link_is_refused_only_the_ram_that_a_data_cache_hides(monkeypatch, board, cached):
    plug_in(monkeypatch, probe := nucleo(board=board, firmware=31))
    with connect(Slot(find_board(board), probe.serial)) as device:
        device.read(cached, 4)
        device.write32(0xE000_ED14, 1 << 16)  # as the application's SCB_EnableDCache does
        device.read(0x2000_FFFC, 4)
        for access in (
            lambda: device.read(cached, 4),
            lambda: device.read32(cached),
            lambda: device.write(cached - 2, bytes(4)),
        ):
            with pytest.raises(RigError, match="before V2J32"):
                access()


@pytest.mark.parametrize(
    ("board", "register", "bit"), [("nucleo-g071rb", 0x4002_103C, 27), ("nucleo-f091rc", 0x4002_1018, 22)]
)
def test_the_clock_of_dbgmcu_is_turned_off_again(monkeypatch, board, register, bit):
    plug_in(monkeypatch, probe := own_probe(find_board(board)))
    with connect(choose_slots().slots[0]) as device:
        assert device.read32(register) >> bit & 1
    assert not int.from_bytes(dict(probe.writes)[register], "little") >> bit & 1


@pytest.mark.parametrize(
    ("board", "chip", "fits"),
    [
        (F103, 'family="f1", dev_id=0x410, erase_units=[[64, 1]]', True),
        (F103, 'family="f1", dev_id=0x410, erase_units=[[32, 2]]', False),
        ("nucleo-f746zg", 'family="f4", dev_id=0x449, erase_units=[[4, 16]]', False),
    ],
)
def test_a_board_file_of_format_1_must_give_the_chips_own_erase_units(tmp_path, board, chip, fits):
    sample = (Path(__file__).parents[1] / "target" / "format-1.toml").read_text()
    table = f'chip = {{name="Mine", flash_kib=64, ram_kib=20, {chip}}}\n'
    (tmp_path / "mine.toml").write_text(re.sub(r"\[chip\].*(?=\[clock\])", table, sample, flags=re.DOTALL))
    slot = Slot(read_board(tmp_path / "mine.toml"), f"virtual:{board}")
    with nullcontext() if fits else pytest.raises(RigError, match="other erase units"), connect(slot):
        pass


def test_an_f407_with_another_crystal_runs_on_its_internal_oscillator(monkeypatch, suite):
    plug_in(monkeypatch, dongle(board=f"{F407}?hse=12000000"))
    runs, notes = plain_run(suite, forms=("int8",))
    assert {(run.verdict, run.conditions.clock_hz, run.conditions.external_clock) for run in runs} == {
        ("pass", 168_000_000, False)
    }
    assert "assumes an STM32F407xG" in notes
    assert "did not start" not in notes


def test_a_chip_that_does_not_report_its_flash_size(monkeypatch):
    plug_in(monkeypatch, dongle(board=f"{F407}?fault=no-flash-size"))
    assert choose_slots().slots[0].board.chip.flash_kib == 512  # the smallest F407
    with connect(choose_slots(boards=[F407]).slots[0]) as device:
        assert device.identity.flash_kib is None
        assert "hil assumes 1024 KiB" in device.notes[0]


def test_a_chip_with_less_ram_than_assumed_is_refused(monkeypatch):
    plug_in(monkeypatch, probe := dongle(faults_at=(0x2000_4FFC,)))
    with pytest.raises(RigError, match="less RAM than the STM32F103x8"), connect(choose_slots().slots[0]):
        pass
    with connect(choose_slots(probe=probe.serial, boards=["stm32f101c8"]).slots[0]) as device:
        assert device.slot.board.chip.ram_kib == 10


def test_a_small_f1_is_flashed_within_its_ram(monkeypatch, suite):
    plug_in(monkeypatch, probe := dongle())
    (slot,) = choose_slots(probe=probe.serial, boards=["stm32f101c8"]).slots
    with session_for(suite, slot) as session:
        assert (session.outputs("a", suite.models[0].int8_windows) == suite.models[0].outputs).all()
    assert max(at + len(data) for at, data in probe.writes if at < 0x4000_0000) <= 0x2000_0000 + 10 * 1024


def test_a_chip_of_a_family_that_is_left_out_is_refused_by_name(monkeypatch):
    plug_in(monkeypatch, dongle(board="nucleo-h563zi", words={0x4402_4000: 0x1000_644E}))
    with pytest.raises(RigError, match="an STM32C5, which hil does not support"):
        choose_slots()


@pytest.mark.slow
@pytest.mark.parametrize(("board", "code_in"), [(F103, "flash"), (F407, "flash"), ("nucleo-g071rb", "ram")])
def test_a_watchdog_that_the_option_bytes_start_never_resets_the_board(suite, board, code_in):
    model, slot = suite.models[0], virtual_slot(board, "option=watchdog")
    with session_for(suite, slot) as session:
        for link in ("memory", "uart") if code_in == "flash" else ("memory",):
            for batch in session.stream("a", model.int8_windows, link):
                assert (batch.outputs == model.outputs).all()
        assert (session.device.take_reset_cause(), session.traffic().retries) == (None, 0)
        prescaler, reload = (session.device.read32(0x4000_3000 + offset) for offset in (4, 8))
    assert (4 << prescaler) * (reload + 1) / 60_000 > 17  # seconds, with the fastest LSI of any data sheet


@pytest.mark.parametrize(
    ("board", "register", "options"),
    [("nucleo-l476rg", 0x4002_2020, 0xFFE7_F8AA), ("nucleo-f767zi", 0x4002_3C14, 0xFFFF_AAED)],
)
def test_a_window_watchdog_that_the_option_bytes_start_is_refused(monkeypatch, board, register, options):
    plug_in(monkeypatch, dongle(board=board, words={register: options}))
    with pytest.raises(RigError, match="WWDG_SW=0"), connect(choose_slots().slots[0]):
        pass


def test_each_reset_has_its_cause_once():
    with connect(virtual_slot(F407)) as device:
        device.reset_and_halt()
        assert device.take_reset_cause() is None
        device.write32(0xE000_ED0C, 0x05FA_0004)
        assert [device.take_reset_cause(), device.take_reset_cause()] == ["software", None]


def test_nrst_is_pulsed_even_when_no_chip_answers(monkeypatch):
    plug_in(monkeypatch, probe := dongle(needs_reset=True))
    drivers.pulse_reset(probe.serial)
    assert (probe.nrst_pulses, probe.in_reset, probe.access) == (1, False, "free")
