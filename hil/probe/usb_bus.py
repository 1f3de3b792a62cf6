"""Probes that are on the USB bus but that pyOCD cannot open, and silently omits."""

import errno
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hil.errors import RigError

UDEV_FILE = "/etc/udev/rules.d/60-hil.rules"

_ST_LINK_V1 = (0x0483, 0x3744)
_SEGGER = 0x1366
# Keil's, which most CMSIS-DAP dongles use, and Raspberry Pi's: pyOCD knows them only by a string
# that cannot be read without permission.
_MORE_CMSIS_DAP = ((0xC251, 0xF001), (0xC251, 0xF002), (0x2E8A, 0x000C))


@dataclass(frozen=True)
class HiddenProbe:
    place: str
    kind: str
    problem: RigError


def usb_devices() -> list[Any]:
    """Everything on the bus: nothing on a machine that has no USB, such as most containers."""
    import libusb_package
    import usb.core

    try:
        return list(libusb_package.find(find_all=True))
    except (usb.core.NoBackendError, usb.core.USBError):
        return []


def hidden_probes(devices: list[Any], listed_kinds: Iterable[str]) -> list[HiddenProbe]:
    """The probes among the devices beyond those that pyOCD listed."""
    probes = [(kind, device) for device in devices if (kind := _kind(device))]
    missing = Counter(kind for kind, _ in probes) - Counter(listed_kinds)
    hidden = []
    for kind, count in missing.items():
        tried = [(device, _try_to_open(device)) for other, device in probes if other == kind]
        tried.sort(key=lambda attempt: attempt[1] is None)
        for device, error in tried[:count]:
            place = f"usb:{device.bus}-{device.address}"
            hidden.append(HiddenProbe(place, kind, _explain(f"The {kind} at {place}", device, error)))
    return hidden


def udev_cure(vendor: int, product: int) -> str:
    rule = (
        f'ATTRS{{idVendor}}=="{vendor:04x}", ATTRS{{idProduct}}=="{product:04x}", '
        'MODE="0660", GROUP="plugdev", TAG+="uaccess", ENV{ID_MM_DEVICE_IGNORE}="1"'
    )
    return (
        "Install this udev rule, then plug the probe in again:\n"
        "  sudo groupadd -f --system plugdev\n"
        f"  echo '{rule}' | sudo tee -a {UDEV_FILE}\n"
        "  sudo udevadm control --reload\n"
        'Over ssh or in a service, also run `sudo usermod -aG plugdev "$USER"` and log in again.'
    )


def _kind(device: Any) -> str | None:
    from pyocd.probe.pydapaccess.interface.common import KNOWN_CMSIS_DAP_IDS
    from pyocd.probe.stlink.usb import STLinkUSBInterface

    ids = (device.idVendor, device.idProduct)
    if device.idVendor == STLinkUSBInterface.USB_VID:
        known = device.idProduct in STLinkUSBInterface.USB_PID_EP_MAP or ids == _ST_LINK_V1
        return "ST-Link" if known else None
    if ids in (*KNOWN_CMSIS_DAP_IDS, *_MORE_CMSIS_DAP):
        return "CMSIS-DAP probe"
    return "J-Link" if device.idVendor == _SEGGER else None


def _try_to_open(device: Any) -> Exception | None:
    import usb.util

    try:
        device.get_active_configuration()
    except (OSError, NotImplementedError, ValueError, IndexError) as error:
        return error
    finally:
        usb.util.dispose_resources(device)
    return None


def _explain(probe: str, device: Any, error: Exception | None) -> RigError:
    if (device.idVendor, device.idProduct) == _ST_LINK_V1:
        return RigError(f"{probe} is an ST-Link/V1, which pyOCD cannot drive.", "Use a V2 or later.")
    if sys.platform == "linux" and isinstance(error, OSError) and error.errno == errno.EACCES:
        return RigError(
            f"{probe} is attached, but this user has no permission to open it.",
            udev_cure(device.idVendor, device.idProduct),
        )
    if device.idVendor == _SEGGER:
        return RigError(f"{probe} is attached, but has no driver.", "Install SEGGER's J-Link software.")
    return RigError(
        f"{probe} is attached, but cannot be opened: {error or 'it does not say what it is'}.",
        "Close other programs that use it, and plug it in again. On Windows, install its USB driver "
        "(STSW-LINK009 for an ST-Link); in a container, pass /dev/bus/usb in.",
    )
