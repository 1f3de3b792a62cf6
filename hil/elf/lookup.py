"""From what a user typed to a function or a variable of their image."""

import difflib
import re
from dataclasses import dataclass

from hil.elf.declarations import CType
from hil.elf.file import Definition, Elf
from hil.elf.names import demangled, is_named, plain_name
from hil.errors import InputError

_STEP = re.compile(r"(?:\.|->)(?P<member>[A-Za-z_]\w*)|\[(?P<index>\d{1,9})\]")
_VARIABLE = re.compile(rf"(?P<name>[^.\[\]]+?(?:\.\d+)?)(?P<steps>(?:{_STEP.pattern})*)")
_MOST_LISTED = 8
_KEEP_IT = (
    "Do not strip the image, and keep it from being inlined or dropped: __attribute__((used, noinline))."
)


@dataclass(frozen=True)
class Place:
    """Where a variable's data is. Behind a pointer, that is known only while the application runs."""

    text: str  # as the user wrote it
    address: int
    offsets: tuple[int, ...] = ()  # for each pointer on the way: what is added to its value


@dataclass(frozen=True)
class Variable:
    place: Place
    element: CType | None  # None without debug information
    size: int | None  # in bytes; None behind a pointer


def find_functions(elf: Elf, name: str) -> list[Definition]:
    """Every function that the name can mean: several, if it is overloaded, or static in several files."""
    if found := _named(elf, name, functions=True):
        return found
    copies = [each for each in elf.definitions if each.is_function and "." in each.symbol]
    if copy := next((each for each in copies if is_named(each.symbol.partition(".")[0], name)), None):
        raise InputError(
            f"The compiler has replaced {name} by {copy.symbol}, which may take other parameters.",
            "Mark it __attribute__((used, noinline)), or remove its `static`.",
        )
    raise InputError(f"{elf.path} has no function {name}.", _similar(elf, name, functions=True) + _KEEP_IT)


def find_code(elf: Elf, name: str) -> int:
    """The address of a function or a label, or an address that is written in hexadecimal."""
    label = elf.symbol(name)
    if re.fullmatch(r"0x[0-9a-fA-F]{1,8}", name):
        address = int(name, 16) & ~1
    elif label and not label.size:
        address = label.address & ~1
    else:
        return only_one(name, find_functions(elf, name)).address
    if not any(address in part for part in elf.read_only_parts()) and not elf.function_at(address):
        raise InputError(f"{elf.path} has no code at {name}.", "Name a function.")
    return address


def find_variable(elf: Elf, text: str) -> Variable:
    """Finds a variable by its name, or by a path as in C: `input->data.int8`, `buffers[0]`.

    A pointer means its target.
    """
    parts = _VARIABLE.fullmatch(re.sub(r"\s*(->|[.\[\]])\s*", r"\1", text.strip()))
    found = _named(elf, parts["name"], functions=False) if parts else []
    if not parts or not found:
        name = parts["name"] if parts else text
        raise InputError(
            f"{elf.path} has no variable {name}.",
            f"{_similar(elf, name, functions=False)}It must be global or static, and not optimized away.",
        )
    definition = only_one(parts["name"], found)
    declared = elf.declarations.variable_type(definition.address)
    if declared is None:
        if parts["steps"]:
            raise InputError(f"{elf.path} does not say what type {parts['name']} has.", "Build it with -g.")
        return Variable(Place(text, definition.address), None, definition.size)
    offsets = [definition.address]
    for step in _STEP.finditer(parts["steps"]):
        declared = _follow(declared, step, offsets, text)
    is_pointer = declared.kind == "pointer"
    if is_pointer and declared.target:
        declared = declared.target
        offsets.append(0)
    element, count = declared.elements()
    size = None if count is None or (is_pointer and count == 1) else count * element.size
    return Variable(Place(text, offsets[0], tuple(offsets[1:])), element, size)


def only_one(name: str, found: list[Definition]) -> Definition:
    if len(found) == 1:
        return found[0]
    listed = [f"{demangled(each.symbol)}: {each.symbol}" for each in found[:_MOST_LISTED]]
    has_one_symbol = len({each.symbol for each in found}) == 1
    raise InputError(
        "\n  ".join([f"{name} is ambiguous. The image has:", *listed]),
        "Rename one of them." if has_one_symbol else "Name one in full, or by the symbol that follows it.",
    )


def _named(elf: Elf, name: str, *, functions: bool) -> list[Definition]:
    """Finds the symbols with a name. An exact symbol is preferred, and then a full name."""
    of_kind = [each for each in elf.definitions if each.is_function == functions]
    exact = [each for each in of_kind if each.symbol == name]
    last_word = re.findall(r"\w+", plain_name(name).partition("<")[0])[-1:]
    alike = exact or [
        each for each in of_kind if last_word and last_word[0] in each.symbol and is_named(each.symbol, name)
    ]
    alike = [each for each in alike if plain_name(each.symbol) == plain_name(name)] or alike
    alike = [each for each in exact if each.is_global] or alike
    return list({each.address: each for each in alike}.values())


def _similar(elf: Elf, name: str, *, functions: bool) -> str:
    names = {plain_name(each.symbol) for each in elf.definitions if each.is_function == functions}
    close = difflib.get_close_matches(plain_name(name), sorted(names))
    return f"It has {', '.join(close)}. " if close else ""


def _follow(declared: CType, step: re.Match[str], offsets: list[int], text: str) -> CType:
    """Moves to a member or an element. Each pointer that it passes starts a new offset."""
    is_pointer = declared.kind == "pointer"
    if is_pointer:
        offsets.append(0)
    if step["member"]:
        owner = declared.target if is_pointer and declared.target else declared
        members = owner.members()
        if step["member"] not in members:
            known = f"It has {', '.join(members)}." if members else "The image lists no members of that type."
            raise InputError(f"In {text}, {owner.text} has no member {step['member']}.", known)
        offset, member = members[step["member"]]
        offsets[-1] += offset
        return member
    index = int(step["index"])
    if declared.target is None or not declared.target.size or index >= (declared.count or index + 1):
        raise InputError(f"In {text}, {declared.text} has no element {index}.")
    offsets[-1] += index * declared.target.size
    return declared.target
