"""What goes into a build: the code under test, and the memory that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hil.spec import Rounding

# "single-in-dense" is what the desktop's reference kernels do; "double" is what TFLM does.


@dataclass(frozen=True)
class Source:
    """A .c or .S file: one on disk, or the bare name of one in Program.generated."""

    path: Path
    flags: tuple[str, ...] = ()
    users: bool = False  # warnings do not stop the build, and its errors are input errors


@dataclass(frozen=True)
class WindowCost:
    """The RAM that one window takes on its way in and on its way out."""

    request_bytes: int
    reply_bytes: int


@dataclass(frozen=True)
class Program:
    """The code that the harness runs. One of its sources defines hil_models."""

    sources: tuple[Source, ...]
    arena_bytes: int
    rounding: Rounding
    # Largest first. Free RAM is split between the two directions in the ratio of the first that fits.
    window_costs: tuple[WindowCost, ...]
    generated: Mapping[str, str] = field(default_factory=dict)  # name -> text, on the include path
    least_exchange: WindowCost = WindowCost(0, 0)  # what each direction needs however small a window is
    stack_bytes: int = 0  # what the code needs beyond the stack that suits the harness and CMSIS-NN
    harness: bool = True  # False: the sources define main, and get only the platform and sizes.c
