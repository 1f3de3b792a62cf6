"""The names of symbols as people write them, C++ ones too."""

import contextlib
import re
from functools import lru_cache

import pycxxfilt

# What compilers add to the name of a static: .0 to a variable in a function, and others when they link.
_RENAMED = re.compile(r"(\.(\d+|lto_priv\.\d+|llvm\.\d+))+$")
_NOISE = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]")
_PARAMETERS = re.compile(  # the first brackets of operator() are its name
    r"(?<!\boperator)\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)(?: const| volatile| &+)*"
)
_TEMPLATE_ARGUMENTS = re.compile("<[^<>]*>")
_TYPEDEFS = {
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "size_t": "unsigned int",
}


@lru_cache(maxsize=65_536)
def demangled(symbol: str) -> str:
    """The name with its namespaces and the types of its parameters. A C name stays as it is."""
    name, dot, copy = _RENAMED.sub("", symbol).partition(".")  # an optimized copy ends as in .isra.0
    with contextlib.suppress(ValueError):
        name = (name.startswith("_Z") and pycxxfilt.demangle(name)) or name
    return _NOISE.sub("", name) + dot + copy


def plain_name(symbol: str) -> str:
    """The name with its namespaces, and without parameters."""
    return _PARAMETERS.sub("", demangled(symbol)).strip()


def parameter_types(symbol: str) -> list[str] | None:
    """What a C++ function's symbol says of its parameters. None for a C name."""
    lists = _PARAMETERS.findall(demangled(symbol))
    return [each for each in lists[-1][1:].rpartition(")")[0].split(", ") if each] if lists else None


def is_named(symbol: str, name: str) -> bool:
    """Whether `name` can mean this symbol.

    It may leave out outer namespaces and the arguments of templates, and may list parameters.
    """
    wanted, found = _words(_without_typedefs(plain_name(name))), plain_name(symbol)
    while "<" not in wanted and _TEMPLATE_ARGUMENTS.search(found):
        found = _TEMPLATE_ARGUMENTS.sub("", found)
    if not f" {_words(found)}".endswith((f"::{wanted}", f" {wanted}")):
        return False
    listed, declared = parameter_types(name), parameter_types(symbol)
    if listed is None or declared is None:
        return True
    listed = [] if listed == ["void"] else ",".join(listed).split(",") if listed else []
    return list(map(_type_key, listed)) == list(map(_type_key, declared))


def _words(text: str) -> str:
    return re.sub(r"\s*([^\w\s])\s*", r"\1", text).removeprefix("::")


def _type_key(text: str) -> list[str]:
    """The same for `const int8_t *` and for `signed char const*`."""
    return sorted(re.findall(r"\w+|\S", _without_typedefs(text)))


def _without_typedefs(text: str) -> str:
    return re.sub(r"(?:std::)?(\w+)", lambda word: _TYPEDEFS.get(word[1], word[0]), text)
