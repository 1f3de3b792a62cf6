"""Calling a function of the user's own image through the debugger, once for each window."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from hil.elf.file import Elf
from hil.elf.lookup import Place
from hil.errors import RigError
from hil.link.batch import Batch, Windows
from hil.link.link import LinkError
from hil.link.watch import CoreStopped, CoreWatch, Expectation
from hil.model.classes import class_count
from hil.model.levels import Levels
from hil.probe.chip_setup import calm_watchdogs
from hil.probe.connection import Device, read_clock_tree
from hil.runtime import function_profile
from hil.runtime.application import Application, Start
from hil.runtime.call import ARGUMENT_REGISTERS, RETURN_VALUE, FunctionCall
from hil.runtime.call_stub import Stub, StubReply, StubRequest
from hil.runtime.call_timer import CallTimer
from hil.runtime.encoding import unexpected_levels
from hil.runtime.runtime import UNKNOWN_MACS, cycle_budget
from hil.runtime.session import DEFAULT_FILL, Checks, Conditions, LayerCycles, Session
from hil.spec import Form, LinkName
from hil.suite.suite import SuiteModel
from hil.target.chip import EXTERNAL_MEMORY, SRAM_REGION
from hil.target.family import ClockTree

_BATCH_WINDOWS = 32
_WATCHDOG_CURE = "hil refreshes it before each call, so this call hangs, or takes longer than its period."
_CLOCK_VARIABLE = "SystemCoreClock"  # of CMSIS
# A function may wait or print for this long, beyond the time that its model needs.
_WAITING_S, _UNKNOWN_CLOCK_HZ = 2, 200_000_000
# Where a pointer may lead: the RAMs of every STM32, and external memory. Never flash or a peripheral.
_WRITABLE = (range(0x1000_0000, 0x1100_0000), SRAM_REGION, EXTERNAL_MEMORY)


@dataclass(frozen=True)
class _Stopped:
    """The application, halted at the start and ready for calls."""

    stub: Stub
    timer: CallTimer
    request: StubRequest
    expected: Expectation
    overhead: int | None  # what a call of an empty function counts; None if nothing counts
    stub_instructions: int  # of that call
    hang_cure: str


@dataclass(frozen=True)
class _Outcome:
    """Of one call."""

    outputs: bytes
    result: int
    stored_class: int | None
    count: int | None  # cycles, or instructions on a virtual core with no timing model
    instructions: int | None  # only a virtual board counts them
    overwrote_guard: bool


class CallSession(Session):
    def __init__(
        self,
        device: Device,
        elf: Elf,
        model: SuiteModel,
        call: FunctionCall,
        start: Start,
        warnings: Sequence[str],
    ) -> None:
        super().__init__(device, [model.name] if model.has_state else [])
        self._elf, self._model, self._call, self._start = elf, model, call, start
        self._application = Application(device, elf)
        self._image_warnings = warnings
        self._output_bytes = model.output_size * call.outputs.item_bytes
        self._stopped: _Stopped | None = None
        self._call_s = 0.0
        self._clocks: list[ClockTree] = []  # at the start, and then after each batch. The first has one call
        self._believed_hz = 0
        self._uncopied: list[str] = []
        self._why_untimed: str | None = None
        self._results: list[tuple[int, bool]] = []  # what each call returned, and whether that is its class
        self._window_by_count: dict[int, Windows] = {}

    def restart(self) -> None:
        self._stopped = None

    def close(self) -> None:
        """The application starts again when the board is released, since it cannot go on from the stub."""
        with contextlib.suppress(RigError):
            self.device.reset_and_halt()

    def check(self, work: Mapping[str, Windows], on_batch: Callable[[], None] = lambda: None) -> Checks:
        return Checks(warnings=list(self._image_warnings))

    def conditions_after(self, before: Conditions) -> Conditions:
        later = set(self._clocks[1:])
        if len(later) > 1:
            return replace(before, clock_hz=0)
        return replace(before, **asdict(later.pop())) if later else before

    def warnings(self) -> Iterator[str]:
        for section in self._uncopied:
            yield (
                f"At {self._start.name}, the application had not copied the first values of {section} "
                "to RAM. ST's start-up files copy only .data."
            )
        name = self._call.name
        if len(clocks := list(dict.fromkeys(self._clocks))) > 1:
            speeds = " to ".join(
                f"{each.clock_hz / 1e6:g} MHz with {each.wait_states} wait states" for each in clocks[:2]
            )
            effect = "no time is given" if len(set(self._clocks[1:])) > 1 else "times are for the later one"
            yield f"The clock or the flash settings changed in a call, from {speeds}, so {effect}."
        if self._believed_hz and len(clocks) == 1 and abs(self._believed_hz / clocks[0].clock_hz - 1) > 0.01:
            yield (
                f"The application's {_CLOCK_VARIABLE} is {self._believed_hz / 1e6:g} MHz, but the crystal of "
                f"{self.device.slot.board.name} gives {clocks[0].clock_hz / 1e6:g} MHz. If your board has "
                "another crystal, the times are wrong: describe it in a board file. If not, check HSE_VALUE."
            )
        if self._why_untimed and self.device.slot.counts_cycles:
            yield f"{self._why_untimed}, so there are no cycle counts."
        results = [result for result, _ in self._results]
        if self._call.result == "signed" and (negative := [each for each in results if each < 0]):
            yield (
                f"{name} returned {negative[0]}, which may be an error. Its result was negative in "
                f"{len(negative):,} of {len(results):,} calls."
            )
        looks_like_class = len(set(results)) > 1 and set(results) <= set(
            range(class_count(self._model.output_size))
        )
        wrong = sum(not is_class for _, is_class in self._results)
        if self._call.result and looks_like_class and wrong and not self._call.returns_class:
            yield (
                f"If {name} should return the class, it is wrong in {wrong:,} of {len(results):,} calls. "
                f"--read-class {RETURN_VALUE} makes that a failure."
            )

    def time_layers(
        self, model: SuiteModel, windows: Windows, whole: int, quantize: int | None
    ) -> tuple[LayerCycles, ...]:
        """One row for each function, without what it calls, for a window that took the median time."""
        window = self._window_by_count.get(whole, windows[0])
        rows = self._retrying(self._profile, window, whole)
        self._discard_state()
        return rows or (LayerCycles("INFERENCE", None, self._call.name, 0, whole),)

    def _conditions(self, link: LinkName) -> Conditions:
        self._ready()
        chip, self._clocks = self.device.identity, [read_clock_tree(self.device)]
        self._results.clear()
        self._uncopied = list(self._application.uncopied_sections())
        # No register tells a crystal's frequency, so the application's own figure is the only check of it.
        believed, clock = self._elf.symbol(_CLOCK_VARIABLE), self._clocks[0]
        if (
            believed
            and believed.size == 4
            and self._start.is_set_up
            and clock.external_clock
            and clock.clock_hz
        ):
            self._believed_hz = self.device.read32(believed.address)
        return Conditions(chip.dev_id, chip.rev_id, chip.uid.hex(), **asdict(self._clocks[0]))

    def _batch_limits(self, model: str, form: Form) -> tuple[int, int]:
        return 1, _BATCH_WINDOWS

    def _run(self, model: str, windows: Windows, link: LinkName, fill: int) -> Batch:
        unwritten = unexpected_levels(self._model, fill)
        with self._taken_over() as stopped:
            calls = [self._call_once(stopped, each, unwritten, fill, at) for at, each in enumerate(windows)]
        self._clocks.append(read_clock_tree(self.device))
        decoded = [self._call.outputs.decode(each.outputs, self._model, unwritten) for each in calls]
        outputs, steps = (np.array(column) for column in zip(*decoded, strict=True))
        results = np.array([each.result for each in calls], np.int32)
        is_class = self._model.class_rule.accepts(outputs, results)
        self._results += zip(results.tolist(), is_class.tolist(), strict=True)
        if self._call.class_place:
            classes = np.array([each.stored_class for each in calls]).astype(np.int32)
        else:
            classes = results if self._call.returns_class else self._model.class_rule.classes(outputs)
        counts = [each.count for each in calls if each.count is not None]
        is_timed = len(counts) == len(calls)
        self._window_by_count.update(zip(counts, windows, strict=True) if is_timed else ())
        self._why_untimed = stopped.timer.why_untimed or self._why_untimed
        instructions = [each.instructions for each in calls if each.instructions is not None]
        return Batch(
            outputs=outputs,
            classes=classes,
            cycles=np.array(counts, np.uint32) if is_timed else None,
            payload_bytes=len(windows)
            * (windows[0].size * self._call.window.item_bytes + self._output_bytes + 4),
            overwriting_window=next((at for at, each in enumerate(calls) if each.overwrote_guard), None),
            instructions=np.array(instructions, np.uint32) if instructions else None,
            counter_disturbed=stopped.timer.is_disturbed,
            steps=steps,
            results=results if self._call.result == "signed" else None,
        )

    @contextlib.contextmanager
    def _taken_over(self) -> Iterator[_Stopped]:
        """After any trouble in this block, the application starts again."""
        stopped, self._stopped = self._ready(), None
        yield stopped
        self._stopped = stopped

    def _ready(self) -> _Stopped:
        if self._stopped is None:
            self._application.run_to(self._start)
            self._stopped = self._take_over()
        return self._stopped

    def _take_over(self) -> _Stopped:
        device, call, start = self.device, self._call, self._start
        kept = [device.read_register(f"r{number}") for number in range(ARGUMENT_REGISTERS)]
        masks_interrupts = not start.is_set_up or bool(device.read_register("primask"))
        hang_cure = "Interrupts are masked without --run-to, so a function that waits for SysTick needs that."
        if start.is_set_up:
            why = self._application.why_interrupts_wait()
            hang_cure = (
                f"At {start.name}, {why}, so SysTick may never come. Name another function." if why else ""
            )
        window_bytes = 0 if call.window_place else self._model.input_size * call.window.item_bytes
        stub = Stub(device, self._elf, window_bytes, 0 if call.outputs_place else self._output_bytes)
        timer = CallTimer(device)
        bases = {"window": stub.window, "outputs": stub.outputs, "number": 0}
        empty = StubRequest(
            function=None,
            arguments=[bases.get(each.kind, kept[at]) + each.value for at, each in enumerate(call.arguments)],
            stores=[
                *(calm_watchdogs(device, device.slot.board.chip.family) if start.is_set_up else ()),
                *timer.stores,
            ],
            counter=timer.counter,
            witness=timer.witness,
        )
        stopped = _Stopped(stub, timer, empty, Expectation(), overhead=0, stub_instructions=0, hang_cure="")
        stub.prepare(empty)
        try:
            cost, _ = self._execute(stopped, 0, 0)
        except CoreStopped as stop:  # none of the application's code has run
            raise RigError(
                f"hil's stub cannot run in the RAM at 0x{stub.address:08X}. {stop.cause}",
                "If the application's MPU forbids code in RAM, pass a --run-to that comes before it does so.",
            ) from stop
        overhead = cost.count or None
        request = replace(empty, function=call.address, masks_interrupts=masks_interrupts)
        expected = Expectation(0, self._cycle_budget(timer), timer.has_cyccnt and overhead is not None)
        return _Stopped(stub, timer, request, expected, overhead, cost.instructions or 0, hang_cure)

    def _cycle_budget(self, timer: CallTimer) -> int:
        """The image may be built with -O0. Without CYCCNT the budget becomes a wait, so it is kept short."""
        model = self._model
        macs = model.graph.macs if model.graph else UNKNOWN_MACS
        if not timer.has_cyccnt:
            return cycle_budget(4 * macs, model.input_size, 0, optimize="2")
        budget = cycle_budget(macs, model.input_size, 0, optimize="0" if model.graph else "2")
        if self._start.is_set_up:
            budget += _WAITING_S * (read_clock_tree(self.device).clock_hz or _UNKNOWN_CLOCK_HZ)
        return budget

    def _call_once(
        self, stopped: _Stopped, window: Windows, unwritten: Levels, fill: int, number: int
    ) -> _Outcome:
        call = self._call
        self._prepare(stopped, stopped.request, window, unwritten, fill, number)
        outcome, watch = self._execute(stopped, fill, number)
        self._call_s = watch.needed_s
        if call.outputs_place:
            outcome = replace(outcome, outputs=self._read(call.outputs_place, self._output_bytes, number))
        if call.class_place:
            content = self._read(call.class_place, call.class_bytes, number)
            is_negative = content == b"\xff" * call.class_bytes or call.class_bytes == 4
            outcome = replace(outcome, stored_class=int.from_bytes(content, "little", signed=is_negative))
        return outcome

    def _prepare(
        self,
        stopped: _Stopped,
        request: StubRequest,
        window: Windows,
        unwritten: Levels,
        fill: int,
        number: int,
    ) -> None:
        """Overwrites whatever the last call left. The window comes last: a runtime may share their memory."""
        call = self._call
        outputs, values = call.outputs.unwritten(unwritten), call.window.encode(window)
        stopped.stub.prepare(
            request, b"" if call.outputs_place else outputs, b"" if call.window_place else values, fill
        )
        no_class = b"\xff" * call.class_bytes
        for place, content in (
            (call.class_place, no_class),
            (call.outputs_place, outputs),
            (call.window_place, values),
        ):
            if place:
                self.device.write(self._address_of(place, number), content)

    def _execute(self, stopped: _Stopped, fill: int, number: int) -> tuple[_Outcome, CoreWatch]:
        """Makes the call that the stub has been prepared for."""
        retired = self.device.instructions
        self.device.resume()
        reply, outputs, overwrote_guard, watch = self._await_return(stopped, fill, number)
        count = stopped.timer.cycles(reply)
        instructions = None
        if retired is not None:
            retired = (self.device.instructions or 0) - retired
            instructions = max(retired - stopped.stub_instructions, 0)
        if stopped.timer.counter is None and not self.device.slot.counts_cycles:
            count = retired
        count = None if count is None or stopped.overhead is None else max(count - stopped.overhead, 0)
        return _Outcome(outputs, reply.result, None, count, instructions, overwrote_guard), watch

    def _await_return(
        self, stopped: _Stopped, fill: int, number: int
    ) -> tuple[StubReply, bytes, bool, CoreWatch]:
        watch = self._application.watch(replace(stopped.expected, seconds=self._call_s), number)
        for halts in itertools.count():
            try:
                self._application.wait(watch)
            except CoreStopped as stop:
                if stop.kind == "reset" and "watchdog" in stop.cause:
                    cure = stopped.hang_cure or _WATCHDOG_CURE
                    raise CoreStopped(stop.cause, cure, stop.kind, stop.window) from stop
                if stop.kind != "hang":
                    raise
                cause = stop.cause + self._application.interrupted()
                raise CoreStopped(cause, stopped.hang_cure, stop.kind, stop.window) from stop
            reply, outputs, overwrote_guard = stopped.stub.collect(fill)
            if reply:
                return reply, outputs, overwrote_guard, watch
            if not self._application.serve_semihosting(halts):
                break
        watch.raise_if_stopped()
        raise LinkError("The call did not return.")

    def _read(self, place: Place, size: int, number: int) -> bytes:
        return self.device.read(self._address_of(place, number), size)

    def _address_of(self, place: Place, number: int) -> int:
        address = place.address
        for offset in place.offsets:
            pointer = self.device.read32(address)
            address = pointer + offset
            if not any(pointer in memory for memory in _WRITABLE) and not (
                pointer and self._elf.symbol_at(address)
            ):
                raise CoreStopped(
                    f"A pointer in {place.text} is 0x{pointer:08X}, which is not in RAM.",
                    "With --run-to, name a function that runs after the application has set it.",
                    window=number,
                )
        if not any(address in memory for memory in _WRITABLE):
            raise CoreStopped(f"{place.text} is at 0x{address:08X}, which is not in RAM.", window=number)
        return address

    def _profile(self, window: Windows, whole: int) -> tuple[LayerCycles, ...] | None:
        """A pass of its own, so that sampling cannot change a count."""
        device, unwritten = self.device, unexpected_levels(self._model, DEFAULT_FILL)
        with self._taken_over() as stopped:
            if device.start_profile(function_profile.function_edges(self._elf)):
                try:
                    self._call_once(stopped, window, unwritten, DEFAULT_FILL, 0)
                finally:
                    cycles = device.take_profile()
                return function_profile.exact_rows(self._elf, cycles, whole)
            self._prepare(stopped, replace(stopped.request, repeats=True), window, unwritten, DEFAULT_FILL, 0)
            device.resume()
            samples = function_profile.sample_pc(device, stopped.stub.stop_repeating)
            self._await_return(stopped, DEFAULT_FILL, 0)
        return function_profile.sampled_rows(self._elf, samples, whole)
