import itertools
import random

import pytest

from hil.model.codegen import KernelTarget, generate_model
from hil.model.codegen.arena import ArenaBlock, peak_bytes, plan_arena
from hil.model.codegen.schedule import schedule_graph
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from tests.model.cases import CASES, build
from tests.support.models import conv_model, dense_model

TARGET = KernelTarget(frozenset(), dsp=True)


def random_blocks(rng):
    """A chain with skip connections and scratch."""
    steps = rng.randint(3, 30)
    sizes = [rng.choice([rng.randint(1, 99), 4 * rng.randint(1, 999)]) for _ in range(steps)]
    blocks = [ArenaBlock(t, size, t, t + rng.choice([1, 1, 1, 2, 4])) for t, size in enumerate(sizes)]
    return blocks + [
        ArenaBlock(-t, 4 * rng.randint(1, 50), t, t) for t in range(1, steps) if rng.random() < 0.4
    ]


@pytest.mark.parametrize("seed", range(20))
def test_blocks_that_live_together_never_overlap(seed):
    blocks = random_blocks(random.Random(seed))
    arena = plan_arena(blocks)
    at = arena.offsets
    for a, b in itertools.combinations(blocks, 2):
        if a.first <= b.last and b.first <= a.last:
            assert at[a.key] + a.size <= at[b.key] or at[b.key] + b.size <= at[a.key]
    for block in blocks:
        assert at[block.key] >= 0
        assert block.size % 4 or at[block.key] % 4 == 0
    assert peak_bytes(blocks) <= arena.size <= 1.1 * peak_bytes(blocks)


def test_the_arena_is_within_a_tenth_of_the_peak():
    graphs = [read_graph(build(name, seed), name) for name in CASES for seed in range(5)]
    graphs += [read_graph(build("network", seed), "network") for seed in range(5, 20)]
    for graph in graphs:
        schedule = schedule_graph(graph, TARGET)
        assert schedule.arena.size <= 1.1 * schedule.peak_bytes


def test_a_chain_needs_only_its_widest_pair():
    assert schedule_graph(read_graph(dense_model((40, 24, 32, 36, 8)), "m"), TARGET).arena.size == 32 + 36


def test_a_reshape_has_no_layer():
    graph = read_graph(conv_model(), "m")
    layers = generate_model(graph, InputQuantizer.for_graph(graph), "m", TARGET).layers
    assert [(layer.operator, layer.kernel) for layer in layers] == [
        (0, "arm_convolve_s8"),
        (1, "arm_depthwise_conv_3x3_s8"),
        (2, "arm_max_pool_s8"),
        (4, "arm_fully_connected_per_channel_s8"),
        (5, "arm_softmax_s8"),
    ]


@pytest.mark.needs("HIL_TEST_DATA")
@pytest.mark.parametrize(
    ("name", "activations"),
    [
        ("ad01_int8", 768),
        ("kws_ref_model", 16_000),
        ("pretrainedResnet_quant", 49_152),
        ("vww_96_int8", 55_296),
    ],
)
def test_mlperf_tiny_needs_little_more_than_its_activations(name, activations, test_data):
    graph = read_graph((test_data / "models" / f"{name}.tflite").read_bytes(), name)
    assert activations <= schedule_graph(graph, TARGET).arena.size <= 1.02 * activations
