"""Identities of and, or, xor, shifts, minimum, maximum and clamp."""

from hloviz_core.passes.algsimp.make import filled
from hloviz_core.passes.algsimp.match import (
    NUMBERS,
    algebraic,
    all_ones,
    beside_constant,
    beside_value,
    identity_of,
    neither_is,
    splat,
    wrong_type,
)
from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_IDEMPOTENT = ("and", "or", "maximum", "minimum")


@algebraic(on=("and", "or", "xor"))
def neutral_mask(node: Node) -> Outcome:
    """x & true -> x, x | false -> x and x ^ false -> x"""
    neutral = all_ones(node.shape.element_type) if node.opcode == "and" else 0
    bits = "every bit set" if neutral else "no bit set"
    x = beside_value(node, neutral)
    if x is None:
        return neither_is(f"a constant with {bits}")
    return Replace(x, because=f"the other operand has {bits}, so {x.name} passes through")


@algebraic(on=("and", "or"))
def absorbing_mask(node: Node) -> Outcome:
    """x & false -> false and x | true -> true"""
    absorbing = all_ones(node.shape.element_type) if node.opcode == "or" else 0
    bits = "every bit set" if absorbing else "no bit set"
    x = beside_value(node, absorbing)
    if x is None:
        return neither_is(f"a constant with {bits}")
    because = f"the other operand has {bits}, so {x.name} does not matter"
    return Replace(filled(node.shape, absorbing), because=because)


@algebraic(on=("shift-left", "shift-right-arithmetic", "shift-right-logical"))
def shift_by_zero(shift: Node, x: Node, amount: Node) -> Outcome:
    """x << 0 -> x and x >> 0 -> x"""
    if splat(amount) != 0:
        return Decline(f"{amount.name} is not the constant 0")
    return Replace(x, because=f"no bit of {x.name} moves")


@algebraic(on=_IDEMPOTENT)
def repeated_operand(node: Node, left: Node, right: Node) -> Outcome:
    """f(x, x) -> x and f(f(x, y), y) -> f(x, y), where f is and, or, maximum or minimum"""
    for kept, other in ((left, right), (right, left)):
        if kept == other or (kept.opcode == node.opcode and other in kept.operands):
            return Replace(kept, because=f"{node.opcode} gains nothing from {other.name} twice")
    return Decline(f"neither of {left.name} and {right.name} already takes in the other")


@algebraic(on=("maximum", "minimum"))
def neutral_bound(node: Node) -> Outcome:
    """maximum(x, -inf) -> x and minimum(x, inf) -> x"""
    bound = identity_of(node.opcode, node.shape.element_type)
    if bound is None:
        return wrong_type(node, "integers and floats with infinities")
    x = beside_value(node, bound)
    if x is None:
        return neither_is(f"the constant {bound}")
    return Replace(x, because=f"no value of {x.name} lies beyond {bound}")


@algebraic(on=("maximum", "minimum"), types=NUMBERS)
def bounds_as_clamp(outer: Node) -> Outcome:
    """minimum(maximum(x, low), high) -> clamp(low, x, high), in either order"""
    found = beside_constant(outer)
    if found is None:
        return neither_is("a uniform constant")
    inner, outer_bound = found
    opposite = "minimum" if outer.opcode == "maximum" else "maximum"
    if inner.opcode != opposite or (found := beside_constant(inner)) is None:
        return Decline(f"{inner.name} is not a {opposite} with a uniform constant")
    x, inner_bound = found
    low, high = (inner_bound, outer_bound) if opposite == "maximum" else (outer_bound, inner_bound)
    if not low.real < high.real:
        return Decline(f"the lower bound {low:g} is not below the upper bound {high:g}")
    clamp = op("clamp", outer.shape, filled(outer.shape, low), x, filled(outer.shape, high))
    return Replace(clamp, because=f"together they keep {x.name} between {low:g} and {high:g}")


@algebraic(on="clamp", of="clamp", at=1)
def clamp_of_clamp(outer: Node, low: Node, inner: Node, high: Node) -> Outcome:
    """clamp(low, clamp(low, x, high), high) -> clamp(low, x, high)"""
    if inner.operands[::2] != (low, high):
        return Decline(f"{inner.name} has other bounds")
    return Replace(inner, because=f"{inner.name} is already within the same bounds")
