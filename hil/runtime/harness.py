"""Code that is linked with hil's harness, which serves each of its models as a hil_model_t."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hil.link.batch import Entry
from hil.link.harness import HELLO_REPLY_BYTES, HELLO_REQUEST_BYTES
from hil.model.codegen import Layer
from hil.probe.connection import Device
from hil.runtime.harness_session import HarnessSession
from hil.runtime.runtime import Runtime
from hil.spec import Form, Rounding, RoundingChoice
from hil.toolchain.cmsis_nn import stand_in_notes
from hil.toolchain.image import Image
from hil.toolchain.program import WindowCost


@dataclass(frozen=True)
class BuiltModel:
    entry: Entry
    layers: tuple[Layer, ...] = ()
    input_offsets: tuple[int, ...] = ()  # in the arena
    macs: int = 0
    arena_bytes: int = 0


class HarnessRuntime(Runtime):
    image: Image
    links = ("memory", "uart")
    times_whole_calls = True  # False where only the layers are timed

    def __init__(self, image: Image, models: Mapping[str, BuiltModel], notes: Sequence[str] = ()) -> None:
        self.image = image
        self.models = models
        self.notes = (*notes, *stand_in_notes(image.function_sizes))

    @property
    def built_image(self) -> Image:
        return self.image

    def layers(self, model: str) -> tuple[Layer, ...]:
        return self.models[model].layers

    def capacity(self, model: str, form: Form) -> int:
        """How many windows one batch can hold."""
        entry = self.models[model].entry
        inward = self.image.in_bytes // entry.request_bytes(form)
        return min(inward, self.image.class_bytes // entry.reply_bytes(form))

    def why_not(self, model: str, form: Form) -> str | None:
        if self.capacity(model, form):
            return None
        needed = self.models[model].entry.request_bytes(form)
        return (
            f"a {form} window of model {model} takes {needed:,} bytes and more for its quantized copy, "
            "and there is no RAM left for that"
        )

    def session(self, device: Device, baud: int | None = None) -> HarnessSession:
        return HarnessSession(device, self, baud)


def rounding_for(interpreter: str, choice: RoundingChoice) -> Rounding:
    if choice != "match":
        return choice
    # Outputs of unknown origin most likely come from a desktop.
    return "double" if interpreter == "tflm" else "single-in-dense"


def model_table(symbols: Sequence[str]) -> str:
    """The C that offers these hil_model_t objects to the harness."""
    return (
        '#include "hil_model.h"\n\n'
        + "".join(f"extern const hil_model_t {symbol};\n" for symbol in symbols)
        + f"\nconst hil_model_t *const hil_models[] = {{{', '.join(f'&{symbol}' for symbol in symbols)}}};\n"
        + f"const uint32_t hil_model_count = {len(symbols)};\n"
    )


def window_costs(models: Mapping[str, BuiltModel], forms: Sequence[Form]) -> tuple[WindowCost, ...]:
    """For each form, the RAM that the largest window takes."""
    return tuple(
        WindowCost(
            max(model.entry.request_bytes(form) for model in models.values()),
            max(model.entry.reply_bytes(form) for model in models.values()),
        )
        for form in forms
    )


def least_exchange(models: Mapping[str, BuiltModel]) -> WindowCost:
    """Room for the handshake, and for one window's cycles layer by layer."""
    return WindowCost(
        HELLO_REQUEST_BYTES, max(HELLO_REPLY_BYTES, *(4 * len(model.layers) for model in models.values()))
    )
