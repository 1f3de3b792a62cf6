"""A stand-in ST-Link: it answers the USB commands of pyOCD's real driver from a virtual chip.

The command numbers are spelled out here, not imported from the driver that they test.
"""

import os
import struct
from dataclasses import dataclass, field

from pyocd.core.exceptions import TransferError, TransferFaultError
from pyocd.core.session import Session
from pyocd.probe.aggregator import DebugProbeAggregator
from pyocd.probe.debug_probe import DebugProbe
from pyocd.probe.swj import SWJSequenceSender

V2, V2_1, V3 = 0x3748, 0x374B, 0x374E  # USB product IDs

OK, NO_DEVICE, AP_FAULT, AP_PARITY, UNKNOWN_COMMAND = 0x80, 0x05, 0x11, 0x13, 0x42
MASS_STORAGE_MODE, DEBUG_MODE = 1, 2
DEBUG_PORT = 0xFFFF
READ_WIDTHS = {0x07: 4, 0x47: 2, 0x0C: 1}
WRITE_WIDTHS = {0x08: 4, 0x48: 2, 0x0D: 1}
SWD_HZ = {0: 4_600_000, 1: 1_800_000, 2: 1_200_000, 3: 950_000, 15: 240_000}
V3_KHZ = (24_000, 8000, 3300, 1000, 200, 50, 5)

DP_SELECT = 0x8
AP_CSW, AP_TAR, AP_DRW = 0x0, 0x4, 0xC
CSW_INCREMENT = 0x2300_0010
TAR_WRAP = 1024


