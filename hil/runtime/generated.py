"""C that hil generates from each model's graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Self

from hil.errors import DoesNotFit
from hil.link.batch import Entry
from hil.model.arithmetic import Reference
from hil.model.codegen import KernelTarget, ModelCode, generate_model
from hil.model.fit import fitting_advice, refuse_hopeless
from hil.model.graph import Graph
from hil.model.quantize import InputQuantizer
from hil.model.replay import may_overflow
from hil.runtime.harness import (
    BuiltModel,
    HarnessRuntime,
    least_exchange,
    model_table,
    rounding_for,
    window_costs,
)
from hil.runtime.runtime import cycle_budget
from hil.spec import BuildOptions, CodeOptions, Rounding, RunSpec
from hil.suite.suite import Suite, SuiteModel
from hil.target.board import Board, known_boards
from hil.toolchain.cmsis_nn import (
    CORRECTED_VERSION,
    PINNED_VERSION,
    CmsisNn,
    corrected_cmsis_nn,
    find_cmsis_nn,
    name_as_built,
)
from hil.toolchain.image import Image, TooLarge, build_image
from hil.toolchain.program import Program, Source

Networks = Mapping[str, tuple[Graph, InputQuantizer]]  # by the model's name
Targets = Mapping[str, KernelTarget]
Codes = Mapping[str, ModelCode]


class Generated(HarnessRuntime):
    @classmethod
    def build(cls, suite: Suite, board: Board, spec: RunSpec) -> Self:
        networks = {model.name: _network(model) for model in suite.models}
        for graph, _ in networks.values():
            refuse_hopeless(graph, board, known_boards().values(), spec.kernels == "hil" and spec.dsp)
        graphs = [graph for graph, _ in networks.values()]
        tree, target = choose_kernels(
            graphs, suite.reference.interpreter, spec.dsp and board.chip.has_dsp, spec
        )
        rounding = target.rounding
        if tree.version == CORRECTED_VERSION:
            spec = replace(spec, cmsis_nn=tree.root)
        codes = cls.generate(networks, dict.fromkeys(networks, target))
        image, models = _build(networks, codes, rounding, board, spec)
        if target.asks_scratch and (answers := _other_scratch_sizes(image, codes)):
            codes = cls.generate(
                networks, {name: replace(target, scratch_answers=answers[name]) for name in codes}
            )
            image, models = _build(networks, codes, rounding, board, spec)
        notes = []
        if spec.dense == "smlad" and not image.dsp:
            lacking = "A build without DSP" if board.chip.has_dsp else board.name
            notes.append(f"{lacking} has no SMLAD, so its dense layers use CMSIS-NN.")
        return cls(image, models, notes)

    @staticmethod
    def generate(networks: Networks, targets: Targets) -> Codes:
        return {
            name: generate_model(graph, quantizer, f"hil_model_{index}", targets[name])
            for index, (name, (graph, quantizer)) in enumerate(networks.items())
        }


def choose_kernels(
    graphs: Sequence[Graph], interpreter: str, dsp: bool, options: CodeOptions
) -> tuple[CmsisNn, KernelTarget]:
    """The CMSIS-NN tree to build with, and what the code generator must know to match the interpreter."""
    rounding = rounding_for(interpreter, options.rounding)
    tree = find_cmsis_nn(options.cmsis_nn)
    is_pinned = tree.version == PINNED_VERSION
    if is_pinned and rounding != "double" and any(map(may_overflow, graphs)):
        tree = corrected_cmsis_nn()
    references: dict[str, Reference] = {"tflm": "tflm", "tensorflow": "tensorflow"}
    return tree, KernelTarget(
        functions=tree.functions,
        dsp=dsp,
        reference=references.get(interpreter, "desktop"),
        smlad=dsp and options.dense == "smlad",
        tuned=options.kernels == "hil",
        rounding=rounding,
        asks_scratch=bool(options.replacements) or not is_pinned,
    )


def _build(
    networks: Networks, codes: Codes, rounding: Rounding, board: Board, spec: RunSpec
) -> tuple[Image, dict[str, BuiltModel]]:
    models = {
        name: _built_model(index, networks[name][0], code, spec)
        for index, (name, code) in enumerate(codes.items())
    }
    generated = {name: text for code in codes.values() for name, text in code.generated.items()}
    generated["models.c"] = model_table([code.symbol for code in codes.values()])
    paths = [path for code in codes.values() for path in code.sources]
    paths += [Path(name) for name in generated if name.endswith(".c")]
    program = Program(
        sources=tuple(map(Source, dict.fromkeys(paths))),
        generated=generated,
        arena_bytes=max(code.arena_bytes for code in codes.values()),
        rounding=rounding,
        window_costs=window_costs(models, ("float", "int8")),
        least_exchange=least_exchange(models),
    )
    try:
        image = build_image(board, program, spec.only(BuildOptions))
    except TooLarge as error:
        (graph, _), *others = networks.values()
        if others or (board.code_in == "ram" and board.chip.is_programmable):  # its cure is --from flash
            raise
        room = attrgetter("chip.flash_kib" if error.memory == "flash" else "chip.ram_kib")
        larger = [other for other in known_boards().values() if room(other) > room(board)]
        raise DoesNotFit(error.cause, fitting_advice(graph, larger)) from error
    for name, model in models.items():
        layers = [
            replace(each, kernel=name_as_built(each.kernel, image.function_sizes)) for each in model.layers
        ]
        models[name] = replace(model, layers=tuple(layers))
    return image, models


def _other_scratch_sizes(image: Image, codes: Codes) -> dict[str, dict[int, int]] | None:
    """What each model's kernels ask for by operator, unless that is just what they were given."""
    from hil.toolchain.scratch_sizes import ask_scratch_sizes  # loads an emulator

    given = {name: {each.operator: each.scratch_size for each in code.layers} for name, code in codes.items()}
    asked = {
        name: ask_scratch_sizes(image.elf, code.scratch_query, [each.operator for each in code.layers])
        for name, code in codes.items()
    }
    return None if asked == given else asked


def uses_smlad(board: Board, spec: RunSpec) -> bool:
    return spec.dense == "smlad" and spec.dsp and board.chip.has_dsp


def _network(model: SuiteModel) -> tuple[Graph, InputQuantizer]:
    assert model.graph is not None
    return model.graph, model.quantizer or InputQuantizer.for_graph(model.graph)


def _built_model(index: int, graph: Graph, code: ModelCode, spec: RunSpec) -> BuiltModel:
    budget = cycle_budget(graph.macs, graph.input_size, code.arena_bytes, spec.optimize)
    entry = Entry(
        index,
        graph.input_size,
        graph.output_size,
        budget,
        input_dtype=graph.input_dtype,
        output_dtype=graph.output_dtype,
        has_state=bool(graph.state),
    )
    return BuiltModel(entry, code.layers, code.input_offsets, graph.macs, code.arena_bytes)
