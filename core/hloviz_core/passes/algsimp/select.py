"""Selects that have no real choice to make."""

from hloviz_core.passes.algsimp.make import broadcast_to, filled
from hloviz_core.passes.algsimp.match import NUMBERS, algebraic, splat, wrong_type
from hloviz_core.rewrite.build import op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace


@algebraic(on="select")
def select_by_constant(select: Node, predicate: Node, on_true: Node, on_false: Node) -> Outcome:
    """select(true, x, y) -> x and select(false, x, y) -> y"""
    value = splat(predicate)
    if value is None:
        return Decline(f"{predicate.name} is not a uniform constant")
    because = f"{predicate.name} is always {'true' if value else 'false'}"
    return Replace(on_true if value else on_false, because=because)


@algebraic(on="select")
def select_between_equals(select: Node, _: Node, on_true: Node, on_false: Node) -> Outcome:
    """select(p, x, x) -> x"""
    if on_true != on_false:
        return Decline(f"{on_true.name} and {on_false.name} are different instructions")
    return Replace(on_true, because=f"both choices are {on_true.name}")


@algebraic(on="select", of="not")
def select_by_not(select: Node, predicate: Node, on_true: Node, on_false: Node) -> Outcome:
    """select(not(p), x, y) -> select(p, y, x)"""
    swapped = op("select", select.shape, *predicate.operands, on_false, on_true)
    return Replace(swapped, because=f"swapping the choices does the work of {predicate.name}")


@algebraic(on="select")
def select_of_select(outer: Node) -> Outcome:
    """select(p, select(p, x, y), z) -> select(p, x, z), on either side"""
    operands = list(outer.operands)
    for side in (1, 2):
        inner = operands[side]
        if inner.opcode == "select" and inner.operand(0) == operands[0]:
            operands[side] = inner.operands[side]
            because = f"where {inner.name} is chosen, {operands[0].name} is already known"
            return Replace(op("select", outer.shape, *operands), because=because)
    return Decline(f"neither choice is another select by {operands[0].name}")


@algebraic(on="select")
def select_of_truth_values(select: Node, predicate: Node, on_true: Node, on_false: Node) -> Outcome:
    """select(p, true, false) -> p and select(p, false, true) -> not(p)"""
    if select.shape.element_type != "pred":
        return wrong_type(select, "pred")
    if {splat(on_true), splat(on_false)} != {True, False}:
        return Decline("its choices are not the constants true and false")
    answer = predicate if splat(on_true) else op("not", predicate.shape, predicate)
    return Replace(
        broadcast_to(answer, select.shape, range(predicate.shape.rank)),
        because=f"its choices only spell out {predicate.name}",
    )


@algebraic(on="multiply", types=NUMBERS, exact=False)
def multiply_by_predicate(multiply: Node, left: Node, right: Node) -> Outcome:
    """x * convert(p) -> select(p, x, 0)

    In floating point, inf or NaN times 0 is NaN, and a negative number times 0 is -0.
    """
    for x, mask in ((left, right), (right, left)):
        if mask.opcode != "convert" or mask.operand(0).shape.element_type != "pred":
            continue
        select = op("select", multiply.shape, *mask.operands, x, filled(multiply.shape, 0))
        return Replace(select, because=f"{mask.name} is 1 or 0, so it keeps or drops {x.name}")
    return Decline("neither operand is converted from a pred")
