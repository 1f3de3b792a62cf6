"""Choosing boards, through pyOCD's real ST-Link driver."""

import pickle
import subprocess
import sys

import libusb_package
import pytest
import usb.core

from hil.errors import InputError, RigError
from hil.paths import shipped
from hil.probe import drivers
from hil.probe.connection import DHCSR, ProbeBusy, connect
from hil.probe.slots import attached_probes, choose_slots
from hil.target.board import find_board, known_boards, user_boards_dir
from tests.probe.test_locks import holder_of
from tests.support.stlink_bus import dongle, nucleo, plug_in

DBGMCU_IDCODE = 0xE004_2000
DEFAULTS = [("stm32f407g-disc1", "virtual:stm32f407g-disc1"), ("nucleo-f103rb", "virtual:nucleo-f103rb")]
SECOND = "0670FF485550755187120002"


@pytest.fixture(autouse=True)
def bus(monkeypatch):
    return plug_in(monkeypatch).probes


def chosen(**words):
    return [(slot.board.name, slot.probe_id) for slot in choose_slots(**words).slots]


def f401(**fields):
    return nucleo(SECOND, "nucleo-f401re", "0720", **fields)


def test_an_empty_bus_falls_back_to_virtual_boards():
    selection = choose_slots()
    assert (chosen(), selection.fell_back) == (DEFAULTS, True)
    assert pickle.loads(pickle.dumps(selection)) == selection


def test_a_machine_without_usb_falls_back(monkeypatch):
    def no_backend(**_):
        raise usb.core.NoBackendError

    monkeypatch.setattr(libusb_package, "find", no_backend)
    assert choose_slots().fell_back


