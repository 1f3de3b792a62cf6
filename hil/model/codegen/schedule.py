"""The layers of a graph, with a place in the arena for every tensor and every kernel's scratch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from hil.model.codegen.arena import Arena, ArenaBlock, peak_bytes, plan_arena
from hil.model.graph import Graph, Operator, Tensor
from hil.model.operators import UNITS
from hil.model.operators.strided import copy_whole
from hil.model.operators.tuned import tuned_call
from hil.model.operators.unit import Call, KernelTarget, Part, Scratch, Struct, Value

# Unused bytes on either side of a kernel's scratch, so that the harness sees a write past either end.
SCRATCH_MARGIN = 4


def scratch_block_bytes(scratch_bytes: int) -> int:
    return scratch_bytes + -scratch_bytes % 4 + 2 * SCRATCH_MARGIN


@dataclass(frozen=True)
class Step:
    op: Operator
    calls: list[Call]

    def values(self) -> Iterator[Value]:
        """Every argument, and everything inside one."""
        pending: list[Value] = [call.arguments for call in self.calls]
        while pending:
            value = pending.pop()
            yield value
            if isinstance(value, Struct):
                pending.append(value.fields)
            elif isinstance(value, Mapping):
                pending += value.values()
            elif isinstance(value, Part):
                pending.append(value.tensor)
            elif isinstance(value, tuple):
                pending += value

    @property
    def scratch_bytes(self) -> int:
        return max((part.start + part.size for part in self.values() if isinstance(part, Scratch)), default=0)


@dataclass(frozen=True)
class Schedule:
    steps: tuple[Step, ...]
    owners: Mapping[int, int]  # by tensor: the tensor whose memory it is, which differs after a reshape
    arena: Arena
    peak_bytes: int  # of live tensors and scratch
    state_offsets: Mapping[int, int]  # by tensor, in the model's state, which is no part of the arena
    state_bytes: int
    blocks: Sequence[ArenaBlock]  # their times count the steps

    def offset(self, tensor: Tensor) -> int:
        return self.arena.offsets[self.owners[tensor.index]]

    def scratch_offset(self, step: Step) -> int:
        return self.arena.offsets["scratch", step.op.index] + SCRATCH_MARGIN if step.scratch_bytes else 0


def schedule_graph(graph: Graph, target: KernelTarget) -> Schedule:
    """Tuned kernels are then offered the room that is unused in their turn, unless the arena would grow."""
    least = _schedule(graph, target)
    if not (target.tuned and target.dsp):
        return least
    blocks = _lifetimes(graph, list(least.steps), dict(least.owners))
    spare = {
        step.op.index: least.arena.size - sum(each.size for each in blocks if each.first <= time <= each.last)
        for time, step in enumerate(least.steps)
    }
    for share in (1, 2):  # the free room may be in pieces
        offer = {index: size // share for index, size in spare.items()}
        faster = _schedule(graph, replace(target, spare_bytes=offer))
        if faster.arena.size <= least.arena.size:
            return faster
    return least


def _schedule(graph: Graph, target: KernelTarget) -> Schedule:
    steps, owners = _lower(graph, target)
    blocks = _lifetimes(graph, steps, owners)
    *starts, state_bytes = accumulate((t.nbytes + -t.nbytes % 4 for t in graph.state), initial=0)
    state_offsets = {tensor.index: start for tensor, start in zip(graph.state, starts, strict=True)}
    return Schedule(
        tuple(steps), owners, plan_arena(blocks), peak_bytes(blocks), state_offsets, state_bytes, blocks
    )


def _lower(graph: Graph, target: KernelTarget) -> tuple[list[Step], dict[int, int]]:
    owners = {tensor.index: tensor.index for tensor in graph.inputs}
    outputs = {tensor.index for tensor in graph.outputs}
    inputs = set(owners)
    steps = []
    for op in graph.operators:
        source, result = op.source, op.output
        calls = UNITS[op.name].lower(op, target)
        if tuned := tuned_call(op, target):
            calls = [tuned]
        # A reshape costs a copy only from flash, or when an output would otherwise have no layer at all.
        if not calls and (
            source.data is not None or (result.index in outputs and owners[source.index] in inputs)
        ):
            calls = [copy_whole(source, result)]
        owners[result.index] = result.index if calls else owners[source.index]
        if calls:
            steps.append(Step(op, calls))
    return steps, owners


def _lifetimes(graph: Graph, steps: list[Step], owners: dict[int, int]) -> list[ArenaBlock]:
    born = {tensor.index: (0, tensor) for tensor in graph.inputs}
    born |= {step.op.output.index: (time, step.op.output) for time, step in enumerate(steps)}
    last = {owners[t.index]: time for time, s in enumerate(steps) for t in s.op.inputs if t.in_arena}
    last |= {owners[tensor.index]: len(steps) for tensor in graph.outputs}
    blocks = [
        ArenaBlock(key, tensor.nbytes, first, last.get(key, first), tensor.item_bytes)
        for key, (first, tensor) in born.items()
        if tensor.in_arena
    ]
    for time, step in enumerate(steps):
        if step.scratch_bytes:
            blocks.append(
                ArenaBlock(("scratch", step.op.index), scratch_block_bytes(step.scratch_bytes), time, time)
            )
    return blocks
