"""From WHAT on the command line, and the user's files, to a suite that is ready to run."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.errors import InputError
from hil.paths import shipped
from hil.spec import BUILT_IN_SUITE, SuiteOptions
from hil.suite.assembly import GraphCheck, amend_suite, suite_of_tflite
from hil.suite.c_arrays import holds_model
from hil.suite.c_preprocessor import code_of
from hil.suite.header import HEADER, user_suite
from hil.suite.manifest import MANIFEST
from hil.suite.model_files import refuse_other_kinds
from hil.suite.store import load_suite
from hil.suite.suite import Suite

_WHAT_IS = (
    f"Name {BUILT_IN_SUITE}, a suite folder, a .tflite file, a C file that holds one as an array, or an "
    f"infer119.c with its {HEADER} beside it."
)


def builtin_suite() -> Suite:
    return load_suite(shipped("suites") / BUILT_IN_SUITE)


def open_suite(what: str | None, check: GraphCheck | None = None, **chosen: Any) -> Suite:
    """Takes the fields of SuiteOptions. No interpreter is loaded where the outputs are stored."""
    options = SuiteOptions(**chosen)
    model = options.model
    if what is None or what == BUILT_IN_SUITE:
        return amend_suite(_only(builtin_suite(), model), options)
    path = Path(what)
    if not what or not path.exists():
        raise InputError(f"{what or 'An empty name'} does not exist.", _WHAT_IS)
    if path.is_dir():
        refuse_other_kinds(path)
    if path.is_dir() or path.name == MANIFEST:
        return amend_suite(_only(load_suite(path if path.is_dir() else path.parent), model), options)
    if path.suffix.lower() == ".c" and _is_infer119(path):
        return amend_suite(_only(user_suite(path, model), model), options)
    if path.name == HEADER and not holds_model(path):
        raise InputError(f"{what} is a header.", _WHAT_IS)
    return _only(suite_of_tflite(path, options, check=check), model)


def _is_infer119(source: Path) -> bool:
    """One that also holds a .tflite is still the user's code, and running the model would not test that."""
    return not holds_model(source) or bool(re.search(r"\bclassify_[ab]\b", code_of(source)))


def _only(suite: Suite, name: str | None) -> Suite:
    if name is None:
        return suite
    exact = [model for model in suite.models if model.name == name]
    chosen = exact or [model for model in suite.models if model.name.lower() == name.lower()]
    if len(chosen) != 1:
        names = ", ".join(model.name for model in suite.models)
        raise InputError(f"The suite {suite.name} has no model {name}.", f"Its models are: {names}.")
    return replace(suite, models=tuple(chosen))
