"""Powers, exponentials, roots, and the divisions that can be made cheaper."""

from hloviz_core.passes.algsimp.make import filled
from hloviz_core.passes.algsimp.match import (
    NUMBERS,
    REALS,
    algebraic,
    has_one_user,
    is_shared,
    splat,
)
from hloviz_core.rewrite.build import Value, clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace
from hloviz_core.words import counted


@algebraic(on="power", types=NUMBERS)
def power_zero(power: Node, x: Node, exponent: Node) -> Outcome:
    """power(x, 0) -> 1"""
    if splat(exponent) != 0:
        return Decline(f"{exponent.name} is not the constant 0")
    return Replace(filled(power.shape, 1), because=f"it is 1 whatever {x.name} holds")


@algebraic(on="power", types=NUMBERS)
def power_as_product(power: Node, x: Node, exponent: Node) -> Outcome:
    """power(x, 1) -> x and power(x, 2) -> x * x"""
    count = splat(exponent)
    if count not in (1, 2):
        return Decline(f"{exponent.name} is not the constant 1 or 2")
    if count == 1:
        return Replace(x, because=f"the first power of {x.name} is itself")
    return Replace(op("multiply", power.shape, x, x), because="a square takes only one multiply")


@algebraic(on="power", types=REALS)
def power_as_reciprocal(power: Node, x: Node, exponent: Node) -> Outcome:
    """power(x, -1) -> 1 / x"""
    if splat(exponent) != -1:
        return Decline(f"{exponent.name} is not the constant -1")
    reciprocal = op("divide", power.shape, filled(power.shape, 1), x)
    return Replace(reciprocal, because=f"the reciprocal of {x.name} takes only one divide")


@algebraic(on="log", of="exponential", types=REALS, exact=False)
def log_of_exponential(log: Node, source: Node) -> Outcome:
    """log(exp(x)) -> x

    In floating point, exp(x) overflows or vanishes where x is large.
    """
    return Replace(source.operand(0), because=f"it undoes {source.name}")


@algebraic(on=("multiply", "divide"), of="exponential", at=None, types=REALS, exact=False)
def merge_exponentials(node: Node, left: Node, right: Node) -> Outcome:
    """exp(x) * exp(y) -> exp(x + y) and exp(x) / exp(y) -> exp(x - y)

    In floating point, either exponential may overflow where the merged one does not.
    """
    if not has_one_user(left) and not has_one_user(right):
        return is_shared(left)
    opcode = "add" if node.opcode == "multiply" else "subtract"
    exponent = op(opcode, node.shape, *left.operands, *right.operands)
    return Replace(
        clone(left, exponent, shape=node.shape), because="one exponential does the work of two"
    )


@algebraic(on="sqrt", types=REALS, exact=False)
def sqrt_of_square(sqrt: Node, square: Node) -> Outcome:
    """sqrt(x * x) -> abs(x)

    In floating point, the square may overflow or vanish.
    """
    if square.opcode != "multiply" or len(set(square.operands)) != 1:
        return Decline(f"{square.name} is not a value times itself")
    x = square.operand(0)
    return Replace(op("abs", sqrt.shape, x), because=f"all that is lost of {x.name} is its sign")


@algebraic(on="divide", of=("sqrt", "rsqrt"), at=1, types=REALS, exact=False)
def divide_by_root(divide: Node, x: Node, root: Node) -> Outcome:
    """x / sqrt(y) -> x * rsqrt(y) and x / rsqrt(y) -> x * sqrt(y)

    The two round differently.
    """
    if not has_one_user(root):
        return is_shared(root)
    inverse = op("rsqrt" if root.opcode == "sqrt" else "sqrt", root.shape, *root.operands)
    because = f"{inverse.opcode} gives the reciprocal of {root.name} with no divide"
    return Replace(op("multiply", divide.shape, x, inverse), because=because)


@algebraic(on="divide", types=REALS, exact=False)
def merge_divides(outer: Node, top: Node, bottom: Node) -> Outcome:
    """(a / b) / c -> a / (b * c) and a / (b / c) -> (a * c) / b

    In floating point, the product may overflow or vanish.
    """
    inner = top if top.opcode == "divide" else bottom
    if inner.opcode != "divide":
        return Decline("neither operand is a divide")
    if top == bottom or not has_one_user(inner):
        return is_shared(inner)
    numerator, denominator = inner.operands
    operands: tuple[Value, Value]
    if inner == top:
        operands = numerator, op("multiply", outer.shape, denominator, bottom)
    else:
        operands = op("multiply", outer.shape, top, denominator), numerator
    because = f"a multiply can take the place of {inner.name}"
    return Replace(op("divide", outer.shape, *operands), because=because)


@algebraic(on="divide", of="broadcast", at=1, types=REALS, exact=False)
def divide_by_broadcast(divide: Node, x: Node, broadcast: Node) -> Outcome:
    """x / broadcast(y) -> x * broadcast(1 / y)

    The reciprocal is rounded, and overflows where y is tiny.
    """
    (y,) = broadcast.operands
    if splat(y) is not None:
        return Decline(f"{y.name} is a constant, which divide_by_constant decides on")
    if y.shape.size >= divide.shape.size:
        return Decline(f"{broadcast.name} repeats nothing, so no divide would be saved")
    reciprocal = op("divide", y.shape, filled(y.shape, 1), y)
    return Replace(
        op("multiply", divide.shape, x, clone(broadcast, reciprocal)),
        because=f"it then divides {counted(y.shape.size, 'time')}, not {divide.shape.size:,}",
    )
