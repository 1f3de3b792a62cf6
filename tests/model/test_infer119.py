from dataclasses import replace

import numpy as np
import pytest

from hil.errors import InputError
from hil.model.infer119 import infer119_code
from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.pipeline import run_suite
from hil.spec import RunSpec
from hil.suite.recording import record_model, reference_of
from hil.suite.suite import Suite
from tests.model.boards import assert_exact
from tests.support.models import conv_model, dense_model
from tests.support.running import F103, virtual_slot


def model_of(name, tflite):
    graph, rng = read_graph(tflite, name), np.random.default_rng(0)
    size = graph.input_size
    quantizer = InputQuantizer.for_graph(
        graph, mean=rng.normal(size=size), deviation=rng.uniform(0.5, 2, size), ties="up"
    )
    return record_model(name, tflite, quantizer, rng.normal(0, 3, (8, size)).astype(np.float32))


@pytest.mark.slow
def test_stages_and_classify_functions_are_exact_for_other_layer_sizes():
    models = (
        model_of("a", dense_model((2, 7, 3), 1, per_channel=False)),
        model_of("b", dense_model((13, 5, 3), 2)),
    )
    suite = Suite("odd", reference_of("litert"), models, "infer119")
    elf = assert_exact(suite, F103).runs[0].build.elf
    for model in models:
        options = RunSpec(elf=elf, function=f"classify_{model.name}")
        (run,) = run_suite(replace(suite, models=(model,)), [virtual_slot(F103)], options).runs
        assert (run.verdict, run.same_class) == ("pass", 8)


@pytest.mark.parametrize("tflite", [conv_model(), dense_model((4, 3)), dense_model((4, 4, 2))], ids=range(3))
def test_another_kind_of_model_is_refused(tflite):
    graph = read_graph(tflite, "m")
    with pytest.raises(InputError, match="two dense layers with 3 outputs"):
        infer119_code({"a": (graph, InputQuantizer.for_graph(graph))})
