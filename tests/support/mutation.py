"""A mutation test of the verdict: one-line changes to a right kernel, a right infer119.c and its header.

hil must catch each, unless the same code gives the right bytes and classes when the host runs it.
"""

import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.suite.header import user_suite
from hil.suite.opening import builtin_suite
from hil.toolchain.cmsis_nn import find_cmsis_nn
from tests.support.running import F103, F407, run_here
from tests.support.users_code import SOURCES, write_header

KERNEL, SOURCE, HEADER = "dense.c", "infer119.c", "model119.h"
COUNTS = {KERNEL: 60, SOURCE: 95, HEADER: 65}

# Each is a pattern, and what may take its place.
CODE_CHANGES = {
    r" \+ ": (" - ", " * "),
    r" - ": (" + ",),
    r" \* ": (" + ",),
    r" / ": (" * ",),
    r" < ": (" <= ", " > "),
    r" > ": (" >= ", " < "),
    r" \+= ": (" = ", " -= "),
    r"\+\+": (" += 2",),
    r"(?<=[{ ])-(?=\w)": ("",),
    r"(?<![\w.])(\d+)(?![\w.])": (r"(\1 + 1)", r"(\1 - 1)"),
    r"0\.5f": ("0.0f", "1.0f", "0.49f"),
    r"\[([ic])\]": ("[0]", r"[\1 + 1]", r"[\1 ^ 1]"),
    r" [-+] [\w>-]+(\[i\])?(?=[;)])": ("",),
    r"\bMIN\b": ("MAX",),
    r"\bMAX\b": ("MIN",),
    r"\.min\b": (".max", ".min + 1"),
    r"\.max\b": (".min", ".max - 1"),
    r"input_offset": ("output_offset", "filter_offset"),
    r"output_offset": ("input_offset",),
    r"q->shift\[c\]": ("-q->shift[c]", "q->shift[c] + 1"),
    r"c \* depth \+ i": ("i * channels + c",),
    r"int32_t sum": ("int16_t sum", "static int32_t sum"),
    r"b\[c\]": ("0", "-b[c]"),
    r"->([nc])\b": ("->h",),
    r"SUCCESS": ("ARG_ERROR",),
    r"floorf": ("ceilf", "truncf", "roundf"),
    r"##n": ("1", "2"),
    r"B_ZO1": ("B_ZO2", "0"),
    r"B_MU": ("B_SD",),
    r"\bhidden\b(?!\[)": ("levels",),
    r"^ {4,}\w.*;$": ("",),
}
# What the board showed for itself, so it is a right cause of any change.
OBSERVED = {"fault", "hang", "memory", "stack-overflow", "status", "unstable"}
# The other right causes, by a pattern in the changed line.
RIGHT_CAUSES = {
    KERNEL: {"": {"kernel"}, "offset": {"zero-point"}, "multiplier": {"channel-scale"}},
    SOURCE: {
        r"steps|level\b|for \(": {"input-quantization"},
        r"LAYER|cmsis_nn": {"arguments"},
        r"B_ZA": {"zero-point"},
        r"B_SH": {"channel-scale"},
        r"B_[WB]##": {"weights"},
        r"LAYER\(": {"zero-point", "channel-scale", "weights"},
        r"best": {"class"},
    },
    HEADER: {
        r"B_[WB]\d": {"weights"},
        r"B_(M|SH)\d": {"channel-scale"},
        r"B_Z[AO]\d": {"zero-point"},
        r"B_(S_IN|ZP_IN|MU|SD)": {"input-quantization"},
    },
}


@dataclass(frozen=True)
class Mutant:
    file: str
    number: int  # of the line, from 0
    old: str
    new: str

    def __str__(self):
        return f"{self.file}:{self.number + 1}: {self.new.strip()[:90] or 'without ' + self.old.strip()[:80]}"

    def judge(self, diagnosis):
        """Whether the cause, and its layer where the line belongs to one, is right, unknown or wrong."""
        if diagnosis.cause == "unknown":
            return "unknown"
        right = OBSERVED.union(
            *(causes for key, causes in RIGHT_CAUSES[self.file].items() if re.search(key, self.old))
        )
        layer = re.search(r"^ +LAYER\((\d)|^(?:#define|static const \w+) B_[A-Z]+(\d)", self.old)
        in_its_layer = not layer or diagnosis.layer in (None, int(layer[1] or layer[2]) - 1)
        return (
            "right" if diagnosis.cause in OBSERVED or (diagnosis.cause in right and in_its_layer) else "wrong"
        )


@dataclass(frozen=True)
class Outcome:
    mutant: Mutant
    verdict: str  # or "refused", for exit code 2
    host_is_right: bool
    cause: str = ""
    judged: str = ""

    @property
    def is_false_pass(self):
        return self.verdict == "pass" and not self.host_is_right


@cache
def suite():
    whole = builtin_suite()
    return replace(whole, models=(whole.models[1].select(slice(None, None, 15)),))


@cache
def originals():
    with tempfile.TemporaryDirectory() as folder:
        write_header(Path(folder), suite().models[0])
        header = Path(folder, HEADER).read_text()
    return {KERNEL: (SOURCES / KERNEL).read_text(), SOURCE: (SOURCES / SOURCE).read_text(), HEADER: header}


