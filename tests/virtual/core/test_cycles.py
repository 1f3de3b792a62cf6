"""Each case is a few instructions of our own, and the count that silicon gives for that pattern.

The keys name the sources. `memory/...`, `control_flow/...` and `data_processing/...` are the CMEmu project's
recordings of an STM32F100. "jnk0le" is the notes on an F103 and an F407 in the repository jnk0le/random.
"manual" is Arm's technical reference manuals, for patterns that nobody has recorded.
"""

import pytest

from tests.support import virtual as v
from tests.support.virtual import F1, F4, F103, F407, SCRATCH

# r0 points at RAM that holds its own address, r6 at flash, r1 and r2 are operands, r3 is 0, and Z is set.
# Each snippet starts on a word boundary.
BOTH = {
    "manual": [
        ("adds r1, #1; mul r1, r2, r1; clz r1, r1; nop", 4),
        ("movs r1, #5; 1: subs r1, #1; bne 1b", 15),
    ],
    "memory/ldr_imm, ldr_deps": [
        ("ldr r1, [r0]", 2),
        ("ldr r1, [r0]; ldrb r2, [r0, #4]; ldrh r3, [r0, #8]", 4),
        ("ldr r1, [r0]; ldr r2, [r1]", 4),
        ("ldr r1, [r0]; ldr r2, [r3, r1]", 4),
        ("ldr r1, [r0]; nop", 2),
        ("ldr r1, [r0]; tst r2, r2", 3),
    ],
    "memory/ldr_two_memories, ldr_str_timing": [
        ("ldr r1, [r6]; ldr r2, [r6, #4]", 3),
        ("ldr r1, [r6]; ldr r2, [r0]", 4),
        ("ldr r1, [r0]; ldr r2, [r6]", 4),
        ("ldr r1, [r0]; str r2, [r0, #4]", 2),
        ("ldr r1, [r6]; str r2, [r0, #4]", 3),
        ("str r1, [r0]; ldr r2, [r0]", 4),
        ("str r1, [r0]; ldr r2, [r6]", 4),
        (".rept 4; ldr.w r1, [r0]; str.w r2, [r0, #4]; .endr", 11),
    ],
    "memory/str, str_imm, umlal_mla_str_reg_agu_deps": [
        ("str r1, [r0]; str r1, [r0, #4]", 2),
        ("str r1, [r0, r3]", 2),
        ("str r1, [r0, r3]; ldr r2, [r0]", 4),
        ("str r1, [r0, r3]; nop", 2),
    ],
    "memory/add_ldr_deps, ldr_imm_index, str_imm_index, ldr_ldm_ldmdb_ldrd_deps": [
        ("adds r0, #4; ldr r1, [r0]", 4),
        ("adds r0, #4; nop; ldr r1, [r0]", 4),
        ("ldr r1, [r0], #4; ldr r2, [r0], #4", 4),
        ("str r1, [r0], #4; str r1, [r0], #4", 3),
        ("ldr r1, [r0], #4; ldr r2, [r1]", 5),
        ("subs r0, #4; nop; ldm.w r0, {r1, r2}; ldr r3, [r2]", 7),
        ("subs r0, #4; nop; ldm.w r0!, {r1, r2}; ldr r3, [r2]", 8),
    ],
    "memory/ldrd_ldr_pipeling, strd_str_pipelining, push_pop": [
        ("ldrd r1, r2, [r0]; strd r1, r2, [r0]", 6),
        ("ldr r1, [r0]; ldrd r1, r2, [r0]; ldr r1, [r0]", 7),
        ("str r1, [r0]; strd r1, r2, [r0]", 4),
        ("push {r1-r3}; pop {r1-r3}", 8),
    ],
    "memory/ldr_str_unaligned": [("ldrh r1, [r0, #1]", 3), ("ldr r1, [r0, #2]", 3), ("ldr r1, [r0, #1]", 4)],
    "jnk0le": [("str r1, [r0]; ldm r0, {r0, r1}", 5)],
    "control_flow/bcond, b_seq, cbz, piq_narrow_b_to_unaligned": [
        ("bne 1f; nop; 1:", 2),
        ("beq 1f; nop; nop; nop; 1:", 2),
        ("b 1f; 1: nop", 3),
        ("b 1f; nop; 1: nop.w", 3),
        ("b 1f; nop; nop; 1: nop.w", 4),
        ("ldr.w r1, [r0]; b 1f; nop; nop; 1: nop.w", 5),  # the load gives the branch time for both words
        ("cbz r3, 1f; nop; 1:", 3),
        ("cbnz r3, 1f; nop; 1:", 2),
    ],
    "control_flow/bx, bl_blx_bx, add_pc, ldr_pc, pop_pc, tbb_tbh": [
        ("adr.w r1, 1f + 1; bx r1; nop; 1:", 4),
        ("adr.w lr, 1f + 1; nop; bx lr; 1:", 4),
        ("adr.w lr, 1f + 1; bx lr; nop; 1:", 4),  # LR comes too late for the decoder
        ("add pc, r3; nop", 4),
        ("adr.w r1, 1f + 1; str r1, [r0]; nop; ldr pc, [r0]; 1:", 8),
        ("adr.w r2, 1f + 1; push {r1, r2}; pop {r1, pc}; 1:", 10),
        ("tbb [pc, r3]; .byte 2, 0, 0, 0; nop", 7),
    ],
    "control_flow/it_fold, it_pipeline, it_and_b_fold": [
        ("nop; it eq; moveq r1, r2", 2),
        ("nop.w; it eq; moveq r1, r2", 3),
        ("ldr r1, [r0]; it eq; moveq r1, r2", 4),
        ("muls r3, r3; it eq; moveq r1, r2", 3),
        ("bne 1f; it eq; moveq r1, r2; 1:", 3),
        ("nop; it eq; moveq r1, r2; it eq; moveq r1, r2", 4),
        ("nop; ite eq; ldreq r1, [r0]; ldrne r1, [r0]", 3),
        ("nop; itt ne; udivne r1, r1, r2; bne 1f; nop; 1:", 4),
        ("nop; it eq; beq 1f; nop; 1:", 3),
    ],
    "control_flow/cbz_after_ldr, memory/push_pop": [  # 32-bit instructions at 2 mod 4
        ("cbnz r3, 1f; .rept 5; nop.w; .endr; 1:", 6),
        ("push {r1, r2}; nop.w; nop.w; pop {r1, r2}", 8),
        ("push {r1, r2}; nop.w; nop.w; nop.w; pop {r1, r2}", 10),
    ],
}
M3 = {
    "data_processing/mla_mls, xmull_mla, smull_umull_smlal_umlal_dependencies": [
        ("mla r1, r1, r2, r1; mls r1, r1, r2, r1", 4),
        ("umull r1, r2, r1, r2; mla r0, r3, r3, r2", 4),
        ("umull r1, r2, r3, r3; ldr r1, [r0, r1]", 5),
        ("umull r1, r2, r3, r3; ldr r1, [r0, r2]", 6),
    ],
    "memory/ldr_writeback_pipelining, str_imm_index_deps": [
        ("mov r2, r0; ldr r1, [r0]; ldr r3, [r2], #4", 5),
        ("ldr r1, [r0]; str r1, [r0], #4", 3),
    ],
    "memory/ldr_imm, ldr_literal": [  # reads from flash keep the fetches out
        ("nop.w; ldr.w r1, [r0]; ldr.w r2, [r0]; tst.w r1, r1; tst.w r1, r1", 6),
        ("nop.w; ldr.w r1, [r6]; ldr.w r2, [r6]; tst.w r1, r1; tst.w r1, r1", 7),
    ],
}
M4 = {
    "jnk0le": [
        ("mov r2, r0; ldr r1, [r0], #4; ldr r3, [r2], #4", 4),
        ("ldr r1, [r0]; str r1, [r0], #4", 2),
    ],
    "manual": [
        ("mla r1, r1, r2, r1; smlal r1, r2, r1, r2; smlad r1, r1, r2, r1; sxtb16 r1, r1", 4),
        ("vadd.f32 s0, s1, s2; vmul.f32 s3, s1, s2", 2),
        ("vadd.f32 s0, s1, s2; vmul.f32 s3, s0, s2", 3),
        ("vcvt.s32.f32 s0, s0; vmov r1, s0", 3),
        ("vmul.f32 s0, s1, s2; vfma.f32 s0, s1, s2", 4),
        ("vmul.f32 s1, s1, s2; vmla.f32 s0, s1, s2", 5),
        ("vdiv.f32 s0, s1, s2; vmov r1, s0", 15),
        ("vsqrt.f32 s0, s1; .rept 20; nop; .endr; vmov r1, s0", 22),
        ("vldr s0, [r0]; vstr s0, [r0]; vldr d0, [r0]", 7),
        ("vpush {s0-s3}; vpop {d0-d1}", 10),
        ("vmov s0, r1; vmov r1, r2, d0", 3),
    ],
}
# The recordings time these straight between two reads of the counter, which alone differ by 2 from SRAM.
FROM_RAM = {
    "memory/ldr_reg, str_imm, strd, stm_deps": [
        ("", 2),
        ("ldr r1, [r0]; ldr r2, [r0]", 6),
        ("str r1, [r0]; str r2, [r0, #4]", 7),
        ("str.w r1, [r0, r3]; str.w r2, [r0, r3]", 7),
        ("strd r1, r2, [r0]", 7),
        ("stm.w r0, {r1-r3}", 10),
    ],
    "control_flow/b_seq, bcond, add_pc": [
        ("b 1f; nop; 1: " * 4, 18),
        ("bne.w 1f; .rept 5; nop.w; .endr; 1:", 14),
        ("add pc, r3; nop", 7),
    ],
}
LOW, HIGH, FULL = 0x7, 0x7_0000, 0x7_0007
BY_OPERANDS = [
    (F407, "udiv r1, r1, r2", [(0, 5, 2), (5, 0, 2), (3, 4, 3), (15, 1, 5), (16, 1, 6), (-1, 1, 12)]),
    (F103, "sdiv r1, r1, r2", [(-15, 1, 5), (15, -1, 6), (3, -4, 5), (3, -5, 3), (-(2**31), -15, 11)]),
    (
        F103,
        "umull r1, r2, r1, r2",
        [(0, FULL, 3), (LOW, LOW, 3), (HIGH, HIGH, 3), (LOW, -1, 4), (FULL, FULL, 5)],
    ),
    (
        F103,
        "umlal r1, r2, r1, r2",
        [(LOW, LOW, 3), (HIGH, HIGH, 5), (FULL, LOW, 5), (HIGH, FULL, 6), (-1, -1, 7)],
    ),
    (F103, "smull r1, r2, r1, r2", [(LOW, -1, 5), (-1, LOW, 4), (-HIGH, HIGH, 4), (-1, -1, 5), (0, -1, 3)]),
    (F103, "smlal r1, r2, r1, r2", [(LOW, -1, 6), (FULL, -HIGH, 7), (HIGH, -1, 6)]),
    (F407, "smlal r1, r2, r1, r2", [(-1, -1, 1)]),
]
STRAIGHT = ".rept 64; nop.w; .endr"
LOOP = "1: .rept 15; nop.w; .endr; subs r1, #1; bne 1b"
READ_FLASH = "1: ldr r3, [r2], #4; subs r1, #1; bne 1b"
LONG = "1: ldr r2, [r0]; cmp r1, #9; ite hi; udivhi r2, r2, r1; ldrls r2, [r0]; subs r1, #1; bne 1b"
SNIPPETS = [
    *(code for rules in (BOTH, M3, M4) for cases in rules.values() for code, _ in cases),
    *(code for _, code, _ in BY_OPERANDS),
    *("", STRAIGHT, LOOP, READ_FLASH, LONG),
]

