"""From a suite to the image that runs it on one board."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from hil.errors import DoesNotFit, InputError
from hil.link.batch import Entry
from hil.link.harness import HELLO_REPLY_BYTES, HELLO_REQUEST_BYTES
from hil.model.arithmetic import Reference
from hil.model.codegen import KernelTarget, Layer, ModelCode, generate_model
from hil.model.fit import fitting_advice, refuse_hopeless
from hil.model.graph import Graph
from hil.model.infer119 import infer119_code
from hil.model.quantize import InputQuantizer
from hil.paths import shipped
from hil.runner.options import RunOptions
from hil.spec import Form, RoundingChoice
from hil.suite.header import HEADER, read_header
from hil.suite.suite import Suite, SuiteModel
from hil.target.board import Board, known_boards
from hil.toolchain.cmsis_nn import find_cmsis_nn
from hil.toolchain.image import Image, TooLarge, build_image
from hil.toolchain.program import Program, Rounding, Source, WindowCost

# A user's infer119.c brings a main loop of its own. Renamed, nothing calls it and the linker drops it.
_SET_ASIDE = tuple(f"-D{name}=users_{name}" for name in ("main", "SystemInit", "g_in", "g_class"))
TIMED_KERNEL = "arm_fully_connected_per_channel_s8"
OPAQUE_MACS = 1_000_000  # as many weights as the flash of most boards can hold


@dataclass(frozen=True)
class BuiltModel:
    entry: Entry
    layers: tuple[Layer, ...] = ()
    input_offsets: tuple[int, ...] = ()  # in the arena
    macs: int = 0


@dataclass(frozen=True)
class Firmware:
    image: Image
    models: Mapping[str, BuiltModel]

    def capacity(self, model: str, form: Form) -> int:
        """How many windows one batch can hold."""
        entry = self.models[model].entry
        inward = self.image.in_bytes // entry.request_bytes(form)
        return min(inward, self.image.class_bytes // entry.reply_bytes(form))


def rounding_for(suite: Suite, choice: RoundingChoice) -> Rounding:
    if choice != "match":
        return choice
    # Outputs of unknown origin most likely come from a desktop.
    return "double" if suite.reference.interpreter == "tflm" else "single-in-dense"


def build_firmware(suite: Suite, board: Board, options: RunOptions) -> Firmware:
    if suite.user_source:
        models, sources, generated = _users_code(suite, suite.user_source, options)
        arena_bytes = 0
    else:
        codes = _our_code(suite, board, options)
        models, sources, generated = _gather(codes, options)
        arena_bytes = max(code.arena_bytes for _, code in codes.values())
    program = Program(
        sources=sources,
        generated=generated,
        arena_bytes=arena_bytes,
        rounding=rounding_for(suite, options.rounding),
        window_costs=window_costs(list(models.values())),
        least_exchange=least_exchange(list(models.values())),
        stack_bytes=_users_stack(suite),
    )
    try:
        return Firmware(build_image(board, program, options.build), models)
    except TooLarge as error:
        graph = suite.models[0].graph
        if graph is None or len(suite.models) > 1:
            raise
        room = attrgetter("chip.flash_kib" if error.memory == "flash" else "chip.ram_kib")
        others = [other for other in known_boards().values() if room(other) > room(board)]
        raise DoesNotFit(error.cause, fitting_advice(graph, others)) from error


def model_table(symbols: Sequence[str]) -> str:
    """The C that offers these hil_model_t objects to the harness."""
    return (
        '#include "hil_model.h"\n\n'
        + "".join(f"extern const hil_model_t {symbol};\n" for symbol in symbols)
        + f"\nconst hil_model_t *const hil_models[] = {{{', '.join(f'&{symbol}' for symbol in symbols)}}};\n"
        + f"const uint32_t hil_model_count = {len(symbols)};\n"
    )


def window_costs(models: Sequence[BuiltModel]) -> tuple[WindowCost, ...]:
    forms: tuple[Form, ...] = ("float",) if any(model.entry.opaque for model in models) else ("float", "int8")
    return tuple(
        WindowCost(
            max(model.entry.request_bytes(form) for model in models),
            max(model.entry.reply_bytes(form) for model in models),
        )
        for form in forms
    )


def least_exchange(models: Sequence[BuiltModel]) -> WindowCost:
    """Room for the handshake, and for one window's cycles layer by layer."""
    return WindowCost(
        HELLO_REQUEST_BYTES, max(HELLO_REPLY_BYTES, *(4 * len(model.layers) for model in models))
    )


