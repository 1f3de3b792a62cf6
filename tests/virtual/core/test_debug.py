import time
from itertools import pairwise

import pytest
from pyocd.core.target import Target

from tests.support import virtual as v
from tests.support.virtual import CYCCNT, DEMCR, DHCSR, F103, F407

HALTED, BKPT, VCATCH = 1, 2, 8
PCSR = 0xE000_101C


def test_single_step(board):
    rig = board(F103)
    rig.target.write_core_register("pc", rig.symbols["count_up"])
    for count in (1, 2, 3):
        rig.target.step()
        assert (rig.register("r0"), rig.register("pc")) == (count, rig.symbols["count_up"] + 2 * count)
    assert rig.probe.instructions >= 3


@pytest.mark.parametrize("offset", [2, 4])
def test_a_hardware_breakpoint_stops_before_its_instruction(board, offset):
    rig = board(F407)
    rig.call("count_up")  # so that it is translated already
    address = rig.symbols["count_up"] + offset
    rig.target.set_breakpoint(address, Target.BreakpointType.HW)
    rig.start("count_up")
    rig.wait()
    assert (rig.register("pc"), rig.register("r0")) == (address, offset // 2)
    assert rig.target.read32(v.DFSR) == BKPT
    rig.target.remove_breakpoint(address)
    rig.target.resume()
    assert rig.result() == 4


def test_code_that_the_debugger_rewrites_is_run_afresh(board):
    rig = board(F407)
    for value in (1, 2):
        rig.target.write32(v.SCRATCH, 0x4770_2000 | value)  # movs r0, #value; bx lr
        assert rig.call(v.SCRATCH) == value


def test_the_core_halts_itself_only_under_a_debugger(board):
    rig = board(F103)
    rig.start("halt_itself", 1)
    rig.wait()
    assert rig.target.read32(v.DFSR) == HALTED
    assert 0 < rig.register("pc") - rig.symbols["halt_itself"] < 24
    rig.target.resume()
    assert rig.result() == 2

    rig.target.write_core_registers_raw(["pc", "lr"], [rig.symbols["halt_itself"], rig.symbols["idle"] | 1])
    rig.target.write32(DHCSR, 0xA05F_0000)
    rig.target.read32(CYCCNT)  # any access lets the core run first
    rig.target.halt()
    assert rig.register("pc") == rig.symbols["idle"]


def test_dhcsr_needs_its_key(board):
    rig = board(F103)
    rig.target.write32(DHCSR, 1)
    assert rig.target.read32(DHCSR) & v.S_HALT


def test_a_reset_shows_once_and_keeps_trcena(board):
    rig = board(F407)
    rig.start("store", 0xE000_ED0C, 0x05FA_0004)
    v.wait_until(lambda: rig.target.read32(DHCSR) & v.S_RESET_ST)
    assert not rig.target.read32(DHCSR) & (v.S_RESET_ST | v.S_HALT)
    assert rig.target.read32(DEMCR) & 1 << 24
    rig.target.reset_and_halt(Target.ResetType.NSRST)
    assert rig.target.read32(v.DFSR) & VCATCH
    assert (rig.register("pc"), rig.register("sp")) == (rig.symbols["idle"], v.STACK_TOP)


def test_the_dwt_is_dead_without_trcena(board):
    rig = board(F103)
    rig.store({v.DWT_CTRL: 0, CYCCNT: 0})  # pyOCD has started it
    rig.store({DEMCR: 0, v.DWT_CTRL: 1, CYCCNT: 5})
    assert rig.call("load", CYCCNT) == 0x4000_0000
    assert "TRCENA" in rig.violations
    rig.store({DEMCR: 1 << 24})
    assert rig.call("load", CYCCNT) == rig.call("load", v.DWT_CTRL) == 0


def test_cyccnt_stops_while_halted_and_wraps(board):
    rig = board(F407)
    rig.start_counter()
    rig.target.write32(CYCCNT, 0xFFFF_FFFF)
    time.sleep(0.01)
    assert rig.target.read32(CYCCNT) == 0xFFFF_FFFF
    rig.call("count_up")
    assert rig.target.read32(CYCCNT) < 16


def test_detaching_stops_cyccnt(board):
    rig = board(F407)
    rig.start_counter()
    rig.start("idle")
    rig.target.disconnect()
    rig.target.dp.connect()
    assert rig.target.read32(CYCCNT) == 0x4000_0000


def test_the_small_counters_have_eight_bits_and_explain_the_cycles(board):
    rig = board(F407)
    rig.target.write32(v.DWT_CTRL, 0x003E_0001)
    rig.call("time_sections", 300)
    assert 0 < max(rig.target.read_memory_block32(CYCCNT + 4, 5)) < 256
    rig.target.write_memory_block32(CYCCNT, [0] * 6)
    before = rig.probe.instructions
    rig.call("load_pair_if", v.SCRATCH, 1)
    cycles, cpi, exceptions, asleep, lsu, folded = rig.target.read_memory_block32(CYCCNT, 6)
    assert (lsu, folded, exceptions, asleep) == (2, 1, 0, 0)
    assert cycles - cpi - lsu + folded == rig.probe.instructions - before == 6


def test_a_hung_core_runs_no_instructions_yet_its_clock_goes_on(board):
    rig = board(F407)
    rig.start_counter()
    rig.start("idle")
    v.wait_until(lambda: rig.target.read32(CYCCNT) > 3_000_000)
    assert rig.probe.instructions < 750_000


def test_the_f103_hides_its_id_until_a_debugger_attaches(board):
    rig = board(F103)
    assert rig.call("load", 0xE004_2000) & 0xFFF == 0x410
    rig.probe.board.chip.debugger_attached = False
    assert rig.call("load", 0xE004_2000) == 0


def test_pc_samples_follow_a_running_core(board):
    rig = board(F407)
    assert rig.target.read32(PCSR) == 0xFFFF_FFFF
    rig.start("await_bits", v.FLASH, 1, 0xFFFF_FFFF)
    samples = {rig.target.read32(PCSR) - rig.symbols["await_bits"] for _ in range(30)}
    assert len(samples) > 2
    assert 0 <= min(samples) <= max(samples) < 40


def test_the_probe_lists_the_instructions_at_each_read_of_the_counter(board):
    rig = board(F407)
    rig.store({CYCCNT: 0})
    for _ in range(13):
        rig.call("load", CYCCNT)
    rig.store({CYCCNT: 0})
    first, second = rig.probe.take_counter_reads()
    steps = [later - earlier for earlier, later in pairwise(first)]
    assert steps == [steps[0]] * 9 + [3 * steps[0]]
    assert second == rig.probe.take_counter_reads() == []