# The moves keep the counter's own loads from overlapping with the snippet.
FRAME = """
    .balign 16
    .thumb_func
case_{number}:
    push {{r4-r6, lr}}
    movw r4, #0x1004
    movt r4, #0xE000
    mov r6, #0x08000000
    movs r3, #0
    .balign 16
    .rept 6; nop; .endr
    ldr r5, [r4]
    mov ip, ip
    {code}
    mov ip, ip
    ldr r0, [r4]
    subs r0, r5
    pop {{r4-r6, pc}}
"""
RAM_FRAME = """
    .balign 16
ram_case_{number}:
    push {{r4-r6, lr}}
    ldr r4, =0xE0001004
    movs r3, #0
    nop
    isb
    ldr.w r5, [r4]
    {code}
    ldr.w r0, [r4]
    subs r0, r5
    pop {{r4-r6, pc}}
    .pool
"""
RAM_CASES = [case for cases in FROM_RAM.values() for case in cases]
FRAME_CYCLES = 4


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cycles")
    cases = [FRAME.format(number=number, code=code) for number, code in enumerate(SNIPPETS)]
    cases += (RAM_FRAME.format(number=number, code=code) for number, (code, _) in enumerate(RAM_CASES))
    (folder / "cases.s").write_text(".syntax unified\n" + "".join(cases))
    return v.build(folder, folder / "cases.s", *v.CORTEX_M4)


