"""The Python API: a whole run, or a flashed board to send one's own windows to."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import FirmwareError, InputError
from hil.link.batch import Windows, form_of
from hil.probe.connection import connect
from hil.probe.slots import Slot, choose_slots
from hil.runner.firmware import Firmware, build_firmware
from hil.runner.flashed import flashed
from hil.runner.options import RunOptions
from hil.runner.results import Result, Run, cycle_source
from hil.runner.running import run_suite
from hil.runner.session import Session
from hil.spec import BuildOptions, DenseChoice, Form, LinkName, Optimization, RoundingChoice, ToolchainName
from hil.suite.opening import open_suite
from hil.suite.suite import Suite, SuiteModel

__all__ = ["FlashedBoard", "Inference", "Result", "Run", "open_board", "run"]

StrPath = str | os.PathLike[str]


def run(
    what: StrPath | None = None,
    *,
    boards: Sequence[str] = (),
    probe: str | None = None,
    port: str | None = None,
    virtual: bool = False,
    hardware: bool = False,
    model: str | None = None,
    windows: int | None = None,
    links: Sequence[LinkName] = (),
    forms: Sequence[Form] = (),
    inputs: StrPath | None = None,
    expected: StrPath | None = None,
    labels: StrPath | None = None,
    reference: Literal["litert", "tensorflow", "tflm"] | None = None,
    rounding: RoundingChoice = "match",
    toolchain: ToolchainName | None = None,
    cmsis_nn: StrPath | None = None,
    dsp: bool = True,
    clock_mhz: int | None = None,
    replacements: Sequence[StrPath] = (),
    optimize: str = "2",
    dense: DenseChoice = "cmsis-nn",
) -> Result:
    """What `hil run` does. A mismatch, and trouble on a board, are in the result; earlier trouble raises."""
    options = replace(
        _how_to_build(rounding, toolchain, cmsis_nn, dsp, clock_mhz, replacements, optimize, dense),
        links=tuple(_one_of(LinkName, "links", link) for link in _several(links)),
        forms=tuple(_one_of(Form, "forms", form) for form in _several(forms)),
    )
    suite = open_suite(
        None if what is None else os.fspath(what),
        inputs=_path(inputs),
        expected=_path(expected),
        labels=_path(labels),
        reference=reference,
        forms=options.forms,
        model=model,
        windows=windows,
    )
    selection = choose_slots(
        boards=_several(boards), probe=probe, every=False, port=port, virtual=virtual, hardware=hardware
    )
    return run_suite(suite, selection.slots, options)


@dataclass(frozen=True, eq=False)
class Inference:
    """What the board returned, a row a window."""

    outputs: NDArray[np.int8]
    classes: NDArray[np.int32]
    cycles: NDArray[np.uint32] | None  # None if the counter is dead
    cycles_source: Literal["dwt", "modelled"]


class FlashedBoard:
    """A board that holds a suite's models. open_board makes one."""

    def __init__(
        self, slot: Slot, suite: Suite, firmware: Firmware, session: Session, link: LinkName
    ) -> None:
        self.name = slot.board.name
        self.virtual = slot.virtual
        self.models = tuple(model.name for model in suite.models)
        self._slot = slot
        self._suite = suite
        self._firmware = firmware
        self._session = session
        self._link = link

    def stored(self, model: str | None = None) -> tuple[NDArray[Any], NDArray[np.int8]]:
        """The suite's windows, as floats where it has them, and the outputs that they must give."""
        chosen = self._model(model)
        windows = chosen.int8_windows if chosen.float_windows is None else chosen.float_windows
        assert windows is not None
        return windows, chosen.outputs

    def infer(self, windows: ArrayLike, model: str | None = None) -> Inference:
        """Runs one window or many. An int8 array is already quantized; the board quantizes a float one."""
        chosen = self._model(model)
        batches = list(self._session.stream(chosen.name, self._rows(windows, chosen), self._link))
        if any(batch.overwriting_window is not None for batch in batches):
            raise FirmwareError("A kernel wrote outside the arena.", "`hil run` names the layer.")
        cycles = [batch.cycles for batch in batches if batch.cycles is not None]
        return Inference(
            outputs=np.concatenate([batch.outputs for batch in batches]),
            classes=np.concatenate([batch.classes for batch in batches]),
            cycles=np.concatenate(cycles) if len(cycles) == len(batches) else None,
            cycles_source=cycle_source(self._slot),
        )

    def _model(self, name: str | None) -> SuiteModel:
        chosen = [model for model in self._suite.models if name in (None, model.name)]
        if len(chosen) != 1:
            raise InputError(
                f"The board holds these models: {', '.join(self.models)}.", "Name one with model=."
            )
        return chosen[0]

    def _rows(self, windows: ArrayLike, model: SuiteModel) -> Windows:
        array, size = np.asarray(windows), model.input_size
        if array.dtype != np.int8 and array.dtype.kind != "f":
            raise InputError(
                f"Windows of type {array.dtype} could be quantized or real values.",
                "Pass an int8 array if they are quantized, and a float one if not.",
            )
        if size not in np.cumprod(array.shape[::-1]) or not array.size:
            raise InputError(
                f"Model {model.name} takes windows of {size} values, not an array of {array.shape}."
            )
        form = form_of(array)
        if (form == "int8" and model.graph is None) or not self._firmware.capacity(model.name, form):
            raise InputError(f"Model {model.name} cannot take {form} windows on {self.name}.")
        return array.reshape(-1, size)


