"""Putting an image on a board, and the session that then talks to it."""

import contextlib
from collections.abc import Iterator

from hil.probe.connection import Device
from hil.probe.flash import flash_image
from hil.runner.calls import CallSession
from hil.runner.firmware import Firmware
from hil.runner.own_image import OwnFirmware
from hil.runner.session import HarnessSession, Session


@contextlib.contextmanager
def flashed(
    device: Device,
    firmware: Firmware | OwnFirmware,
    baud: int | None = None,
    harness_session: type[HarnessSession] = HarnessSession,
) -> Iterator[Session]:
    flash_image(device, firmware.image.elf)
    session = (
        CallSession(device, firmware)
        if isinstance(firmware, OwnFirmware)
        else harness_session(device, firmware, baud)
    )
    with contextlib.closing(session):
        yield session
