"""What a model's int8 outputs stand for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Graph, Tensor
from hil.suite.suite import FloatArray, Int8Array


def scales_and_zero_points(tensors: Sequence[Tensor]) -> tuple[FloatArray, NDArray[np.int32]]:
    """One of each for every value of the tensors laid end to end."""
    sizes = [tensor.size for tensor in tensors]
    return (
        np.repeat(np.array([tensor.scale for tensor in tensors], np.float32), sizes),
        np.repeat(np.array([tensor.zero_point for tensor in tensors], np.int32), sizes),
    )


def real_outputs(graph: Graph, outputs: Int8Array) -> FloatArray:
    scales, zero_points = scales_and_zero_points(graph.outputs)
    return ((outputs - zero_points) * scales).astype(np.float32)
