"""The three kinds of trouble. They are never mixed, and only rig trouble is retried."""


class HilError(Exception):
    """Something a user can act on: what went wrong, and what to do about it."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(cause, cure)
        self.cause = cause
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.cause}\n{self.cure}" if self.cure else self.cause


class FirmwareError(HilError):
    """The code under test faulted, hung or overflowed its stack."""


class InputError(HilError):
    """The command line or one of the user's files is wrong, damaged or unsupported."""


class DoesNotFit(InputError):
    """The work is too large for this board, and may suit another."""


class RigError(HilError):
    """The probe, link, flash or toolchain is broken, so there is no verdict."""


class InternalError(HilError):
    """A bug in hil. There is no verdict, and neither the firmware nor the rig is to blame."""

    @classmethod
    def of(cls, error: BaseException) -> "InternalError":
        return cls(
            f"hil failed because of a bug of its own: {type(error).__name__}: {error}",
            "Please report it, with the log.",
        )