@pytest.fixture(scope="module")
def rigs(firmware):
    with v.rig(F103, firmware) as m3, v.rig(F407, firmware) as m4:
        yield {F103: m3, F407: m4}


def prepared(rig, access_control=None):
    rig.restart()
    for address, value in {v.DWT_CTRL: 1, v.CPACR: 0x00F0_0000, **(access_control or {})}.items():
        rig.target.write32(address, value)
    return rig


def cycles(rig, code, first=1, second=1):
    rig.target.write32(SCRATCH, SCRATCH)
    return rig.call(f"case_{SNIPPETS.index(code)}", SCRATCH, first, second) - FRAME_CYCLES


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        pytest.param(name, cases, id=f"{core}: {source}")
        for core, name, own in (("M3", F103, M3), ("M4", F407, M4))
        for source, cases in (*BOTH.items(), *own.items())
    ],
)
def test_rules_at_zero_wait_states(rigs, name, cases):
    rig = prepared(rigs[name])
    assert cycles(rig, "") == 0
    assert {code: cycles(rig, code) for code, _ in cases} == dict(cases)


@pytest.mark.parametrize(("name", "code", "cases"), BY_OPERANDS)
def test_timing_that_depends_on_operands(rigs, name, code, cases):
    rig = prepared(rigs[name])
    assert [(a, b, cycles(rig, code, a, b)) for a, b, _ in cases] == cases


