"""Reductions that have nothing to combine, or that can read from further up.

XLA may use an init value any number of times, so most of these ask for the reducer's identity.
"""

from collections.abc import Iterable
from math import prod

from hloviz_core.analysis.reshapes import unmodified_dimensions
from hloviz_core.passes.algsimp.make import broadcast_to, filled, reshaped
from hloviz_core.passes.algsimp.match import (
    NUMBERS,
    algebraic,
    has_one_user,
    identity_of,
    is_shared,
    splat,
    wrong_type,
)
from hloviz_core.rewrite.build import clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace
from hloviz_core.words import counted

_ASSOCIATIVE = ("add", "multiply", "maximum", "minimum", "and", "or", "xor")


def _reducer(reduce: Node) -> str | Decline:
    """The opcode that it folds with, if that is associative and it starts from the identity."""
    if len(reduce.operands) != 2:
        return Decline("it reduces several arrays at once")
    x, init = reduce.operands
    root = reduce.called("to_apply")
    if root is None or root.opcode not in _ASSOCIATIVE:
        return Decline(f"its reducer is not one of {', '.join(_ASSOCIATIVE)}")
    if [each.opcode for each in set(root.operands)] != ["parameter", "parameter"]:
        return Decline(f"its reducer is not a plain {root.opcode} of its two parameters")
    if len({each.shape.element_type for each in (x, init, root, reduce)}) > 1:
        return Decline("it accumulates in another type than it reads")
    identity = identity_of(root.opcode, x.shape.element_type)
    if identity is None or splat(init) != identity:
        return Decline(f"{init.name} is not known to be the identity of {root.opcode}")
    return root.opcode


def _other_axes(node: Node, axes: Iterable[int]) -> list[int]:
    return sorted(set(range(node.shape.rank)).difference(axes))


@algebraic(on="reduce")
def reduce_of_empty(reduce: Node, x: Node, init: Node, *others: Node) -> Outcome:
    """reduce(empty, init) -> broadcast(init)"""
    if x.shape.size:
        return Decline(f"{x.name} has {counted(x.shape.size, 'element')}")
    if others:
        return Decline("it reduces several arrays at once")
    return Replace(broadcast_to(init, reduce.shape), because=f"{x.name} has no elements to fold in")


@algebraic(on="reduce", exact=False)
def reduce_as_reshape(reduce: Node, x: Node, *_: Node) -> Outcome:
    """reduce(x) -> reshape(x), where each reduced axis has size 1

    In floating point, a sum that starts from 0 turns -0 into +0.
    """
    for axis in reduce.dimensions:
        if x.shape.dims[axis] != 1:
            return Decline(f"axis {axis} has {x.shape.dims[axis]:,} elements")
    if isinstance(reducer := _reducer(reduce), Decline):
        return reducer
    because = f"each result is one element of {x.name} with the identity of {reducer}"
    return Replace(reshaped(x, reduce.shape), because=because)


@algebraic(on="reduce", of="reduce", exact=False)
def reduce_of_reduce(outer: Node, inner: Node, *_: Node) -> Outcome:
    """reduce(reduce(x)) -> reduce(x)

    In floating point, the order of a sum or a product matters.
    """
    if isinstance(reducer := _reducer(outer), Decline):
        return reducer
    if _reducer(inner) != reducer:
        return Decline(f"{inner.name} is not also a plain {reducer} from its identity")
    if not has_one_user(inner):
        return is_shared(inner)
    x, init = inner.operands
    kept = _other_axes(x, inner.dimensions)
    axes = sorted([*inner.dimensions, *(kept[axis] for axis in outer.dimensions)])
    because = f"both fold with {reducer}, so one can take axes {axes} of {x.name}"
    return Replace(clone(outer, x, init, dimensions=axes), because=because)


