"""Copies and bitcasts, which change only where elements lie in memory."""

from hloviz_core.analysis.reshapes import reshape_is_bitcast, transpose_is_bitcast
from hloviz_core.ir import Shape
from hloviz_core.passes.algsimp.match import algebraic
from hloviz_core.rewrite.build import Value, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_REARRANGING = ("copy", "reshape", "transpose")


def _moves_nothing(node: Node) -> bool:
    """Whether a copy, a reshape or a transpose leaves the bytes of its operand as they are."""
    source, target = node.operand(0).shape, node.shape
    if source.layout_details or target.layout_details or not target.is_array:
        return False
    if node.opcode == "transpose":
        return transpose_is_bitcast(source, target, node.dimensions)
    return reshape_is_bitcast(source, target)


def _bitcast_to(x: Node, shape: Shape) -> Value:
    return x if x.shape == shape else op("bitcast", shape, x)


@algebraic(on=("copy", "bitcast"))
def same_layout(node: Node, x: Node) -> Outcome:
    """copy(x) -> x and bitcast(x) -> x, where x has that shape and layout"""
    if x.shape != node.shape:
        return Decline(f"it turns {x.shape} into {node.shape}")
    return Replace(x, because=f"{x.name} is already {x.shape}")


@algebraic(on="copy", of="copy")
def copy_of_copy(outer: Node, inner: Node) -> Outcome:
    """copy(copy(x)) -> copy(x) or x"""
    (x,) = inner.operands
    if len({leaf.layout_details for each in (x, inner, outer) for leaf in each.shape.leaves()}) > 1:
        return Decline("one of the two changes tiles or memory space")
    return Replace(
        x if x.shape == outer.shape else op("copy", outer.shape, x),
        because=f"the layout of {inner.name} is only a stop on the way",
    )


@algebraic(on="bitcast", of=("bitcast", *_REARRANGING))
def bitcast_of_bitcast(outer: Node, inner: Node) -> Outcome:
    """bitcast(bitcast(x)) -> bitcast(x), also through an operand that is a bitcast in effect"""
    if inner.opcode != "bitcast" and not _moves_nothing(inner):
        return Decline(f"{inner.name} may move elements in memory")
    (x,) = inner.operands
    return Replace(_bitcast_to(x, outer.shape), because=f"both are views of the bytes of {x.name}")


@algebraic(on=_REARRANGING, of="bitcast")
def absorb_into_bitcast(node: Node, bitcast: Node) -> Outcome:
    """reshape(bitcast(x)) -> bitcast(x), as for a copy or a transpose that moves nothing"""
    if not _moves_nothing(node):
        return Decline("it may move elements in memory")
    (x,) = bitcast.operands
    return Replace(_bitcast_to(x, node.shape), because=f"both are views of the bytes of {x.name}")
