"""The clocks, flash and USARTs that the L4, L4+ and G4 share."""

import pytest
from pyocd.core.exceptions import TransferError, TransferFaultError

from tests.support import virtual as v

L476, L432, L4R5, G474, G431 = (
    f"nucleo-{name}" for name in ("l476rg", "l432kc", "l4r5zi", "g474re", "g431rb")
)
RCC_CR, CFGR, PLLCFGR, AHB2ENR, APB1ENR1, APB1ENR2, CCIPR, RCC_CSR = (
    0x4002_1000 + offset for offset in (0x00, 0x08, 0x0C, 0x4C, 0x58, 0x5C, 0x88, 0x94)
)
PWR_CR1, PWR_CR2, PWR_SR2, PWR_CR5 = (0x4000_7000 + offset for offset in (0x00, 0x04, 0x14, 0x80))
ACR, KEYR, OPTKEYR, SR, CR, OPTR = (0x4002_2000 + offset for offset in (0x00, 0x08, 0x0C, 0x10, 0x14, 0x20))
HSION, PLLON, PLLRDY, PLLREN, PWREN, DBG_SWEN = 1 << 8, 1 << 24, 1 << 25, 1 << 24, 1 << 28, 1 << 18
TO_PLL, AHB_HALVED = 3, 0b1000 << 4
PG, PER, BKER, START = 1, 2, 1 << 11, 1 << 16
PROGERR, WRPERR, PGAERR, SIZERR, PGSERR = (1 << n for n in range(3, 8))
FREE, BLANK = v.FLASH + 0x8000, 0xFFFF_FFFF


