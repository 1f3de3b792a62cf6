"""Readable C for a graph: one function per layer, over one planned arena."""

from hil.model.codegen.source import Layer, ModelCode, generate_model
from hil.model.operators.unit import KernelTarget

__all__ = ["KernelTarget", "Layer", "ModelCode", "generate_model"]
