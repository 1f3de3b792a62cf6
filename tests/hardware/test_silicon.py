"""What only silicon can confirm. `make test-hardware` runs this on the attached board.

Without one, and in `make test`, it runs on a virtual board, which shows only that the checks themselves work.
"""

import os
import shlex
import time

import click
import pytest

from hil.cli.options import spec_options
from hil.probe.backups import default_backup
from hil.probe.connection import connect
from hil.probe.flash import flash_image, restore_backup
from hil.probe.slots import choose_slots
from hil.spec import BoardOptions, RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import FLASH_BASE
from tests.probe.images import elf_of, firmware
from tests.support.cli import hil
from tests.support.running import F103, hil_json, session_for

DWT_CYCCNT, SYST_CVR = 0xE000_1004, 0xE000_E018
USERS_HOME = os.environ.get("HIL_HOME", "")
ASKED = os.environ.get("HIL_TEST_BOARD_ARGS")


@pytest.fixture(scope="module")
def slot():
    words = ["--virtual", "--board", F103] if ASKED is None else shlex.split(ASKED)
    given = (
        click.command()(spec_options(BoardOptions)(lambda: None))
        .make_context("make test-hardware", words)
        .params
    )
    chosen = choose_slots(**given).slots[0]
    print(
        f"\n{chosen.board.name} is {'VIRTUAL: this confirms nothing' if chosen.virtual else 'a real board'}."
    )
    return chosen


@pytest.fixture
def on_board(slot, monkeypatch):
    """The words that pick the board. Afterwards its flash must be as it was."""
    if not slot.virtual:
        monkeypatch.setenv("HIL_HOME", USERS_HOME)  # a real backup must outlive the tests
    words = ["--probe", slot.probe_id, "--board", slot.board.name]
    before = read_flash(slot)
    yield [*words, *(["--port", slot.port] if slot.port else [])]
    if b"hil-img1" not in before[:64] and before != b"\xff" * len(before) and read_flash(slot) != before:
        assert hil("restore", *words).returncode == 0
        assert read_flash(slot) == before


def read_flash(slot):
    with connect(slot) as device:
        return device.read(FLASH_BASE, min(64, slot.board.chip.flash_kib) * 1024)


@pytest.mark.slow
def test_full_speed_on_every_link(slot, on_board):
    """Flash algorithm, PLL, wait states, pins, baud rate, the self-halt, the UID and SMLAD's results."""
    done, result = hil_json("run", *on_board, *(["--windows", 40] if ASKED is None else []))
    print(done.stdout)
    assert done.returncode == 0
    for run in result["runs"]:
        if not slot.virtual:  # on an M7, this shows that the DWT was unlocked
            assert run["cycles"]["source"] in ("dwt", "systick")
        assert run["conditions"]["external_clock"] == slot.board.starts_external_clock
        assert run["clock_hz"] == pytest.approx(slot.board.chip.max_mhz * 1e6)
        assert run["traffic"]["retries"] == 0, "the link works, but not cleanly"


@pytest.mark.slow
def test_the_counter_and_the_cycle_model_at_zero_wait_states(slot, on_board):
    """A second flash over the first, a known sequence, and the model against the chip."""
    chip = slot.board.chip
    if slot.board.code_in != "flash" or chip.core.name not in ("cortex-m3", "cortex-m4"):
        pytest.skip("the cycle model is for an M3 or M4 that runs from flash")
    common = ["--clock", min(24, chip.limits.wait_state_mhz[0]), "--link", "memory", "--windows", 20]
    _, measured = hil_json("run", *on_board, *common)
    _, modelled = hil_json("run", "--probe", f"virtual:{slot.board.name}?serial=twin", *common)
    assert (measured["verdict"], modelled["verdict"]) == ("pass", "pass")
    for run, twin in zip(measured["runs"], modelled["runs"], strict=True):
        here, model = run["cycles"]["median"], twin["cycles"]["median"]
        print(f"{run['model']} {run['input']}: {here} ({run['cycles']['source']}), the model says {model}")
        assert abs(run["conditions"]["known_sequence_cycles"] - 100) <= 2
        assert abs(model / here - 1) <= 0.03


def test_each_bank_is_programmed_and_restored_with_no_other_page_touched(slot, on_board, tmp_path):
    """The option bytes as we read them, page numbers, the second bank, and words with ECC."""
    if slot.board.code_in != "flash":
        pytest.skip("hil writes no flash on this board")
    sectors = slot.board.chip.sectors
    with connect(slot) as device:

        def first_bytes():
            return {sector.start: device.read(sector.start, 64) for sector in sectors}

        before = first_bytes()
        # The first sector is written too, so that one backup holds all three.
        expected = dict(before)
        for seed, sector in enumerate((sectors[0], sectors[len(sectors) // 2], sectors[-1]) * 2):
            expected[sector.start] = firmware(64, seed, marked=True)
            flash_image(device, elf_of(tmp_path / "page.elf", expected[sector.start], sector.start))
            assert first_bytes() == expected
        if backup := default_backup(device.identity.uid):
            restore_backup(device, backup)


@pytest.mark.slow
def test_from_ram_with_no_flash_written(slot, on_board):
    """The size of RAM, that code runs there, the halt by BKPT, and on an M0 the SysTick."""
    before = read_flash(slot)
    done, result = hil_json("run", *on_board[:4], "--from", "ram", "--windows", 20)
    print(done.stdout)
    assert done.returncode == 0
    assert {run["conditions"]["code_in"] for run in result["runs"]} == {"ram"}
    assert all(run["cycles"] for run in result["runs"]) == slot.counts_cycles
    assert read_flash(slot) == before


def test_the_reset_clock_is_the_one_in_the_chip_table(slot, on_board):
    """It turns cycles from RAM into microseconds, and nothing else would show a wrong one."""
    if slot.virtual:
        pytest.skip("a virtual core does not keep to the wall clock")
    has_dwt = slot.board.chip.core.has_cycle_counter
    with session_for(builtin_suite(), slot.running_from("ram"), RunSpec(code_in="ram")) as session:
        expected_hz, device = session.conditions().clock_hz, session.device
        device.resume()
        samples = []
        for _ in range(2):  # half a second is less than one turn of SysTick at 16 MHz
            count = device.read32(DWT_CYCCNT) if has_dwt else -device.read32(SYST_CVR)
            samples.append((count, time.monotonic()))
            time.sleep(0.5)
    (first, began), (last, ended) = samples
    assert (last - first) % 2 ** (32 if has_dwt else 24) / (ended - began) == pytest.approx(
        expected_hz, rel=0.1
    )


def test_the_reset_flags_are_where_the_chip_table_says(slot, on_board):
    with connect(slot) as device:
        device.reset_and_halt()
        assert device.take_reset_cause() is None
        with device.rig_errors():
            device.target.reset_and_halt()
        assert device.take_reset_cause() == "software"


def test_polling_does_not_change_the_cycles(slot, on_board):
    if not slot.counts_cycles:
        pytest.skip("this virtual core has no timing model")
    suite = builtin_suite()
    with session_for(suite, slot) as session:
        windows = suite.models[1].int8_windows[:1].repeat(200, axis=0)
        counts = [count for batch in session.stream("b", windows) for count in batch.cycles[1:].tolist()]
    assert max(counts) - min(counts) <= 0.002 * min(counts)
