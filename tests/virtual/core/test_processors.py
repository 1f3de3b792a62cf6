"""What sets the Cortex-M0, M7 and M33 apart from the M3 and M4."""

import pytest
from pyocd.core.target import Target

from tests.support import virtual as v
from tests.support.virtual import CYCCNT, DWT_CTRL, SCRATCH

M0, M0_PLUS, M7_SINGLE, M7_DOUBLE, M33 = (
    f"nucleo-{name}" for name in ("f091rc", "g071rb", "f746zg", "f767zi", "u575zi-q")
)
VTOR, CCR, DWT_LAR, SYST_CSR, SYST_RVR, SYST_CVR = (
    0xE000_ED08,
    0xE000_ED14,
    0xE000_1FB0,
    *range(0xE000_E010, 0xE000_E01C, 4),
)
DCIMVAC, DCCMVAC, DCCISW, DC = 0xE000_EF5C, 0xE000_EF68, 0xE000_EF74, 1 << 16
CACHED = 0x2004_0000


@pytest.mark.parametrize("name", [M0, M0_PLUS])
def test_an_m0_has_no_thumb2_no_unaligned_access_and_no_fault_status(plain_board, name):
    rig = plain_board(name)
    for function, *arguments in (("move_wide",), ("load", SCRATCH + 2), ("store", 0x3000_0000, 1)):
        rig.restart()
        assert rig.fault_of(function, *arguments) == 0
        assert rig.stacked_pc == rig.symbols[function]
    assert "does not exist on this core" in rig.violations
    assert "needs an aligned address" in rig.violations


def test_an_m0_has_no_cycle_counter_and_hides_its_debug_registers(plain_board):
    rig = plain_board(M0_PLUS)
    rig.target.write32(DWT_CTRL, 1)
    assert rig.call("halt_itself", 1) == 2
    assert rig.call("load", CYCCNT) == rig.target.read32(CYCCNT) == 0
    assert "hides" in rig.violations


def test_an_m0s_systick_counts_instructions_and_interrupts(plain_board):
    rig = plain_board(M0_PLUS)
    rig.store({SYST_RVR: 9999, SYST_CVR: 0, SYST_CSR: 7})
    before = rig.target.read32(SYST_CVR), rig.probe.instructions
    rig.call("await_bits", v.FLASH, 1, 100)
    assert before[0] - rig.target.read32(SYST_CVR) == rig.probe.instructions - before[1]
    rig.call("await_ticks_refreshing", 3)


@pytest.mark.parametrize(
    ("name", "settings", "moves"),
    [
        (M0_PLUS, {VTOR: v.RAM}, True),
        (M0, {VTOR: v.RAM}, False),
        (M0, {0x4002_1018: 1, 0x4001_0000: 3}, True),
    ],
)
def test_the_m0_moves_its_vectors_by_syscfg_and_the_m0_plus_by_vtor(plain_board, name, settings, moves):
    rig = plain_board(name)
    rig.store({v.RAM + 12: rig.symbols["count_up"] | 1, **settings})
    rig.fault_of("undefined")
    assert rig.register("pc") == rig.symbols["count_up" if moves else "on_hard_fault"]
    assert ("VTOR" in rig.violations) != moves


@pytest.mark.parametrize(("name", "enable", "bit"), [(M0, 0x4002_1018, 22), (M0_PLUS, 0x4002_103C, 27)])
def test_an_m0s_dbgmcu_takes_writes_only_when_clocked(plain_board, name, enable, bit):
    target = plain_board(name).target
    for clock in (0, 1):
        target.write32(enable, clock << bit)
        target.write32(0x4001_5804, 2)
        assert target.read32(0x4001_5804) == 2 * clock


@pytest.mark.parametrize(("name", "has_double"), [(M7_SINGLE, False), (M7_DOUBLE, True), (M33, False)])
def test_only_some_m7s_have_double_precision(plain_board, name, has_double):
    rig = plain_board(name)
    assert rig.fault_of("use_fpu") == v.NOCP
    rig.restart()
    rig.store({v.CPACR: 0x00F0_0000})
    rig.call("use_fpu")
    if has_double:
        rig.call("add_doubles")
    else:
        assert rig.fault_of("add_doubles") == v.UNDEFINSTR


def test_the_m7s_dwt_is_locked_against_the_firmware_only(plain_board):
    rig = plain_board(M7_DOUBLE)
    rig.target.write_memory_block32(DWT_CTRL, [0, 5])
    rig.store({CYCCNT: 6})
    assert rig.call("load", CYCCNT) == 5
    assert "DWT_LAR" in rig.violations
    rig.store({DWT_LAR: 0xC5AC_CE55, CYCCNT: 7})
    assert rig.call("load", CYCCNT) == 7


def test_a_probe_that_bypasses_the_data_cache_sees_only_what_was_cleaned(plain_board):
    rig = plain_board(f"{M7_DOUBLE}?fault=uncached-probe")
    rig.store({CACHED: 1, CCR: DC, SCRATCH: 2})
    assert (rig.target.read32(SCRATCH), rig.violations) == (2, "")  # DTCM is never cached
    rig.store({CACHED: 2})
    assert rig.target.read32(CACHED) == 1
    assert "stale" in rig.violations
    rig.store({DCCMVAC: CACHED + 4})
    assert rig.target.read32(CACHED) == 2
    rig.target.write32(CACHED, 3)
    assert rig.call("load", CACHED) == 2
    rig.store({DCIMVAC: CACHED})
    assert rig.call("load", CACHED) == 3
    rig.target.write32(CACHED + 32, 4)
    rig.store({CACHED: 5, DCCISW: 0})
    assert (rig.target.read32(CACHED), rig.call("load", CACHED + 32)) == (5, 4)


def test_a_probe_with_cacheable_access_sees_what_the_core_sees(plain_board):
    rig = plain_board(M7_DOUBLE)
    rig.store({CCR: DC, CACHED: 2})
    assert rig.target.read32(CACHED) == 2
    rig.target.write32(CACHED, 3)
    rig.restart()
    assert (rig.call("load", CACHED), rig.violations) == (3, "")


@pytest.mark.parametrize("name", [M7_SINGLE, M33])
def test_newer_cores_have_breakpoints_in_ram_and_no_bit_bands(plain_board, name):
    rig = plain_board(name)
    rig.target.write_memory_block32(SCRATCH, [0x2002_2001, 0x4770])  # movs r0, #1; movs r0, #2; bx lr
    assert rig.target.set_breakpoint(SCRATCH + 2, Target.BreakpointType.HW)
    rig.start(SCRATCH)
    rig.wait()
    assert (rig.register("pc"), rig.register("r0")) == (SCRATCH + 2, 1)
    assert rig.fault_of("load", 0x2200_0000) & v.PRECISERR


def test_the_m33_faults_at_its_stack_limit_and_returns_as_non_secure(plain_board):
    rig = plain_board(M33)
    rig.call("limit_stack", v.STACK_TOP - 8)
    assert rig.fault_of("limit_stack", v.STACK_TOP) == 1 << 20
    assert rig.register("lr") == 0xFFFF_FFB8
