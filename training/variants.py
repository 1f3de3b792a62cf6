"""The int8 forms of the networks: the suite's two models, and two experiments on model B."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.suite.conversion import Cost, measure_cost
from hil.suite.keras_models import FromKeras
from hil.suite.recording import record_model, reference_of
from hil.suite.suite import Suite, SuiteModel
from training.motors import Condition, Dataset
from training.networks import Network

CALIBRATION_STRIDE = 3  # every third training window


@dataclass(frozen=True)
class Variant:
    title: str
    parameters: int
    recorded: SuiteModel
    cost: Cost


def make_variants(data: Dataset, a: Network, b: Network) -> dict[str, Variant]:
    seen = ~data.held_out
    healthy = seen & (data.labels == Condition.HEALTHY)

    def variant(
        name: str, title: str, network: Network, rows: NDArray[np.bool_], per_channel: bool
    ) -> Variant:
        calibration = network.normalized[rows][::CALIBRATION_STRIDE]
        in_float = FromKeras(network.model)
        tflite = in_float.to_int8(calibration, per_channel=per_channel)
        quantizer = InputQuantizer.for_graph(
            read_graph(tflite, name), mean=network.mean, deviation=network.deviation, ties="up"
        )
        windows, labels = network.windows[data.held_out], data.labels[data.held_out]
        recorded = record_model(name, tflite, quantizer, windows, labels=labels, recorder="tensorflow")
        return Variant(title, network.model.count_params(), recorded, measure_cost(in_float, recorded))

    variants = (
        variant("a", "A: 4 features -> 4 -> 3", a, seen, per_channel=True),
        variant("b", "B: 64 bins -> 16 -> 3", b, seen, per_channel=True),
        variant("b-healthy", "B, calibrated on healthy motors only", b, healthy, per_channel=True),
        variant("b-per-tensor", "B, one scale per tensor", b, seen, per_channel=False),
    )
    return {each.recorded.name: each for each in variants}


def make_suite(variants: dict[str, Variant]) -> Suite:
    models = (variants["a"].recorded, variants["b"].recorded)
    return Suite("infer119", reference_of("tensorflow"), models, firmware="infer119")
