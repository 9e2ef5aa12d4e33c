"""Identities of add, subtract, multiply, divide, negate and abs."""

from math import copysign

from hloviz_core.ir.element_types import COMPLEX, INTEGER, UNSIGNED
from hloviz_core.passes.algsimp.make import filled
from hloviz_core.passes.algsimp.match import (
    REALS,
    algebraic,
    beside_value,
    is_not,
    neither_is,
    splat,
    wrong_type,
)
from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace
from hloviz_core.words import counted

_COMPLEX_INFINITY = Decline("a complex infinity would become NaN, by way of 0 * inf")


@algebraic(on="add", exact=False)
def add_zero(add: Node) -> Outcome:
    """x + 0 -> x

    In floating point, -0 + 0 is +0.
    """
    x = beside_value(add, 0)
    if x is None:
        return neither_is("the constant 0")
    return Replace(x, because=f"adding 0 leaves {x.name} as it is")


@algebraic(on="subtract")
def subtract_zero(subtract: Node, x: Node, y: Node) -> Outcome:
    """x - 0 -> x"""
    zero = splat(y)
    if zero is None or zero != 0:
        return Decline(f"{y.name} is not the constant 0")
    if copysign(1, zero.real) < 0 or copysign(1, zero.imag) < 0:
        return Decline(f"{y.name} is -0, and subtracting that turns -0 into +0")
    return Replace(x, because=f"subtracting 0 leaves {x.name} as it is")


@algebraic(on="multiply")
def multiply_by_one(multiply: Node) -> Outcome:
    """x * 1 -> x"""
    x = beside_value(multiply, 1)
    if x is None:
        return neither_is("the constant 1")
    if multiply.shape.element_type in COMPLEX:
        return _COMPLEX_INFINITY
    return Replace(x, because=f"multiplying by 1 leaves {x.name} as it is")


@algebraic(on="multiply")
def multiply_by_zero(multiply: Node) -> Outcome:
    """x * 0 -> 0, for integers"""
    x = beside_value(multiply, 0)
    if x is None:
        return neither_is("the constant 0")
    if multiply.shape.element_type not in INTEGER:
        return Decline(f"{x.name} is no integer, and inf or NaN times 0 is NaN")
    return Replace(
        filled(multiply.shape, 0), because=f"{x.name} is an integer, so never inf or NaN"
    )


@algebraic(on="multiply")
def multiply_by_minus_one(multiply: Node) -> Outcome:
    """x * -1 -> -x"""
    x = beside_value(multiply, -1)
    if x is None:
        return neither_is("the constant -1")
    if multiply.shape.element_type in COMPLEX:
        return _COMPLEX_INFINITY
    return Replace(op("negate", multiply.shape, x), because=f"it only flips the sign of {x.name}")


@algebraic(on="divide")
def divide_by_one(divide: Node, x: Node, y: Node) -> Outcome:
    """x / 1 -> x"""
    if splat(y) != 1:
        return Decline(f"{y.name} is not the constant 1")
    if divide.shape.element_type in COMPLEX:
        return _COMPLEX_INFINITY
    return Replace(x, because=f"dividing by 1 leaves {x.name} as it is")


@algebraic(on=("divide", "remainder"))
def divide_by_power_of_two(node: Node, x: Node, y: Node) -> Outcome:
    """x / 2^k -> x >> k and x % 2^k -> x & (2^k - 1), for unsigned integers"""
    if node.shape.element_type not in UNSIGNED:
        return wrong_type(node, "unsigned integers")
    divisor = splat(y)
    if not isinstance(divisor, int) or divisor.bit_count() != 1:
        return Decline(f"{y.name} is not a constant power of two")
    bits = divisor.bit_length() - 1
    if node.opcode == "divide":
        shift = op("shift-right-logical", node.shape, x, filled(node.shape, bits))
        return Replace(shift, because=f"dividing by {divisor} drops {counted(bits, 'low bit')}")
    mask = op("and", node.shape, x, filled(node.shape, divisor - 1))
    return Replace(mask, because=f"the remainder by {divisor} is {counted(bits, 'low bit')}")


@algebraic(on=("subtract", "xor"))
def difference_from_itself(node: Node, x: Node, y: Node) -> Outcome:
    """x - x -> 0 and x ^ x -> 0, for integers"""
    if x != y:
        return Decline(f"{x.name} and {y.name} are different instructions")
    if node.shape.element_type not in INTEGER and node.opcode == "subtract":
        return Decline(f"{x.name} is no integer, and inf - inf is NaN")
    return Replace(filled(node.shape, 0), because=f"both operands are {x.name}")


@algebraic(on="subtract", of="add")
def subtract_what_was_added(subtract: Node, total: Node, y: Node) -> Outcome:
    """(x + y) - y -> x, for integers"""
    left, right = total.operands
    if y not in (left, right):
        return Decline(f"{y.name} is not a term of {total.name}")
    if subtract.shape.element_type not in INTEGER:
        return Decline(f"{total.name} rounds, and code often does this to measure by how much")
    return Replace(
        left if y == right else right, because=f"{y.name} cancels, even if the sum wraps"
    )


@algebraic(on=("negate", "not"))
def double_negation(outer: Node, inner: Node) -> Outcome:
    """negate(negate(x)) -> x and not(not(x)) -> x"""
    if inner.opcode != outer.opcode:
        return is_not(inner, outer.opcode)
    return Replace(inner.operand(0), because=f"it undoes {inner.name}")


@algebraic(on="add")
def add_of_negate(add: Node, left: Node, right: Node) -> Outcome:
    """x + -y -> x - y"""
    x, negate = (left, right) if right.opcode == "negate" else (right, left)
    if negate.opcode != "negate":
        return neither_is("a negate")
    (y,) = negate.operands
    return Replace(op("subtract", add.shape, x, y), because=f"adding -{y.name} subtracts it")


@algebraic(on="subtract", of="negate", at=1)
def subtract_of_negate(subtract: Node, x: Node, negate: Node) -> Outcome:
    """x - -y -> x + y"""
    (y,) = negate.operands
    return Replace(op("add", subtract.shape, x, y), because=f"subtracting -{y.name} adds it")


@algebraic(on="abs")
def abs_of_non_negative(node: Node, x: Node) -> Outcome:
    """abs(x) -> x, where x is an abs, an exponential or a square"""
    if x.opcode == "abs":
        return Replace(x, because=f"{x.name} is already a magnitude")
    is_square = x.opcode == "multiply" and len(set(x.operands)) == 1
    if not is_square and x.opcode != "exponential":
        return is_not(x, "abs, exponential or a square")
    if x.shape.element_type in INTEGER:
        return Decline(f"{x.name} can wrap to a negative {x.shape.element_type}")
    if x.shape.element_type not in REALS:
        return wrong_type(x, "real floats")
    kind = "square" if is_square else "exponential"
    return Replace(x, because=f"{x.name} is the {kind} of a real float, so never negative")
