"""The types of an image's functions and variables, from its debug information."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from hil.elf.names import is_named, parameter_types

Kind = Literal["void", "signed", "unsigned", "float", "bool", "enum", "pointer", "array", "struct", "other"]

# DWARF 5, tables 7.9, 7.11 and 7.20.
_OP_ADDR, _OP_ADDRX = 0x03, 0xA1
_KIND_OF_ENCODING: dict[int, Kind] = {
    2: "bool", 4: "float", 5: "signed", 6: "signed", 7: "unsigned", 8: "unsigned",
}  # fmt: skip
_CC_NOCALL = 3
_POINTERS = {"DW_TAG_pointer_type": "*", "DW_TAG_reference_type": "&", "DW_TAG_rvalue_reference_type": "&&"}
_STRUCTS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_SCOPES = ("DW_TAG_namespace", "DW_TAG_subprogram", "DW_TAG_lexical_block", *_STRUCTS)
_INLINED = "DW_TAG_inlined_subroutine"
_QUALIFIERS = ("DW_TAG_volatile_type", "DW_TAG_restrict_type", "DW_TAG_atomic_type")
_MOST_ORIGINS = 8


@dataclass(frozen=True)
class CType:
    """A type without its typedefs, which remain in `text`."""

    kind: Kind
    text: str
    size: int = 0
    is_const: bool = False
    target: CType | None = None  # what it points to, or is an array of
    count: int | None = None  # of an array's elements
    entry: Any = field(default=None, compare=False, repr=False)  # a struct's, for its members

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    def members(self) -> dict[str, tuple[int, CType]]:
        """A struct's members, with their offsets. They are read late, since a struct may point to itself."""
        with suppress(Exception):
            return self._read_members() if self.entry else {}
        return {}

    def _read_members(self) -> dict[str, tuple[int, CType]]:
        found: dict[str, tuple[int, CType]] = {}
        for child in self.entry.iter_children():
            is_data = child.tag in ("DW_TAG_member", "DW_TAG_inheritance")
            if not is_data or child.attributes.keys() & {"DW_AT_declaration", "DW_AT_bit_size"}:
                continue
            offset, member = _member_offset(child), _type_of(child)
            if name := _name(child):
                found[name] = offset, member
            else:  # a base class, or a union with no name
                found |= {name: (offset + at, each) for name, (at, each) in member.members().items()}
        return found

    def elements(self) -> tuple[CType, int | None]:
        """The innermost type of an array or a std::array, and how many it holds. Any other type is one."""
        inner = [member for _, member in self.members().values()]
        if len(inner) == 1 and inner[0].kind == "array":
            element, count = inner[0].elements()
        elif self.kind == "array" and self.target:
            element, count = self.target.elements()
            count = self.count * count if self.count and count else None
        else:
            return self, 1
        return replace(element, is_const=element.is_const or self.is_const), count


VOID = CType("void", "void")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: CType


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    result: CType | None  # None if unknown
    is_standard: bool = True  # else the compiler has changed how it is called

    def text(self, name: str) -> str:
        parameters = ", ".join(_declaration(each.type, each.name) for each in self.parameters) or "void"
        return _declaration(self.result, f"{name}({parameters})") if self.result else f"{name}({parameters})"


