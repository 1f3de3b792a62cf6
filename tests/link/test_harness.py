"""The handshake, the layout in RAM, and what the probe does while a batch runs."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from hil.elf.file import Elf
from hil.errors import RigError
from hil.probe.connection import DHCSR, connect
from hil.probe.flash import flash_image
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from tests.support.running import F103, F407, session_for, virtual_slot


@pytest.fixture(scope="module")
def suite():
    return builtin_suite()


def test_a_stale_image_is_caught(suite):
    slot = virtual_slot(F103)
    stale, wanted = (build_runtime(suite, slot.board, RunSpec(rounding=each)) for each in ("double", "match"))
    with connect(slot) as device:
        flash_image(device, stale.image.elf)
        with pytest.raises(RigError, match="stale image"):
            wanted.session(device).conditions()


@pytest.mark.slow
def test_another_board_on_the_serial_port_is_caught(suite):
    with session_for(suite, virtual_slot(F103, "serial=2")) as other:
        other.conditions()
        other.device.resume()
        slot = replace(virtual_slot(F103), port=other.device.serial_port().url)
        with session_for(suite, slot) as session, pytest.raises(RigError, match="not the one behind probe"):
            session.conditions("uart")


def test_one_window_can_be_sent_by_hand_as_the_manual_says(suite):
    model = suite.models[0]
    with session_for(suite, virtual_slot(F407)) as session:
        session.conditions()
        device, elf = session.device, Elf(session.runtime.image.elf)
        request, g_in, g_class = (elf.symbol(name).address for name in ("g_request", "g_in", "g_class"))
        device.write(g_in, model.float_windows[300].tobytes())
        device.write(request, struct.pack("<IIIBBHII", 1, 0, 0, 2, 0, 0, 1, 0))
        device.resume()
        while not device.status().halted:
            pass
        found, cycles, _, *outputs = struct.unpack("<iII3b", device.read(g_class, 15))
    assert (found, outputs) == (model.outputs[300].argmax(), model.outputs[300].tolist())
    assert cycles > 100


def test_only_the_debug_status_is_read_while_a_batch_runs(suite, monkeypatch):
    with session_for(suite, virtual_slot(F407)) as session:
        session.conditions()
        calls, device = [], session.device
        for name in ("read", "write", "read32", "write32"):
            real = getattr(device, name)
            monkeypatch.setattr(
                device, name, lambda *args, n=name, f=real: calls.append((n, args[0])) or f(*args)
            )
        monkeypatch.setattr("hil.link.watch._OVERDUE_S", 60)  # however busy this machine is
        session.outputs("b", suite.models[1].int8_windows[:30])
        log = list(calls)  # before disconnecting adds to it
    assert [name for name, _ in (log[0], log[-1])] == ["write", "read"]
    assert log[1] == ("write32", DHCSR)
    assert set(log[2:-1]) == {("read32", DHCSR)}


def test_one_changed_weight_in_the_image_shows(suite, tmp_path):
    model, slot = suite.models[1], virtual_slot(F407)
    runtime = build_runtime(suite, slot.board, RunSpec())
    weights = model.graph.operators[1].inputs[1].values.tobytes()
    content = bytearray(runtime.image.elf.read_bytes())
    content[content.index(weights) + 5] ^= 0x40
    (tmp_path / "changed.elf").write_bytes(content)
    with connect(slot) as device:
        flash_image(device, tmp_path / "changed.elf")
        outputs = runtime.session(device).outputs("b", model.int8_windows)
    assert (outputs[:, 0] != model.outputs[:, 0]).any()
    assert np.array_equal(outputs[:, 1:], model.outputs[:, 1:])
