"""What every kind of code under test provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hil.errors import InputError
from hil.model.codegen import Layer
from hil.probe.connection import Device
from hil.probe.flash import flash_image
from hil.runtime.session import Session
from hil.spec import Form, LinkName
from hil.suite.suite import SuiteModel
from hil.toolchain.image import Image

# The assumed work of a model whose graph is unknown: as many weights as most boards' flash can hold.
UNKNOWN_MACS = 1_000_000


@dataclass(frozen=True)
class OwnBuild:
    """What is known about an image that the user built."""

    elf: Path
    function: str
    sha256: str
    flash_bytes: int
    ram_bytes: int
    run_to: str | None = None


class Runtime(ABC):
    """The code under test, built for one kind of board. It says what it can do, and opens a session."""

    image: Image | OwnBuild
    links: tuple[LinkName, ...]
    notes: tuple[str, ...] = ()

    @property
    def built_image(self) -> Image | None:
        """The image if hil built it, and so can build it again with other options."""
        return None

    def layers(self, model: str) -> tuple[Layer, ...]:
        """The model's layers, if they can be run one by one."""
        return ()

    def forms(self, model: SuiteModel, asked: Sequence[Form]) -> tuple[Form, ...]:
        """The forms in which the model's windows are to be sent. None, if this code does not run it."""
        for form in asked:
            if form not in model.forms:
                raise InputError(
                    f"Model {model.name} has no {form} windows to send, only {model.forms[0]} ones.",
                    "Leave --input out.",
                )
        order: tuple[Form, ...] = ("int8", "float")
        return tuple(form for form in order if form in (asked or model.forms))

    @abstractmethod
    def why_not(self, model: str, form: Form) -> str | None:
        """Why the model cannot take windows of this form, or None if it can."""

    @abstractmethod
    def session(self, device: Device, baud: int | None = None) -> Session:
        """A session with a board that already holds the image."""

    def load(self, device: Device, baud: int | None = None) -> Session:
        """Puts the image on the board, and opens a session with it."""
        flash_image(device, self.image.elf)
        return self.session(device, baud)


def cycle_budget(macs: int, input_size: int, arena_bytes: int, optimize: str) -> int:
    """Several times what the slowest core needs for a window. Code that takes longer hangs."""
    cycles = 20_000_000 + 50 * macs + 3_000 * input_size + 200 * arena_bytes
    return min(cycles * (8 if optimize == "0" else 1), 2**31)
