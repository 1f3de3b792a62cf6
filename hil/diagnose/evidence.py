"""The facts of one failed run. Each is gathered when a cause first asks for it."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hil.diagnose.dense_calls import DenseCall, watch_dense_calls
from hil.diagnose.experiments import Experiments, Response, Trace
from hil.diagnose.network import Tensors, operands
from hil.diagnose.references import HostReference, header_quantizer, references
from hil.errors import InputError, RigError
from hil.model.codegen import Layer
from hil.model.graph import Graph, Operator
from hil.model.levels import Levels
from hil.model.quantize import InputQuantizer
from hil.runner.plan import Case
from hil.runner.results import Run
from hil.runtime.harness import BuiltModel, HarnessRuntime
from hil.runtime.harness_session import HarnessSession
from hil.runtime.session import DEFAULT_FILL
from hil.spec import RunSpec
from hil.suite.header import HEADER, Header, read_header
from hil.suite.interpreters import install_advice, is_installed
from hil.toolchain.cmsis_nn import pinned_cmsis_nn


@dataclass(frozen=True)
class TensorOffset:
    offset: int
    written_at: int  # a position among the layers; -1 for an input


def tensor_offsets_of(graph: Graph, built: BuiltModel) -> dict[int, TensorOffset]:
    """Returns where each tensor is in the arena and which layer writes it, by tensor index."""
    tensor_offsets = {
        layer.tensor: TensorOffset(layer.offset, position) for position, layer in enumerate(built.layers)
    }
    for tensor, offset in zip(graph.inputs, built.input_offsets, strict=True):
        tensor_offsets[tensor.index] = TensorOffset(offset, -1)
    for op in graph.operators:
        if op.output.index not in tensor_offsets:  # a reshape, which has no layer
            tensor_offsets[op.output.index] = tensor_offsets[op.source.index]
    return tensor_offsets


Rows = NDArray[np.intp]

# How much work an experiment may take. The board, when it is a virtual one, is by far the slower.
_HOST_WINDOWS, _HOST_MACS = 600, 300_000_000
_BOARD_WINDOWS, _BOARD_MACS = 8, 6_000_000
_LATER_WINDOWS = 64  # of a sequence, from the first wrong one on
_EARLY_WINDOWS = 2
_SLOW_MHZ = 24


@dataclass(frozen=True)
class FirstMismatch:
    """The first layer whose output differs, with a row for each window that was traced."""

    layer: Layer
    position: int  # among the layers
    op: Operator
    inputs: list[Levels]  # the same on the board as in the reference
    expected: Levels
    actual: Levels


@dataclass(frozen=True)
class WrongCall:
    """The first call of the dense kernel whose output differs, in one window."""

    op: Operator
    call: DenseCall
    expected_input: Levels
    expected_output: Levels


def differing(one: Levels, other: Levels) -> Rows:
    return np.flatnonzero((one != other).any(axis=1))


class Evidence:
    """Works on a sample of the run's windows, the failing ones first. Rows count within that sample.

    With state, the sample is the start of the run, and each experiment replays it up to its own rows.
    """

    def __init__(self, experiments: Experiments, case: Case, run: Run) -> None:
        self.experiments, self.case, self.run, self.spec = experiments, case, run, experiments.plan.spec
        macs = max(1, case.model.graph.macs if case.model.graph else 0)
        self.board_windows = max(1, min(_BOARD_WINDOWS, _BOARD_MACS // macs))
        self.has_state = case.model.has_state
        size = max(4, min(_HOST_WINDOWS, _HOST_MACS // macs))
        self.numbers = _start_of(run, min(size, _LATER_WINDOWS)) if self.has_state else _sample(run, size)
        self.model = case.model.select(self.numbers)
        self.sent = replace(case, model=self.model).windows
        self.stored, self.actual = self.model.outputs, run.outputs[self.numbers]
        self.runtime = experiments.plan.runtime
        self.image = self.runtime.built_image  # None if hil did not build it
        self.layers = self.runtime.layers(self.model.name)

    @cached_property
    def header(self) -> Header | None:
        source = self.experiments.plan.suite.user_source
        return (
            read_header(source.with_name(HEADER)) if source and source.with_name(HEADER).is_file() else None
        )

    @cached_property
    def quantizer(self) -> InputQuantizer | None:
        if self.header:
            return header_quantizer(self.header, self.model.name, self.model.input_size)
        return self.model.quantizer

    @cached_property
    def inputs(self) -> Levels:
        """The windows as they should reach the first layer."""
        if self.model.int8_windows is not None:
            return self.model.int8_windows
        if self.quantizer is None:
            raise InputError("Nothing says how the windows are to be quantized.")
        return self.quantizer.quantize(self.sent)

    @cached_property
    def _matching_reference(self) -> tuple[HostReference, Levels]:
        """Picks the reference that gives the stored outputs, or else the board's outputs, or else the
        first one.
        """
        tried = []
        for reference in references(self.experiments.plan.suite, self.model, self.header):
            tried.append((reference, reference.outputs(self.inputs)))
            if np.array_equal(tried[-1][1], self.stored):
                return tried[-1]
        if not tried and self.model.tflite and not is_installed("tflm"):
            raise InputError(f"Only TFLM computes this model as a board does. {install_advice('tflm')}")
        if not tried:
            raise InputError("There is no model to compare the board with.")
        return next((each for each in tried if np.array_equal(each[1], self.actual)), tried[0])

    @property
    def reference(self) -> HostReference:
        return self._matching_reference[0]

    @property
    def expected(self) -> Levels:
        """The reference's outputs, which are the stored ones unless those are wrong."""
        return self._matching_reference[1]

    @property
    def stored_matches_reference(self) -> bool:
        return np.array_equal(self.expected, self.stored)

    @property
    def board_matches_reference(self) -> bool:
        return np.array_equal(self.expected, self.actual) and not self.misquantized

    @property
    def misquantized(self) -> bool:
        """Whether the device echoed other int8 inputs than the host's."""
        return any(mismatch.part == "quantized input" for mismatch in self.run.mismatches)

    @cached_property
    def suspects(self) -> Rows:
        """The few windows that experiments on the board use: those that it gets wrong, if any."""
        failed = np.flatnonzero(np.isin(self.numbers, _failing(self.run)))
        try:
            wrong = differing(self.actual, self.expected)
        except InputError:
            wrong = failed
        return (wrong if len(wrong) and not self.misquantized else failed)[: self.board_windows]

    def with_pinned_tree(self) -> RunSpec | None:
        """The spec on hil's own copy of CMSIS-NN, if the image was built on another."""
        if self.image is None or self.image.has_default_tree:
            return None
        try:
            return replace(self.spec, cmsis_nn=pinned_cmsis_nn().root)
        except RigError:  # it was never downloaded, and cannot be now
            return None

    def untried_options(self) -> dict[str, str]:
        """Options that often change the outcome and are not in force, each as it would be typed."""
        options = {}
        if image := self.image:
            if self.spec.optimize != "0":
                options["optimize"] = "--optimize 0"
            options["toolchain"] = f"--toolchain {'gcc' if image.toolchain.startswith('clang') else 'clang'}"
            # Only a real chip can suffer from its supply or from its wait states.
            if not self.run.virtual and image.clock_hz > _SLOW_MHZ * 1_000_000:
                options["clock"] = f"--clock {_SLOW_MHZ}"
        if not self.run.virtual:
            options["virtual"] = "the same run with --virtual"
        return options

    def rows_to_run(self, rows: Rows) -> tuple[Rows, Rows]:
        """The rows that must be run for the results of these, and where those results then are."""
        return (np.arange(rows.max() + 1), rows) if self.has_state else (rows, np.arange(len(rows)))

    def repeat(self, rows: Rows, fill: int = DEFAULT_FILL) -> Response:
        sent, wanted = self.rows_to_run(rows)
        return self.experiments.repeat(self.model.name, self.sent[sent], fill).select(wanted)

    def stepping_at(self, row: int) -> HarnessSession:
        """Returns a session to step through this row's window, with the state that the window should start
        from.
        """
        session = self.experiments.stepping()
        if self.has_state:
            session.start_after(self.model.name, self.inputs[:row])
        return session

    def cured_by(self, spec: RunSpec) -> bool:
        """Whether another build gets right what this one gets wrong."""
        if self.image is None or self.board_matches_reference:
            return False
        sent, wanted = self.rows_to_run(self.suspects)
        response = self.experiments.rebuilt(self.model.name, self.sent[sent], spec).select(wanted)
        inputs_right = response.quantized is None or np.array_equal(
            response.quantized, self.inputs[self.suspects]
        )
        return inputs_right and np.array_equal(response.outputs, self.expected[self.suspects])

    @cached_property
    def traced(self) -> Rows:
        """The suspects, and some other windows, so that an explanation must fit those too.

        With state, they are the first window in which a layer is wrong, and those that follow it.
        """
        if self.has_state:
            return np.arange(self._first_row_with_wrong_layer(), len(self.numbers))[: self.board_windows]
        others = np.setdiff1d(np.arange(len(self.numbers)), self.suspects)[::-1]
        return np.concatenate([self.suspects, others[: self.board_windows // 2]])

    def _first_row_with_wrong_layer(self) -> int:
        """An error can stay in the state for many windows before an output shows it.

        Bisection finds a wrong window that follows a right one, which is where an error begins.
        """

        def has_wrong_layer(row: int) -> bool:
            rows = np.array([row])
            return self._compare(self._board_trace(rows), self._reference_trace(rows)) is not None

        seen = int(self.suspects[0])
        if not self.layers or self.board_matches_reference or seen == 0:
            return seen
        early = range(min(seen, _EARLY_WINDOWS))  # most faults are there from the start
        found = next(filter(has_wrong_layer, early), None)
        return bisect_left(range(seen), True, lo=len(early), key=has_wrong_layer) if found is None else found

    def _board_trace(self, rows: Rows) -> Trace:
        self.stepping_at(int(rows[0]))
        return self.experiments.trace(self.model.name, self.inputs[rows])

    def _reference_trace(self, rows: Rows) -> Tensors:
        sent, wanted = self.rows_to_run(rows)
        return self.reference.trace(self.inputs[sent], warm_up=int(wanted[0]))

    @cached_property
    def trace(self) -> Trace:
        return self._board_trace(self.traced)

    @cached_property
    def tensor_offsets(self) -> dict[int, TensorOffset]:
        assert isinstance(self.runtime, HarnessRuntime)
        assert self.model.graph
        return tensor_offsets_of(self.model.graph, self.runtime.models[self.model.name])

    @cached_property
    def expected_trace(self) -> Tensors:
        return self._reference_trace(self.traced)

    @cached_property
    def first_mismatch(self) -> FirstMismatch | None:
        """The first layer that differs. None if there are no layers to read, or none of them differs."""
        return (
            self.first_mismatch_in(self.trace) if self.layers and not self.board_matches_reference else None
        )

    @cached_property
    def dense_calls(self) -> list[DenseCall]:
        """For code with no layers, the calls in one wrong window, if there is one for each operator."""
        if self.layers or self.image is None or self.board_matches_reference:
            return []
        row = self.suspects[0]
        calls, outputs = watch_dense_calls(self.experiments.stepping(), self.model.name, self.sent[row])
        repeats = np.array_equal(outputs, self.actual[row])
        return calls if repeats and len(calls) == len(self.reference.network.graph.operators) else []

    @cached_property
    def first_wrong_call(self) -> WrongCall | None:
        if not self.dense_calls:
            return None
        right = self.reference.trace(self.inputs[self.suspects[:1]])
        for op, call in zip(self.reference.network.graph.operators, self.dense_calls, strict=True):
            if not np.array_equal(call.output, right[op.output.index][0]):
                return WrongCall(op, call, right[op.source.index][0], right[op.output.index][0])
        return None

    @property
    def first_wrong_layer(self) -> int | None:
        """The operator's index, from stepping through the layers or from watching the calls."""
        found = self.first_mismatch or self.first_wrong_call
        return found.op.index if found else None

    def first_mismatch_in(self, trace: Trace) -> FirstMismatch | None:
        """Finds the first layer that differs in a trace.

        The trace may be of only the first few of the traced windows.
        """
        count = len(trace.layers[0])
        return self._compare(trace, {index: values[:count] for index, values in self.expected_trace.items()})

    def _compare(self, trace: Trace, right: Tensors) -> FirstMismatch | None:
        """With state, the first window decides, since its error may reach any layer of the later ones."""
        makers = {op.output.index: op for op in self.reference.network.graph.operators}
        rows = np.arange(len(trace.layers[0]))  # those in which every layer so far is right
        for position, (layer, actual) in enumerate(zip(self.layers, trace.layers, strict=True)):
            if not layer.size:  # it writes state, which a later window reads
                continue
            expected, op = right[layer.tensor], makers[layer.tensor]
            wrong = differing(actual, expected)
            if len(wrong) and (wrong[0] == 0 or not self.has_state):
                inputs = [values[rows] for values in operands(op, right)]
                return FirstMismatch(layer, position, op, inputs, expected[rows], actual[rows])
            rows = np.setdiff1d(rows, wrong)
        return None


def _failing(run: Run) -> list[int]:
    return list(run.wrong_windows) or [run.overwriting_window or 0]


def _start_of(run: Run, later: int) -> Rows:
    """Window numbers: all up to the first failing one, and some more."""
    return np.arange(min(_failing(run)[0] + later, run.done))


def _sample(run: Run, size: int) -> Rows:
    """Window numbers: failing ones, then passing ones spread over the run."""
    failing = _failing(run)
    passing = np.setdiff1d(np.arange(run.done), failing)
    failing = failing[: size - min(len(passing), size // 4)]
    spread = np.linspace(0, len(passing), min(len(passing), size - len(failing)), endpoint=False)
    return np.concatenate([failing, passing[spread.astype(np.intp)]]).astype(np.intp)
