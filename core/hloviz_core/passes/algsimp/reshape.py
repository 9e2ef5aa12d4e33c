"""Rules on reshape."""

from hloviz_core.analysis.reshapes import unmodified_dimensions
from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace, rule


@rule(on="reshape")
def reshape_of_iota(reshape: Node) -> Outcome:
    """reshape(iota) -> iota"""
    (source,) = reshape.operands
    if source.opcode != "iota":
        return Decline(f"its operand {source.name} is {source.opcode}, not iota")
    axis = unmodified_dimensions(source.shape, reshape.shape).get(source.iota_dimension)
    if axis is None:
        return Decline(f"it splits or merges the axis along which {source.name} counts")
    return Replace(
        op("iota", reshape.shape, iota_dimension=axis),
        because=f"{source.name} counts along an axis that stays whole, as axis {axis}",
    )


@rule(on="reshape")
def reshape_of_broadcast(reshape: Node) -> Outcome:
    """reshape(broadcast(x)) -> broadcast(x)"""
    (source,) = reshape.operands
    if source.opcode != "broadcast":
        return Decline(f"its operand {source.name} is {source.opcode}, not broadcast")
    kept = unmodified_dimensions(source.shape, reshape.shape)
    if not all(axis in kept for axis in source.dimensions):
        return Decline(f"it splits or merges an axis of {source.operands[0].name}")
    axes = [kept[axis] for axis in source.dimensions]
    return Replace(
        op("broadcast", reshape.shape, *source.operands, dimensions=axes),
        because=f"it changes only axes that {source.name} added",
    )
