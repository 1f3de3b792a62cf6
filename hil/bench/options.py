"""The user's choices for a bench."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hil.bench.shapes import SWEEP, Shape
from hil.spec import BuildOptions, Rounding

DenseRounding = Literal["single", "double"]


@dataclass(frozen=True)
class BenchOptions:
    files: tuple[Path, ...] = ()  # the user's kernels
    patterns: tuple[str, ...] = ()  # for the built-in kernels' names; none: all of them
    shapes: tuple[Shape, ...] = SWEEP
    rounding: DenseRounding = "single"  # convolutions round twice in every interpreter
    weights_in_ram: bool = False
    build: BuildOptions = field(default_factory=BuildOptions)

    @property
    def build_rounding(self) -> Rounding:
        return "single-in-dense" if self.rounding == "single" else "double"
