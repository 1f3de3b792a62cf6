"""A suite in memory: models, the windows to send them, and the outputs that must come back."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from hil.model.classes import ClassRule
from hil.model.graph import Graph
from hil.model.levels import Levels
from hil.model.quantize import InputQuantizer
from hil.spec import Recorder

FloatArray = NDArray[np.float32]
LabelArray = NDArray[np.int32]

Origin = Literal[Recorder, "stored"]
Firmware = Literal["generated", "infer119", "user"]


@dataclass(frozen=True)
class Reference:
    """What gave the expected outputs.

    The user's own outputs have no version. Their interpreter is "stored", unless the user named it.
    """

    interpreter: Origin
    version: str

    def __str__(self) -> str:
        if self.version:
            return f"{self.interpreter} {self.version}"
        return "stored outputs" if self.interpreter == "stored" else f"stored outputs of {self.interpreter}"


@dataclass(frozen=True, eq=False)
class SuiteModel:
    """One model with its windows, one per row.

    Where both forms exist, `int8_windows` is the quantized `float_windows`. It has the type of the model's
    inputs, which may be wider: "int8" names the form. `outputs` has the type of the model's outputs.

    A user's own infer119.c has no `tflite`, `graph` or `quantizer`; its `int8_windows`, if any, are evidence
    only, for it takes floats.
    """

    name: str
    tflite: bytes | None
    graph: Graph | None
    quantizer: InputQuantizer | None
    int8_windows: Levels | None
    float_windows: FloatArray | None
    outputs: Levels
    labels: LabelArray | None

    @property
    def forms(self) -> tuple[str, ...]:
        """The input forms that can be sent to a board."""
        has_int8 = self.int8_windows is not None and self.graph is not None
        available = {"int8": has_int8, "float": self.float_windows is not None}
        return tuple(form for form, exists in available.items() if exists)

    @property
    def count(self) -> int:
        return len(self.outputs)

    @property
    def input_size(self) -> int:
        windows = self.float_windows if self.int8_windows is None else self.int8_windows
        assert windows is not None
        return int(windows.shape[1])

    @property
    def output_size(self) -> int:
        return int(self.outputs.shape[1])

    @property
    def has_state(self) -> bool:
        """If so, the windows are a sequence: each one's outputs depend on all the windows before it."""
        return self.graph is not None and bool(self.graph.state)

    @property
    def class_rule(self) -> ClassRule:
        return ClassRule.for_levels(self.graph.outputs if self.graph else ())

    def select(self, rows: slice | list[int] | tuple[int, ...] | NDArray[np.integer]) -> Self:
        """The same model with only these windows. With state, only the first N can be run by themselves."""
        index = rows if isinstance(rows, slice) else np.asarray(rows, dtype=np.intp)
        return replace(
            self,
            int8_windows=None if self.int8_windows is None else self.int8_windows[index],
            float_windows=None if self.float_windows is None else self.float_windows[index],
            outputs=self.outputs[index],
            labels=None if self.labels is None else self.labels[index],
        )


@dataclass(frozen=True, eq=False)
class Suite:
    """`firmware` says whose C runs the models: generated for them, our infer119.c, or `user_source`."""

    name: str
    reference: Reference
    models: tuple[SuiteModel, ...]
    firmware: Firmware = "generated"
    user_source: Path | None = None
    notes: tuple[str, ...] = ()
