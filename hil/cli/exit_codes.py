"""The one place where verdicts and kinds of trouble become exit codes."""

from hil.errors import FirmwareError, HilError, InputError

BY_VERDICT = {"pass": 0, "fail": 1, "error": 3}
WRONG_INPUT = 2
NO_VERDICT = BY_VERDICT["error"]  # a broken rig, an interruption, or a bug in hil


def for_error(error: HilError) -> int:
    if isinstance(error, InputError):
        return WRONG_INPUT
    return BY_VERDICT["fail" if isinstance(error, FirmwareError) else "error"]
