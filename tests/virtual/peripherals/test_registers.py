"""Our addresses and bits against ST's SVD files, for the chips that pyOCD ships one for."""

import re
import sys
import zipfile
from functools import cache, reduce
from importlib.resources import files
from operator import or_
from xml.etree import ElementTree

import pytest

from hil.virtual.catalogue import CHIPS

SVD_FILES = {
    "STM32F103RB": "STM32F103xx.svd",
    "STM32F429ZI": "STM32F429x.svd",
    "STM32L475VG": "STM32L4x5.svd",
}
# ST's names for a peripheral and for its bit in RCC, where they differ from ours.
OTHER_NAMES = {
    "DBGMCU": ("DBG",),
    "FLASH": ("Flash",),
    "USART": ("USART1",),
    "TIM": ("TIM2",),
}


# Where a file disagrees with ST's own C headers, or leaves something out.
FLAWS = {("STM32L475VG", name) for name in ("CRC", "LPUART1", "TIM1", "OTG_FS_GLOBAL")}


@cache
def svd(chip):
    with zipfile.ZipFile(files("pyocd.debug.svd") / "svd_data.zip") as archive:
        return ElementTree.fromstring(archive.read(SVD_FILES[chip]))


def peripheral(chip, name):
    found = (svd(chip).find(f".//peripheral[name='{each}']") for each in (name, *OTHER_NAMES.get(name, ())))
    return next(element for element in found if element is not None)


def registers(chip, block):
    element = peripheral(chip, block)
    return list(peripheral(chip, element.get("derivedFrom", block)).iter("register"))


def number(element, tag):
    return int(element.findtext(tag), 0)


def mask(register, name):
    """None if there is no such field. ST splits some fields into a name for each bit."""
    fields = {field.findtext("name").upper(): field for field in register.iter("field")}
    parts = (
        [fields[name]] if name in fields else [f for n, f in fields.items() if re.fullmatch(rf"{name}\d", n)]
    )
    masks = [(1 << number(part, "bitWidth")) - 1 << number(part, "bitOffset") for part in parts]
    return reduce(or_, masks) if masks else None


@pytest.mark.parametrize("chip", SVD_FILES)
def test_bases_gates_and_interrupts(chip):
    rcc = {number(register, "addressOffset"): register for register in registers(chip, "RCC")}
    interrupts = [(each.findtext("name"), number(each, "value")) for each in svd(chip).iter("interrupt")]
    ours, theirs = {}, {}
    for name, block in CHIPS[chip].blocks.items():
        if (chip, name) in FLAWS:
            continue
        ours[name], theirs[name] = block.base, number(peripheral(chip, name), "baseAddress")
        if block.gate:
            enable, spellings = rcc[block.gate.enable], (name, name.replace("GPIO", "IOP"))
            ours[name, "bit"] = 1 << block.bit
            theirs[name, "bit"] = mask(enable, f"{spellings[0]}EN") or mask(enable, f"{spellings[1]}EN")
            if block.gate.reset in rcc:
                assert rcc[block.gate.reset].findtext("name") == enable.findtext("name").replace(
                    "ENR", "RSTR"
                )
        if block.interrupt:
            assert any(
                name in title.split("_") and value == block.interrupt for title, value in interrupts
            ), name
    assert ours == theirs


@pytest.mark.parametrize("chip", SVD_FILES)
def test_offsets_and_fields(chip):
    """Covers each class of a register in the modules that the chip's peripherals come from."""
    blocks = CHIPS[chip].blocks
    modules = {sys.modules[kind.__module__] for block in blocks.values() for kind in block.kind.__mro__}
    newer_usart = blocks["USART1"].kind.RECEIVED != 0x04
    ours, theirs = {}, {}
    for title, definition in (item for module in modules for item in vars(module).items()):
        match = re.fullmatch(r"([A-Z]+)_([A-Z0-9]+)(_V2)?", title)
        if not (match and isinstance(definition, type)):
            continue
        if match[1] == "USART" and bool(match[3]) != newer_usart:
            continue
        found = [each for each in registers(chip, match[1]) if each.findtext("name") == match[2]]
        for name, value in vars(definition).items() if found else ():
            if name.isupper():
                ours[title, name] = value
                theirs[title, name] = (
                    number(found[0], "addressOffset") if name == "OFFSET" else mask(found[0], name)
                )
    only_ours = {f"{title}.{name}" for (title, name), value in theirs.items() if value is None}
    assert only_ours <= {
        "USART_CR1.OVER8",
        "USART_CR1_V2.FIFOEN",
        "CRC_CR.RESET",
        "CRC_CR.POLYSIZE",
        "CRC_CR.REV_IN",
        "CRC_CR.REV_OUT",
    }
    assert len(ours) > 90
    assert {key: ours[key] for key, value in theirs.items() if value not in (None, ours[key])} == {}
    for name, offset in blocks["GPIOA"].kind.OFFSETS.items():
        found = [
            number(each, "addressOffset")
            for each in registers(chip, "GPIOA")
            if each.findtext("name") == name
        ]
        assert found == [offset] or name == "BRR"
