"""Probes other than ST-Links. The virtual probe takes the place of pyOCD's CMSIS-DAP driver."""

import errno
from types import SimpleNamespace
from unittest import mock

import libusb_package
import pytest
import serial.tools.list_ports
from pyocd.probe.aggregator import PROBE_CLASSES

from hil.probe.connection import connect
from hil.probe.slots import attached_probes, choose_slots

SERIAL = "0700000148824e45"
DAPLINK, J_LINK, ST_LINK_V1, ST_BOOT_LOADER = (
    (0x0D28, 0x0204),
    (0x1366, 0x0101),
    (0x0483, 0x3744),
    (0x0483, 0xDF11),
)


def on_the_bus(monkeypatch, ids, drivers, refusal=None):
    device = mock.Mock(idVendor=ids[0], idProduct=ids[1], bus=3, address=7)
    device.get_active_configuration.side_effect = refusal
    monkeypatch.setattr(libusb_package, "find", lambda **_: [device])
    monkeypatch.setattr("hil.probe.drivers.OPEN_RETRY_S", 0)
    for name in ("stlink", "cmsisdap", "jlink", "picoprobe"):
        monkeypatch.delitem(PROBE_CLASSES, name, raising=False)
    for name, driver in drivers.items():
        monkeypatch.setitem(PROBE_CLASSES, name, driver)


def test_the_probes_port_is_not_presumed_wired(monkeypatch):
    class DapLink(PROBE_CLASSES["virtual"]):
        unique_id = SERIAL

        @classmethod
        def get_all_connected_probes(cls):
            return [cls("nucleo-f446re")]

    on_the_bus(monkeypatch, DAPLINK, {"cmsisdap": DapLink})
    port = SimpleNamespace(device="COM9", serial_number=SERIAL.upper())
    monkeypatch.setattr(serial.tools.list_ports, "comports", lambda: [port])
    (slot,) = choose_slots(boards=["nucleo-f446re"]).slots
    with connect(slot) as device:
        choice = device.serial_port()
    assert (slot.board.name, choice.url) == ("nucleo-f446re", None)
    assert "pass --port COM9" in choice.reason


@pytest.mark.parametrize(
    ("platform", "ids", "refusal", "words"),
    [
        ("linux", DAPLINK, OSError(errno.EACCES, "denied"), 'ATTRS{idVendor}=="0d28"'),
        ("linux", J_LINK, None, "Install SEGGER's"),
        ("linux", ST_LINK_V1, None, "ST-Link/V1"),
        ("win32", (0x0483, 0x374B), NotImplementedError("not supported"), "STSW-LINK009"),
    ],
)
def test_a_probe_that_no_driver_lists_is_still_reported(monkeypatch, platform, ids, refusal, words):
    on_the_bus(monkeypatch, ids, {}, refusal)
    monkeypatch.setattr("hil.probe.usb_bus.sys", SimpleNamespace(platform=platform))
    (probe,) = attached_probes()
    assert probe.id == "usb:3-7"
    assert words in str(probe.problem)


def test_another_st_device_is_not_taken_for_a_probe(monkeypatch):
    on_the_bus(monkeypatch, ST_BOOT_LOADER, {}, OSError(errno.EACCES, "denied"))
    assert choose_slots().fell_back