@dataclass
class StLink:
    serial: str
    chip: str | None  # the ID of the virtual probe whose chip is wired to it; None for loose wires
    board_id: str | None = None  # with one it is a V2-1, with a serial port; without, a plain V2
    firmware: int = 45  # the J of V2J45
    hardware: int = 2  # and its V
    access: str = "free"  # or "forbidden", or "claimed" by another program
    volts: float = 3.3
    fastest_hz: int = 4_600_000  # above this the wires garble every transfer
    needs_reset: bool = False  # the firmware has taken the SWD pins, until it is caught in reset
    words: dict = field(default_factory=dict)  # what the chip has at these addresses instead
    faults_at: tuple = ()  # addresses at which the chip has no memory instead
    dpidr: int | None = None

    def __post_init__(self):
        self.transfers = 0
        self.writes = []  # the address and the bytes of each write to the chip's buses
        self.garbles = lambda address: False
        self.clock_hz = 1_800_000
        self.in_reset = False
        self.nrst_pulses = 0
        self._access_port = 0
        self.probe = None
        self._mode = MASS_STORAGE_MODE
        self._status = OK, 0
        self._writing = None
        self._reply = b""

    @property
    def product_id(self):
        if self.hardware == 3:
            return V3
        return V2_1 if self.board_id else V2

    def claim(self):
        if self.chip:
            self.probe = DebugProbeAggregator.get_probe_with_id(self.chip)
            self.probe.create_associated_board = lambda: None
            options = {
                "no_config": True,
                "project_dir": ".",
                "user_script": os.devnull,
                "target_override": "cortex_m",
            }
            # With a session of its own, the virtual board is turned off again on closing, and frees its port.
            self._session = Session(self.probe, auto_open=False, options=options)
            self.probe.open()

    def release(self):
        if self.probe:
            self.probe.close()
        self.probe = None

    def receive(self, packet):
        if self._writing:
            # Whatever comes next is data, until there is as much as the command announced.
            address, size, width, data = self._writing
            data += packet
            self._writing = (address, size, width, data) if len(data) < size else None
            if not self._writing:
                self._move(address, size, width, data[:size])
            return
        assert len(packet) == 16, "every command is 16 bytes"
        self.transfers += 1
        self._reply = (
            self._debug_command(packet[1], packet[2:]) if packet[0] == 0xF2 else self._command(packet[0])
        )

    def send(self):
        reply, self._reply = self._reply, b""
        return reply

    def _command(self, code):
        if code == 0xF1:
            version = 2 << 12 | self.firmware << 6 | 26 if self.hardware == 2 else 3 << 12
            return struct.pack(">H", version) + struct.pack("<HH", 0x0483, self.product_id)
        if code == 0xFB and self.hardware == 3:
            return struct.pack("<5B3xHH", 3, 0, self.firmware, 3, 0, 0x0483, V3)
        if code == 0xF5:
            return bytes([self._mode, 0])
        assert code == 0xF7, f"unknown command {code:#x}"
        return struct.pack("<II", 2400, round(self.volts * 1000))

    def _debug_command(self, code, arguments):
        if code in READ_WIDTHS or code in WRITE_WIDTHS:
            self._access_port = arguments[6]
        if code == 0x63 and self.hardware == 3:  # its own clock
            return struct.pack("<HHI", OK, 0, 0)
        if code == 0x61 and self.hardware == 3:
            (wanted_khz,) = struct.unpack_from("<I", arguments, 2)
            self.clock_hz = 1000 * max(khz for khz in V3_KHZ if khz <= wanted_khz)
            return struct.pack("<HHI", OK, 0, self.clock_hz // 1000)
        if code in READ_WIDTHS:
            address, size = struct.unpack_from("<IH", arguments)
            return self._move(address, size, READ_WIDTHS[code]).ljust(max(size, 2), b"\0")
        if code in WRITE_WIDTHS:
            self._writing = *struct.unpack_from("<IH", arguments), WRITE_WIDTHS[code], b""
            return b""
        if code == 0x3E:
            return struct.pack("<HHII", self._status[0], 0, self._status[1], 0)
        if code == 0x21:
            self._mode = MASS_STORAGE_MODE
            return b""
        if code == 0x56 and (self.hardware, self.firmware) >= (2, 36):
            return (struct.pack("<H", OK) + (self.board_id or "").encode()).ljust(128, b"\0")
        if code in (0x45, 0x46):
            return self._register(*struct.unpack_from("<HHI", arguments), write=code == 0x46)
        return struct.pack("<H", self._setting(code, arguments[0]))

    def _setting(self, code, value):
        if code == 0x30:
            return self._enter_swd()
        if code == 0x43:
            self.clock_hz = SWD_HZ[value]
        elif code == 0x3C:
            self.nrst_pulses += self.in_reset and value != 0
            self.in_reset = value == 0
            if self.probe:
                self.probe.assert_reset(self.in_reset)
        elif code != 0x4B or (self.hardware, self.firmware) < (2, 28):
            return UNKNOWN_COMMAND
        return OK

    def _enter_swd(self):
        if not self.probe or self.clock_hz > self.fastest_hz or (self.needs_reset and not self.in_reset):
            return NO_DEVICE
        self.probe.connect(DebugProbe.Protocol.SWD)
        if DebugProbe.Capability.SWJ_SEQUENCE in self.probe.capabilities:
            SWJSequenceSender(self.probe, False).select_protocol(DebugProbe.Protocol.SWD)
        self.probe.read_dp(0)
        self._mode = DEBUG_MODE
        return OK

    def _register(self, port, address, value, write):
        try:
            if port == DEBUG_PORT:
                result = self.probe.write_dp(address, value) if write else self.probe.read_dp(address)
                if address == 0 and not write:
                    result = self.dpidr or result
            else:
                self.probe.write_dp(DP_SELECT, port << 24 | address & 0xF0)
                address |= port << 24
                result = self.probe.write_ap(address, value) if write else self.probe.read_ap(address)
        except TransferError:
            return struct.pack("<HHI", AP_FAULT, 0, 0)[: 2 if write else 8]
        return struct.pack("<H", OK) if write else struct.pack("<HHI", OK, 0, result)

    def _move(self, address, size, width, data=None):
        """One memory command. How it went is kept for the next status command."""
        assert size <= (64 if width == 1 else 6144), "more than an ST-Link/V2's buffer"
        assert address % width == size % width == 0
        if self.clock_hz > self.fastest_hz or self.garbles(address):
            self._status = AP_PARITY, address
            return b""
        if address in self.faults_at:
            self._status = AP_FAULT, address
            return b""
        if data is not None:
            self.writes.append((address, data))
        try:
            self.probe.write_dp(DP_SELECT, self._access_port << 24)
            self.probe.write_ap(self._in_port(AP_CSW), CSW_INCREMENT | width // 2)
            read = b""
            while len(read) < size:
                at = address + len(read)
                count = min(size - len(read), TAR_WRAP - at % TAR_WRAP) if width == 4 else width
                self.probe.write_ap(self._in_port(AP_TAR), at)
                read += (
                    self._read(at, count, width)
                    if data is None
                    else self._write(at, data[len(read) :][:count])
                )
        except TransferError as error:
            self._status = AP_FAULT if isinstance(error, TransferFaultError) else AP_PARITY, address
            return b""
        self._status = OK, 0
        return read

    def _in_port(self, register):
        return self._access_port << 24 | register

    def _read(self, address, size, width):
        words = self.probe.read_ap_multiple(self._in_port(AP_DRW), -(-size // 4))
        words = [self.words.get((address & ~3) + 4 * index, word) for index, word in enumerate(words)]
        lane = address % 4 if width < 4 else 0
        return struct.pack(f"<{len(words)}I", *words)[lane : lane + size]

    def _write(self, address, data):
        in_lanes = (bytes(address % 4) + data).ljust(4, b"\0")
        self.probe.write_ap_multiple(
            self._in_port(AP_DRW), struct.unpack(f"<{len(in_lanes) // 4}I", in_lanes)
        )
        return data
