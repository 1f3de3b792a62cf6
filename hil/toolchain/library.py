"""CMSIS-NN and firmware/kernels as a library: which file defines what, known without compiling it."""

import re
from collections.abc import Iterable
from pathlib import Path

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
# At the left margin and not static: a function with a body, data with a value, or an assembler's export.
_DEFINITION = re.compile(
    r"^(?![^(\n]*(?:\(\(.*\)\) *)?\b(?:static\b|__STATIC|HIL_INLINE|typedef\b))"
    r"(?:__attribute__\(\(.*?\)\) *)?(?:\w[\w *]*[ *])?(?!__attribute__)(\w+)"
    r"(?:\([^;{}]*\)\s*\{|(?:\[[^\]]*\])*\s*=)"
    r"|^[ \t]*\.globa?l[ \t]+(\w+)",
    re.MULTILINE,
)
_RETURNS_STATUS = re.compile(r"^arm_cmsis_nn_status\s+(\w+)\(", re.MULTILINE)


def without_comments(code: str) -> str:
    return _COMMENT.sub("", code)


class Library:
    def __init__(self, sources: Iterable[Path]) -> None:
        self.returning_status: set[str] = set()
        self._sources: dict[str, list[Path]] = {}
        for source in sources:
            code = without_comments(source.read_text(encoding="latin-1"))
            self.returning_status.update(_RETURNS_STATUS.findall(code))
            for name in {in_c or in_assembly for in_c, in_assembly in _DEFINITION.findall(code)}:
                self._sources.setdefault(name, []).append(source)

    def sources_of(self, symbols: Iterable[str]) -> list[Path]:
        """The files that may define these; conditional compilation has the last word."""
        return sorted({source for symbol in symbols for source in self._sources.get(symbol, ())})

    def symbols_of(self, source: Path) -> set[str]:
        return {symbol for symbol, sources in self._sources.items() if source in sources}

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._sources
