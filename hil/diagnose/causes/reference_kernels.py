"""The board and the stored outputs follow different interpreters, which round differently."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hil.diagnose.causes import Cause, Finding, rounding
from hil.diagnose.evidence import Evidence
from hil.errors import InputError
from hil.model.levels import Levels
from hil.suite.interpreters import Engine, is_installed, run_interpreter

# TensorFlow is left out: it takes long to load, and its reference kernels are LiteRT's.
_NAMES: dict[Engine, str] = {
    "litert": "LiteRT's reference kernels",
    "tflm": "TensorFlow Lite Micro",
    "xnnpack": "XNNPACK, which Interpreter(...) uses by default",
    "litert-optimized": "the desktop's optimized kernels",
}
_LIKELIEST_ON_A_BOARD: tuple[Engine, ...] = ("tflm", "xnnpack", "litert", "litert-optimized")
_FASTER: tuple[Engine, ...] = ("xnnpack", "litert-optimized")


def prove(evidence: Evidence) -> Finding | None:
    if evidence.model.tflite is None:
        return None
    if evidence.board_matches_reference:
        return _origin_of_stored_outputs(evidence)
    if evidence.image is None and not np.array_equal(evidence.actual, evidence.stored):
        return _interpreter_of_board(evidence)
    return None


def _origin_of_stored_outputs(evidence: Evidence) -> Finding | None:
    engine = next(_giving(evidence, evidence.stored, _FASTER), None)
    if engine is None or evidence.stored_matches_reference:
        return None
    return Finding(
        f"The stored outputs came from {_NAMES[engine]}.",
        f"in all {len(evidence.stored)} windows tried, that gives the stored outputs, and the board "
        f"gives those of {evidence.reference.name}",
        "record them with `hil record`, or in your own script pass "
        "experimental_op_resolver_type=OpResolverType.BUILTIN_REF",
    )


def _interpreter_of_board(evidence: Evidence) -> Finding | None:
    """Finds another interpreter than the suite's that gives the outputs of the user's own runtime."""
    engines = list(_giving(evidence, evidence.actual, _LIKELIEST_ON_A_BOARD))
    if not engines:
        return None
    names = " and of ".join(
        _NAMES[each] for each in engines if each != "litert-optimized" or len(engines) == 1
    )
    what = f"The board's outputs are those of {names}, and not those of {evidence.reference.name}."
    proof = f"run on the host, that gives the board's bytes in all {len(evidence.actual)} windows tried"
    if engines[0] == "litert-optimized":
        return Finding(
            what, proof, "store that interpreter's outputs yourself, and pass them with --expected"
        )
    cure = f"if that is the arithmetic that your runtime should have, pass --reference {engines[0]}"
    if "xnnpack" in engines:
        cure += ". ST Edge AI follows xnnpack"
    if engines[0] == "xnnpack":
        return Finding(what, proof, cure)
    with contextlib.suppress(InputError):
        if finding := rounding.prove(evidence):  # it also tells how they differ, and in which layer
            cure += f". Otherwise {finding.cure.partition(', or record')[0]}"
            return replace(finding, what=f"{finding.what} {what}", cure=cure, cause=rounding.CAUSE.name)
    return Finding(what, proof, cure)


def _giving(evidence: Evidence, outputs: Levels, engines: tuple[Engine, ...]) -> Iterator[Engine]:
    """Those of the interpreters that are installed, can run the model, and give these outputs."""
    assert evidence.model.tflite is not None
    for engine in filter(is_installed, engines):
        try:
            given = run_interpreter(evidence.model.tflite, evidence.inputs, engine)
        except InputError:
            continue
        if np.array_equal(given, outputs):
            yield engine


CAUSE = Cause("reference-kernels", 40, prove)
