"""The new instructions that many rules propose."""

from collections.abc import Sequence

from hloviz_core.ir import Shape
from hloviz_core.ir.dimensions import Range, Ranges
from hloviz_core.ir.element_types import INTEGER, integer_range
from hloviz_core.ir.literal import Scalar
from hloviz_core.rewrite.build import Value, constant, op


def filled(shape: Shape, value: Scalar) -> Value:
    """An array with `value` throughout, wrapped or rounded to the element type."""
    if shape.element_type in INTEGER and isinstance(value, int):
        low, high = integer_range(shape.element_type)
        value = (value - low) % (high - low + 1) + low
    return constant(shape, value)


def broadcast_to(source: Value, shape: Shape, axes: Sequence[int] = ()) -> Value:
    """A broadcast, or `source` itself where that would change nothing."""
    if tuple(axes) == tuple(range(shape.rank)):
        return source
    return op("broadcast", shape, source, dimensions=tuple(axes))


def reshaped(source: Value, shape: Shape) -> Value:
    """A reshape, or `source` itself where that would change nothing."""
    return source if source.shape.dims == shape.dims else op("reshape", shape, source)


def sliced(source: Value, shape: Shape, ranges: Sequence[Range]) -> Value:
    """A slice, or `source` itself where that would change nothing."""
    if source.shape.dims == shape.dims:
        return source
    return op("slice", shape, source, slice=Ranges(ranges))


def resized(shape: Shape, dims: Sequence[int]) -> Shape:
    """Other sizes for the same axes, which keep their order in memory."""
    return Shape.array(shape.element_type, dims, shape.minor_to_major)
