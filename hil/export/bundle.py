"""The kernels and headers that a model's source needs, copied so that they build anywhere.

Every copy gets the export's name in front of its own, and so does every symbol. Two exports then link into
one program, also beside the user's own CMSIS-NN. A header that each copy includes first does what flags do in
hil's own builds.
"""

import re
from pathlib import Path
from string import Template

from hil.paths import shipped
from hil.spec import Rounding
from hil.toolchain.cmsis_nn import CmsisNn
from hil.toolchain.compilation import Library, is_dense_file, kernel_sources, without_comments

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)"([^"\n]+)"', re.MULTILINE)
# The compiler need not have these, and the kernels use nothing of them but NULL and three functions.
_LIBRARY_INCLUDE = re.compile(r"^([ \t]*#[ \t]*include[ \t]*)<(?:string|limits)\.h>", re.MULTILINE)
_INLINE_FUNCTION = re.compile(r"(\w+)\([^;{}()]*\)\s*^\{(.*?)^\}", re.MULTILINE | re.DOTALL)
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w*")
_FEATURES = "cmsis_nn_features.h"
_SINGLE_ROUNDING = "#define CMSIS_NN_USE_SINGLE_ROUNDING\n"
_CHANGED = "/* Changed by hil export: the file's name, its #include lines, and any #define just below. */\n"

_CONFIG = Template("""\
/* Written by hil export. Every source of this folder includes it first. */
#ifndef HIL_CONFIG_OF_${name}_H
#define HIL_CONFIG_OF_${name}_H

#ifdef __ARM_FEATURE_MVE
#error "The arena has no room for the scratch of CMSIS-NN's Helium kernels. Build these files with +nomve."
#endif

/* A project's own switches for CMSIS-NN must not change the code that was tested. */
#undef CMSIS_NN_USE_SINGLE_ROUNDING
#undef ARM_MATH_MVEI
#undef ARM_MATH_DSP
${rounding}
#if defined(__clang__) && !defined(__ASSEMBLER__) /* CMSIS-NN has hints that only GCC knows */
#pragma clang diagnostic ignored "-Wunknown-attributes"
#pragma clang diagnostic ignored "-Wunknown-pragmas"
#endif

/* Also under -ffreestanding, a copy of four bytes has to become one load. */
#define memcpy  __builtin_memcpy
#define memmove __builtin_memmove
#define memset  __builtin_memset

$renames

#endif
""")


def bundle(name: str, model_source: str, tree: CmsisNn, rounding: Rounding) -> dict[str, str]:
    """NAME.c and all that it needs but NAME.h, by file name."""
    return _Bundle(name, tree, rounding).files(model_source)


class _Bundle:
    def __init__(self, name: str, tree: CmsisNn, rounding: Rounding) -> None:
        self._name, self._tree, self._rounding = name, tree, rounding
        self._kernels = shipped("firmware") / "kernels"
        self._library = Library([*tree.sources(), *kernel_sources()])
        self._config = f"{name}_config.h"
        self._files: dict[str, str] = {}

    def files(self, model_source: str) -> dict[str, str]:
        sources = self._sources_for(model_source)
        self._files[f"{self._name}.c"] = self._preamble(False) + self._adapted(model_source, self._kernels)
        for source in sources:
            self._copy(source)
        symbols = sorted(symbol for source in sources for symbol in self._library.symbols_of(source))
        self._files[self._config] = _CONFIG.substitute(
            name=self._name,
            rounding=_SINGLE_ROUNDING if self._rounding == "single" else "",
            renames="\n".join(f"#define {each} {self._name}_{each}" for each in dict.fromkeys(symbols)),
        )
        return self._files

    def _sources_for(self, model_source: str) -> list[Path]:
        """Finds the needed sources by name, not by call: another core or -O0 may need what one build
        drops.
        """
        headers = [*self._kernels.rglob("*.h"), *(self._tree.root / "Include").rglob("*.h")]
        inline: dict[str, str] = {}
        for header in headers:
            for function, body in _INLINE_FUNCTION.findall(without_comments(_read(header))):
                inline[function] = inline.get(function, "") + body
        found: set[Path] = set()
        texts = [model_source]
        while texts:
            names = set(_IDENTIFIER.findall(without_comments(texts.pop())))
            texts += [inline.pop(each) for each in names & inline.keys()]
            new = set(self._library.sources_of(names)) - found
            found |= new
            texts += map(_read, new)
        return sorted(found)

    def _copy(self, path: Path) -> str:
        """Copies a file, and returns the name of the copy."""
        ours = path.is_relative_to(self._kernels)
        parts = path.relative_to(self._kernels).parts if ours else (path.name,)
        name = "_".join((self._name, *parts))
        if name not in self._files:
            self._files[name] = ""  # headers may include each other
            single = self._rounding == "single-in-dense" and is_dense_file(path)
            preamble = "" if path.suffix == ".h" else self._preamble(single)
            self._files[name] = (
                ("" if ours else _CHANGED) + preamble + self._adapted(_read(path), path.parent)
            )
        return name

    def _preamble(self, single_rounding: bool) -> str:
        return f'#include "{self._config}"\n' + (_SINGLE_ROUNDING if single_rounding else "") + "\n"

    def _adapted(self, text: str, folder: Path) -> str:
        def redirect(include: re.Match[str]) -> str:
            return f'{include[1]}"{self._header(include[2], folder)}"'

        return _INCLUDE.sub(redirect, _LIBRARY_INCLUDE.sub(r"\1<stddef.h>", text))

    def _header(self, wanted: str, folder: Path) -> str:
        if wanted == _FEATURES:
            self._files[f"{self._name}_{_FEATURES}"] = self._tree.features_header()
            return f"{self._name}_{_FEATURES}"
        if wanted == f"{self._name}.h" and not self._files:  # the first line of NAME.c
            return wanted
        places = (each / wanted for each in (folder, self._kernels, self._tree.root / "Include"))
        path = next((place for place in places if place.is_file()), None)
        return self._copy(path) if path else wanted


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
