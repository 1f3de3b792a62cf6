"""As much of C's preprocessor as holds for every compiler, board and -D."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from hil.suite.c_expression import evaluate
from hil.suite.limits import MAX_HEADER_BYTES, check_file

UNREAD = "__unread_include__"  # takes the place of an #include "..." whose file is not beside the header

_COMMENT_OR_STRING = re.compile(
    r'(#[ \t]*include[ \t]*"[^"\n]*")|"(?:\\.|[^"\\\n])*+"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL
)
_DIRECTIVE = re.compile(r"^([ \t]*#.*)$", re.MULTILINE)
_WORDS = re.compile(r"\s*#\s*(\w*)\s*(.*?)\s*")
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_MOST_NESTED_INCLUDES = 16


def code_of(path: Path, *, includes: bool = False) -> str:
    """The file's text without comments, strings and the branches that the file itself rules out.

    Where a condition depends on a macro from elsewhere, all its branches stay.
    """
    return _Preprocessor(includes).read(path)


@dataclass
class _Conditional:
    macros_before: dict[str, str]
    is_settled: bool  # an earlier branch is taken, or all of it lies in a dead branch
    is_live: bool = False
    is_certain: bool = True


class _Preprocessor:
    def __init__(self, includes: bool) -> None:
        self._includes = includes
        self._macros: dict[str, str] = {}  # those that are certain to be defined at this point
        self._open: list[_Conditional] = []
        self._files: list[Path] = []  # being read, from the outermost
        self._finished: set[Path] = set()

    @property
    def _is_live(self) -> bool:
        return not self._open or self._open[-1].is_live

    def read(self, path: Path) -> str:
        self._files.append(path.resolve())
        kept = []
        for index, part in enumerate(_DIRECTIVE.split(_text_of(path))):
            words = _WORDS.fullmatch(part) if index % 2 else None
            if words and words[1].startswith(("if", "el", "endif")):
                self._branch(*words.groups())
            elif self._is_live:
                kept.append(self._directive(path, part, *words.groups()) if words else part)
        self._finished.add(self._files.pop())
        return "".join(kept)

    def _branch(self, keyword: str, condition: str) -> None:
        if keyword.startswith("if"):
            self._open.append(_Conditional(dict(self._macros), is_settled=not self._is_live))
        if not self._open:  # the compiler will report it
            return
        current = self._open[-1]
        if not current.is_certain:  # the branch that ends may not have been taken
            self._macros = dict(current.macros_before.items() & self._macros.items())
        if keyword == "endif":
            self._open.pop()
            return
        holds = False if current.is_settled else self._holds(keyword, condition)
        current.is_live = holds is not False
        current.is_settled |= holds is True
        current.is_certain &= holds is not None

    def _holds(self, keyword: str, condition: str) -> bool | None:
        if keyword == "else":
            return True
        if keyword.endswith("def"):
            return not keyword.endswith("ndef") if condition in self._macros else None
        known = _DEFINED.sub(lambda use: "1" if (use[1] or use[2]) in self._macros else use[0], condition)
        value = evaluate(known, self._macros)
        return None if value is None else bool(value)

    def _directive(self, path: Path, line: str, keyword: str, rest: str) -> str:
        if keyword == "include" and rest.startswith('"') and self._includes:
            return self._included(path.parent / rest.strip('"'))
        name, text = [*rest.split(maxsplit=1), "", ""][:2]
        if keyword == "define":
            self._macros[name] = text
        elif keyword == "undef":
            self._macros.pop(name, None)
        return line

    def _included(self, path: Path) -> str:
        """Reads a file once, as if it had an include guard."""
        try:
            if not path.is_file() or len(self._files) > _MOST_NESTED_INCLUDES:
                return UNREAD
        except OSError:
            return UNREAD
        if path.resolve() in (*self._files, *self._finished) or not path.stat().st_size:
            return ""
        check_file(path, MAX_HEADER_BYTES)
        return self.read(path)


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # as PowerShell's > writes
    text = path.read_text("utf-16" if is_utf16 else "utf-8-sig", errors="replace").replace("\\\n", "")
    return _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", text)
