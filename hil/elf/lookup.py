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
_CLONE = re.compile(r"\.(constprop|isra|part|specialized)\b")
# With `noinline` alone, GCC still makes copies that are adapted to one caller.
KEEP_ONE_COPY = "__attribute__((noipa)) for GCC, or __attribute__((used, noinline)) for clang"
_KEEP_IT = (
    f"Do not strip the image. If the function is inlined, mark it {KEEP_ONE_COPY}. "
    "If nothing calls it, link with -Wl,-u,SYMBOL."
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
    if clones := _clones(elf, name):
        raise InputError(
            f"The compiler has replaced {name} by {clones[0].symbol}, which may take other parameters.",
            f"Mark it {KEEP_ONE_COPY}.",
        )
    raise InputError(f"{elf.path} has no function {name}.", _similar(elf, name, functions=True) + _KEEP_IT)


def find_copies(elf: Elf, function: Definition) -> list[int]:
    """Where the compiler has put other copies of a function: inlined, or adapted to one caller."""
    near = _callers_near(elf, function.symbol) + ([] if function.symbol == "main" else [function.address])
    inlined = elf.declarations.inlined_copies(function.address, near)
    symbol = function.symbol.partition(".")[0]
    clones = [each.address for each in _clones(elf, symbol) if each.symbol.startswith(f"{symbol}.")]
    own = (function.symbol, f"{symbol}.part.0")  # GCC may split a function, which is no copy
    return [address for address in _in_code(elf, [*clones, *inlined]) if elf.function_at(address) not in own]


def find_code(elf: Elf, name: str) -> list[int]:
    """Every address at which a function starts, its own first. Or a label's, or one in hexadecimal."""
    label = elf.symbol(name)
    if re.fullmatch(r"0x[0-9a-fA-F]{1,8}", name):
        address = int(name, 16) & ~1
    elif label and not label.size:
        address = label.address & ~1
    elif not _named(elf, name, functions=True) and (copies := _copies_named(elf, name)):
        return copies
    else:
        function = only_one(name, find_functions(elf, name))
        return [function.address, *find_copies(elf, function)]
    if not any(address in part for part in elf.read_only_parts()) and not elf.function_at(address):
        raise InputError(f"{elf.path} has no code at {name}.", "Name a function.")
    return [address]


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
    # Demangling every symbol is slow, so only those with this word are. A symbol has "cl" for operator().
    last_word = re.findall(r"\w+", plain_name(name).partition("<")[0].replace("operator()", "cl"))[-1:]
    alike = exact or [
        each for each in of_kind if last_word and last_word[0] in each.symbol and is_named(each.symbol, name)
    ]
    alike = [each for each in alike if plain_name(each.symbol) == plain_name(name)] or alike
    alike = [each for each in exact if each.is_global] or alike
    return list({each.address: each for each in alike}.values())


def _clones(elf: Elf, name: str) -> list[Definition]:
    clones = (each for each in elf.definitions if each.is_function and _CLONE.search(each.symbol))
    return [each for each in clones if is_named(each.symbol.partition(".")[0], name)]


def _copies_named(elf: Elf, name: str) -> list[int]:
    inlined = elf.declarations.inlined_named(name, _callers_near(elf, name))
    return _in_code(elf, [*(each.address for each in _clones(elf, name)), *inlined])


def _callers_near(elf: Elf, name: str) -> list[int]:
    """The functions whose units are searched for inlined copies. All units would take minutes."""
    main = elf.symbol("main")
    return [elf.reset_handler, *([main.address] if main and name != "main" else [])]


def _in_code(elf: Elf, addresses: list[int]) -> list[int]:
    """Leaves out copies that the linker has dropped, whose addresses start from 0."""
    return [address for address in dict.fromkeys(addresses) if address and elf.function_at(address)]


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