def code_mutants(file):
    lines = originals()[file].splitlines()
    first = next(at for at, line in enumerate(lines) if line == "{" or line.startswith("#define LAYER"))
    for number in range(first + 1, lines.index("}")):
        old = lines[number]
        for pattern, replacements in CODE_CHANGES.items():
            for match in re.finditer(pattern, old) if old.startswith(" ") else ():
                for text in replacements:
                    yield Mutant(
                        file, number, old, old[: match.start()] + match.expand(text) + old[match.end() :]
                    )


def header_mutants(rng):
    for number, old in enumerate(originals()[HEADER].splitlines()):
        if define := re.fullmatch(r"(#define B_(?:Z\w+|S_IN) )(\S+?)(f?)", old):
            value = float(define[2]) if define[3] else int(define[2])
            changed = (2 * value, 1.01 * value, 1 / value) if define[3] else (0, -value, value + 1, value + 7)
            yield from (Mutant(HEADER, number, old, f"{define[1]}{each}{define[3]}") for each in changed)
        elif array := re.fullmatch(r"(static const (\w+) B_(?:[WBM]\d|SH\d|MU|SD)\[\d+\] = \{)(.*)\};", old):
            kind, ending = (float, "f") if array[2] == "float" else (int, "")
            values = np.array([kind(each.rstrip("f")) for each in array[3].split(", ")])
            for each in changed_arrays(values, old, rng):
                text = ", ".join(f"{kind(value)}{ending}" for value in each)
                yield Mutant(HEADER, number, old, f"{array[1]}{text}}};")


def changed_arrays(values, line, rng):
    yield from (values[::-1], np.roll(values, 1), np.full_like(values, values[0]))
    for factor in (0, 0.5):
        yield np.where(np.arange(len(values)) == rng.randrange(len(values)), values * factor, values)
    if re.search(r"B_W\d", line):
        yield values.reshape(3 if "B_W2" in line else 16, -1).T.ravel()
    elif re.search(r"B_M\d", line):
        yield from (values >> 15, values >> 1)
    else:
        yield -values


def mutants(seed=0):
    """A fixed sample for each file. A few do not compile, and `try_mutant` returns None for those."""
    rng = random.Random(seed)
    found = {KERNEL: code_mutants(KERNEL), SOURCE: code_mutants(SOURCE), HEADER: header_mutants(rng)}
    distinct = {
        file: list(dict.fromkeys(each for each in found[file] if each.new != each.old)) for file in found
    }
    return [mutant for file, count in COUNTS.items() for mutant in rng.sample(distinct[file], count)]


def try_mutant(mutant):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in originals().items():
            lines = text.splitlines()
            if mutant and file == mutant.file:
                lines[mutant.number] = mutant.new
            (folder / file).write_text("\n".join(lines) + "\n")
        host_is_right = run_on_host(folder)
        if host_is_right is None:
            return None
        board = F407 if not mutant or len(mutant.new) % 2 else F103
        try:
            if mutant and mutant.file == KERNEL:
                run = run_here(suite(), board, forms=("int8",), replacements=(folder / KERNEL,))
            else:
                run = run_here(user_suite(folder / SOURCE), board)
        except InputError:
            return Outcome(mutant, "refused", host_is_right)
    if run.verdict != "fail":
        return Outcome(mutant, run.verdict, host_is_right)
    return Outcome(mutant, "fail", host_is_right, run.diagnosis.cause, mutant.judge(run.diagnosis))


def run_on_host(folder):
    """Whether the files give the stored bytes and classes. None if they do not compile."""
    (folder / "stored.h").write_text(originals()[HEADER])
    compiler = ["cc"] if shutil.which("cc") else [sys.executable, "-m", "ziglang", "cc", "-fno-sanitize=all"]
    flags = [
        "-w",
        "-ffp-contract=off",
        "-Dmain=users_main",
        "-DCMSIS_NN_USE_SINGLE_ROUNDING",
        "-I.",
        "-std=gnu11",
    ]
    flags += ["-Wno-implicit-function-declaration", f"-I{find_cmsis_nn().root / 'Include'}"]
    sources = [KERNEL, SOURCE, SOURCES / "host_main.c"]
    command = [*compiler, *flags, *sources, "-lm", "-o", "host"]
    if subprocess.run(command, cwd=folder, capture_output=True, timeout=200).returncode:
        return None
    try:
        return subprocess.run([folder / "host"], capture_output=True, timeout=5).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def report(outcomes):
    verdicts = Counter(each.verdict for each in outcomes)
    false_passes = [each for each in outcomes if each.is_false_pass]
    print(
        f"{len(outcomes)} mutants: {verdicts['fail']} failed, {verdicts['refused']} were refused, "
        f"{verdicts['error']} had no verdict, {verdicts['pass'] - len(false_passes)} passed and are right on "
        f"the host too, and {len(false_passes)} passed falsely."
    )
    for file in (*COUNTS, None):
        judged = Counter(each.judged for each in outcomes if file in (None, each.mutant.file))
        counts = ", ".join(f"{judged[word]} {word}" for word in ("right", "unknown", "wrong"))
        print(f"  Causes in {file or 'all'}: {counts}")
    for each in outcomes:
        if each.is_false_pass or each.judged == "wrong" or each.verdict == "error":
            print(f"  {each.verdict} {each.cause}: {each.mutant}")
    return not false_passes


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        sys.exit(not report([outcome for outcome in pool.map(try_mutant, mutants()) if outcome]))
