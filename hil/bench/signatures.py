"""Which of an object file's functions are kernels: by their types in C, and by their names in assembly."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from hil.bench.kernels import Signature
from hil.toolchain.objects import Object

_SIGNED_CHAR, _INTEGERS = 6, (5, 7)  # as DW_AT_encoding
_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")


def _like_cmsis_nn(params: str) -> tuple[str, ...]:
    pairs = ("dims*", "int8*", "dims*", "int8*", "dims*", "int32*", "dims*", "int8*")
    return "status", "context*", f"{params}*", "per_channel_quant_params*", *pairs


# The result, then the parameters.
_BY_TYPES: dict[tuple[str, ...], Signature] = {
    ("void", "hil_dense_t*", "int8*", "int8*"): "dense",
    ("int32", "int8*", "int8*", "int32"): "dot",
    _like_cmsis_nn("fc_params"): "fully_connected",
    _like_cmsis_nn("conv_params"): "conv",
    _like_cmsis_nn("dw_conv_params"): "depthwise",
}
_BY_NAME: dict[str, Signature] = {
    "dense|(?<![a-z])fc(?![a-z])": "dense",
    "dot": "dot",
    "depthwise": "depthwise",
    "conv(?!ert)": "conv",
}


def kernels_in(compiled: Object, called: frozenset[str]) -> dict[str, Signature]:
    """Assembly that other files call is taken for their helper, since its name alone proves nothing."""
    names = {name for name in compiled.defines if re.fullmatch(r"\w+", name, re.ASCII)}
    found: dict[str, Signature] = {}
    if compiled.unit.source.suffix == ".c":
        for name, types in _functions(compiled.path):
            if name.startswith("bench_") and types == ("void",):
                found[name] = "custom"
            elif types in _BY_TYPES:
                found[name] = _BY_TYPES[types]
    else:
        for name in names - called:
            matches = [kind for pattern, kind in _BY_NAME.items() if re.search(pattern, name, re.IGNORECASE)]
            if name.startswith("bench_"):
                found[name] = "custom"
            elif matches and not name.startswith(("setup_", "check_", "macs_")):
                found[name] = matches[0]
    return {name: found[name] for name in sorted(names & found.keys())}


def _functions(path: Path) -> Iterator[tuple[str, tuple[str, ...]]]:
    with path.open("rb") as file:
        for unit in ELFFile(file).get_dwarf_info().iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                if entry.tag == "DW_TAG_subprogram" and "DW_AT_name" in entry.attributes:
                    parameters = [
                        each for each in entry.iter_children() if each.tag == "DW_TAG_formal_parameter"
                    ]
                    yield _name(entry), tuple(map(_type_of, [entry, *parameters]))


def _type_of(entry: Any) -> str:
    """Without qualifiers, and with one name for all 32-bit integers: none of that changes a call."""
    if "DW_AT_type" not in entry.attributes:
        return "void"
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    if kind.tag == "DW_TAG_pointer_type":
        return _type_of(kind) + "*"
    if kind.tag == "DW_TAG_typedef" and re.match("hil_|(arm_)?cmsis_nn_", _name(kind)):
        return _name(kind).rpartition("cmsis_nn_")[2]
    if kind.tag == "DW_TAG_typedef" or kind.tag in _QUALIFIERS:
        return _type_of(kind)
    if kind.tag != "DW_TAG_base_type":
        return "other"
    encoding, size = (kind.attributes[f"DW_AT_{name}"].value for name in ("encoding", "byte_size"))
    return "int8" if encoding == _SIGNED_CHAR else "int32" if encoding in _INTEGERS and size == 4 else "other"


def _name(entry: Any) -> str:
    return str(entry.attributes["DW_AT_name"].value.decode(errors="replace"))
