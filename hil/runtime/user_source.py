"""A user's infer119.c. The harness calls its classify functions, and sees nothing of their layers."""

import re
from pathlib import Path
from typing import Self

import numpy as np

from hil.elf.file import Elf
from hil.errors import InputError
from hil.link.batch import Entry, Windows
from hil.paths import shipped
from hil.probe.connection import Device
from hil.runtime.harness import (
    BuiltModel,
    HarnessRuntime,
    least_exchange,
    model_table,
    rounding_for,
    window_costs,
)
from hil.runtime.harness_session import HarnessSession
from hil.runtime.runtime import UNKNOWN_MACS, cycle_budget
from hil.runtime.session import LayerCycles, with_remainder
from hil.spec import BuildOptions, Form, RunSpec
from hil.suite.header import HEADER, read_header
from hil.suite.suite import Suite, SuiteModel
from hil.target.board import Board
from hil.toolchain.cmsis_nn import name_as_built
from hil.toolchain.image import build_image
from hil.toolchain.program import Program, Source

# The file has a main loop of its own. Once that is renamed, nothing calls it and the linker drops it.
_RENAMED = tuple(f"-D{name}=users_{name}" for name in ("main", "SystemInit", "g_in", "g_class"))
_UNDEFINED_CLASSIFIER = re.compile(r"undefined (?:reference to|symbol:) .?classify_([ab])\b")
_TIMED_KERNEL = "arm_fully_connected_per_channel_s8"
_TIMED_WINDOWS = 5  # each takes a request of its own


class UserSource(HarnessRuntime):
    @classmethod
    def build(cls, suite: Suite, board: Board, spec: RunSpec) -> Self:
        source = suite.user_source
        assert source
        if spec.dense == "smlad" or spec.kernels == "hil":
            option = "--dense smlad" if spec.dense == "smlad" else "--kernels hil"
            raise InputError(
                f"{source.name} makes its own calls to CMSIS-NN, so {option} does not apply.",
                "Run the model's .tflite file instead.",
            )
        models = {model.name: _built_model(index, model, spec) for index, model in enumerate(suite.models)}
        flags, ours = _RENAMED, [Source(Path("models.c"))]
        if spec.time_user_calls:
            flags += (f"-D{_TIMED_KERNEL}=hil_timed_dense",)
            ours.append(Source(shipped("firmware") / "profile" / "timed_calls.c"))
        program = Program(
            sources=(Source(source, flags, users=True), *ours),
            generated={"models.c": _models_source(suite)},
            arena_bytes=0,
            rounding=rounding_for(suite.reference.interpreter, spec.rounding),
            window_costs=window_costs(models, ("float",)),
            least_exchange=least_exchange(models),
            stack_bytes=_stack_bytes(source),
        )
        try:
            return cls(build_image(board, program, spec.only(BuildOptions)), models)
        except InputError as error:
            if missing := _UNDEFINED_CLASSIFIER.search(error.cause):
                raise _no_classifier(source, missing[1], [*models]) from error
            raise

    def why_not(self, model: str, form: Form) -> str | None:
        if form != "float":
            return f"classify_{model} takes float windows"
        return super().why_not(model, form)

    def session(self, device: Device, baud: int | None = None) -> HarnessSession:
        return _UserSourceSession(device, self, baud)


class _UserSourceSession(HarnessSession):
    """Counts each call of the dense kernel as a layer, from the log of firmware/profile/timed_calls.c."""

    def time_layers(
        self, model: SuiteModel, windows: Windows, whole: int, quantize: int | None
    ) -> tuple[LayerCycles, ...]:
        function = f"classify_{model.name}"
        if calls := self._timed_calls(model.name, windows):
            return with_remainder(calls, whole, f"the rest of {function}")
        return (LayerCycles("INFERENCE", None, function, 0, whole),)

    def _timed_calls(self, model: str, windows: Windows) -> list[LayerCycles]:
        """Gives no rows unless the log holds every call, and every window makes the same number."""
        log = Elf(self.runtime.image.elf).symbol("hil_call_log")
        if log is None:
            return []
        logs = []
        for window in windows[:_TIMED_WINDOWS]:
            self.device.write32(log.address, 0)
            self.outputs(model, window[np.newaxis])
            logs.append(np.frombuffer(self.device.read(log.address, log.size), "<u4"))
        count, *others = {int(words[0]) for words in logs}
        entries = np.median(logs, axis=0)[1:].astype(int).reshape(-1, 2).tolist()
        kernel = name_as_built(_TIMED_KERNEL, self.runtime.image.function_sizes)
        if others or count > len(entries):
            return []
        return [
            LayerCycles("FULLY_CONNECTED", number, kernel, macs, cycles)
            for number, (cycles, macs) in enumerate(entries[:count])
        ]


def _no_classifier(source: Path, model: str, models: list[str]) -> InputError:
    instead = "".join(f", or pass --model {other}" for other in models if other != model)
    return InputError(
        f"{HEADER} has model {model}, and {source.name} has no classify_{model} that hil can call.",
        f"Define `int classify_{model}(const float *window, int8_t *output)`, not static or inline{instead}.",
    )


def _built_model(index: int, model: SuiteModel, spec: RunSpec) -> BuiltModel:
    budget = cycle_budget(UNKNOWN_MACS, model.input_size, 0, spec.optimize)
    return BuiltModel(Entry(index, model.input_size, model.output_size, budget, opaque=True))


def _models_source(suite: Suite) -> str:
    text = model_table([f"hil_model_{model.name}" for model in suite.models])
    for model in suite.models:
        text += (
            f"\nint classify_{model.name}(const float *window, int8_t *output);\n"
            f"const hil_model_t hil_model_{model.name} = {{.input_size = {model.input_size}, "
            f".output_size = {model.output_size}, .classify = classify_{model.name}}};\n"
        )
    return text


def _stack_bytes(source: Path) -> int:
    """The file keeps its quantized input and its hidden layer on the stack."""
    if not source.with_name(HEADER).is_file():
        return 0
    sizes = read_header(source.with_name(HEADER)).defines
    return max(int(sizes.get(f"{name}_IN", 0) + sizes.get(f"{name}_HID", 0)) for name in "AB")
