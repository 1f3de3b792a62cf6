"""Which boards a model fits, estimated without a compiler. Only a build is exact."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hil.errors import DoesNotFit
from hil.model.codegen.arena import live_bytes
from hil.model.codegen.schedule import Step, schedule_graph
from hil.model.graph import Graph, Tensor
from hil.model.operators.unit import Array, KernelTarget
from hil.target.board import Board
from hil.target.chip import KIB

_MOST_NAMED = 3

# Bytes in images from the bundled clang, whose code is larger than GCC's. A test compares them with real
# builds.
_HARNESS_FLASH = 11_300
_HARNESS_RAM = 2100  # variables, the least stack, guards, and a window's cycle counts
_CALL_FLASH = 140
_OTHER_KERNEL_FLASH = 900
_KERNEL_FLASH = {
    "arm_convolve_wrapper_s8": 6600,
    "arm_depthwise_conv_wrapper_s8": 6000,
    "arm_softmax_s8": 2700,
    "arm_fully_connected_s8": 1500,
    "arm_fully_connected_per_channel_s8": 1700,
    "arm_avgpool_s8": 1300,
    "arm_max_pool_s8": 1300,
    "arm_elementwise_add_s8": 1500,
    "arm_convolve_wrapper_s16": 3500,
    "arm_depthwise_conv_wrapper_s16": 3000,
    "arm_svdf_s8": 3000,
    "arm_svdf_state_s16_s8": 3000,
    "hil_lstm": 2000,
    "memcpy": 0,
    "memset": 0,
}


@dataclass(frozen=True)
class Demand:
    """What a model asks of one of a board's memories, in bytes."""

    memory: str
    least: int  # exact
    about: int  # with the estimates
    available: int


@dataclass(frozen=True)
class Footprint:
    """A model's memory needs, in bytes. `code` and `other_ram` are estimates; the rest are exact."""

    weights: int
    quantization: int  # biases, multipliers, shifts and tables
    code: int
    arena: int
    peak: int  # of live tensors and scratch, which is the arena's lower limit
    state: int
    other_ram: int  # the harness, and one quantized window on its way in and out
    live: Mapping[
        tuple[int, int], int
    ]  # tensors and scratch during each layer, by its operator and its output

    @property
    def flash(self) -> int:
        return self.weights + self.quantization + self.code

    @property
    def ram(self) -> int:
        return self.arena + self.state + self.other_ram

    def demands(self, board: Board) -> list[Demand]:
        """An image in RAM shares it with the rest, unless the chip has AXI RAM. The arena may go to CCM."""
        chip, constants = board.chip, self.weights + self.quantization
        ccm = chip.ccm_kib * KIB
        least = self.state + (0 if self.peak <= ccm else self.peak)
        about = self.state + self.other_ram if self.arena <= ccm else self.ram
        ram = Demand("RAM", least, about, chip.ram_kib * KIB)
        if board.code_in == "flash":
            return [Demand("flash", constants, self.flash, chip.usable_flash_bytes), ram]
        if chip.axi_ram_kib:
            return [Demand("AXI RAM", constants, self.flash, chip.axi_ram_kib * KIB), ram]
        return [Demand("RAM", least + constants, about + self.flash, ram.available)]

    def shortages(self, board: Board) -> list[str]:
        """The memories that are too small."""
        return [each.memory for each in self.demands(board) if each.about > each.available]


def footprint(graph: Graph, *, dsp: bool, tuned: bool = False) -> Footprint:
    schedule = schedule_graph(graph, KernelTarget(frozenset(), dsp, tuned=tuned))
    functions = [call.function for step in schedule.steps for call in step.calls]
    kernels = sum(_KERNEL_FLASH.get(function, _OTHER_KERNEL_FLASH) for function in set(functions))
    constants = _constant_bytes(schedule.steps)
    return Footprint(
        weights=constants["HIL_WEIGHTS"],
        quantization=constants["HIL_QUANTIZATION"],
        code=_HARNESS_FLASH + kernels + _CALL_FLASH * len(functions),
        arena=schedule.arena.size,
        peak=schedule.peak_bytes,
        state=schedule.state_bytes,
        other_ram=_HARNESS_RAM + graph.input_bytes + graph.output_bytes,
        live={
            (step.op.index, step.op.output.index): live_bytes(schedule.blocks, time)
            for time, step in enumerate(schedule.steps)
        },
    )


def fits(graph: Graph, boards: Iterable[Board]) -> list[str]:
    """The names of the boards that the model should fit."""
    needs = {dsp: footprint(graph, dsp=dsp) for dsp in (False, True)}
    return [board.name for board in boards if not needs[board.chip.has_dsp].shortages(board)]


def fitting_advice(graph: Graph, boards: Iterable[Board]) -> str:
    """The cure for a model that is too large for the board that was chosen."""
    by_size = sorted(boards, key=lambda board: (board.code_in != "flash", board.chip.ram_kib))
    names = fits(graph, by_size)
    if not names:
        return "It fits no known board. Use a smaller model."
    more = len(names) - _MOST_NAMED
    rest = f" and {more} more, which `hil inspect` lists" if more > 0 else ""
    return f"By estimate it fits {', '.join(names[:_MOST_NAMED])}{rest}."


def refuse_hopeless(graph: Graph, board: Board, others: Iterable[Board], tuned: bool = False) -> None:
    """Refuses a model that cannot fit, before its weights are compiled. It uses only the exact figures."""
    for demand in footprint(graph, dsp=tuned and board.chip.has_dsp, tuned=tuned).demands(board):
        if demand.least > demand.available:
            where = " from RAM" if board.code_in == "ram" else ""
            from_flash = where and board.chip.is_programmable and fits(graph, [board.running_from("flash")])
            raise DoesNotFit(
                f"Too large for {board.name}{where}: it needs about {demand.about:,} bytes of "
                f"{demand.memory}, and the board has {demand.available:,}.",
                "By estimate it fits with --from flash." if from_flash else fitting_advice(graph, others),
            )


def refuse_hopeless_on_all(
    graph: Graph, boards: Sequence[Board], others: Sequence[Board], tuned: bool = False
) -> None:
    refusals = []
    for board in boards:
        try:
            return refuse_hopeless(graph, board, others, tuned)
        except DoesNotFit as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
    return None


def _constant_bytes(steps: Iterable[Step]) -> Counter[str]:
    """By section."""
    values = [value for step in steps for value in step.values()]
    arrays = [value for value in values if isinstance(value, Array)]
    arrays += [Array(v.data, "HIL_WEIGHTS") for v in values if isinstance(v, Tensor) and v.data is not None]
    sizes: Counter[str] = Counter()
    for array in {array.key: array for array in arrays}.values():
        sizes[array.section] += array.values.nbytes
    return sizes
