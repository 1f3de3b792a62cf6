import pytest
from pyocd.core.target import Target

from tests.support import virtual as v
from tests.support.virtual import F103, F407, RAM, SCRATCH

FORCED, DEBUGEVT = 1 << 30, 1 << 31
ACTLR, CCR, SHCSR = 0xE000_E008, 0xE000_ED14, 0xE000_ED24


def test_dsp_instructions_exist_only_on_the_m4(board):
    assert board(F407).call("multiply_halves", 0x0002_0003, 0x0004_0005, 100) == 123
    m3 = board(F103)
    assert m3.fault_of("multiply_halves") == v.UNDEFINSTR
    assert m3.stacked_pc == m3.symbols["multiply_halves"]
    assert m3.target.read32(v.HFSR) == FORCED
    assert "does not exist on this core" in m3.violations


@pytest.mark.parametrize(("name", "has_fpu"), [(F407, True), (F103, False)])
def test_the_fpu_needs_cpacr(board, name, has_fpu):
    rig = board(name)
    assert rig.fault_of("use_fpu") == v.NOCP
    assert "CPACR" in rig.violations
    rig.restart()
    rig.store({v.CPACR: 0x00F0_0000})
    if has_fpu:
        rig.call("use_fpu", 0x3F80_0000)
        assert rig.register("s0") == 0x3F80_0000
        rig.fault_of("undefined")
        assert rig.register("lr") == 0xFFFF_FFE9  # the frame holds the FPU's registers too
        assert rig.register("sp") == v.STACK_TOP - 0x68
    else:
        assert rig.fault_of("use_fpu") == v.NOCP


@pytest.mark.parametrize("name", [F103, F407])
def test_only_single_transfers_may_be_unaligned(board, name):
    rig = board(name)
    rig.store({SCRATCH + 1: 0x1122_3344})
    assert rig.call("load", SCRATCH + 1) == 0x1122_3344
    for function in ("load_pair", "store_pair", "load_many", "store_many"):
        rig.restart()
        rig.call(function, SCRATCH)
        assert rig.fault_of(function, SCRATCH + 2) == v.UNALIGNED
        assert rig.stacked_pc == rig.symbols[function]
    assert "needs an aligned address" in rig.violations


def test_a_fault_inside_an_it_block_is_precise(board):
    rig = board(F407)
    assert rig.call("load_pair_if", SCRATCH + 2, 0) == SCRATCH + 2
    assert rig.fault_of("load_pair_if", SCRATCH + 2, 1) == v.UNALIGNED
    assert rig.stacked_pc == rig.symbols["load_pair_if"] + 4
    assert rig.register("r0") == SCRATCH + 2


@pytest.mark.parametrize(
    ("trap", "call", "status"), [(8, ("load", SCRATCH + 2), v.UNALIGNED), (16, ("divide", 1, 0), v.DIVBYZERO)]
)
def test_ccr_turns_traps_on(board, trap, call, status):
    rig = board(F407)
    rig.call(*call)
    rig.store({CCR: trap})
    assert rig.fault_of(*call) == status


@pytest.mark.parametrize(
    ("name", "ram_kib", "flash_kib"),
    [
        (F103, 20, 128),
        ("bluepill-f103c8", 20, 64),
        (F407, 128, 1024),
        ("nucleo-f401re", 96, 512),
        ("nucleo-f411re", 128, 512),
        ("nucleo-f446re", 128, 512),
        ("nucleo-f429zi", 192, 2048),
    ],
)
def test_memory_ends_where_the_chips_does(board, name, ram_kib, flash_kib):
    rig = board(name)
    for end in (RAM + 1024 * ram_kib, v.FLASH + 1024 * flash_kib):
        rig.restart()
        rig.call("load", end - 4)
        assert rig.fault_of("load", end) == v.PRECISERR | v.BFARVALID
        assert rig.target.read32(v.BFAR) == rig.register("r0") == end
        assert rig.stacked_pc == rig.symbols["load"]


def test_ram_starts_as_garbage_and_outlives_a_reset(board):
    rig = board(F103)
    assert len({rig.call("load", SCRATCH + 4 * word) for word in range(8)}) == 8
    rig.store({SCRATCH: 5})
    rig.restart()
    assert rig.call("load", SCRATCH) == 5


def test_a_bad_store_is_imprecise_unless_the_write_buffer_is_off(board):
    rig = board(F407)
    assert rig.fault_of("store", 0x3000_0000, 1) == v.IMPRECISERR
    assert rig.stacked_pc == rig.symbols["store"] + 2
    rig.restart()
    rig.store({ACTLR: 2})
    assert rig.fault_of("store", 0x3000_0000, 1) == v.PRECISERR | v.BFARVALID
    assert rig.stacked_pc == rig.symbols["store"]


