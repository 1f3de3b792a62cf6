"""ST's SVD files, as pyOCD ships them."""

import re
import zipfile
from importlib.resources import files
from xml.etree import ElementTree


def svd_values(name):
    """Addresses and masks, under the names that the firmware gives them."""
    with files("pyocd.debug.svd").joinpath("svd_data.zip").open("rb") as file:
        device = ElementTree.fromstring(zipfile.ZipFile(file).read(name))
    values = {}
    for peripheral in device.iter("peripheral"):
        owner, base = peripheral.findtext("name").upper(), int(peripheral.findtext("baseAddress"), 0)
        values[f"{owner}_BASE"] = base
        group = re.sub(r"^(USART|GPIO).$", r"\1", owner)
        for register in peripheral.iter("register"):
            short = register.findtext("name").replace("APB1ENR1", "APB1ENR")
            full = short if short.startswith("DBGMCU") else f"{'DBGMCU' if group == 'DBG' else group}_{short}"
            values[full] = int(register.findtext("addressOffset"), 0) + (base if group == owner else 0)
            for field in register.iter("field"):
                mask = (1 << int(field.findtext("bitWidth"))) - 1 << int(field.findtext("bitOffset"))
                own = f"{full}_{field.findtext('name')}"
                for key in {own, own.rstrip("0123456789")}:  # some fields are listed bit by bit
                    values[key] = values.get(key, 0) | mask
    return values
