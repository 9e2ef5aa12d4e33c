"""Reshapes that an operand can absorb, or that do nothing."""

from hloviz_core.analysis.reshapes import unmodified_dimensions
from hloviz_core.passes.algsimp.make import reshaped
from hloviz_core.passes.algsimp.match import algebraic
from hloviz_core.rewrite.build import iota, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace


@algebraic(on="reshape", of="iota")
def reshape_of_iota(reshape: Node, source: Node) -> Outcome:
    """reshape(iota) -> iota"""
    axis = unmodified_dimensions(source.shape, reshape.shape).get(source.iota_dimension)
    if axis is None:
        return Decline(f"it splits or merges the axis along which {source.name} counts")
    return Replace(
        iota(reshape.shape, axis),
        because=f"{source.name} counts along an axis that stays whole, as axis {axis}",
    )


@algebraic(on="reshape", of="broadcast")
def reshape_of_broadcast(reshape: Node, source: Node) -> Outcome:
    """reshape(broadcast(x)) -> broadcast(x)"""
    (x,) = source.operands
    kept = unmodified_dimensions(source.shape, reshape.shape)
    if not all(axis in kept for axis in source.dimensions):
        return Decline(f"it splits or merges an axis of {x.name}")
    return Replace(
        op("broadcast", reshape.shape, x, dimensions=[kept[axis] for axis in source.dimensions]),
        because=f"it changes only the axes along which {source.name} repeats {x.name}",
    )


@algebraic(on="reshape")
def reshape_to_same_shape(reshape: Node, x: Node) -> Outcome:
    """reshape(x) -> x, where x has those dimensions"""
    if x.shape.dims != reshape.shape.dims:
        return Decline(f"it turns {x.shape.without_layout} into {reshape.shape.without_layout}")
    return Replace(x, because=f"{x.name} is already {x.shape.without_layout}")


@algebraic(on="reshape", of="reshape")
def reshape_of_reshape(outer: Node, inner: Node) -> Outcome:
    """reshape(reshape(x)) -> reshape(x)"""
    (x,) = inner.operands
    return Replace(reshaped(x, outer.shape), because=f"both keep the elements of {x.name} in order")
