"""A board's part of a bench, in this process."""

import pytest

from hil.bench.options import BenchOptions
from hil.bench.plan import make_plans
from hil.bench.results import Measurement
from hil.bench.running import bench_on_board
from hil.spec import BuildOptions
from tests.support.running import F407, virtual_slot


def measure(shape, query="", rounding="single"):
    options = BenchOptions((), ("fc-smlad",), (shape,), rounding, build=BuildOptions(clock_mhz=24))
    events = []
    (plan,) = make_plans([virtual_slot(F407, query)], options, events.append)
    bench_on_board(plan, events.append)
    return {event.kernel: event for event in events if isinstance(event, Measurement)}


@pytest.mark.slow
def test_smlad_keeps_its_speed_on_a_large_layer_when_it_rounds_twice():
    found = measure((640, 128), rounding="double")
    assert [each.outcome for each in found.values()] == ["exact", "exact"]
    assert found["fc-smlad"].cycles_per_mac < 1.36


def test_a_dead_counter_leaves_kernels_checked_but_untimed():
    found = measure((64, 16), "fault=dwt-dead")
    assert [(each.outcome, each.cycles) for each in found.values()] == [("exact", None)] * 2
