"""The user's choices for a run."""

from dataclasses import dataclass, field
from pathlib import Path

from hil.spec import BuildOptions, DenseChoice, Form, LinkName, RoundingChoice


@dataclass(frozen=True)
class OwnImage:
    """A function of an image that the user built."""

    elf: Path
    function: str


@dataclass(frozen=True)
class RunOptions:
    links: tuple[LinkName, ...] = ()  # none: every link that the board has
    forms: tuple[Form, ...] = ()  # none: every form that the suite has
    rounding: RoundingChoice = "match"
    build: BuildOptions = field(default_factory=BuildOptions)
    own_image: OwnImage | None = None
    baud: int | None = None  # None: the fastest that works
    profile: bool = False  # also time each layer
    time_users_calls: bool = False  # and, in a user's infer119.c, each call of the dense kernel
    dense: DenseChoice = "cmsis-nn"  # a build without DSP has no SMLAD, and keeps to CMSIS-NN
    diagnose: bool = True  # after a mismatch, look for its cause
    minimize: bool = False  # and for the fewest windows that fail in the same way
