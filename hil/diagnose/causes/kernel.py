"""One kernel is wrong: the mismatch goes away with it. This is what remains after the specific causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.elf.call_graph import CallGraph
from hil.errors import FirmwareError, InputError
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.suite.c_preprocessor import code_of
from hil.toolchain.cmsis_nn import PINNED_VERSION
from hil.toolchain.image import Image


@dataclass(frozen=True)
class _Trial:
    spec: RunSpec
    change: str  # follows "built again"
    suspects: Sequence[str]  # the functions that the change takes out
    whose: str  # with {} for their names
    cure: str


def prove(evidence: Evidence) -> Finding | None:
    if evidence.image is None or evidence.board_matches_reference:
        return None
    mismatch = evidence.first_mismatch
    entry = mismatch.layer.kernel if mismatch else f"classify_{evidence.model.name}"
    called = CallGraph(evidence.image.elf).reachable(entry)
    for trial in _trials(evidence, evidence.image, called):
        try:
            if not evidence.cured_by(trial.spec):
                continue
        except (FirmwareError, InputError):  # this build does not link or run, so it shows nothing
            continue
        names = [name for name in trial.suspects if name in called] or trial.suspects or [entry]
        return Finding(
            trial.whose.format(" or ".join(names)),
            f"built again {trial.change}, the board is exact",
            trial.cure,
            evidence.first_wrong_layer,
        )
    return None


def _trials(evidence: Evidence, image: Image, called: Sequence[str]) -> Iterator[_Trial]:
    spec, plan = evidence.spec, evidence.experiments.plan
    files = spec.replacements
    choices: list[tuple[Path, ...]] = [(file,) for file in files]
    if len(files) > 1:
        choices.append(files)
    for dropped in choices:
        without = replace(spec, replacements=tuple(file for file in files if file not in dropped))
        try:
            left = build_runtime(plan.suite, plan.slot.board, without).built_image
        except InputError:  # the other files need these
            continue
        assert left
        names = " and ".join(file.name for file in dropped)
        suspects = [name for name in image.replaced if name not in left.replaced]
        cure = f"correct it in {names}{_scratch_hint(evidence, dropped)}"
        yield _Trial(without, f"without {names}", suspects, "Your {} is wrong.", cure)
    if image.dsp:
        yield _Trial(
            replace(spec, dsp=False),
            "with --no-dsp",
            list(filter(CallGraph(image.elf).uses_dsp, called)),
            "The DSP path of {} is wrong.",
            "pass --no-dsp until it is corrected, or try another CMSIS-NN",
        )
    if pinned := evidence.with_pinned_tree():
        yield _Trial(
            pinned,
            f"on CMSIS-NN {PINNED_VERSION}",
            [name for name in called if name.startswith("arm_")],
            "In this CMSIS-NN tree, {} is wrong.",
            "compare the tree with Arm's release",
        )


def _scratch_hint(evidence: Evidence, files: Sequence[Path]) -> str:
    """A write through a NULL scratch pointer does not fault on a chip that maps its flash there."""
    layer = evidence.first_mismatch.layer if evidence.first_mismatch else None
    if layer is None or layer.scratch_size or not any("->buf" in code_of(file) for file in files):
        return ""
    return f". In this layer ctx->buf is NULL: if it needs scratch, define {layer.function}_get_buffer_size"


CAUSE = Cause("kernel", 1000, prove)
