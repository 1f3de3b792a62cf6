import pytest

from tests.support import virtual as v
from tests.support.virtual import F1, F4, F103, F407, USART2_BRR, USART2_CR1, USART2_DR, USART2_SR

ORE, RXNE = 1 << 3, 1 << 5
BYTE_CYCLES = 1390  # on the F407, at 16 MHz


@pytest.fixture
def wired(board):
    """A board with USART2 set up, apart from `changes`, and its serial port."""
    ports = []

    def wire(name, changes=None, baud=115_200):
        rig = board(name)
        rig.store(v.usart_settings(name) | (changes or {}))
        rig.start_counter()
        ports.append(rig.serial(baud))
        return rig, ports[-1]

    yield wire
    for port in ports:
        port.close()


@pytest.mark.parametrize("name", [F103, F407, f"{F407}?tcp=0"])
def test_a_burst_is_echoed_and_a_debug_write_ends_the_idle_loop(wired, name):
    rig, port = wired(name)
    rig.start("echo")
    burst = bytes(range(256)) * 24
    port.write(burst)
    assert port.read(len(burst)) == burst
    rig.target.write32(rig.symbols["events"], 1)
    rig.result()
    assert not rig.violations
    assert rig.probe.instructions < 200 * len(burst)  # polling would take 500 a byte


def test_a_byte_takes_ten_bits_of_the_cores_time(wired):
    rig, port = wired(F407)
    assert rig.call("send_and_drain", ord("a"), 5) == pytest.approx(5 * BYTE_CYCLES, abs=40)
    assert port.read(5) == b"abcde"


def test_an_overrun_keeps_the_old_byte_and_clears_by_sr_then_dr(wired):
    rig, port = wired(F407)
    rig.start("receive_slowly", 3 * BYTE_CYCLES)
    port.write(b"abcd")
    assert rig.result() & (ORE | RXNE) == ORE | RXNE
    assert rig.call("load", USART2_DR) == ord("b")
    assert rig.call("load", USART2_SR) & (ORE | RXNE) == 0
    assert "overran" in rig.violations


def test_firmware_that_is_just_fast_enough_does_not_overrun(wired):
    rig, port = wired(F407)
    rig.start("receive_slowly", 2 * BYTE_CYCLES - 100)
    port.write(b"abc")
    assert rig.result() & (ORE | RXNE) == RXNE


def test_ore_without_rxne_stops_reception_and_interrupts(wired):
    rig, port = wired(F407)
    port.write(b"ab")  # while the core is halted
    v.wait_until(lambda: "overran" in rig.violations)
    assert rig.call("load", USART2_DR) == ord("a")
    with rig.probe.board.scheduler.hold():
        rig.probe.board.chip.usarts[1].feed(b"c", 115_200)
    assert rig.call("load", USART2_SR) & (ORE | RXNE) == ORE
    rig.store({rig.symbols["events"]: 0, 0xE000_E104: 1 << 6, USART2_CR1: 0x202C})
    assert rig.call("await_events", 0) == ord("a")


def test_reception_by_interrupt(wired):
    rig, port = wired(F103, {USART2_CR1: 0x202C, 0xE000_E104: 1 << 6})
    rig.store({rig.symbols["events"]: 0})
    rig.start("await_events", 0xFFFF)
    port.write(b"abc")
    assert rig.result() == int.from_bytes(b"abc")


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        (F407, {F4.GPIOA_AFRL: 0x7800}, "PA2 is not in alternate function 7"),
        (F407, {F4.GPIOA_MODER: 0xA800_0090}, "PA2 is not in alternate function 7"),
        (F407, {F4.AHB1ENR: 0}, "GPIOA did not answer"),
        (F407, {USART2_CR1: 0x2004}, "UE, TE or its baud rate was not set"),
        (F103, {F1.GPIOA_CRL: 0x4444_4344}, "PA2 is not an alternate push-pull output"),
        (F103, {F1.AFIO_MAPR: 1 << 3}, "PA2 is not mapped to its TX"),
    ],
)
def test_nothing_leaves_a_pin_that_is_set_wrong(wired, name, changes, words):
    rig, port = wired(name, changes)
    rig.call("send_and_drain", ord("x"), 1)
    assert words in rig.violations
    rig.restart()
    rig.store(v.usart_settings(name))
    rig.call("send_and_drain", ord("y"), 1)
    assert port.read(1) == b"y"


@pytest.mark.parametrize(
    ("name", "changes"), [(F407, {F4.GPIOA_MODER: 0xA800_0020}), (F103, {F1.GPIOA_CRL: 0x4444_0B44})]
)
def test_nothing_enters_a_pin_that_is_set_wrong(wired, name, changes):
    rig, port = wired(name, changes)
    rig.start("echo")
    port.write(b"x")
    v.wait_until(lambda: "PA3 is not" in rig.violations)
    assert not rig.target.read32(USART2_SR) & RXNE


@pytest.mark.parametrize(
    ("changes", "baud", "words"),
    [
        ({USART2_BRR: 142}, 115_200, ""),
        ({USART2_BRR: 145}, 115_200, "runs at 110345 baud, and the host at 115200"),
        ({USART2_BRR: 35}, 460_800, ""),
        ({USART2_BRR: 64}, 250_000, ""),
        ({}, 460_800, "and the host at 460800"),
        ({USART2_BRR: 0x113, USART2_CR1: 0xA00C}, 115_200, ""),  # eight samples a bit
        ({USART2_CR1: 0x300C}, 115_200, "not set to 8 bits"),
    ],
)
def test_speed_and_format_must_match_the_hosts(wired, changes, baud, words):
    rig, port = wired(F407, changes, baud)
    rig.call("send_and_drain", ord("x"), 1)
    assert (port.read(1) == b"x") == (not words)
    rig.start("receive")
    port.write(b"y")
    assert (rig.result() == ord("y")) == (not words)
    assert words in rig.violations if words else not rig.violations


@pytest.mark.parametrize(("control", "received"), [(0x260C, 0x79), (0x240C, 0xF9), (0x340C, 0x179)])
def test_parity_works_with_a_warning(wired, control, received):
    """Seven bits with odd and even parity, and eight bits. The parity bit shows in DR."""
    rig, port = wired(F407, {USART2_CR1: control})
    rig.call("send_and_drain", ord("x"), 1)
    assert port.read(1) == b"x"
    rig.start("receive")
    port.write(b"y")
    assert rig.result() == received
    assert "uses parity" in rig.violations


def test_the_f103_receives_on_an_alternate_output_with_a_warning(wired):
    rig, port = wired(F103, {F1.GPIOA_CRL: 0x4444_BB44})
    rig.start("receive")
    port.write(b"y")
    assert rig.result() == ord("y")
    assert "not an input" in rig.violations


def test_writing_without_txe_loses_a_byte(wired):
    rig, port = wired(F407)
    rig.call("send_blindly")
    assert port.read(2) == b"ac"
    assert "TXE was clear" in rig.violations


def test_changing_speed_before_tc_garbles_the_last_byte(wired):
    rig, port = wired(F407)
    rig.call("send_then_store", USART2_BRR, 138)
    assert port.read(1) != b"a"
    assert "before TC" in rig.violations
