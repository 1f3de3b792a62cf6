"""What the board is compared with, layer by layer: an interpreter, or arithmetic where there is none."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hil.diagnose.arithmetic import Scheme
from hil.diagnose.network import Network, Tensors
from hil.model.graph import Graph, Operator, Tensor
from hil.model.levels import Levels
from hil.model.quantize import InputQuantizer
from hil.suite.header import Header
from hil.suite.interpreters import Engine, is_installed, run_interpreter, trace_interpreter
from hil.suite.recording import known_fault
from hil.suite.suite import Suite, SuiteModel


@dataclass(frozen=True)
class HostReference:
    name: str
    network: Network
    scheme: Scheme
    interpreter: tuple[bytes, Engine] | None = None

    def outputs(self, windows: Levels) -> Levels:
        if self.interpreter:
            return run_interpreter(self.interpreter[0], windows, self.interpreter[1])
        return self.network.outputs(windows, self.scheme)

    def trace(self, windows: Levels, warm_up: int = 0) -> Tensors:
        """The first `warm_up` windows only move the model's state on."""
        if self.interpreter:
            return trace_interpreter(self.interpreter[0], windows, self.interpreter[1], warm_up)
        return self.network.trace(windows[warm_up:], self.scheme)


def references(suite: Suite, model: SuiteModel, header: Header | None) -> Iterator[HostReference]:
    """The likeliest source of the stored outputs first, and the slowest to load last.

    One that is known to be wrong for the model would put the blame on the wrong layer, and is left out.
    """
    for reference in _candidates(suite, model, header):
        network, interpreter = reference.network, reference.interpreter
        if not (known_fault(network.graph, interpreter[1]) if interpreter else network.obstacle):
            yield reference


def _candidates(suite: Suite, model: SuiteModel, header: Header | None) -> Iterator[HostReference]:
    if header:
        for network, scheme in header_networks(header, model.name, model.input_size):
            yield HostReference(f"the arithmetic of {header.path.name}", network, scheme)
    if model.graph is None or model.tflite is None:
        return
    network, origin = Network(model.graph, model.tflite), suite.reference.interpreter
    desktop = HostReference("LiteRT's reference kernels", network, "desktop", (model.tflite, "litert"))
    micro = HostReference("TFLM's arithmetic", network, "double")
    if is_installed("tflm"):
        micro = HostReference("TFLM", network, "double", (model.tflite, "tflm"))
    if origin == "xnnpack":
        yield HostReference("XNNPACK", network, "single", (model.tflite, "xnnpack"))
    yield from (micro, desktop) if origin == "tflm" else (desktop, micro)
    if origin == "tensorflow" and is_installed("tensorflow"):
        yield HostReference(
            "TensorFlow's reference kernels", network, "desktop", (model.tflite, "tensorflow")
        )


def header_quantizer(header: Header, model: str, size: int) -> InputQuantizer | None:
    name = model.upper()
    try:
        scale = np.full(size, header.defines[f"{name}_S_IN"], np.float32)
        zero_point = np.full(size, header.defines[f"{name}_ZP_IN"], np.int32)
        mean, deviation = (
            header.arrays[f"{name}_{part}"].astype(np.float32).reshape(size) for part in ("MU", "SD")
        )
    except (KeyError, ValueError):
        return None
    return InputQuantizer(scale, zero_point, mean, deviation, "up")


def header_networks(header: Header, model: str, size: int) -> Iterator[tuple[Network, Scheme]]:
    """The header's network, with each rounding that its author may have meant."""
    if graph := header_graph(header, model, size):
        for scheme in ("desktop", "single", "double"):
            yield Network(graph, None), scheme


def header_graph(header: Header, model: str, size: int) -> Graph | None:
    """None if the header does not have the usual two layers."""
    name = model.upper()
    try:
        zero_points = (int(header.defines[f"{name}_{part}"]) for part in ("ZA1", "ZO1", "ZA2", "ZO2"))
        return _graph(header, name, size, *zero_points)
    except (KeyError, ValueError):
        return None


def _graph(header: Header, name: str, size: int, *zero_points: int) -> Graph:
    """Activations get the scale 1, so that a weight scale is its channel's whole multiplier."""
    operators: list[Operator] = []
    for index, activation in enumerate(("RELU", "NONE")):
        weights, bias, multipliers, shifts = (
            header.arrays[f"{name}_{part}{index + 1}"] for part in ("W", "B", "M", "SH")
        )
        shape = (len(bias), size)
        scales = tuple(np.ldexp(multipliers.astype(np.float64), shifts - 31).reshape(len(bias)).tolist())
        inputs = (
            Tensor(index, "", (1, size), "int8", (1.0,), (zero_points[2 * index],)),
            Tensor(10 + index, "", shape, "int8", scales, (0,) * len(bias), data=weights.reshape(shape)),
            Tensor(20 + index, "", shape[:1], "int32", data=bias),
        )
        size = len(bias)
        output = Tensor(index + 1, "", (1, size), "int8", (1.0,), (zero_points[2 * index + 1],))
        options = {"fused_activation_function": activation}
        operators.append(Operator(index, "FULLY_CONNECTED", inputs, (output,), options))
    return Graph(tuple(operators), operators[0].inputs[:1], operators[1].outputs)
