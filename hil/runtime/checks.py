"""What right outputs cannot show: statuses, stray writes, a disturbed counter, and code that never ran.

The checks run the image that is timed, before it is timed, and end with a reset. So they change no count.
"""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hil.elf.file import Elf
from hil.link.batch import Windows
from hil.link.breakpoints import MOST_BREAKPOINTS, Breakpoints
from hil.link.checks import CheckFinding, FindingKind, first_changed, registers_in
from hil.link.harness import GUARD_BYTES
from hil.link.watch import CoreStopped
from hil.model.codegen import Layer
from hil.runtime.session import Checks, Violation
from hil.toolchain.replacements import UserFunction

if TYPE_CHECKING:
    from hil.runtime.harness_session import HarnessSession

T = TypeVar("T")

# Where all code is hil's own, a sample of the windows is checked: one in this many, and at most so many.
_SAMPLE_ONE_IN, _SAMPLE_MOST = 32, 8
_MOST_TRACED_CALLS = 64  # of one kernel in one model; each halts the core twice
_DENSE_KERNELS = ("arm_fully_connected_per_channel_s8", "arm_fully_connected_s8")
_OUTPUT_DIMS_ARGUMENT = 20  # of those, in bytes above SP at their entry; the output's address follows
_DIMS_CHANNELS = 12  # the offset of c in a cmsis_nn_dims
_MARGIN_BYTES = 4
_VARIABLE_GUARDS = 3
_STATUS_NAMES = {-1: "ARM_CMSIS_NN_ARG_ERROR", -2: "ARM_CMSIS_NN_NO_IMPL_ERROR", -3: "ARM_CMSIS_NN_FAILURE"}
_STATUS_CURE = "return ARM_CMSIS_NN_SUCCESS, and call only kernels that accept this layer's shape and strides"
_REGISTERS_CURE = (
    "in assembly, save and restore them; in C, look for a local array that is too small, since they are "
    "saved beside it"
)
_SCRATCH_CURE = "make its _get_buffer_size function ask for all that it uses"
_BOUNDS_CURE = "check the bounds of its loops, and the sizes of its buffers"

COUNTER_DISTURBED = (
    "writes or stops the cycle counter (DWT CYCCNT), or changes the SysTick that it is checked against, "
    "so there are no cycle counts. Remove the timing code from it."
)


def describe_finding(
    finding: CheckFinding, layer: Layer | None, session: HarnessSession
) -> tuple[str, str, str]:
    """The cause, what the code does (to follow its name), and the cure."""
    output = f"its output of {layer.size:,} bytes" if layer and layer.size else "its output"
    match finding.kind:
        case FindingKind.STATUS:
            return "status", f"returns {_status_text(finding.value)}", _STATUS_CURE
        case FindingKind.REGISTERS:
            names = ", ".join(registers_in(finding.value))
            return "fault", f"changes {names}, which a function must preserve", _REGISTERS_CURE
        case FindingKind.VARIABLES:
            return "memory", session.describe_overrun(finding.value), _BOUNDS_CURE
        case FindingKind.PAST_OUTPUT:
            return "memory", f"writes past the end of {output}", _BOUNDS_CURE
        case FindingKind.BEFORE_OUTPUT:
            return "memory", f"writes before the start of {output}", _BOUNDS_CURE
        case FindingKind.PAST_SCRATCH:
            declared = f"the {layer.scratch_size:,} bytes of scratch" if layer else "the scratch"
            return "memory", f"uses more than {declared} that it declared", _SCRATCH_CURE
    return "memory", "writes outside its output and its scratch", f"{_BOUNDS_CURE}; never write to an input"


