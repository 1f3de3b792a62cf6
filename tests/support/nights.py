"""Made-up rack results, for tests of what is done with them once a board has run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hil.probe.probe_ids import CYCLE_MODEL_VERSION
from hil.probe.slots import Slot
from hil.rack.history import History
from hil.rack.outcome import JobOutcome, RackOutcome
from hil.report.records import SlotHealth
from hil.runner.results import Cycles, Diagnosis, Mismatch, Result, Run
from hil.runtime.session import Conditions, LayerCycles
from hil.target.board import find_board
from hil.toolchain.image import Image, Sizes

F103, F407 = "nucleo-f103rb", "stm32f407g-disc1"
KERNEL = "arm_fully_connected_s8"
RACK_FILE = Path("/lab/rack.toml")

_SLOT = Slot(find_board(F103), "066DFF")
_SIZES = Sizes(
    flash=10_000, ram=4_000, weights=1_000, quantization=800, kernels=2_200, harness=6_000,
    arena=80, stack=3_000, spare_stack=0, batch=16_000,
)  # fmt: skip
_IMAGE = Image(
    elf=Path("image.elf"),
    image_id=bytes(16),
    sha256="ab" * 32,
    toolchain="gcc 12",
    flags=("-mthumb", "-O2"),
    cmsis_nn="6.0.0",
    dsp=False,
    rounding="single-in-dense",
    clock_hz=72_000_000,
    in_bytes=1,
    class_bytes=1,
    replaced=(),
    cached=False,
    sizes=_SIZES,
    arena_in_ccm=False,
    function_sizes={KERNEL: 200, "main": 100},
    warnings=(),
    user_files={"dense.c": "01"},
)


def image(sizes=None, **changes):
    return replace(_IMAGE, sizes=replace(_SIZES, **(sizes or {})), **changes)


def layer(operator, cycles, op="FULLY_CONNECTED", kernel=KERNEL, weights=500, output=16):
    return LayerCycles(op, operator, kernel, cycles // 1000 * 100, cycles, weights, output)


def run(*cycles, virtual=False, mhz=72, wait_states=2, **changes):
    """A passing run whose layers take these cycles."""
    layers = changes.pop("layers", None) or tuple(map(layer, range(len(cycles)), cycles))
    if "build" not in changes:
        changes["build"] = replace(_IMAGE, clock_hz=mhz * 1_000_000)
    total = sum(each.cycles for each in layers)
    passing = Run(
        replace(_SLOT, probe_id=f"virtual:{F103}") if virtual else _SLOT,
        link="memory",
        input="int8",
        model="a",
        build=_IMAGE,
        windows=540,
        outputs=np.full((540, 3), 117, np.int8),
        conditions=Conditions(0x410, 0x2003, "0011aabb", mhz * 1_000_000, True, wait_states, True, False),
        cycles=Cycles(
            "modelled" if virtual else "dwt",
            total - 1,
            total,
            total + 1,
            CYCLE_MODEL_VERSION if virtual else None,
        ),
        layers=layers,
        model_sha256="11" * 32,
    )
    return replace(passing, **changes)


def wrong(passing, text="Layer 1 rounds twice, and the reference rounds once."):
    mismatch = Mismatch(7, "output", (1, 2, 3), (1, 3, 3))
    return replace(
        passing, wrong_windows=(7,), mismatches=(mismatch,), diagnosis=Diagnosis("rounding", 1, text)
    )


def job(*runs, name="gestures", board=F103, slot="f103-1", error=None, **changes):
    return JobOutcome(name, board, slot, Result("infer119", "litert 2.4", runs, error=error), **changes)


def slot(name="f103-1", state="healthy", **changes):
    return SlotHealth(name, F103, "066DFF", state, **changes)


def night(*jobs, gates=(), slots=(), rack_file=RACK_FILE, finish=True, **how):
    """Records a night as the rack does, and returns its jobs as the gates left them."""
    with History.open() as history:
        begun = history.begin(rack_file)
        judged = tuple(begun.add(each, gates, **how) for each in jobs)
        if finish:
            begun.finish(RackOutcome(judged, tuple(slots)))
    return judged
