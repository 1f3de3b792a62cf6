"""Saves a reproducer: a suite of the fewest failing windows, with the spec and files that made them fail."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hil.errors import HilError, InputError
from hil.files import write_atomically
from hil.runner.events import Note
from hil.runner.plan import Plan
from hil.runner.results import Run
from hil.spec import REPRODUCER_SPEC, REPRODUCER_SUITE, saved_spec_text
from hil.suite import saving
from hil.suite.suite import SuiteModel

_FILES_FOLDER = "files"
_LOCAL_INCLUDE = re.compile(rb'^\s*#\s*include\s*"([\w.-]+)"', re.MULTILINE)


def check_destination(folder: Path) -> None:
    ours = {REPRODUCER_SPEC, REPRODUCER_SUITE, _FILES_FOLDER}
    found = {path.name for path in folder.glob("*")}
    if found and not (REPRODUCER_SPEC in found and found <= ours):
        raise InputError(f"{folder} holds other files than a reproducer's.", "Name a new or an empty folder.")
    saving.check_destination(folder / REPRODUCER_SUITE)


def save(folder: Path, plans: Sequence[Plan], runs: Sequence[Run]) -> Note:
    """Saves the first build that failed, and says how to run it. If that fails, the verdict still stands."""
    failed = [run for run in runs if run.verdict == "fail"]
    plan = next(plan for plan in plans if (plan.slot, plan.variant) == (failed[0].slot, failed[0].variant))
    failed = [run for run in failed if run.variant == plan.variant]
    models = [model.select(windows) for model in plan.suite.models if (windows := _windows(model, failed))]
    try:
        spec = replace(
            plan.spec,
            replacements=tuple(
                _copy_in(path, folder, str(at)) for at, path in enumerate(plan.spec.replacements)
            ),
            elf=_copy_in(plan.spec.elf, folder, "image") if plan.spec.elf else None,
            boards=tuple(dict.fromkeys(run.board for run in failed)),
            virtual=all(run.virtual for run in failed),
        )
        write_atomically(folder / REPRODUCER_SPEC, saved_spec_text(spec))
        saving.save_suite(replace(plan.suite, models=tuple(models), notes=()), folder / REPRODUCER_SUITE)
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


def _copy_in(source: Path, folder: Path, subfolder: str) -> Path:
    """Copies a file with the headers beside it that it includes."""
    target = Path(_FILES_FOLDER, subfolder, source.name)
    names = [source.name]
    for name in names:
        content = source.with_name(name).read_bytes()
        write_atomically(folder / target.with_name(name), content)
        included = (found.decode() for found in _LOCAL_INCLUDE.findall(content))
        names += [each for each in included if each not in names and source.with_name(each).is_file()]
    return target