def cycle_budget(macs: int, input_size: int, arena_bytes: int, optimization: str) -> int:
    """Several times what the slowest core needs for a window. Beyond it, the code hangs."""
    cycles = 20_000_000 + 50 * macs + 3_000 * input_size + 200 * arena_bytes
    return min(cycles * (8 if optimization == "0" else 1), 2**31)


_Codes = dict[str, tuple[Graph, ModelCode]]
_Parts = tuple[dict[str, BuiltModel], tuple[Source, ...], dict[str, str]]


def _network(model: SuiteModel) -> tuple[Graph, InputQuantizer]:
    assert model.graph is not None
    return model.graph, model.quantizer or InputQuantizer.for_graph(model.graph)


def _our_code(suite: Suite, board: Board, options: RunOptions) -> _Codes:
    networks = {model.name: _network(model) for model in suite.models}
    dsp = options.build.dsp and board.chip.has_dsp
    smlad = options.dense == "smlad" and dsp
    if suite.firmware == "infer119" and not smlad:
        return {name: (networks[name][0], code) for name, code in infer119_code(networks).items()}
    for graph, _ in networks.values():
        refuse_hopeless(graph, board, known_boards().values())
    origin = suite.reference.interpreter
    reference: Reference = origin if origin in ("tflm", "tensorflow") else "desktop"
    functions = find_cmsis_nn(options.build.cmsis_nn).functions
    target = KernelTarget(functions, dsp, reference, smlad)
    return {
        name: (graph, generate_model(graph, quantizer, f"hil_model_{index}", target))
        for index, (name, (graph, quantizer)) in enumerate(networks.items())
    }


def _gather(codes: _Codes, options: RunOptions) -> _Parts:
    models = {}
    generated: dict[str, str] = {}
    paths: list[Path] = []
    for index, (name, (graph, code)) in enumerate(codes.items()):
        budget = cycle_budget(graph.macs, graph.input_size, code.arena_bytes, options.build.optimize)
        entry = Entry(index, graph.input_size, graph.output_size, budget)
        models[name] = BuiltModel(entry, code.layers, code.input_offsets, graph.macs)
        generated |= code.generated
        paths += code.sources
    generated["models.c"] = model_table([code.symbol for _, code in codes.values()])
    paths += [Path(name) for name in generated if name.endswith(".c")]
    return models, tuple(map(Source, dict.fromkeys(paths))), generated


def _users_stack(suite: Suite) -> int:
    """A user's infer119.c keeps its quantized input and its hidden layer on the stack."""
    if suite.user_source is None or not suite.user_source.with_name(HEADER).is_file():
        return 0
    sizes = read_header(suite.user_source.with_name(HEADER)).defines
    return max(int(sizes.get(f"{name}_IN", 0) + sizes.get(f"{name}_HID", 0)) for name in "AB")


def _users_code(suite: Suite, source: Path, options: RunOptions) -> _Parts:
    if options.dense == "smlad":
        raise InputError(
            f"{source.name} makes its own calls to CMSIS-NN, so --dense smlad does not apply.",
            "Run the model's .tflite file instead.",
        )
    models, text = {}, model_table([f"hil_model_{model.name}" for model in suite.models])
    for index, model in enumerate(suite.models):
        budget = cycle_budget(OPAQUE_MACS, model.input_size, 0, options.build.optimize)
        models[model.name] = BuiltModel(
            Entry(index, model.input_size, model.output_size, budget, opaque=True)
        )
        text += (
            f"\nint classify_{model.name}(const float *window, int8_t *output);\n"
            f"const hil_model_t hil_model_{model.name} = {{.input_size = {model.input_size}, "
            f".output_size = {model.output_size}, .classify = classify_{model.name}}};\n"
        )
    flags, ours = _SET_ASIDE, [Source(Path("models.c"))]
    if options.time_users_calls:
        flags += (f"-D{TIMED_KERNEL}=hil_timed_dense",)
        ours.append(Source(shipped("firmware") / "profile" / "timed_calls.c"))
    return models, (Source(source, flags, users=True), *ours), {"models.c": text}