class Declarations:
    """Looks up declarations. Where the debug information is missing or damaged, the answer is None."""

    def __init__(self, elf_file: Any) -> None:
        self._elf_file = elf_file
        self._dwarf: Any = None

    def signature(self, symbol: str, address: int) -> Signature | None:
        """Returns the signature of the function at an address.

        Without debug information, a C++ symbol still gives its types.
        """
        with suppress(Exception):
            for entry in self._functions_at(address):
                if signature := _signature(entry):
                    return signature
        types = parameter_types(symbol)
        return None if types is None else Signature(tuple(Parameter("", _parsed(t)) for t in types), None)

    def variable_type(self, address: int) -> CType | None:
        with suppress(Exception):
            for entry in self._entries("DW_TAG_variable", address):
                if self._address_of(entry) == address and (found := _type_of(entry)) is not VOID:
                    return found
        return None

    def is_described(self, address: int) -> bool:
        """Whether the debug information gives the signature of the function at an address."""
        with suppress(Exception):
            return any(map(_signature, self._functions_at(address)))
        return False

    def inlined_copies(self, address: int, near: Sequence[int]) -> list[int]:
        """Where the function at an address is inlined, in the units of the functions at `near`."""
        with suppress(Exception):
            for entry in self._functions_at(address):
                if "DW_AT_abstract_origin" in entry.attributes:  # else it is inlined nowhere
                    return self._inlined(near, lambda each: _declared(each) == _declared(entry))  # noqa: B023
        return []

    def inlined_named(self, name: str, near: Sequence[int]) -> list[int]:
        """The same for a function that is left with no code of its own."""
        with suppress(Exception):
            return self._inlined(near, lambda each: is_named(_symbol(each), name))
        return []

    def _inlined(self, near: Sequence[int], is_wanted: Callable[[Any], bool]) -> list[int]:
        entries = self._entries(_INLINED, *(address | thumb for address in near for thumb in (0, 1)))
        return [self._first_instruction(each) & ~1 for each in entries if is_wanted(each)]

    def _first_instruction(self, inlined: Any) -> int:
        """Returns 0 if the copy has no code."""
        attributes = inlined.attributes
        if start := attributes.get("DW_AT_entry_pc") or attributes.get("DW_AT_low_pc"):
            return int(start.value)
        if ranges := attributes.get("DW_AT_ranges"):
            base = _value(inlined.cu.get_top_DIE(), "DW_AT_low_pc") or 0
            for each in self._dwarf.range_lists().get_range_list_at_offset(ranges.value, inlined.cu):
                if not hasattr(each, "base_address"):
                    return int(each.begin_offset + (0 if each.is_absolute else base))
                base = each.base_address
        return 0

    def _functions_at(self, address: int) -> Iterator[Any]:
        for entry in self._entries("DW_TAG_subprogram", address, address | 1):
            start = entry.attributes.get("DW_AT_low_pc")
            if start and start.value & ~1 == address:
                yield entry

    def _entries(self, tag: str, *addresses: int) -> Iterator[Any]:
        """The entries with this tag, outermost first, in the units that may mention one of the addresses.

        Parsing all units of a C++ application would take minutes.
        """
        if self._dwarf is None:
            self._dwarf = self._elf_file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        content = self._dwarf.debug_info_sec.stream.getvalue()
        wanted = [address.to_bytes(4, "little") for address in addresses]
        indexed = self._dwarf.debug_addr_sec.stream.getvalue() if self._dwarf.debug_addr_sec else b""
        scopes: deque[Any] = deque()
        for unit in self._dwarf.iter_CUs():
            mentions = content[unit.cu_offset : unit.cu_offset + unit.size]
            if indexed and (base := unit.get_top_DIE().attributes.get("DW_AT_addr_base")):
                length = int.from_bytes(indexed[base.value - 8 : base.value - 4], "little")
                mentions = indexed[base.value : base.value + length - 4]
            if any(each in mentions for each in wanted):
                scopes.append(unit.get_top_DIE())
        while scopes:
            for child in scopes.popleft().iter_children():
                if child.tag == tag:
                    yield child
                if child.tag in (*_SCOPES, tag) and child.has_children:
                    scopes.append(child)

    def _address_of(self, variable: Any) -> int | None:
        location = variable.attributes.get("DW_AT_location")
        if not location or not isinstance(location.value, list) or not location.value:
            return None
        operation, *operand = location.value
        if operation == _OP_ADDR and len(operand) == 4:
            return int.from_bytes(bytes(operand), "little")
        if operation == _OP_ADDRX and all(byte & 0x80 for byte in operand[:-1]):
            return int(self._dwarf.get_addr(variable.cu, _leb128(operand)))
        return None


def _signature(entry: Any) -> Signature | None:
    origins = list(_origins(entry))
    top = origins[-1].cu.get_top_DIE()
    if not any(child.tag == "DW_TAG_base_type" for child in top.iter_children()):
        return None  # assembly, or built with -g1: every function would seem to take nothing
    # An optimized copy may list its parameters in another order than the function that it was made from.
    declared = next(each for each in origins if "DW_AT_abstract_origin" not in each.attributes)
    parameters = [
        Parameter(_name(child), _type_of(child))
        if child.tag == "DW_TAG_formal_parameter"
        else Parameter("", CType("other", "..."))
        for child in declared.iter_children()
        if child.tag in ("DW_TAG_formal_parameter", "DW_TAG_unspecified_parameters")
    ]
    is_standard = _value(entry, "DW_AT_calling_convention") != _CC_NOCALL
    return Signature(tuple(parameters), _type_of(entry), is_standard)