@contextlib.contextmanager
def open_board(
    what: StrPath | None = None,
    *,
    board: str | None = None,
    probe: str | None = None,
    port: str | None = None,
    virtual: bool = False,
    hardware: bool = False,
    link: LinkName = "memory",
    rounding: RoundingChoice = "match",
    toolchain: ToolchainName | None = None,
    cmsis_nn: StrPath | None = None,
    dsp: bool = True,
    clock_mhz: int | None = None,
    replacements: Sequence[StrPath] = (),
    optimize: str = "2",
    dense: DenseChoice = "cmsis-nn",
    wait_s: float = 0,
) -> Iterator[FlashedBoard]:
    """Builds WHAT, flashes it, and holds the probe until the block ends. Waits `wait_s` for a busy probe."""
    options = _how_to_build(rounding, toolchain, cmsis_nn, dsp, clock_mhz, replacements, optimize, dense)
    _one_of(LinkName, "link", link)
    suite = open_suite(None if what is None else os.fspath(what))
    named = [board] if board else []
    slot = choose_slots(
        boards=named, probe=probe, every=False, port=port, virtual=virtual, hardware=hardware
    ).slots[0]
    firmware = build_firmware(suite, slot.board, options)
    with connect(slot, wait_s) as device, flashed(device, firmware) as session:
        session.conditions(link)
        yield FlashedBoard(device.slot, suite, firmware, session, link)


def _how_to_build(
    rounding: RoundingChoice,
    toolchain: ToolchainName | None,
    cmsis_nn: StrPath | None,
    dsp: bool,
    clock_mhz: int | None,
    replacements: Sequence[StrPath],
    optimize: str,
    dense: DenseChoice,
) -> RunOptions:
    build = BuildOptions(
        toolchain=toolchain and _one_of(ToolchainName, "toolchain", toolchain),
        cmsis_nn=_path(cmsis_nn),
        dsp=dsp,
        clock_mhz=clock_mhz,
        optimize=_one_of(Optimization, "optimize", str(optimize)),
        replacements=tuple(Path(each).resolve() for each in _several(replacements)),
    )
    return RunOptions(
        rounding=_one_of(RoundingChoice, "rounding", rounding),
        build=build,
        dense=_one_of(DenseChoice, "dense", dense),
    )


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).resolve()


def _several(values: Sequence[Any]) -> Sequence[Any]:
    """A lone string is a sequence too, but nobody means its letters."""
    return [values] if isinstance(values, str | os.PathLike) else values


def _one_of(choices: Any, name: str, value: Any) -> Any:
    if value not in get_args(choices):
        raise InputError(f"{name} cannot be {value!r}.", f"Choose from {', '.join(get_args(choices))}.")
    return value
