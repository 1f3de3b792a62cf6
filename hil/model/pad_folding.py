"""Folds a PAD into the convolutions that read it, which saves a padded copy of a whole image."""

from dataclasses import replace

from hil.model.graph import Graph, Operator
from hil.model.operators.convolution import window_of
from hil.model.operators.padding import padding_level
from hil.model.operators.unit import margins


def fold_padding(graph: Graph) -> Graph:
    operators, folded = list(graph.operators), []
    for pad in (op for op in graph.operators if _pads_an_image_with_zero(op)):
        readers = [op for op in operators if any(tensor.index == pad.output.index for tensor in op.inputs)]
        is_output = any(tensor.index == pad.output.index for tensor in graph.outputs)
        merged = {op: new for op in readers if (new := _with_padding(op, pad))}
        if readers and len(merged) == len(readers) and not is_output:
            operators = [merged.get(op, op) for op in operators if op is not pad]
            folded.append(str(pad.index))
    if not folded:
        return graph
    note = f"Folded PAD (operator {', '.join(folded)}) into the convolution that follows it."
    return replace(graph, operators=tuple(operators), notes=(*graph.notes, note))


def _pads_an_image_with_zero(op: Operator) -> bool:
    """A convolution pads with real zero, and only rows and columns."""
    if op.name not in ("PAD", "PADV2") or len(op.source.shape) != 4:
        return False
    batch, _, _, channels = margins(op.inputs[1])
    same_levels = (op.source.scale, op.source.zero_point) == (op.output.scale, op.output.zero_point)
    return same_levels and batch == channels == (0, 0) and padding_level(op) == op.output.zero_point


def _with_padding(op: Operator, pad: Operator) -> Operator | None:
    """The convolution over the PAD's input, if CMSIS-NN's kernels can pad that much."""
    if op.name not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return None
    options = {**op.options, "margins": tuple(margins(pad.inputs[1])[1:3])}
    merged = replace(op, inputs=(pad.source, *op.inputs[1:]), options=options)
    window = window_of(merged)
    for axis, size in enumerate(pad.source.shape[1:3]):
        reach = (window.kernel[axis] - 1) * window.dilation[axis]
        before = window.padding[axis]
        after = (window.output[axis] - 1) * window.stride[axis] + reach + 1 - before - size
        # Every window must touch the image. The 3x3 depthwise kernel takes its centre to be inside.
        most = 1 if op.name == "DEPTHWISE_CONV_2D" and window.kernel == (3, 3) else reach
        if max(before, after) > most:
            return None
    return merged