def start_pll(rig, mhz, wait_states, settings=None, outputs=PLLREN):
    """From HSI, with 4 MHz into the PLL."""
    rig.store({APB1ENR1: PWREN, **(settings or {}), ACR: DBG_SWEN | wait_states})
    rig.store({PLLCFGR: outputs | mhz // 2 << 8 | 3 << 4 | 2, RCC_CR: HSION | PLLON})
    assert rig.becomes_set(RCC_CR, PLLRDY)


def survives(rig, address, value):
    rig.start("store", address, value)
    rig.wait()
    return rig.register("pc") == rig.symbols["returned"]


@pytest.mark.parametrize(
    ("name", "mhz", "wait_states", "settings", "words"),
    [
        (L476, 80, 4, {}, ""),
        (L476, 80, 3, {}, "80 MHz needs 4 wait states"),
        (L476, 80, 4, {PWR_CR1: 2 << 9}, "allow 26"),
        (L4R5, 120, 5, {PWR_CR5: 0}, ""),
        (L4R5, 120, 5, {}, "allow 80"),
        (G474, 170, 4, {PWR_CR5: 0}, ""),
        (G474, 170, 4, {}, "allow 150"),
        (G431, 150, 3, {}, "150 MHz needs 4 wait states"),
    ],
)
def test_full_speed_needs_voltage_and_wait_states(plain_board, name, mhz, wait_states, settings, words):
    rig = plain_board(name)
    start_pll(rig, mhz, wait_states, settings)
    halved = survives(rig, CFGR, AHB_HALVED | TO_PLL)
    if halved:
        rig.call("await_bits", v.FLASH, 1, 30)  # for a microsecond
    assert (halved and survives(rig, CFGR, TO_PLL)) == (not words)
    assert words in rig.violations if words else (rig.core_mhz, rig.violations) == (mhz, "")


@pytest.mark.parametrize(
    ("steps", "words"),
    [([TO_PLL], "without first dividing AHB"), ([AHB_HALVED | TO_PLL, TO_PLL], "less than 1 us")],
)
def test_above_80_mhz_the_switch_takes_two_steps(plain_board, steps, words):
    rig = plain_board(G474)
    start_pll(rig, 170, 4, {PWR_CR5: 0})
    rig.store_at_once(*((CFGR, step) for step in steps))
    rig.result()
    assert words in rig.violations


def test_the_pll_needs_its_output_enabled_and_a_running_source(plain_board):
    rig = plain_board(L476)
    rig.store({PLLCFGR: 20 << 8 | 1 << 4 | 2, RCC_CR: PLLON})
    assert not rig.becomes_set(RCC_CR, PLLRDY)
    rig.restart()
    start_pll(rig, 80, 4, outputs=0)
    rig.store({CFGR: TO_PLL})
    assert (rig.call("load", CFGR) >> 2 & 3, rig.core_mhz) == (0, 4)
    assert "PLLREN was clear" in rig.violations


def test_msi_takes_its_range_from_cr_only_after_msirgsel(plain_board):
    rig = plain_board(L432)
    rig.store({RCC_CR: 8 << 4 | 1})
    assert rig.core_mhz == 4
    rig.store({RCC_CR: 8 << 4 | 0b1001})
    assert rig.core_mhz == 16


def test_the_voltage_rises_only_when_vosf_clears(plain_board):
    rig = plain_board(L476)
    start_pll(rig, 80, 4, {PWR_CR1: 2 << 9})
    rig.store({PWR_CR1: 1 << 9})
    assert rig.call("load", PWR_SR2) == 1 << 10
    assert not survives(rig, CFGR, TO_PLL)


@pytest.mark.parametrize("name", [G474, "nucleo-g071rb"])
def test_writing_acr_whole_shuts_the_debugger_out_until_a_reset(plain_board, name):
    rig = plain_board(name)
    rig.prepare("store", ACR, 0)
    rig.target.write32(v.DHCSR, 0xA05F_0001)
    v.wait_until(lambda: "DBG_SWEN" in rig.violations)
    with pytest.raises(TransferError, match="No ACK"):
        rig.probe.read_dp(0)
    rig.probe.reset()
    assert rig.target.read32(ACR) & DBG_SWEN


def test_the_caches_make_a_loop_fast_in_spite_of_wait_states(plain_board):
    rig = plain_board(L476)
    cycles = []
    for control in (0, 4, 0x604):
        rig.store({ACR: control, v.DWT_CTRL: 1, v.CYCCNT: 0})
        rig.call("await_bits", v.FLASH, 1, 100)
        cycles.append(rig.target.read32(v.CYCCNT))
    assert cycles[0] < cycles[2] < 1.1 * cycles[0] < 0.7 * cycles[1]


@pytest.mark.parametrize(("name", "alias"), [(L432, 0x2000_C000), (G431, 0x2000_5800), (L4R5, 0x2003_0000)])
def test_the_second_ram_has_two_addresses(plain_board, name, alias):
    rig = plain_board(name)
    for value in (1, 2):
        rig.target.write32(alias + 8, 0x4770_2000 | value)  # movs r0, #value; bx lr
        assert rig.call(0x1000_0008) == rig.call(alias + 8) == value


def unlocked(rig, control=PG):
    for key in (0x4567_0123, 0xCDEF_89AB):
        rig.store({KEYR: key})
    rig.store({CR: control})
    return rig


def errors(rig):
    flags = rig.call("load", SR) & 0xF8
    rig.store({SR: flags})
    return flags


def test_a_flash_word_is_programmed_whole_and_once(plain_board):
    rig = unlocked(plain_board(L476))
    rig.store({FREE: 1})
    assert rig.call("load", FREE) == BLANK
    rig.store({FREE + 4: 3})
    assert (errors(rig), rig.target.read_memory_block32(FREE, 2)) == (0, [1, 3])
    rig.store({FREE: 1, FREE + 4: 1})
    assert (errors(rig), rig.call("load", FREE + 4)) == (PROGERR, 3)
    rig.store({FREE: 0, FREE + 4: 0})
    assert (errors(rig), rig.call("load", FREE + 4)) == (0, 0)
    for value, flags in ((BLANK, 0), (5, PROGERR)):  # all ones only looks erased
        rig.store({FREE + 8: value, FREE + 12: value})
        assert errors(rig) == flags


def test_flash_reports_each_mistake_and_refuses_work_until_it_is_cleared(plain_board):
    rig = plain_board(G431)
    rig.store({FREE: 0})
    assert errors(rig) == PGSERR
    unlocked(rig).call("store_half", FREE, 0)
    assert errors(rig) == SIZERR
    rig.store({FREE + 4: 0})
    rig.store({FREE: 0, FREE + 4: 0})
    assert errors(rig) == PGAERR | PGSERR
    for control in (PG | PER | START, PER | BKER | START, PER | 64 << 3 | START):
        rig.store({CR: control})
        assert errors(rig) == PGSERR
    assert rig.target.read_memory_block32(FREE, 2) == [BLANK, BLANK]


@pytest.mark.parametrize(
    ("name", "page", "start_kib", "kib"),
    [
        (L476, BKER | 9 << 3, 512 + 18, 2),
        (f"{L476}?option=swap-banks", 9 << 3, 512 + 18, 2),
        (L4R5, BKER | 9 << 3, 1024 + 36, 4),
        (f"{L4R5}?option=single-bank", 9 << 3, 72, 8),
        (G474, BKER | 9 << 3, 256 + 18, 2),
        (f"{G474}?option=single-bank", 9 << 3, 36, 4),
    ],
)
def test_the_option_bytes_decide_which_page_an_erase_takes(plain_board, name, page, start_kib, kib):
    rig = unlocked(plain_board(name))
    start, end = v.FLASH + 1024 * start_kib, v.FLASH + 1024 * (start_kib + kib)
    edges = (start - 8, start, end - 8, end)
    for address in edges:
        rig.target.write_memory_block32(address, [0, 0])
    rig.store({CR: PER | page | START})
    assert [rig.target.read32(address) for address in edges] == [0, BLANK, BLANK, 0]


@pytest.mark.parametrize("name", [L476, G431])
def test_write_protection_covers_its_range_of_pages(plain_board, name):
    rig = unlocked(plain_board(f"{name}?option=write-protected"), 0)
    refused = []
    for page in (1, 2, 3, 4):
        rig.store({CR: PER | page << 3 | START})
        refused.append(errors(rig))
    assert refused == [0, WRPERR, WRPERR, 0]


def test_new_option_bytes_wait_for_obl_launch(plain_board):
    rig = plain_board(L476)
    for key in (0x0819_2A3B, 0x4C5D_6E7F):
        unlocked(rig, 0).store({OPTKEYR: key})
    rig.store({OPTR: rig.call("load", OPTR) & ~0xFF, CR: 1 << 17})
    rig.restart()
    assert rig.target.read32(v.FLASH) == v.STACK_TOP
    for key in (0x0819_2A3B, 0x4C5D_6E7F):
        unlocked(rig, 0).store({OPTKEYR: key})
    rig.target.write32(CR, 1 << 27)
    assert rig.target.read32(RCC_CSR) & 1 << 25
    with pytest.raises(TransferFaultError):
        rig.target.read32(v.FLASH)


def test_pempty_tells_that_flash_was_blank_at_power_on_and_toggles(plain_board):
    rig = plain_board(L432)
    assert rig.call("load", SR) == 1 << 17
    rig.store({SR: 1 << 17})
    assert rig.call("load", SR) == 0


USART2, LPUART1, GPIOA, GPIOG = 0x4000_4400, 0x4000_8000, 0x4800_0000, 0x4800_1800
CR3, BRR, ISR, ICR, RDR, TDR = 0x08, 0x0C, 0x1C, 0x20, 0x24, 0x28
ENABLED, FIFOEN = 0b1101, 1 << 29
ORE, RXNE, TC = 1 << 3, 1 << 5, 1 << 6
ON_PA2_AND_PA3 = {AHB2ENR: 1, APB1ENR1: 1 << 17, APB1ENR2: 1, GPIOA: 0xABFF_FFAF}
G4_USART2 = {**ON_PA2_AND_PA3, GPIOA + 0x20: 0x7700, USART2 + BRR: 139, USART2: ENABLED}
G4_LPUART1 = {**ON_PA2_AND_PA3, GPIOA + 0x20: 0xCC00, LPUART1 + BRR: 35_556, LPUART1: ENABLED}
L432_USART2 = {
    **ON_PA2_AND_PA3, GPIOA: 0xABFF_FFEF, GPIOA + 0x20: 0x700, GPIOA + 0x24: 3 << 28, USART2 + BRR: 35,
    USART2: ENABLED,
}  # fmt: skip
L4R5_LPUART1 = {
    RCC_CR: HSION, CCIPR: 2 << 10, AHB2ENR: 1 << 6, APB1ENR1: PWREN, APB1ENR2: 1, PWR_CR2: 1 << 9,
    GPIOG: 0xFFFE_BFFF, GPIOG + 0x20: 8 << 28, GPIOG + 0x24: 8, LPUART1 + BRR: 35_556, LPUART1: ENABLED,
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "usart", "settings"),
    [
        (G474, USART2, G4_USART2),
        (G474, LPUART1, G4_LPUART1),
        (L432, USART2, L432_USART2),
        (L4R5, LPUART1, L4R5_LPUART1),
    ],
)
def test_bytes_pass_both_ways(plain_board, name, usart, settings):
    rig = plain_board(name)
    rig.store(settings)
    with rig.serial() as port:
        rig.store({usart + TDR: ord("x")})
        assert port.read(1) == b"x"
        port.write(b"y")
        v.wait_until(lambda: rig.target.read32(usart + ISR) & RXNE)
    assert (rig.call("load", usart + RDR), rig.violations) == (ord("y"), "")


@pytest.mark.parametrize(
    ("name", "usart", "settings", "words"),
    [
        (L4R5, LPUART1, L4R5_LPUART1 | {PWR_CR2: 0}, "PG7 has no supply until PWR_CR2.IOSV"),
        (L4R5, LPUART1, L4R5_LPUART1 | {RCC_CR: 1}, "sent nothing"),
        (L4R5, LPUART1, L4R5_LPUART1 | {LPUART1 + BRR: 139}, "sent nothing"),
        (L4R5, LPUART1, L4R5_LPUART1 | {CCIPR: 0}, "runs at 28800 baud"),
        (L432, USART2, L432_USART2 | {GPIOA + 0x24: 7 << 28}, "PA15 is not in alternate function 3"),
        (G474, USART2, G4_USART2 | {GPIOA + 0x20: 0xCC00}, "PA2 is not in alternate function 7"),
    ],
)
def test_each_wrong_setting_loses_bytes(plain_board, name, usart, settings, words):
    rig = plain_board(name)
    rig.store({**settings, usart + TDR: ord("x")})
    with rig.serial() as port:
        port.write(b"y")
        v.wait_until(lambda: words in rig.violations)


def test_the_speed_is_fixed_while_the_usart_is_enabled(plain_board):
    rig = plain_board(G474)
    rig.store(G4_USART2)
    rig.store({USART2 + BRR: 35})
    assert rig.call("load", USART2 + BRR) == 139
    assert "while UE was set" in rig.violations


@pytest.mark.parametrize(("control", "kept"), [(ENABLED, b"a"), (ENABLED | FIFOEN, b"abcdefgh")])
def test_an_overrun_is_cleared_only_in_icr(plain_board, control, kept):
    rig = plain_board(G474)
    rig.store(G4_USART2 | {USART2: control})
    with rig.serial() as port:
        port.write(b"abcdefghi")
        v.wait_until(lambda: rig.target.read32(USART2 + ISR) & ORE)
    assert bytes(rig.call("load", USART2 + RDR) for _ in kept) == kept
    assert rig.call("load", USART2 + ISR) & (ORE | RXNE) == ORE
    rig.store({USART2 + ICR: ORE})
    assert rig.call("load", USART2 + ISR) & (ORE | RXNE) == 0
