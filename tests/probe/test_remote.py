import socket
import threading

import pytest
from pyocd.probe.tcp_probe_server import DebugProbeServer

from hil.errors import RigError
from hil.probe import drivers, pyocd_adapter
from hil.probe.connection import connect
from hil.probe.flash import flash_image
from hil.probe.probe_ids import CYCLE_MODEL_VERSION
from hil.probe.slots import Slot, choose_slots, missing_probe_problem
from hil.target.board import FLASH_BASE, find_board
from tests.probe.images import elf_of, firmware
from tests.support.bad_line import free_port
from tests.support.running import hil_json


@pytest.fixture
def served():
    """The ID of a virtual F401 behind the server of `pyocd server`."""
    probe = drivers.find_probe("virtual:nucleo-f401re")
    probe.session = session = drivers.new_session(None)
    # With port 0, start() may return before the server has noted which port it got.
    server = DebugProbeServer(session, probe, port=free_port(), serve_local_only=True)
    server.start()
    yield f"remote:localhost:{server.port}"
    server.stop()
    drivers.close_probe(probe)


def test_a_remote_board_is_recognized_and_flashed(served, tmp_path):
    assert choose_slots(probe=served).slots[0].board.name == "stm32f401xe"
    (slot,) = choose_slots(probe=served, boards=["nucleo-f401re"]).slots
    with connect(slot) as device:
        flash_image(device, elf_of(tmp_path / "app.elf", firmware(600)))
        assert device.read(FLASH_BASE, 600) == firmware(600)
        assert "socket://" in device.serial_port().reason
    assert missing_probe_problem() is None


@pytest.mark.slow
def test_a_virtual_board_behind_a_server_is_never_taken_for_silicon(served):
    where = "--probe", served, "--board", "nucleo-f401re", "--model", "a", "--windows", 4
    done, found = hil_json("run", *where)
    assert {(run["virtual"], run["cycles"]["source"]) for run in found["runs"]} == {(True, "modelled")}
    assert {run["cycles"]["model_version"] for run in found["runs"]} == {CYCLE_MODEL_VERSION}
    assert "nothing ran on silicon" in done.stdout.splitlines()[-1]
    refusal = pytest.raises(RigError, match="--hardware rules out the virtual board")
    with refusal, connect(choose_slots(probe=served, hardware=True).slots[0]):
        pass


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [(None, "timed out"), (b"", "closed the connection"), (b"SSH-2.0\r\n", "not `pyocd server`")],
    ids=["silent", "closing", "foreign"],
)
def test_a_bad_server_ends_in_an_error_and_not_a_hang(monkeypatch, reply, complaint):
    def answer():
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        if reply is None:
            monkeypatch.setattr(pyocd_adapter, "REMOTE_TIMEOUT_S", 0.1)
        else:
            threading.Thread(target=answer, daemon=True).start()
        slot = Slot(find_board("nucleo-f401re"), f"remote:127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(RigError, match=complaint), connect(slot):
            pass
