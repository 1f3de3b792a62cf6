import pytest

from hil.model.fit import footprint
from hil.model.reader import read_graph
from tests.support.models import Net

AROUND = [[0, 0], [1, 1], [1, 1], [0, 0]]


def test_a_folded_pad_needs_no_copy_of_the_image():
    net = Net()
    padded = net.pad(net.input(1, 32, 32, 3), [[0, 0], [0, 1], [0, 1], [0, 0]])
    graph = read_graph(net.finish(net.conv(padded, 2, stride=(2, 2), padding="VALID")), "m")
    assert [(op.index, op.name) for op in graph.operators] == [(1, "CONV_2D")]
    assert graph.notes == ("Folded PAD (operator 0) into the convolution that follows it.",)
    assert footprint(graph, dsp=True).arena < 1.25 * graph.input_size


@pytest.mark.parametrize(
    ("paddings", "value", "rest"),
    [
        (AROUND, 99, lambda net, x: [net.conv(x, 2)]),
        ([[0, 0], [1, 1], [1, 1], [1, 0]], None, lambda net, x: [net.conv(x, 2)]),
        (AROUND, None, lambda net, x: [net.conv(x, 2, (1, 1))]),
        (AROUND, None, lambda net, x: [net.depthwise(x)]),
        (AROUND, None, lambda net, x: [net.conv(x, 2), net.pool("MAX_POOL_2D", x)]),
        (AROUND, None, lambda net, x: [net.conv(x, 2), x]),
    ],
    ids=[
        "not zero",
        "channels",
        "wider than the kernel",
        "too wide for 3x3 depthwise",
        "a pool",
        "an output",
    ],
)
def test_other_pads_stay(paddings, value, rest):
    net = Net()
    outputs = rest(net, net.pad(net.input(1, 4, 4, 2), paddings, value))
    assert read_graph(net.finish(*outputs), "m").operators[0].name.startswith("PAD")
