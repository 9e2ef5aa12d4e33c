"""Broadcasts: merging them, dropping them, and sinking them below elementwise work."""

from hloviz_core.analysis.reshapes import unmodified_dimensions
from hloviz_core.ir.opcodes import OPCODES
from hloviz_core.passes.algsimp.make import broadcast_to, reshaped
from hloviz_core.passes.algsimp.match import algebraic
from hloviz_core.rewrite.build import clone, iota, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_ELEMENTWISE = [name for name, facts in OPCODES.items() if facts.elementwise and name != "copy"]


@algebraic(on="broadcast", of="iota")
def broadcast_of_iota(broadcast: Node, source: Node) -> Outcome:
    """broadcast(iota) -> iota"""
    axis = broadcast.dimensions[source.iota_dimension]
    return Replace(
        iota(broadcast.shape, axis),
        because=f"{source.name} counts along the axis that becomes axis {axis}",
    )


@algebraic(on="broadcast", of="broadcast")
def broadcast_of_broadcast(outer: Node, inner: Node) -> Outcome:
    """broadcast(broadcast(x)) -> broadcast(x)"""
    (x,) = inner.operands
    axes = [outer.dimensions[axis] for axis in inner.dimensions]
    return Replace(
        op("broadcast", outer.shape, x, dimensions=axes), because=f"both only repeat {x.name}"
    )


@algebraic(on="broadcast")
def broadcast_as_reshape(broadcast: Node, x: Node) -> Outcome:
    """broadcast(x) -> reshape(x) or x, where it repeats nothing"""
    if x.shape.size != broadcast.shape.size:
        return Decline(f"it makes {broadcast.shape.size:,} elements out of {x.shape.size:,}")
    if list(broadcast.dimensions) != sorted(broadcast.dimensions):
        return Decline(f"it reorders the axes of {x.name}")
    added = "only axes of size 1" if x.shape.rank < broadcast.shape.rank else "no axis"
    return Replace(reshaped(x, broadcast.shape), because=f"it adds {added} to {x.name}")


@algebraic(on="broadcast", of="reshape")
def broadcast_of_reshape(broadcast: Node, reshape: Node) -> Outcome:
    """broadcast(reshape(x)) -> broadcast(x), where the reshape only adds axes of size 1"""
    (x,) = reshape.operands
    kept = unmodified_dimensions(x.shape, reshape.shape)
    if len(kept) != x.shape.rank:
        return Decline(f"{reshape.name} splits, merges or drops an axis of {x.name}")
    return Replace(
        broadcast_to(x, broadcast.shape, [broadcast.dimensions[axis] for axis in kept.values()]),
        because=f"it can itself add the axes of size 1 that {reshape.name} adds",
    )


@algebraic(on=_ELEMENTWISE, of="broadcast", at=None)
def sink_broadcast(node: Node) -> Outcome:
    """f(broadcast(x), broadcast(y)) -> broadcast(f(x, y)), for any elementwise f"""
    broadcasts = node.operands
    widest = max(broadcasts, key=lambda each: len(each.dimensions))
    axes, small = widest.dimensions, widest.operand(0).shape
    if any(each.dimensions not in (axes, ()) for each in broadcasts):
        return Decline("its operands are repeated along different axes")
    if small.size >= node.shape.size:
        return Decline(f"{widest.name} repeats nothing, so no work would be saved")
    operands = []
    for each in broadcasts:
        shape = small.with_type(each.shape.element_type)
        operands.append(broadcast_to(each.operand(0), shape, range(len(each.dimensions))))
    result = clone(node, *operands, shape=small.with_type(node.shape.element_type))
    because = f"done first, it works on {small.size:,} of {node.shape.size:,} elements"
    return Replace(broadcast_to(result, node.shape, axes), because=because)