def _origins(entry: Any) -> Iterator[Any]:
    """The entry, and the declarations that it completes."""
    for _ in range(_MOST_ORIGINS):
        yield entry
        links = [
            name for name in ("DW_AT_abstract_origin", "DW_AT_specification") if name in entry.attributes
        ]
        if not links:
            return
        entry = entry.get_DIE_from_attribute(links[0])


def _declared(entry: Any) -> int:
    """Identifies the function that an entry is a copy of."""
    return int(list(_origins(entry))[-1].offset)


def _symbol(entry: Any) -> str:
    return str((_value(entry, "DW_AT_linkage_name") or b"").decode(errors="replace")) or _name(entry)


def _value(entry: Any, attribute: str) -> Any:
    return next(
        (each.attributes[attribute].value for each in _origins(entry) if attribute in each.attributes), None
    )


def _name(entry: Any) -> str:
    return str((_value(entry, "DW_AT_name") or b"").decode(errors="replace"))


def _type_of(entry: Any) -> CType:
    owner = next((each for each in _origins(entry) if "DW_AT_type" in each.attributes), None)
    return VOID if owner is None else _type(owner.get_DIE_from_attribute("DW_AT_type"))


def _type(entry: Any) -> CType:
    tag, name, size = entry.tag, _name(entry), _value(entry, "DW_AT_byte_size") or 0
    if tag == "DW_TAG_base_type":
        kind = _KIND_OF_ENCODING.get(_value(entry, "DW_AT_encoding"), "other")
        return CType("signed" if name == "char" else kind, name, size)  # char holds bytes, not numbers
    if tag in _STRUCTS:
        return CType("struct", name or "struct", size, entry=entry)
    if tag == "DW_TAG_enumeration_type":
        return CType("enum", name or "enum", size)
    if tag == "DW_TAG_subroutine_type":
        return CType("other", "function")
    inner = _type_of(entry)
    if tag == "DW_TAG_typedef":
        return replace(inner, text=name)
    if tag == "DW_TAG_const_type":
        is_plain = inner.kind == "pointer" or inner.text.startswith("const ")
        return replace(inner, text=inner.text if is_plain else f"const {inner.text}", is_const=True)
    if tag in _QUALIFIERS:
        return inner
    if tag in _POINTERS:
        return CType("pointer", _declaration(inner, _POINTERS[tag]), 4, target=inner)
    if tag == "DW_TAG_array_type":
        counts = [_count(child) for child in entry.iter_children()]
        for count in reversed(counts):
            text = f"{inner.text}[{count or ''}]"
            inner = CType("array", text, inner.size * (count or 0), target=inner, count=count)
        return inner
    return CType("other", name or "?", size)


def _count(subrange: Any) -> int | None:
    last = _value(subrange, "DW_AT_upper_bound")
    count = last + 1 if isinstance(last, int) else _value(subrange, "DW_AT_count")
    return count if isinstance(count, int) and count else None


def _member_offset(member: Any) -> int:
    location = _value(member, "DW_AT_data_member_location") or 0
    return location if isinstance(location, int) else _leb128(location[1:])  # DWARF 2 has an expression


def _leb128(encoded: list[int]) -> int:
    return sum((byte & 0x7F) << 7 * at for at, byte in enumerate(encoded))


def _declaration(declared: CType, name: str) -> str:
    return f"{declared.text}{'' if declared.text.endswith(('*', '&')) else ' '}{name}".rstrip()


_BUILT_IN: dict[str, tuple[Kind, int]] = {
    "void": ("void", 0),
    "bool": ("bool", 1),
    "float": ("float", 4),
    "double": ("float", 8),
    "signed char": ("signed", 1),
    **{name: ("signed", size) for name, size in (("char", 1), ("short", 2), ("int", 4), ("long", 4))},
    **{
        f"unsigned {name}": ("unsigned", size)
        for name, size in (("char", 1), ("short", 2), ("int", 4), ("long", 4))
    },
}


def _parsed(text: str) -> CType:
    """A type as a demangler writes it, such as `signed char const*`."""
    if text.endswith(("*", "&")):
        return CType("pointer", text, 4, target=_parsed(text[:-1]))
    bare = text.replace(" const", "").replace(" volatile", "")
    kind, size = _BUILT_IN.get(bare, ("other", 0))
    return CType(kind, text, size, is_const=" const" in text)
