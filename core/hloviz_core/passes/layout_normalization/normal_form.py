"""The normal form of a value: the same bytes, in descending layout, without size-1 dimensions."""

from collections.abc import Container, Sequence
from dataclasses import replace

from hloviz_core.ir import Shape
from hloviz_core.rewrite.build import Value, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline


def normal_axes(shape: Shape, keep: Container[int] = ()) -> list[int]:
    """For each axis of the normal form, the axis of `shape` that it is. `keep` spares size 1."""
    return [a for a in reversed(shape.minor_to_major) if shape.dims[a] != 1 or a in keep]


def normal_shape(shape: Shape, keep: Container[int] = ()) -> Shape:
    plain = shape.with_dims(shape.dims[axis] for axis in normal_axes(shape, keep))
    return replace(plain, layout_details=shape.layout_details)


def normal_input(operand: Node, keep: Container[int] = ()) -> Value:
    """The operand in normal form, from beneath the bitcast that an earlier step left."""
    wanted = normal_shape(operand.shape, keep)
    if operand.opcode == "bitcast" and operand.shape != wanted:
        beneath = operand.operand(0)
        if (beneath.shape.element_type, beneath.shape.size) == (wanted.element_type, wanted.size):
            return bitcast_to(wanted, beneath)
    return bitcast_to(wanted, operand)


def bitcast_to(shape: Shape, value: Value) -> Value:
    return value if value.shape == shape else op("bitcast", shape, value)


def why_no_normal_form(
    node: Node, operands: Sequence[Node], keep: Container[int] = ()
) -> Decline | None:
    """Declines where a node and these operands have no normal form to move to."""
    for each in (node, *operands):
        if not each.shape.is_array:
            return Decline(f"{each.name} is a {each.shape.element_type}, not an array")
        if "T(" in each.shape.layout_details:
            return Decline(f"{each.name} is tiled, so dropping a dimension could move its bytes")
    if all(each.shape == normal_shape(each.shape, keep) for each in (node, *operands)):
        return Decline("it is in normal form already")
    return None


def why_no_shared_form(
    node: Node, operands: Sequence[Node], keep: Container[int] = ()
) -> Decline | None:
    """Like `why_no_normal_form`, for an opcode that cannot reorder the dimensions in memory."""
    if refusal := why_no_normal_form(node, operands, keep):
        return refusal
    for each in operands:
        if normal_axes(each.shape, keep) != normal_axes(node.shape, keep):
            return unmet_layout(node, each)
    return None


def unmet_layout(node: Node, operand: Node) -> Decline:
    return Decline(
        f"precondition not met: {node.opcode} must keep its operands' layout, "
        f"but {operand.name} is {operand.shape} and the result is {node.shape}"
    )
