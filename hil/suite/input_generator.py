"""Windows for a model that came with none.

Uniform noise drives most trained models to one class at full confidence, and such an output hides errors
in the layers before it. So many kinds of window are tried, those whose outputs are unsaturated and unlike
each other are kept, and blends of the kept ones come closer to the borders between classes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import INT8_MAX, INT8_MIN, saturate
from hil.model.graph import Graph, Tensor, input_starts
from hil.model.levels import Levels, at_the_ends, level_range
from hil.model.quantize import InputQuantizer, scales_and_zero_points
from hil.suite.interpreters import Engine, run_interpreter
from hil.suite.limits import check_amount, check_seeding
from hil.suite.suite import FloatArray

DEFAULT_SEED = 0
BOUNDARY_WINDOWS = 5

_FEWEST, _MOST = 16, 256
_MACS_PER_PASS = 50_000_000  # a quarter of a minute on a virtual board
_MACS_PER_VALUE = 20  # quantizing and sending one input costs about as much as this
_CANDIDATES = 96  # at least, in each round
_BLEND_ROUNDS = 2


def default_count(graph: Graph) -> int:
    return min(max(_MACS_PER_PASS // (graph.macs + _MACS_PER_VALUE * graph.input_size), _FEWEST), _MOST)


def seeded_windows(
    tflite: bytes,
    graph: Graph,
    quantizer: InputQuantizer,
    count: int | None = None,
    seed: int = DEFAULT_SEED,
    engine: Engine = "litert",
) -> FloatArray:
    """Varied windows, then the boundary ones, then more if asked. A smaller count gives a prefix."""
    usual = default_count(graph)
    count = count or usual
    check_seeding(graph)
    check_amount(f"--windows {count}", values=count * max(graph.input_size, graph.output_size), windows=count)
    random = np.random.default_rng(seed)
    coarse = _as_int8(graph, quantizer)

    def levels_of(windows: Levels) -> Levels:
        return windows if coarse is quantizer else quantizer.quantize(coarse.dequantize(windows))

    def outputs_of(windows: Levels) -> Levels:
        return run_interpreter(tflite, levels_of(windows), engine)

    varied = _search(graph, coarse, outputs_of, usual - BOUNDARY_WINDOWS, random)
    blocks = [_off_level(varied, coarse, random), boundary_windows(quantizer, levels_of(varied[0]))]
    for made in range(usual, count, _MOST):
        pool = np.concatenate([varied, _candidates(graph, coarse, _FEWEST, random)])
        blocks.append(_off_level(_blends(pool, _MOST, random)[: count - made], coarse, random))
    return np.concatenate(blocks)[:count]


def _as_int8(graph: Graph, quantizer: InputQuantizer) -> InputQuantizer:
    """Windows are made as int8 levels. For a wider input, these span what the model can tell apart."""
    if graph.input_dtype == "int8":
        return quantizer
    spans = []
    for tensor in graph.inputs:
        readers = [op for op in graph.operators if op.source.index == tensor.index]
        narrowed = readers[0].output if [op.name for op in readers] == ["QUANTIZE"] else tensor
        used = min(tensor, narrowed, key=lambda each: each.item_bytes)
        factor = 256 ** (used.item_bytes - 1)
        spans.append(replace(tensor, scales=(used.scale * factor,), zero_points=(used.zero_point // factor,)))
    scale, zero_point = scales_and_zero_points(spans)
    return replace(quantizer, scale=scale, zero_point=zero_point, dtype="int8")


def boundary_windows(quantizer: InputQuantizer, typical: Levels) -> FloatArray:
    """Real zero; the least value; the greatest; halves around `typical`; values out of range."""
    position = np.arange(typical.size)
    halves = quantizer.dequantize(typical + np.where(position % 2, 0.5, -0.5))
    # A third stay on the tie, where rounding rules differ, and the rest move one float to either side.
    halves = np.nextafter(halves, halves + (position % 3 - 1).astype(np.float32) * (1 + np.abs(halves)))
    low, high = level_range(quantizer.dtype)
    far, near = -low // 128 * 100_000, -low // 128 * 300
    beyond = np.resize([high + 1, -far, far, low - 1, near, -near], typical.size)
    zero, least, greatest, outside = (
        quantizer.dequantize(np.broadcast_to(levels, typical.shape))
        for levels in (quantizer.zero_point, low, high, beyond)
    )
    return np.stack([zero, least, greatest, halves, outside])


def _off_level(levels: Levels, quantizer: InputQuantizer, random: np.random.Generator) -> FloatArray:
    """Real values lie between levels, so that the board has to round them."""
    return np.stack([quantizer.dequantize(row + random.uniform(-0.45, 0.45, row.shape)) for row in levels])


def _search(
    graph: Graph,
    coarse: InputQuantizer,
    outputs_of: Callable[[Levels], Levels],
    count: int,
    random: np.random.Generator,
) -> Levels:
    tries = max(2 * count, _CANDIDATES)
    kept = np.empty((0, graph.input_size), np.int8)
    kept_outputs = np.empty((0, graph.output_size), graph.output_dtype)
    fresh = _candidates(graph, coarse, tries, random)
    for _ in range(1 + _BLEND_ROUNDS):
        outputs = np.concatenate([kept_outputs, outputs_of(fresh)])
        best = _most_informative(outputs, count)
        kept, kept_outputs = np.concatenate([kept, fresh])[best], outputs[best]
        fresh = _blends(kept, tries // 2, random)
    return kept


def _most_informative(outputs: Levels, count: int) -> list[int]:
    """Each time, the output farthest from those already chosen, with its unsaturated share as a weight."""
    sample = outputs[:, :: 1 + outputs.shape[1] // 256].astype(np.int64)
    weight = (0.01 + (~at_the_ends(outputs)).mean(axis=1)) ** 2
    distance = np.full(len(outputs), np.inf)
    chosen: list[int] = []
    for _ in range(count):
        merit = weight * np.sqrt(distance + 0.01) if chosen else weight.copy()
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        distance = np.minimum(distance, np.abs(sample - sample[chosen[-1]]).sum(axis=1))
    return chosen


def _blends(windows: Levels, count: int, random: np.random.Generator) -> Levels:
    """Makes one row at a time, here and below: as float64, large windows would take gigabytes."""
    first, second = random.integers(len(windows), size=(2, count))
    share = random.uniform(0.15, 0.85, (count, 1))
    rows = (
        s * windows[a] + (1 - s) * windows[b] + random.uniform(-1, 1, windows.shape[1])
        for s, a, b in zip(share, first, second, strict=True)
    )
    return np.stack([saturate(np.rint(row)) for row in rows])


def _candidates(graph: Graph, coarse: InputQuantizer, count: int, random: np.random.Generator) -> Levels:
    inputs = list(zip(graph.inputs, coarse.zero_point[input_starts(graph.inputs)].tolist(), strict=True))
    rows = (np.concatenate([_texture(*each, random) for each in inputs]) for _ in range(count))
    return np.stack([saturate(np.rint(row)) for row in rows])


def _texture(tensor: Tensor, zero_point: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Noise of some strength around real zero or some other level, both coarse and fine."""
    field = sum(random.uniform(0.1, 1) * _patches(tensor, random) for _ in range(3))
    field = field + random.uniform(0.05, 1) * random.standard_normal(tensor.shape)
    centre = zero_point if random.random() < 0.5 else random.uniform(-64, 64)
    strength = np.exp(random.uniform(np.log(3), np.log(64)))
    levels = np.ravel(centre + strength * field)
    # Folded back, not clipped: where real zero is the least level, half of the values would be lost.
    return np.asarray(INT8_MAX - np.abs(255 - np.abs(levels - INT8_MIN)))


def _patches(tensor: Tensor, random: np.random.Generator) -> NDArray[np.float64]:
    """Makes noise that is constant over a random range of each axis."""
    cells = [round(size ** random.random()) for size in tensor.shape]
    spread = [np.arange(size) * number // size for size, number in zip(tensor.shape, cells, strict=True)]
    return np.asarray(random.standard_normal(cells)[np.ix_(*spread)])