@algebraic(on="reduce", of="transpose", exact=False)
def reduce_of_transpose(reduce: Node, transpose: Node, init: Node, *_: Node) -> Outcome:
    """reduce(transpose(x)) -> reduce(x), where the axes that remain stay in order

    In floating point, the order of a sum or a product matters.
    """
    if isinstance(reducer := _reducer(reduce), Decline):
        return reducer
    kept = [transpose.dimensions[axis] for axis in _other_axes(transpose, reduce.dimensions)]
    if kept != sorted(kept):
        return Decline(f"{transpose.name} reorders the axes that remain")
    (x,) = transpose.operands
    return Replace(
        clone(reduce, x, init, dimensions=_other_axes(x, kept)),
        because=f"{transpose.name} only changes the order in which elements are folded",
    )


@algebraic(on="reduce", of="reshape", exact=False)
def reduce_of_reshape(reduce: Node, reshape: Node, init: Node, *_: Node) -> Outcome:
    """reduce(reshape(x)) -> reduce(x), where only reduced axes are reshaped

    In floating point, the grouping of a sum or a product matters.
    """
    if isinstance(reducer := _reducer(reduce), Decline):
        return reducer
    (x,) = reshape.operands
    origins = unmodified_dimensions(reshape.shape, x.shape)
    kept = _other_axes(reshape, reduce.dimensions)
    if not all(axis in origins for axis in kept):
        return Decline(f"{reshape.name} splits or merges an axis that remains")
    axes = _other_axes(x, (origins[axis] for axis in kept))
    because = f"{reshape.name} only regroups the axes that are folded away"
    return Replace(clone(reduce, x, init, dimensions=axes), because=because)


@algebraic(on="reduce", of="broadcast", exact=False)
def reduce_of_broadcast(reduce: Node, broadcast: Node, *_: Node) -> Outcome:
    """reduce(broadcast(x)) -> x * n for a sum, or x for a maximum, over the added axes

    In floating point, adding n times rounds more often than multiplying by n.
    """
    if isinstance(reducer := _reducer(reduce), Decline):
        return reducer
    (x,) = broadcast.operands
    if not set(broadcast.dimensions).isdisjoint(reduce.dimensions):
        return Decline(f"it folds an axis of {x.name}")
    count = prod(broadcast.shape.dims[axis] for axis in reduce.dimensions)
    if reducer in ("multiply", "xor") or count == 0:
        return Decline(f"the {reducer} of {count:,} copies has no simpler form")
    kept = _other_axes(broadcast, reduce.dimensions)
    once = broadcast_to(x, reduce.shape, [kept.index(axis) for axis in broadcast.dimensions])
    because = f"each result is the {reducer} of {count:,} copies of one element of {x.name}"
    if reducer != "add":
        return Replace(once, because=because)
    if x.shape.element_type not in NUMBERS - {"f16"}:
        return wrong_type(x, "types that can hold any count")
    return Replace(op("multiply", reduce.shape, once, filled(reduce.shape, count)), because=because)


@algebraic(on="reduce", of="negate", exact=False)
def sum_of_negate(reduce: Node, negate: Node, init: Node, *_: Node) -> Outcome:
    """sum(-x) -> -sum(x)

    In floating point, a sum that comes to 0 becomes -0.
    """
    if isinstance(reducer := _reducer(reduce), Decline):
        return reducer
    if reducer != "add":
        return Decline(f"it folds with {reducer}, not add")
    if not has_one_user(negate):
        return is_shared(negate)
    total = clone(reduce, *negate.operands, init)
    because = f"it then negates {reduce.shape.size:,} of {negate.shape.size:,} elements"
    return Replace(op("negate", reduce.shape, total), because=because)


@algebraic(on="reduce-window", exact=False)
def window_of_one_element(node: Node, x: Node, *_: Node) -> Outcome:
    """reduce-window(x) -> x, where each window is one element

    In floating point, a sum that starts from 0 turns -0 into +0.
    """
    if any(
        (each.size, each.stride, each.low, each.high, each.base_dilation) != (1, 1, 0, 0, 1)
        for each in node.window
    ):
        return Decline(f"its window is {node.window}")
    if isinstance(reducer := _reducer(node), Decline):
        return reducer
    return Replace(x, f"each result is one element of {x.name} with the identity of {reducer}")
