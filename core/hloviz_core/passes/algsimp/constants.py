"""Rules that bring constants into one form, and gather them."""

from hloviz_core.ir.literal import Scalar
from hloviz_core.passes.algsimp.make import filled
from hloviz_core.passes.algsimp.match import (
    NUMBERS,
    REALS,
    algebraic,
    beside_constant,
    neither_is,
    splat,
)
from hloviz_core.rewrite.build import clone, constant, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_NORMAL_EXPONENTS = {"f16": 14, "bf16": 126, "f32": 126, "f64": 1022}


def _is_normal(value: Scalar, element_type: str) -> bool:
    """Whether a float type holds the value at full precision, clear of overflow and underflow."""
    exponent = _NORMAL_EXPONENTS[element_type]
    return 2.0**-exponent <= abs(value) <= 2.0 ** (exponent + 1)


@algebraic(on="constant")
def uniform_constant(node: Node) -> Outcome:
    """constant({c, c, ...}) -> broadcast(constant(c))"""
    if not node.shape.is_array or node.shape.size < 2:
        return Decline("it is not an array of several elements")
    array = node.value
    if array is None:
        return Decline("its values are printed as {...}")
    first = array.flat[0]
    if first != first:
        return Decline("it holds NaN, and one NaN may differ from another in its payload")
    if array.tobytes() != first.tobytes() * array.size:
        return Decline("its elements are not all the same")
    return Replace(constant(node.shape, first), because=f"all {array.size:,} elements are {first}")


@algebraic(on=("add", "multiply"), types=NUMBERS, exact=False)
def merge_constants(outer: Node) -> Outcome:
    """(x + a) + b -> x + (a + b) and (x * a) * b -> x * (a * b)

    In floating point the two round differently, and only one may overflow.
    """
    found = beside_constant(outer)
    if found is None:
        return neither_is("a uniform constant")
    inner, b = found
    if inner.opcode != outer.opcode or (found := beside_constant(inner)) is None:
        return Decline(f"{inner.name} is not another {outer.opcode} with a uniform constant")
    x, a = found
    element_type = outer.shape.element_type
    merged = a + b if outer.opcode == "add" else a * b
    if element_type in REALS and not _is_normal(merged, element_type):
        return Decline(f"{a:g} and {b:g} give {merged:g}, which is no normal {element_type}")
    return Replace(
        clone(outer, x, filled(outer.shape, merged)),
        because=f"{a:g} and {b:g} can be combined before {x.name} is known",
    )


@algebraic(on="subtract", types=NUMBERS)
def subtract_constant(subtract: Node, x: Node, y: Node) -> Outcome:
    """x - c -> x + -c"""
    value = splat(y)
    if value is None:
        return Decline(f"{y.name} is not a uniform constant")
    return Replace(
        op("add", subtract.shape, x, filled(subtract.shape, -value)),
        because=f"as a sum, its constant {value:g} can merge with others",
    )


@algebraic(on="divide", types=REALS, exact=False)
def divide_by_constant(divide: Node, x: Node, y: Node) -> Outcome:
    """x / c -> x * (1 / c)

    The reciprocal is rounded, unless c is a power of two.
    """
    value, element_type = splat(y), divide.shape.element_type
    if value is None:
        return Decline(f"{y.name} is not a uniform constant")
    if value == 0 or not _is_normal(1 / value, element_type):
        return Decline(f"the reciprocal of {value:g} is no normal {element_type}")
    return Replace(
        op("multiply", divide.shape, x, filled(divide.shape, 1 / value)),
        because=f"multiplying by {1 / value:g} is cheaper than dividing by {value:g}",
    )


@algebraic(on=("add", "multiply"))
def constant_to_the_right(node: Node, left: Node, right: Node) -> Outcome:
    """c + x -> x + c and c * x -> x * c"""
    if splat(left) is None:
        return Decline(f"{left.name} is not a uniform constant")
    if splat(right) is not None:
        return Decline("both operands are constants")
    return Replace(
        clone(node, right, left),
        because=f"{node.opcode} commutes, and one order makes equal values look alike",
    )