def test_choosing_virtual_boards_does_not_load_pyocd():
    script = (
        "import sys, hil.probe.slots as s; s.choose_slots(virtual=True); sys.exit('pyocd' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.parametrize("words", [{"hardware": True}, {"boards": ["nucleo-f103rb"]}, {"every": True}])
def test_asking_for_hardware_never_gives_a_virtual_board(words):
    with pytest.raises(RigError, match="No debug probe is attached"):
        choose_slots(**words)


def test_once_a_real_probe_was_used_its_absence_is_an_error(bus):
    with connect(choose_slots().slots[1]):
        pass
    assert choose_slots().fell_back
    bus.append(nucleo())
    with connect(choose_slots().slots[0]):
        pass
    bus.clear()
    with pytest.raises(RigError, match="has used a real one"):
        choose_slots()
    assert chosen(virtual=True) == DEFAULTS


def test_virtual_boards_are_chosen_whatever_is_attached(bus):
    bus.append(nucleo(access="forbidden"))
    assert not choose_slots(virtual=True).fell_back
    assert chosen(virtual=True, boards=["nucleo-f446re"] * 2) == [("nucleo-f446re", "virtual:nucleo-f446re")]
    assert [name for name, _ in chosen(virtual=True, every=True)] == list(known_boards())
    assert chosen(probe="virtual:nucleo-f411re?serial=2") == [
        ("nucleo-f411re", "virtual:nucleo-f411re?serial=2")
    ]


@pytest.mark.parametrize(
    "board",
    [board for board in known_boards().values() if board.stlink_board_ids],
    ids=lambda board: board.name,
)
def test_a_board_id_names_the_board_without_touching_the_chip(bus, board):
    bus.append(probe := nucleo(board=board.name, board_id=board.stlink_board_ids[0]))
    assert chosen() == [(board.name, probe.serial)]
    assert (probe.writes, probe.access) == ([], "free")


@pytest.mark.parametrize(
    ("board", "chip"),
    [
        ("bluepill-f103c8", "stm32f103x8"),
        ("stm32f407g-disc1", "stm32f407xg"),
        ("nucleo-f429zi", "stm32f429xi"),
    ],
)
def test_behind_a_plain_probe_only_the_chip_is_known(bus, board, chip):
    bus.append(probe := dongle(board=board))
    (slot,) = choose_slots().slots
    assert slot.board == find_board(chip)
    assert (slot.board.clock.hse_hz, slot.board.uart) == (None, None)
    written = [address for address, _ in probe.writes]
    assert written.count(DHCSR) == 1, "debug is enabled, but the core is neither halted nor resumed"
    with connect(slot) as device:
        assert "internal oscillator and debug memory alone" in device.notes[0]
        assert f"--board {board}" in device.notes[0]
    assert chosen(boards=[board]) == [(board, probe.serial)]


def test_a_named_port_gets_the_pins_of_the_only_board_with_that_chip_but_not_its_crystal(bus):
    bus.append(dongle(board="stm32f407g-disc1"))
    (slot,) = choose_slots(port="COM3").slots
    assert (slot.board.uart.tx, slot.board.clock.hse_hz) == ("PA2", None)


def test_firmware_too_old_for_a_board_id_falls_back_on_the_chip_and_keeps_the_probes_port(bus):
    bus.append(f401(firmware=30))
    (slot,) = choose_slots().slots
    assert (slot.board.name, slot.board.uart.tx) == ("stm32f401xe", "PA2")
    assert attached_probes()[0].needed_firmware == "V2J36"


def test_a_probe_that_is_refused_for_a_moment_is_tried_again(bus, monkeypatch):
    monkeypatch.setattr(drivers, "OPEN_RETRY_S", 60)
    for access in ("claimed", "forbidden"):
        bus[:] = [probe := nucleo(access=access)]
        monkeypatch.setattr(drivers.time, "sleep", lambda _, probe=probe: setattr(probe, "access", "free"))
        assert chosen() == [("nucleo-f103rb", probe.serial)]


def test_a_chip_that_only_answers_in_reset_is_reset_for_a_run_but_not_for_a_listing(bus):
    bus.append(probe := dongle(needs_reset=True))
    (listed,) = attached_probes()
    assert "while its firmware runs" in listed.problem.cause
    assert chosen() == [("stm32f103x8", probe.serial)]
    assert chosen(boards=["bluepill-f103c8"]) == [("bluepill-f103c8", probe.serial)]


def test_a_chip_that_two_boards_carry_can_be_named_as_either(bus):
    bus.append(probe := dongle(board="nucleo-f103rb"))
    assert "--board bluepill-f103c8 or --board nucleo-f103rb" in choose_slots().slots[0].advice
    for board in ("bluepill-f103c8", "nucleo-f103rb", "stm32f103rb"):
        assert chosen(boards=[board]) == [(board, probe.serial)]


def test_a_part_number_finds_the_known_board_that_carries_it(bus):
    bus += [nucleo(), f401()]
    assert chosen(boards=["stm32f401re"]) == [("stm32f401re", SECOND)]


def test_an_st_board_without_a_file_gets_its_name_and_part_from_pyocds_table(bus):
    bus.append(nucleo(board="nucleo-f429zi", board_id="0795"))
    (slot,) = choose_slots().slots
    assert slot.board == find_board("disco-f429zi")
    assert (slot.board.chip.name, slot.board.clock.hse_hz, slot.board.uart) == ("STM32F429ZI", None, None)
    user_boards_dir().mkdir(parents=True)
    text = (shipped("boards") / "nucleo-f429zi.toml").read_text()
    (user_boards_dir() / "disco.toml").write_text(
        text.replace("nucleo-f429zi", "disco").replace("0796", "0795")
    )
    assert chosen()[0][0] == "disco"


@pytest.mark.parametrize(
    ("probe", "complaint"),
    [
        (lambda: nucleo(access="forbidden"), r'(?s)no permission.*idProduct}=="374b".*udevadm'),
        (lambda: nucleo(access="claimed"), "in use by another program"),
        (lambda: dongle(firmware=17), r"(?s)too old: it is V2J17.*STSW-LINK007"),
        (lambda: dongle(board=None), "No chip answers"),
        (lambda: dongle(board="bluepill-f103c8?fault=read-protected"), "read-protected"),
        (lambda: dongle(words={DBGMCU_IDCODE: 0x1000_6999}), "device ID 0x999, which is not an STM32"),
    ],
    ids=["forbidden", "claimed", "old", "loose", "protected", "other-chip"],
)
def test_an_unusable_probe_is_an_error_and_never_a_reason_to_go_virtual(bus, probe, complaint):
    bus.append(probe())
    access = bus[0].access
    for words in ({}, {"probe": bus[0].serial}, {"every": True}):
        with pytest.raises(RigError, match=complaint):
            choose_slots(**words)
    assert bus[0].access == access


def test_several_probes_are_listed_and_one_must_be_chosen(bus):
    bus += [first := nucleo(), f401()]
    with pytest.raises(
        InputError, match=rf"(?s){first.serial}.*nucleo-f103rb.*{SECOND}.*nucleo-f401re.*--all"
    ):
        choose_slots()
    both = [("nucleo-f103rb", first.serial), ("nucleo-f401re", SECOND)]
    assert chosen(every=True) == chosen(boards=["nucleo-f103rb", "nucleo-f401re"]) == both
    assert chosen(probe=SECOND) == chosen(boards=["nucleo-f401re"]) == both[1:]
    with pytest.raises(RigError, match="No nucleo-f446re is attached"):
        choose_slots(boards=["nucleo-f446re"])
    with pytest.raises(RigError, match="Give the whole ID"):
        choose_slots(probe=SECOND[:-1])
    with pytest.raises(InputError, match="--port belongs to one board"):
        choose_slots(every=True, port="COM3")
    assert choose_slots(probe=SECOND, port="COM3").slots[0].port == "COM3"


def test_two_boards_of_a_kind_need_probe_or_all(bus):
    bus += [nucleo(), nucleo(SECOND), dongle()]
    with pytest.raises(InputError, match="2 attached probes could be a nucleo-f103rb"):
        choose_slots(boards=["nucleo-f103rb"])
    assert [probe for _, probe in chosen(boards=["nucleo-f103rb"], every=True)] == [bus[0].serial, SECOND]


def test_a_broken_neighbour_stops_only_runs_that_may_mean_it(bus):
    bus += [f401(), dongle(access="forbidden")]
    assert chosen(boards=["nucleo-f401re"]) == [("nucleo-f401re", SECOND)]
    for words in ({"boards": ["bluepill-f103c8"]}, {"every": True}):
        with pytest.raises(RigError, match='idProduct}=="3748"'):
            choose_slots(**words)


def test_a_nucleos_probe_may_be_wired_to_another_board(bus):
    bus.append(probe := nucleo(board="bluepill-f103c8", board_id="0720"))
    with connect(choose_slots(probe=probe.serial, boards=["bluepill-f103c8"]).slots[0]) as device:
        assert device.identity.flash_kib == 64


def test_clones_that_share_an_id_are_not_guessed_between(bus):
    bus += [dongle(), dongle()]
    for words in ({}, {"probe": bus[0].serial}):
        with pytest.raises(RigError, match="share the ID"):
            choose_slots(**words)


def test_a_busy_virtual_board_is_replaced_by_a_spare_unless_its_id_was_given():
    (slot,) = choose_slots(virtual=True, boards=["nucleo-f103rb"]).slots
    with connect(slot) as device:
        first_uid = device.identity.uid
    with holder_of(slot.probe_id):
        with connect(slot) as device:
            assert device.slot == slot
            assert device.identity.uid != first_uid
        with pytest.raises(ProbeBusy), connect(choose_slots(probe=slot.probe_id).slots[0]):
            pass


def test_a_probe_in_use_is_left_alone(bus):
    bus.append(probe := nucleo())
    with holder_of(probe.serial) as holder:
        (slot,) = choose_slots().slots
        with pytest.raises(ProbeBusy, match=f"process {holder.pid}"), connect(slot):
            pass
    assert (slot.board.name, probe.transfers) == ("nucleo-f103rb", 0)


@pytest.mark.parametrize(
    "words",
    [
        {"virtual": True, "hardware": True},
        {"virtual": True, "probe": SECOND},
        {"hardware": True, "probe": "virtual:nucleo-f103rb"},
        {"every": True, "probe": SECOND},
        {"probe": SECOND, "boards": ["nucleo-f103rb", "nucleo-f401re"]},
        {"probe": ""},
        {"probe": "virtual:nucleo-f103rb", "boards": ["nucleo-f401re"]},
        {"probe": "virtual:nucleo-f999"},
        {"probe": "virtual:nucleo-f103rb?fault=gremlins"},
        {"probe": "remote:lab"},
        {"probe": "remote:lab:99999"},
        {"boards": ["nucleo-f999"]},
        {"virtual": True, "boards": [str(shipped("boards") / "nucleo-f103rb.toml")]},
        {"port": "COM3"},
    ],
)
def test_wrong_words_are_input_errors(words):
    with pytest.raises(InputError):
        choose_slots(**words)
