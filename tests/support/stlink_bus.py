"""A USB bus of stand-in ST-Links, in the place of libusb: pyusb and pyOCD run on it unchanged.

`plug_in(monkeypatch, ...)` serves the test's own process; `environment(folder, ...)` serves a command
and every process that it starts.
"""

import errno
import os
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import libusb_package
import serial.tools.list_ports
import usb.backend
import usb.backend.libusb1
from serial.tools.list_ports_common import ListPortInfo
from usb.core import USBError, USBTimeoutError

from hil.probe import drivers
from tests.support.stlink import V2, StLink

MANUFACTURER, PRODUCT, SERIAL_NUMBER = 1, 2, 3  # string descriptors
ENGLISH = "\u0409"


class Descriptor(SimpleNamespace):
    def __getattr__(self, name):
        """pyusb copies every field; those that nobody looks at are 0."""
        return 0


class Bus(usb.backend.IBackend):
    def __init__(self, probes):
        self.probes = list(probes)

    def enumerate_devices(self):
        return list(self.probes)

    def get_device_descriptor(self, probe):
        return Descriptor(
            idVendor=0x0483,
            idProduct=probe.product_id,
            bDeviceClass=0 if probe.product_id == V2 else 0xEF,
            iManufacturer=MANUFACTURER,
            iProduct=PRODUCT,
            iSerialNumber=SERIAL_NUMBER,
            bNumConfigurations=1,
            bus=1,
            address=next(number for number, other in enumerate(self.probes, 2) if other is probe),
            port_numbers=None,
        )

    def get_configuration_descriptor(self, probe, config):
        return Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, probe, interface, alternate, config):
        if interface or alternate:
            raise IndexError
        return Descriptor(bNumEndpoints=3, bInterfaceClass=0xFF)

    def get_endpoint_descriptor(self, probe, endpoint, interface, alternate, config):
        addresses = (0x81, 0x02, 0x83) if probe.product_id == V2 else (0x81, 0x01, 0x82)
        return Descriptor(bEndpointAddress=addresses[endpoint], bmAttributes=2, wMaxPacketSize=64)

    def open_device(self, probe):
        if probe.access == "forbidden":
            raise USBError("Access denied (insufficient permissions)", -3, errno.EACCES)
        return probe

    def close_device(self, probe):
        pass

    def get_configuration(self, probe):
        return 1

    def claim_interface(self, probe, interface):
        if probe.access == "claimed":
            raise USBError("Resource busy", -6, errno.EBUSY)
        probe.access = "claimed"
        probe.claim()

    def release_interface(self, probe, interface):
        probe.access = "free"
        probe.release()

    def ctrl_transfer(self, probe, request_type, request, value, index, buffer, timeout):
        # A plain V2 sends its serial number as 12 raw bytes, which the driver turns into hex.
        raw = probe.product_id == V2
        serial_number = bytes.fromhex(probe.serial).decode("latin-1") if raw else probe.serial
        text = (ENGLISH, "STMicroelectronics", "STM32 STLink", serial_number)[value & 0xFF].encode(
            "utf-16-le"
        )
        return fill(buffer, bytes([len(text) + 2, 3]) + text)

    def bulk_write(self, probe, endpoint, interface, data, timeout):
        self._check_attached(probe)
        probe.receive(bytes(data))
        return len(data)

    def bulk_read(self, probe, endpoint, interface, buffer, timeout):
        self._check_attached(probe)
        if reply := probe.send():
            return fill(buffer, reply)
        raise USBTimeoutError("Operation timed out", -7, errno.ETIMEDOUT)

    def serial_ports(self):
        """The chip, and so its port, exists only while its probe is claimed; till then a dummy is listed."""
        ports = []
        for probe in self.probes:
            if probe.board_id:
                port = ListPortInfo(probe.probe.serial_port if probe.probe else os.devnull)
                port.serial_number = probe.serial
                ports.append(port)
        return ports

    def _check_attached(self, probe):
        if not any(other is probe for other in self.probes):
            raise USBError("No such device (it may have been disconnected)", -4, errno.ENODEV)


def fill(buffer, data):
    memoryview(buffer)[: len(data)] = data
    return len(data)


def install(probes, patch=setattr):
    bus = Bus(probes)
    patch(libusb_package, "get_libusb1_backend", lambda: bus)
    patch(usb.backend.libusb1, "get_backend", lambda find_library=None: bus)
    patch(serial.tools.list_ports, "comports", bus.serial_ports)
    patch(drivers, "OPEN_RETRY_S", 0)  # most refusals here last for ever
    return bus


def plug_in(monkeypatch, *probes):
    return install(probes, monkeypatch.setattr)


def environment(folder, *probes):
    """Variables under which every Python process finds these probes on its USB bus."""
    folder = Path(folder) / "stand-in"
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(
        "from tests.support.stlink_bus import StLink, install\n"
        f"install([StLink(**fields) for fields in {[asdict(probe) for probe in probes]!r}])\n"
    )
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[2])])}


def chip_of(board, serial):
    """Each probe has a chip of its own. The board's name may bring options, such as faults."""
    return f"virtual:{board}{'&' if '?' in board else '?'}serial={serial[-4:]}"


def nucleo(serial="066DFF485550755187121723", board="nucleo-f103rb", board_id="0700", **fields):
    """A board with its own ST-Link/V2-1."""
    return StLink(serial, chip_of(board, serial), board_id, **fields)


def dongle(serial="55FF6B064967485632161487", board="bluepill-f103c8", **fields):
    """A board wired to a plain ST-Link/V2."""
    return StLink(serial, board and chip_of(board, serial), **fields)
