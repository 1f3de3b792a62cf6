"""Saves a reproducer: a suite of the fewest failing windows, with the spec and files that made them fail."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hil.errors import HilError, InputError
from hil.files import write_atomically
from hil.runner.events import Note
from hil.runner.plan import Plan
from hil.runner.results import Run
from hil.spec import REPRODUCER_SPEC, REPRODUCER_SUITE, RunSpec, saved_spec_text
from hil.suite import store
from hil.suite.header import HEADER
from hil.suite.suite import SuiteModel

_FILES_FOLDER = "files"
_COMPILED_SUFFIXES = (".c", ".h", ".S", ".s")


def check_destination(folder: Path) -> None:
    ours = {REPRODUCER_SPEC, REPRODUCER_SUITE, _FILES_FOLDER}
    found = {path.name for path in folder.glob("*")}
    if found and not (REPRODUCER_SPEC in found and found <= ours):
        raise InputError(f"{folder} holds other files than a reproducer's.", "Name a new or an empty folder.")
    store.check_destination(folder / REPRODUCER_SUITE)


def save(folder: Path, plans: Sequence[Plan], runs: Sequence[Run]) -> Note:
    """Saves the first build that failed, and says how to run it. If that fails, the verdict is kept."""
    failed = [run for run in runs if run.verdict == "fail"]
    plan = next(plan for plan in plans if (plan.slot, plan.variant) == (failed[0].slot, failed[0].variant))
    failed = [run for run in failed if run.variant == plan.variant]
    models = [model.select(windows) for model in plan.suite.models if (windows := _windows(model, failed))]
    try:
        spec = replace(
            _with_copied_files(folder, [plan, *(each for each in plans if each.variant == plan.variant)]),
            boards=tuple(dict.fromkeys(run.board for run in failed)),
            virtual=all(run.virtual for run in failed),
        )
        write_atomically(folder / REPRODUCER_SPEC, saved_spec_text(spec))
        store.save_suite(replace(plan.suite, models=tuple(models), notes=()), folder / REPRODUCER_SUITE)
    except (HilError, OSError) as error:
        return Note(f"The reproducer could not be saved in {folder}: {error}", warning=True)
    count = sum(model.count for model in models)
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    command = shlex.join(["hil", "run", str(shown)])
    return Note(f"Saved {count:,} {'window' if count == 1 else 'windows'} as a reproducer: {command}")


def _windows(model: SuiteModel, failed: Sequence[Run]) -> list[int]:
    """The windows that reproduce the first run of each cause."""
    causes = {
        run.diagnosis and run.diagnosis.cause: run for run in reversed(failed) if run.model == model.name
    }
    return sorted(
        {window for run in causes.values() for window in run.reproducing_windows or range(run.windows)}
    )


def _with_copied_files(folder: Path, plans: Sequence[Plan]) -> RunSpec:
    """Copies every file of the user's that went into these builds, and gives the spec that uses the copies.

    They keep their places relative to each other, so that what one includes is found as before.
    """
    spec, program = plans[0].spec, plans[0].suite.user_source
    if spec.elf:
        target = Path(_FILES_FOLDER, "image", spec.elf.name)
        write_atomically(folder / target, spec.elf.read_bytes())
        return replace(spec, elf=target)
    images = (plan.runtime.built_image for plan in plans)
    files = {Path(path) for image in images if image for path in image.user_paths}
    searched = list(spec.include_dirs)
    if program:  # the suite holds it and its header, in another folder than the rest
        program = Path(os.path.normpath(program.absolute()))
        files -= {program, program.with_name(HEADER)}
        searched.append(program.parent)
    if any(path.suffix not in _COMPILED_SUFFIXES for path in files):  # the assembler looks here too
        searched.append(Path.cwd())
    used = [each for each in dict.fromkeys(searched) if any(path.is_relative_to(each) for path in files)]
    try:
        root = os.path.commonpath([*used, *(path.parent for path in files)]) if files else ""
    except ValueError as error:
        raise InputError("Your sources are on more than one drive.") from error

    def copy_of(path: Path) -> Path:
        return Path(_FILES_FOLDER, path.relative_to(root))

    for path in files:
        write_atomically(folder / copy_of(path), path.read_bytes())
    replacements = tuple(copy_of(path.resolve()) for path in spec.replacements)
    return replace(spec, replacements=replacements, include_dirs=tuple(map(copy_of, used)))