def test_code_in_ram_shares_the_bus_with_its_data(rigs, firmware):
    rig = prepared(rigs[F103])

    def from_ram(number):
        start = rig.symbols[f"ram_case_{number}"] - v.FLASH
        rig.target.write_memory_block8(SCRATCH + 32, firmware.content[start : start + 64])
        return rig.call(SCRATCH + 32, SCRATCH)

    assert [(code, from_ram(number)) for number, (code, _) in enumerate(RAM_CASES)] == RAM_CASES


PREFETCH, CODE_CACHE, DATA_CACHE = 1 << 8, 1 << 9, 1 << 10


@pytest.mark.parametrize(
    ("name", "control", "cycles_a_word"),
    [
        (F407, {F4.FLASH: 5}, (4 + 5) / 4),
        (F407, {F4.FLASH: 5 | PREFETCH}, 6 / 4),
        (F407, {F4.FLASH: 3 | PREFETCH}, 1),
        (F103, {F1.FLASH: 0x02}, (2 + 2) / 2),
        (F103, {F1.FLASH: 0x12}, 13 / 8),  # from the AES counts in jnk0le/cortexm-AES
        (F103, {F1.FLASH: 0x11}, 1),
    ],
)
def test_straight_code_runs_as_fast_as_flash_gives_lines(rigs, name, control, cycles_a_word):
    assert cycles(prepared(rigs[name], control), STRAIGHT) == pytest.approx(64 * cycles_a_word, abs=6)


def test_the_code_cache_hides_wait_states_after_the_first_turn(rigs):
    def one_turn(control):
        rig = prepared(rigs[F407], {F4.FLASH: control})
        cycles(rig, LOOP)
        return cycles(rig, LOOP, 11) - cycles(rig, LOOP, 10)

    assert one_turn(5 | CODE_CACHE) == one_turn(0) == 18
    assert 18 + 4 * 5 < one_turn(5) <= 18 + 5 * 5  # the queue also asks for the line after the loop


@pytest.mark.parametrize(("lines", "misses"), [(8, 0), (9, 9)])
def test_a_cache_drops_the_line_used_longest_ago(rigs, lines, misses):
    rig = prepared(rigs[F407], {F4.FLASH: 5 | CODE_CACHE | DATA_CACHE})
    cycles(rig, READ_FLASH, 4 * lines, v.FLASH)
    again = cycles(rig, READ_FLASH, 4 * lines, v.FLASH)
    assert again - cycles(rig, READ_FLASH, 4 * lines, SCRATCH) == 5 * misses


def test_flash_data_waits_once_a_line_with_the_data_cache_and_once_a_read_without(rigs):
    def wait(control):
        rig = prepared(rigs[F407], {F4.FLASH: 5 | CODE_CACHE | control})
        cycles(rig, READ_FLASH, 1, SCRATCH)
        return cycles(rig, READ_FLASH, 64, v.FLASH) - cycles(rig, READ_FLASH, 64, SCRATCH)

    assert wait(DATA_CACHE) == 16 * 5
    assert wait(0) == 64 * 5


def test_halts_and_polls_change_no_count(rigs):
    control = {F4.FLASH: 5 | PREFETCH | DATA_CACHE}
    undisturbed = cycles(prepared(rigs[F407], control), LONG, 300_000)
    rig = prepared(rigs[F407], control)
    rig.prepare(f"case_{SNIPPETS.index(LONG)}", SCRATCH, 300_000)
    while rig.register("pc") != rig.symbols["returned"]:
        for _ in range(10):
            rig.target.step()
        rig.target.resume()
        rig.target.read32(v.CYCCNT)
        rig.target.halt()
    assert rig.result() - FRAME_CYCLES == undisturbed