class Checker:
    """Checks every model of one image. `work` holds each model's windows."""

    def __init__(
        self, session: HarnessSession, work: Mapping[str, Windows], on_batch: Callable[[], None]
    ) -> None:
        self._session = session
        self._image = session.runtime.image
        self._elf = Elf(self._image.elf)
        self._memories = [*session.device.slot.board.chip.rams, *self._elf.read_only_parts()]
        self._work = work
        self._on_batch = on_batch
        self._checks = Checks()
        # While statuses are traced. In code with no layers, each call of a kernel counts as one.
        self._window = self._calls_in_window = 0

    def run(self) -> Checks:
        for model, windows in self._work.items():
            with self._recording_stops(model):
                self._check_model(model, windows)
        for model in self._work:
            if model not in self._checks.violations:
                with self._recording_stops(model):
                    self._trace_statuses(model)
        if not self._checks.violations:
            with self._recording_stops(*self._work):
                self._check_that_all_ran()
        return self._checks

    @contextlib.contextmanager
    def _recording_stops(self, *models: str) -> Iterator[None]:
        try:
            yield
        except CoreStopped as stop:
            text = f"In window {stop.window}: {stop}"
            for model in models:
                self._checks.violations[model] = Violation(stop.kind, None, text, stop.window, stopped=True)

    def _fresh_breakpoints(self) -> contextlib.closing[Breakpoints]:
        """Resets the models' state, so that no reset comes after a breakpoint is set."""
        self._session.reset_state()
        self._session.conditions()
        return contextlib.closing(Breakpoints(self._session.device))

    def _check_model(self, model: str, windows: Windows) -> None:
        if self._image.is_all_ours:
            windows = windows[: min(max(len(windows) // _SAMPLE_ONE_IN, 1), _SAMPLE_MOST)]
        finding = None
        self._session.reset_state()
        try:
            for result in self._session.checked_passes(model, windows):
                self._on_batch()
                if result.disturbing_layers:
                    self._checks.counter_disturbed.add(model)
                if finding := result.finding:
                    break
        except CoreStopped as stop:
            if stop.kind != "fault" or not (overrun := self._overrun_before(stop, model)):
                raise
            self._checks.violations[model] = overrun
            return
        if finding is None and not self._image.is_all_ours and self._session.runtime.layers(model):
            with contextlib.suppress(CoreStopped):  # on data that the model never gives it
                finding = self._session.pattern_pass(model).finding
        if finding:
            self._checks.violations[model] = self._violation(model, finding)

    def _violation(self, model: str, finding: CheckFinding) -> Violation:
        layer = self._layer(model, finding.position)
        cause, does, cure = describe_finding(finding, layer, self._session)
        proof = (
            "the memory around its buffers held a pattern before the call, and did not after it"
            if finding.window is None
            else f"seen in window {finding.window}, in an untimed pass that checks each call"
        )
        return Violation(
            cause,
            layer.operator if layer else None,
            f"{self._subject(model, layer)} {does}.\nProof: {proof}.\nCure: {cure}.",
            finding.window or 0,
            derails=finding.kind in (FindingKind.REGISTERS, FindingKind.VARIABLES),
        )

    def _subject(self, model: str, layer: Layer | None) -> str:
        if layer:
            return f"Layer {layer.operator} ({layer.op}, {self._locate(layer.function)})"
        return "Input quantization" if self._session.runtime.layers(model) else f"classify_{model}"

    def _overrun_before(self, stop: CoreStopped, model: str) -> Violation | None:
        """A long overrun leaves RAM and faults before the harness can look at its guards, so look here."""
        layer, cure = self._layer(model, self._session.progress().position), _BOUNDS_CURE
        guards = (f"hil_guard_{number}" for number in range(_VARIABLE_GUARDS))
        changed = (self._first_changed(self._address(each), self._address(f"{each}_end")) for each in guards)
        arena_bytes = self._session.runtime.models[model].arena_bytes
        arena_end = self._address("hil_guarded_arena") + GUARD_BYTES + arena_bytes
        if address := next(filter(None, changed), None):
            does = self._session.describe_overrun(address)
        elif layer and self._first_changed(arena_end, arena_end + GUARD_BYTES):
            does = f"writes past the end of the arena. Its output has {layer.size:,} bytes"
            if layer.scratch_size:
                does += f", and it declared {layer.scratch_size:,} bytes of scratch"
                cure = f"{_SCRATCH_CURE}, and check the bounds of its loops"
        else:
            return None
        text = (
            f"{self._subject(model, layer)} {does}.\n"
            f"Proof: the guard there was overwritten when the core stopped, in window {stop.window}: {stop}\n"
            f"Cure: {cure}."
        )
        return Violation("memory", layer.operator if layer else None, text, stop.window, derails=True)

    def _first_changed(self, start: int, end: int) -> int | None:
        return first_changed(self._session.device.read(start, end - start), start)

    def _address(self, name: str) -> int:
        symbol = self._elf.symbol(name)
        assert symbol
        return symbol.address

    def _trace_statuses(self, model: str) -> None:
        """Reads through breakpoints the statuses that no layer returns, since a caller may drop them.

        The same breakpoints show a write past a dense kernel's output on the stack.
        """
        returned = {layer.function for layer in self._session.runtime.layers(model)}
        kernels = [name for name in self._image.inner_kernels if name not in returned]
        for group in _in_groups(kernels):
            with self._fresh_breakpoints() as breakpoints:
                for kernel in group:
                    self._trace_calls(model, kernel, breakpoints)
                for number in self._windows_to_trace(model):
                    window = self._work[model][number]
                    self._window, self._calls_in_window = number, 0
                    list(self._session.checked_passes(model, window[None], breakpoints))
                    if not breakpoints or model in self._checks.violations:
                        break

    def _windows_to_trace(self, model: str) -> list[int]:
        """Spread over the suite, which is often sorted by class, unless a state needs them in order."""
        count = len(self._work[model])
        if self._session.runtime.models[model].entry.has_state:
            return list(range(min(count, _MOST_TRACED_CALLS)))
        # Sorted by their reversed bits, any first few of them are spread evenly.
        return sorted(range(count), key=lambda number: f"{number:032b}"[::-1])[:_MOST_TRACED_CALLS]

    def _trace_calls(self, model: str, kernel: str, breakpoints: Breakpoints) -> None:
        device, entry = self._session.device, self._address(kernel) & ~1
        calls_left = _MOST_TRACED_CALLS

        def entered() -> None:
            caller = device.read_register("lr") & ~1
            margin = self._stack_after_output() if kernel in _DENSE_KERNELS else range(0)
            before = device.read(margin.start, len(margin))
            breakpoints.once_at(caller, lambda: returned(caller, margin, before))

        def returned(caller: int, margin: range, before: bytes) -> None:
            nonlocal calls_left
            calls_left -= 1
            status = int.from_bytes(device.read_register("r0").to_bytes(4), signed=True)
            # A replacement may try one kernel, and go on to another when that refuses.
            if status and not self._is_in_with_file(caller - 2):
                self._checks.violations.setdefault(model, self._dropped_status(model, kernel, caller, status))
            elif device.read(margin.start, len(margin)) != before:
                self._checks.violations.setdefault(model, self._stack_overrun(model, kernel, caller))
            elif calls_left:
                breakpoints.once_at(entry, entered)
            if not (self._elf.function_at(caller - 2) or "").startswith("arm_"):
                self._calls_in_window += 1

        breakpoints.once_at(entry, entered)

    def _stack_after_output(self) -> range:
        """At a dense kernel's entry: the bytes after its output, if that is on the stack, with no guard."""
        device, top = self._session.device, self._address("hil_stack_top")
        sp, context, input_dims = map(device.read_register, ("sp", "r0", "r3"))
        output_dims, output = struct.unpack("<II", device.read(sp + _OUTPUT_DIMS_ARGUMENT, 8))
        if not (sp <= output < top and self._is_readable(input_dims, output_dims)):
            return range(0)
        end = output + device.read32(input_dims) * device.read32(output_dims + _DIMS_CHANNELS)
        if end == output:  # the sizes are not filled in, so the kernel has its own
            return range(0)
        scratch = device.read32(context) if self._is_readable(context) else 0
        return range(end, min(end + _MARGIN_BYTES, top, scratch if scratch >= end else top))

    def _is_readable(self, *addresses: int) -> bool:
        """A kernel that ignores an argument may be given NULL for it."""
        return all(any(address in memory for memory in self._memories) for address in addresses)

    def _dropped_status(self, model: str, kernel: str, caller: int, status: int) -> Violation:
        does = f"returns {_status_text(status)} to {self._elf.locate(caller - 2)}"
        return self._seen_at_breakpoint(model, "status", kernel, does, _STATUS_CURE)

    def _stack_overrun(self, model: str, kernel: str, caller: int) -> Violation:
        does = f"writes past the end of its output, which is on the stack of {self._elf.locate(caller - 2)}"
        return self._seen_at_breakpoint(model, "memory", kernel, does, _BOUNDS_CURE)

    def _seen_at_breakpoint(self, model: str, cause: str, kernel: str, does: str, cure: str) -> Violation:
        layer = self._layer(model, self._session.progress().position)
        number = layer.operator if layer else self._calls_in_window
        text = (
            f"In layer {number}, {self._locate(kernel)} {does}.\n"
            f"Proof: read at a breakpoint after the call, in window {self._window}.\nCure: {cure}."
        )
        return Violation(cause, number, text, self._window)

    def _check_that_all_ran(self) -> None:
        # Sizes are asked for while the image is built, not on the board.
        functions = [each for each in self._image.user_functions if "_get_buffer_size" not in each.name]
        entries = {each.name: each.entries for each in functions}
        ran = self._executed(entries, windows=1)
        ran |= self._executed({name: at for name, at in entries.items() if name not in ran}, windows=None)
        files_that_ran = {each.file for each in functions if each.name in ran}
        never_called = []
        for each in (each for each in functions if each.name not in ran):
            if each.inlined and not each.entries:
                if each.replaces:
                    self._warn(
                        each, "was inlined and left no code of its own, so hil cannot show that it ran"
                    )
            elif each.replaces or (each.entries and each.file not in files_that_ran):
                never_called.append(each)
            elif each.entries:
                self._warn(each, "never ran, so this result says nothing about it")
        if never_called:
            self._checks.never_called = self._never_called(never_called)

    def _never_called(self, functions: Sequence[UserFunction]) -> Violation:
        linked = (name for name in self._image.function_sizes if "_get_buffer_size" not in name)
        direct = {layer.function for model in self._work for layer in self._session.runtime.layers(model)}
        symbols = {
            name: self._elf.symbol(name) for name in linked if name.startswith("arm_") or name in direct
        }
        called = self._executed({name: [each.address] for name, each in symbols.items() if each}, windows=1)
        names = ", ".join(f"{each.name} in {Path(each.file).name}" for each in functions)
        windows = sum(map(len, self._work.values()))
        lines = [
            f"{names} never ran, so the right outputs say nothing about that code.",
            f"What the {'model calls' if len(self._work) == 1 else 'models call'}: "
            f"{', '.join(sorted(called)) or 'no kernel that can be replaced'}.",
            f"Proof: no breakpoint at its start was reached in {windows:,} windows.",
            "Cure: run a model that calls it, replace a function that is called, or remove it.",
        ]
        return Violation("never-called", None, "\n".join(lines), 0)

    def _executed(self, entries: Mapping[str, Sequence[int]], windows: int | None) -> set[str]:
        """Those of the functions that the core reaches within the first windows of each model, or in all."""
        ran: set[str] = set()
        for group in _in_groups([(name, address) for name in entries for address in entries[name]]):
            wanted = {name for name, _ in group}
            with self._fresh_breakpoints() as breakpoints:
                for name, address in group:
                    breakpoints.once_at(address & ~1, partial(ran.add, name))
                batches = (
                    batch
                    for model, each in self._work.items()
                    for batch in self._session.checked_passes(model, each[:windows], breakpoints)
                )
                while not wanted <= ran and next(batches, None):
                    self._on_batch()
        return ran

    def _warn(self, function: UserFunction, text: str) -> None:
        self._checks.warnings.append(f"{function.name} in {Path(function.file).name} {text}.")

    def _layer(self, model: str, position: int | None) -> Layer | None:
        return None if position is None else self._session.runtime.layers(model)[position]

    def _locate(self, function: str) -> str:
        symbol = self._elf.symbol(function)
        files = [each.file for each in self._image.user_functions if each.name == function]
        if files:
            return f"{function} in {Path(files[0]).name}"
        return self._elf.locate(symbol.address) if symbol else function

    def _is_in_with_file(self, address: int) -> bool:
        file = (self._elf.debug_info.line_at(address) or "").rpartition(":")[0]
        function = self._elf.function_at(address)
        return any(
            function == each.name or file == Path(each.file).name for each in self._image.user_functions
        )


def _status_text(status: int) -> str:
    return (
        f"the status {status} ({_STATUS_NAMES[status]})"
        if status in _STATUS_NAMES
        else f"the status {status}"
    )


def _in_groups(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Splits functions into groups, with as many in each as there are breakpoints."""
    return (items[start : start + MOST_BREAKPOINTS] for start in range(0, len(items), MOST_BREAKPOINTS))
