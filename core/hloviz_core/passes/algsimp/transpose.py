"""Transposes and reverses that an operand can absorb, or that move nothing."""

from hloviz_core.passes.algsimp.make import broadcast_to, reshaped
from hloviz_core.passes.algsimp.match import algebraic
from hloviz_core.rewrite.build import clone, iota
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace


@algebraic(on="transpose", of="transpose")
def transpose_of_transpose(outer: Node, inner: Node) -> Outcome:
    """transpose(transpose(x)) -> transpose(x) or x"""
    (x,) = inner.operands
    order = [inner.dimensions[axis] for axis in outer.dimensions]
    if order == sorted(order):
        return Replace(x, because=f"it undoes {inner.name}")
    because = f"together they put the axes of {x.name} in the order {order}"
    return Replace(clone(outer, x, dimensions=order), because=because)


@algebraic(on="transpose", of="iota")
def transpose_of_iota(transpose: Node, source: Node) -> Outcome:
    """transpose(iota) -> iota"""
    axis = transpose.dimensions.index(source.iota_dimension)
    return Replace(
        iota(transpose.shape, axis),
        because=f"{source.name} counts along the axis that becomes axis {axis}",
    )


@algebraic(on="transpose", of="broadcast")
def transpose_of_broadcast(transpose: Node, source: Node) -> Outcome:
    """transpose(broadcast(x)) -> broadcast(x)"""
    (x,) = source.operands
    axes = [transpose.dimensions.index(axis) for axis in source.dimensions]
    if axes != sorted(axes):
        return Decline(f"it reorders the axes of {x.name}")
    because = f"the axes of {x.name} stay in order"
    return Replace(broadcast_to(x, transpose.shape, axes), because=because)


@algebraic(on="transpose")
def transpose_as_reshape(transpose: Node, x: Node) -> Outcome:
    """transpose(x) -> reshape(x) or x, where only axes of size 1 move"""
    order = [axis for axis in transpose.dimensions if x.shape.dims[axis] != 1]
    if order != sorted(order):
        return Decline(f"it reorders the elements of {x.name}")
    return Replace(reshaped(x, transpose.shape), because=f"the elements of {x.name} stay in order")


@algebraic(on="reverse")
def reverse_of_single_elements(reverse: Node, x: Node) -> Outcome:
    """reverse(x) -> x, where each reversed axis has size 1"""
    for axis in reverse.dimensions:
        if x.shape.dims[axis] > 1:
            return Decline(f"axis {axis} has {x.shape.dims[axis]:,} elements")
    return Replace(x, because="no reversed axis has two elements to swap")


@algebraic(on="reverse", of="reverse")
def reverse_of_reverse(outer: Node, inner: Node) -> Outcome:
    """reverse(reverse(x)) -> reverse(x) or x"""
    (x,) = inner.operands
    axes = sorted(set(outer.dimensions) ^ set(inner.dimensions))
    return Replace(
        clone(outer, x, dimensions=axes) if axes else x,
        because="an axis that both reverse ends up as it was",
    )


@algebraic(on="reverse", of="broadcast")
def reverse_of_broadcast(reverse: Node, source: Node) -> Outcome:
    """reverse(broadcast(x)) -> broadcast(x), where only added axes are reversed"""
    if not set(source.dimensions).isdisjoint(reverse.dimensions):
        return Decline(f"it reverses an axis of {source.operand(0).name}")
    return Replace(source, because=f"{source.name} is the same all along each reversed axis")
