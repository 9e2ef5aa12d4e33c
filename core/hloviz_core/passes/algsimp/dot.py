"""Dots that need no sum, and transposes that a dot's dimension numbers can express."""

from hloviz_core.passes.algsimp.make import broadcast_to, filled, reshaped
from hloviz_core.passes.algsimp.match import NUMBERS, algebraic, has_one_user, is_shared, neither_is
from hloviz_core.rewrite.build import Value, clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_SIDES = ("lhs", "rhs")
_HAS_LAYOUTS = Decline("layouts are assigned, and a backend chose these for the dot as it is")


def _axes(dot: Node, side: int) -> tuple[tuple[int, ...], tuple[int, ...], list[int]]:
    """The batch, the contracting and the free axes of one operand."""
    batch = dot.ints(f"{_SIDES[side]}_batch_dims")
    contracting = dot.ints(f"{_SIDES[side]}_contracting_dims")
    rank = dot.operands[side].shape.rank
    return batch, contracting, [axis for axis in range(rank) if axis not in batch + contracting]


def _numbers(side: int, batch: tuple[int, ...], contracting: tuple[int, ...]) -> dict[str, object]:
    name = _SIDES[side]
    return {f"{name}_batch_dims": batch or None, f"{name}_contracting_dims": contracting}


def _as_factor(dot: Node, side: int) -> Value:
    """An operand without its contracting axes, which have size 1, repeated to the dot's shape."""
    x = dot.operands[side]
    batch, _, free = _axes(dot, side)
    first_free = dot.shape.rank - len(free) if side else len(batch)
    squeezed = reshaped(x, x.shape.with_dims(x.shape.dims[axis] for axis in (*batch, *free)))
    axes = [*range(len(batch)), *range(first_free, first_free + len(free))]
    return broadcast_to(squeezed, dot.shape, axes)


@algebraic(on="dot", types=NUMBERS)
def dot_of_empty(dot: Node) -> Outcome:
    """dot(empty, y) -> 0"""
    empty = [each for each in dot.operands if each.shape.size == 0]
    if not empty:
        return neither_is("empty")
    return Replace(filled(dot.shape, 0), because=f"{empty[0].name} gives it nothing to add up")


@algebraic(on="dot", types=NUMBERS, exact=False)
def dot_as_multiply(dot: Node, x: Node, y: Node) -> Outcome:
    """dot(x, y) -> broadcast(x) * broadcast(y), where each sum has one term

    In floating point, a sum that starts from 0 turns -0 into +0.
    """
    if any(x.shape.dims[axis] != 1 for axis in dot.ints("lhs_contracting_dims")):
        return Decline("each result is a sum of several products")
    if len({each.shape.element_type for each in (x, y, dot)}) > 1 or "algorithm" in dot.attributes:
        return Decline("it multiplies in another precision than its operands have")
    for side, operand in enumerate(dot.operands):
        batch, _, free = _axes(dot, side)
        if [*batch, *free] != sorted([*batch, *free]):
            return Decline(f"the batch axes of {operand.name} are not first and in order")
    product = op("multiply", dot.shape, _as_factor(dot, 0), _as_factor(dot, 1))
    return Replace(product, because="each result is a single product")


@algebraic(on="dot")
def dot_of_transpose(dot: Node) -> Outcome:
    """dot(transpose(x), y) -> dot(x, y), with other dimension numbers, on either side"""
    operands = list(dot.operands)
    decline = neither_is("a transpose")
    for side, transpose in enumerate(operands):
        if transpose.opcode != "transpose":
            continue
        batch, contracting, free = (
            tuple(transpose.dimensions[axis] for axis in axes) for axes in _axes(dot, side)
        )
        if list(free) != sorted(free):
            decline = Decline(f"{transpose.name} reorders free axes, and so the result")
            continue
        if dot.has_layouts:
            return _HAS_LAYOUTS
        operands[side] = transpose.operand(0)
        return Replace(
            clone(dot, *operands, shape=dot.shape, **_numbers(side, batch, contracting)),
            because=f"it can contract axes {list(contracting)} of {operands[side].name} in place",
        )
    return decline


@algebraic(on="transpose", of="dot")
def transpose_of_dot(transpose: Node, dot: Node) -> Outcome:
    """transpose(dot(x, y)) -> dot(y, x)"""
    x, y = dot.operands
    left, right = _axes(dot, 0), _axes(dot, 1)
    start, middle = len(left[0]), len(left[0]) + len(left[2])
    swapped = (*range(start), *range(middle, dot.shape.rank), *range(start, middle))
    if transpose.dimensions != swapped:
        return Decline(f"it does not just swap the free axes of {x.name} with those of {y.name}")
    precisions = set(dot.attributes.get("operand_precision", "").strip("{}").split(","))
    if len(precisions) > 1 or "algorithm" in dot.attributes:
        return Decline(f"{dot.name} may treat its two operands with different precision")
    if not has_one_user(dot):
        return is_shared(dot)
    if dot.has_layouts:
        return _HAS_LAYOUTS
    numbers = _numbers(0, *right[:2]) | _numbers(1, *left[:2])
    because = f"with {y.name} first, the dot gives its axes in this order"
    return Replace(
        clone(dot, y, x, shape=transpose.shape, sharding=None, **numbers), because=because
    )
