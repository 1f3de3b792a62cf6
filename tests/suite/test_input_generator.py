from dataclasses import replace

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.suite.input_generator import boundary_windows, seeded_windows
from hil.suite.opening import open_suite
from tests.support.models import Net, conv_model

TFLITE = conv_model()
GRAPH = read_graph(TFLITE, "m")
QUANTIZER = InputQuantizer.for_graph(GRAPH)


def test_a_seed_gives_one_sequence_of_windows():
    few, many, other = (seeded_windows(TFLITE, GRAPH, QUANTIZER, *args) for args in ((5,), (600,), (5, 1)))
    assert (many.dtype, many.shape) == (np.float32, (600, 70))
    assert np.array_equal(few, many[:5])
    assert not np.array_equal(few, other)
    assert len(np.unique(many, axis=0)) == 600


def test_the_default_set_ends_with_the_boundaries():
    windows = seeded_windows(TFLITE, GRAPH, QUANTIZER)
    zero, least, greatest, _, outside = windows[-5:]
    assert len(windows) == 256
    assert not zero.any()
    assert [set(row) for row in QUANTIZER.quantize([least, greatest])] == [{-128}, {127}]
    assert (QUANTIZER.saturated([least, greatest]), QUANTIZER.saturated([outside])) == (0, 70)


def test_the_halves_tell_the_tie_rules_apart():
    halves = boundary_windows(QUANTIZER, np.arange(-35, 35, dtype=np.int8) * 3)[3:4]
    results = {replace(QUANTIZER, ties=ties).quantize(halves).tobytes() for ties in ("up", "away", "even")}
    assert len(results) == 3


def test_too_many_windows_are_refused():
    with pytest.raises(InputError, match="limit is 1,000,000 windows"):
        seeded_windows(TFLITE, GRAPH, QUANTIZER, 10**9)


@pytest.mark.sweep
@pytest.mark.needs("HIL_TEST_DATA")
@pytest.mark.parametrize(
    ("name", "count", "classes"),
    [
        ("ad01_int8", 180, 10),
        ("kws_ref_model", 18, 4),
        ("pretrainedResnet_quant", 16, 4),
        ("vww_96_int8", 16, 2),
    ],
)
def test_trained_models_get_varied_and_unsaturated_outputs(test_data, name, count, classes):
    (model,) = open_suite(str(test_data / "models" / f"{name}.tflite")).models
    varied = model.outputs[:-5]
    assert model.count == count
    assert len(np.unique(varied, axis=0)) == len(varied)
    assert len(set(varied.argmax(axis=1))) >= classes
    assert np.isin(varied, (-128, 127)).mean() < 0.3


@pytest.mark.parametrize(("side", "layers", "words"), [(1024, 1, "seeded windows"), (4096, 8, "its tensors")])
def test_a_huge_model_is_refused_before_its_windows_are_made(tmp_path, side, layers, words):
    net = Net()
    tensor = net.input(1, side, side, 1)
    for _ in range(layers):
        tensor = net.conv(tensor, 1, (1, 1))
    (tmp_path / "m.tflite").write_bytes(net.finish(tensor))
    with pytest.raises(InputError, match=f"too large.*{words}"):
        open_suite(str(tmp_path / "m.tflite"))
