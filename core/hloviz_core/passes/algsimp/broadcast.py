"""Rules on broadcast."""

from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace, rule


@rule(on="broadcast")
def broadcast_of_iota(broadcast: Node) -> Outcome:
    """broadcast(iota) -> iota"""
    (source,) = broadcast.operands
    if source.opcode != "iota":
        return Decline(f"its operand {source.name} is {source.opcode}, not iota")
    axis = broadcast.dimensions[source.iota_dimension]
    return Replace(
        op("iota", broadcast.shape, iota_dimension=axis),
        because=f"{source.name} counts along the axis that becomes axis {axis}",
    )


@rule(on="broadcast")
def broadcast_of_broadcast(outer: Node) -> Outcome:
    """broadcast(broadcast(x)) -> broadcast(x)"""
    (inner,) = outer.operands
    if inner.opcode != "broadcast":
        return Decline(f"its operand {inner.name} is {inner.opcode}, not broadcast")
    axes = [outer.dimensions[axis] for axis in inner.dimensions]
    return Replace(
        op("broadcast", outer.shape, *inner.operands, dimensions=axes),
        because=f"both only repeat {inner.operands[0].name}",
    )