@pytest.mark.parametrize(
    ("target", "status"),
    [
        (0x1000_0001, v.IBUSERR),  # CCM holds data only
        (0x3000_0001, v.IBUSERR),
        (0x4000_0001, v.IACCVIOL),
        (0xFFFF_FFF9, v.IACCVIOL),  # an exception return, but from thread mode
        (v.FLASH + 0x100, v.INVSTATE),
        (0, v.INVSTATE),
    ],
)
def test_wild_jumps(board, target, status):
    rig = board(F407)
    assert rig.fault_of("jump", target) == status
    assert rig.stacked_pc == target & ~1


def test_a_stack_overflow_fails_to_stack_and_then_locks_up(board):
    rig = board(F103)
    assert rig.fault_of("overflow_stack") == v.IMPRECISERR | v.STKERR
    assert rig.register("sp") < RAM
    assert rig.register("pc") == rig.symbols["on_hard_fault"]
    rig.target.resume()
    rig.wait()
    assert rig.target.get_state() == Target.State.LOCKUP
    rig.target.halt()
    assert rig.register("pc") == 0xFFFF_FFFE


def test_without_vector_catch_the_handler_runs(board):
    rig = board(F103)
    rig.target.set_vector_catch(Target.VectorCatch.NONE)
    rig.start("undefined")
    v.wait_until(lambda: rig.target.read32(v.CFSR))
    assert rig.target.get_state() == Target.State.RUNNING
    rig.target.halt()
    assert rig.register("lr") == 0xFFFF_FFF9


def test_an_enabled_handler_takes_its_own_fault(board):
    rig = board(F407)
    rig.store({SHCSR: 1 << 18})
    rig.start("undefined")
    rig.wait()
    assert rig.register("xpsr") & 0x1FF == 6
    assert rig.target.read32(v.HFSR) == 0


def test_bkpt_without_a_debugger_is_a_hard_fault(board):
    rig = board(F103)
    rig.target.write_core_register("pc", rig.symbols["returned"])
    rig.target.write32(v.DHCSR, 0xA05F_0000)
    v.wait_until(lambda: rig.target.read32(v.HFSR) == DEBUGEVT)


@pytest.mark.parametrize("name", [F103, F407])
def test_priorities_and_masks_order_exceptions(board, name):
    rig = board(name)
    assert rig.call("raise_exceptions") == 0x1232
    rig.store({0xE000_ED1C: 0x8000_0000})  # SVCall now yields to PendSV
    assert rig.call("raise_exceptions") == 0x2132
    assert rig.register("sp") == v.STACK_TOP


def test_a_thread_on_the_process_stack_gets_it_back(board):
    rig = board(F407)
    rig.target.write_core_register("control", 2)
    rig.target.write_core_register("msp", v.STACK_TOP - 0x400)
    assert rig.call("raise_exceptions") == 0x1232
    assert (rig.register("psp"), rig.register("msp")) == (v.STACK_TOP, v.STACK_TOP - 0x400)
    rig.fault_of("undefined")
    assert rig.register("lr") == 0xFFFF_FFFD


@pytest.mark.parametrize("asleep", [False, True])
def test_systick_paces_a_hal_delay(board, asleep):
    rig = board(F407)
    rig.start_counter()
    assert 20 * 16_000 < rig.call("delay", 16_000, 20, asleep) < 20 * 16_000 + 80
    assert rig.probe.instructions < 20 * 16_000 / 3


def test_a_delay_that_polls_systick_is_skipped_exactly(board):
    rig = board(F407)
    rig.store({0xE000_E014: 999_999, 0xE000_E018: 0, v.DWT_CTRL: 1, 0xE000_E010: 5, v.CYCCNT: 0})
    before = rig.probe.instructions
    for _ in range(2):
        rig.call("await_bits", 0xE000_E010, 1 << 16, 10**6)
    assert rig.target.read32(v.CYCCNT) == pytest.approx(2_000_000, abs=40)
    assert rig.probe.instructions - before < 1000


def test_a_masked_tick_shows_as_pending_to_a_loop_that_polls(board):
    rig = board(F407)
    rig.target.write_core_register("primask", 1)
    rig.store({0xE000_E014: 999, 0xE000_E018: 0, 0xE000_E010: 7})
    assert rig.becomes_set(0xE000_ED04, 1 << 26)


def test_hints_that_unicorn_refuses_do_nothing(board):
    assert board(F103).call("hints", 4) == 5


def test_bit_band_aliases_reach_single_bits(board):
    rig = board(F103)
    alias = 0x2200_0000 + 32 * (SCRATCH - RAM)
    rig.store({SCRATCH: 1, alias + 4 * 9: 1})
    assert rig.call("load", SCRATCH) == 0x201
    assert [rig.call("load", alias + 4 * bit) for bit in (0, 1, 9)] == [1, 0, 1]
