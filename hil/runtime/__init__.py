"""The kinds of code under test. `build_runtime` chooses one; everything above sees only `Runtime`."""

from hil.errors import InputError
from hil.runtime.generated import Generated
from hil.runtime.infer119 import Infer119
from hil.runtime.runtime import Runtime
from hil.runtime.user_elf import UserElf
from hil.runtime.user_source import UserSource
from hil.spec import RunSpec
from hil.suite.suite import Suite
from hil.target.board import Board

__all__ = ["Runtime", "build_runtime"]


def build_runtime(suite: Suite, board: Board, spec: RunSpec) -> Runtime:
    """Builds the code that runs a suite on a board. It touches no board."""
    if spec.elf:
        return UserElf(suite, board, spec)
    if suite.user_source:
        return UserSource.build(suite, board, spec)
    _refuse_what_only_users_code_runs(suite, spec)
    if Infer119.can_run(suite, board, spec):
        return Infer119.build(suite, board, spec)
    return Generated.build(suite, board, spec)


def _refuse_what_only_users_code_runs(suite: Suite, spec: RunSpec) -> None:
    for model in suite.models:
        if model.graph and model.graph.refusal:
            raise InputError(*model.graph.refusal)
    if suite.reference.interpreter == "xnnpack" and not spec.replacements:
        raise InputError(
            "The code that hil generates cannot follow XNNPACK, which rescales in floating point.",
            "Use that reference for your own firmware, with --elf. For hil's code, pass --reference litert.",
        )
