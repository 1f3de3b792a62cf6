"""One kernel is wrong: the mismatch goes away with it. This is what remains after the specific causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hil.diagnose.call_graph import reachable, uses_dsp
from hil.diagnose.cause import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.errors import FirmwareError, InputError, RigError
from hil.runner.firmware import build_firmware
from hil.runner.options import RunOptions
from hil.toolchain.cmsis_nn import PINNED_VERSION, pinned_cmsis_nn
from hil.toolchain.image import Image


@dataclass(frozen=True)
class _Trial:
    options: RunOptions
    change: str  # follows "built again"
    suspects: Sequence[str]  # the functions that the change takes out
    whose: str  # with {} for their names
    cure: str


def prove(evidence: Evidence) -> Finding | None:
    if evidence.firmware is None or evidence.board_is_right:
        return None
    place = evidence.place
    entry = place.layer.kernel if place else f"classify_{evidence.model.name}"
    called = reachable(evidence.firmware.image.elf, entry)
    for trial in _trials(evidence, evidence.firmware.image, called):
        try:
            if not evidence.cured_by(trial.options):
                continue
        except (FirmwareError, InputError):  # this build does not link or run, so it shows nothing
            continue
        names = [name for name in trial.suspects if name in called] or trial.suspects or [entry]
        return Finding(
            trial.whose.format(" or ".join(names)),
            f"built again {trial.change}, the board is exact",
            trial.cure,
            place.op.index if place else None,
        )
    return None


def _trials(evidence: Evidence, image: Image, called: Sequence[str]) -> Iterator[_Trial]:
    options, build, plan = evidence.options, evidence.options.build, evidence.lab.plan
    files = build.replacements
    one_by_one = [(file,) for file in files]
    for dropped in one_by_one + [files] * (len(files) > 1):
        without = replace(
            options, build=replace(build, replacements=tuple(f for f in files if f not in dropped))
        )
        try:
            left = build_firmware(plan.suite, plan.slot.board, without).image.replaced
        except InputError:  # the other files need these
            continue
        names = " and ".join(file.name for file in dropped)
        suspects = [name for name in image.replaced if name not in left]
        yield _Trial(without, f"without {names}", suspects, "Your {} is wrong.", f"mend it in {names}")
    if image.dsp:
        yield _Trial(
            replace(options, build=replace(build, dsp=False)),
            "with --no-dsp",
            [name for name in called if uses_dsp(image.elf, name)],
            "The DSP path of {} is wrong.",
            "pass --no-dsp until it is mended, or try another CMSIS-NN",
        )
    if image.cmsis_nn != PINNED_VERSION:
        try:
            pinned = pinned_cmsis_nn()
        except RigError:  # it was never downloaded, and cannot be now
            return
        yield _Trial(
            replace(options, build=replace(build, cmsis_nn=pinned.root)),
            f"on CMSIS-NN {pinned.version}",
            [name for name in called if name.startswith("arm_")],
            "In this CMSIS-NN tree, {} is wrong.",
            "compare the tree with Arm's release",
        )


CAUSE = Cause("kernel", 1000, prove)
