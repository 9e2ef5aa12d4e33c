"""Comparisons whose answer is known, or can be had more directly."""

from hloviz_core.analysis.shapes.elementwise import DIRECTIONS
from hloviz_core.ir.element_types import INTEGER, integer_range
from hloviz_core.passes.algsimp.make import filled
from hloviz_core.passes.algsimp.match import (
    NUMBERS,
    algebraic,
    has_one_user,
    is_shared,
    splat,
    wrong_type,
)
from hloviz_core.rewrite.build import clone, op
from hloviz_core.rewrite.node import Node
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_OPPOSITE = {"EQ": "NE", "NE": "EQ", "LT": "GE", "GE": "LT", "GT": "LE", "LE": "GT"}


def _can_be_nan(node: Node) -> bool:
    return node.shape.element_type not in INTEGER and node.shape.element_type != "pred"


def _bounds(node: Node) -> tuple[int, int]:
    """The lowest and the highest value that an array of integers can hold."""
    low, high = integer_range(node.shape.element_type)
    if isinstance(value := splat(node), int):
        return value, value
    if node.opcode == "iota" and 0 <= (last := node.shape.dims[node.iota_dimension] - 1) <= high:
        return 0, last
    return low, high


@algebraic(on="compare")
def compare_with_itself(compare: Node, x: Node, y: Node) -> Outcome:
    """compare(x, x) -> true or false, where x cannot be NaN"""
    if x != y:
        return Decline(f"{x.name} and {y.name} are different instructions")
    if _can_be_nan(x):
        return Decline(f"{x.name} may be NaN, which is not equal to itself")
    answer = DIRECTIONS[compare.string("direction")](0, 0)
    return Replace(filled(compare.shape, answer), because=f"{x.name} always equals itself")


@algebraic(on="compare")
def compare_decided_by_range(compare: Node, x: Node, y: Node) -> Outcome:
    """iota < 0 -> false, unsigned >= 0 -> true, and the like"""
    if x.shape.element_type not in INTEGER:
        return wrong_type(x, "integers")
    (x_low, x_high), (y_low, y_high) = _bounds(x), _bounds(y)
    least, most = x_low - y_high, x_high - y_low
    differences = (least, most, 0) if least < 0 < most else (least, most)
    answers = {DIRECTIONS[compare.string("direction")](each, 0) for each in differences}
    ranges = f"{x.name} lies in [{x_low}, {x_high}] and {y.name} in [{y_low}, {y_high}]"
    if len(answers) > 1:
        return Decline(f"{ranges}, which allows either answer")
    return Replace(filled(compare.shape, answers.pop()), because=ranges)


@algebraic(on="compare")
def compare_of_predicate(compare: Node, x: Node, y: Node) -> Outcome:
    """p == true -> p, convert(p) == 0 -> not(p), and the like"""
    is_converted = x.opcode == "convert" and x.shape.element_type in NUMBERS
    predicate = x.operand(0) if is_converted else x
    if predicate.shape.element_type != "pred":
        return Decline(f"{x.name} is neither a pred nor converted from one")
    value = splat(y)
    if value is None:
        return Decline(f"{y.name} is not a uniform constant")
    if compare.comparison_order == "TOTAL":
        return Decline("a total order tells -0 from 0")
    test = DIRECTIONS[compare.string("direction")]
    if_false, if_true = test(0, value.real), test(1, value.real)
    if if_false == if_true:
        because = f"the answer is the same for both values of {predicate.name}"
        return Replace(filled(compare.shape, if_true), because=because)
    return Replace(
        predicate if if_true else op("not", compare.shape, predicate),
        because=f"it holds exactly where {predicate.name} is {'true' if if_true else 'false'}",
    )


@algebraic(on="not", of="compare")
def not_of_compare(node: Node, compare: Node) -> Outcome:
    """not(x < y) -> x >= y, and the like"""
    direction = compare.string("direction")
    opposite = _OPPOSITE[direction]
    if direction not in ("EQ", "NE") and _can_be_nan(compare.operand(0)):
        return Decline(f"with a NaN, both {direction} and {opposite} are false")
    if not has_one_user(compare):
        return is_shared(compare)
    return Replace(
        clone(compare, shape=node.shape, direction=opposite),
        because=f"{opposite} holds exactly where {direction} does not",
    )
