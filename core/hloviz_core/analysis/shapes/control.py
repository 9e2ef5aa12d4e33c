"""Shapes of tuples, calls, loops, branches and ordering."""

from dataclasses import replace
from functools import reduce

from hloviz_core.analysis.shapes.site import PRED, S32, Rule, Site, each_of, signature_of
from hloviz_core.errors import HloError
from hloviz_core.ir import Shape
from hloviz_core.ir.shape import TOKEN
from hloviz_core.limits import MAX_NESTING
from hloviz_core.words import counted

_MOST_INFERRED_ELEMENTS = 1 << 14


def _tuple(site: Site) -> Shape:
    """Infers a tuple's shape, within a limit.

    Where no text spells the shape out, a few lines of `tuple(t, t)` could make it any size.
    """
    level, depth, total = list(site.operands), 0, 0
    while level and not site.has_shape:
        level = [element for shape in level for element in shape.elements]
        depth, total = depth + 1, total + len(level)
        if depth > MAX_NESTING or total > _MOST_INFERRED_ELEMENTS:
            raise HloError("its tuples are nested too deeply, or hold too many elements")
    return Shape.tuple_of(site.operands)


def _get_tuple_element(site: Site) -> Shape:
    operand, index = site.operands[0], site.op.tuple_index
    if not operand.is_tuple:
        raise HloError(f"{site.describe(0)}, but must be a tuple")
    if not 0 <= index < len(operand.elements):
        has = counted(len(operand.elements), "element")
        raise HloError(f"operand {site.op.operands[0]} has {has}, so index={index} is out of range")
    return operand.elements[index]


def _call(site: Site) -> Shape:
    callee = site.callee("to_apply")
    callee.check_call(site.operands)
    return callee.result


def _fusion(site: Site) -> Shape:
    """Infers a fusion's shape. XLA lets it have more operands than its computation takes."""
    callee = site.callee("calls")
    callee.check_call(site.operands[: len(callee.parameters)])
    return callee.result


def _while(site: Site) -> Shape:
    state = site.operands[0]
    for key, result in (("condition", PRED), ("body", state)):
        callee = site.callee(key)
        callee.check_call([state])
        callee.check_result(result)
    return state


def _conditional(site: Site) -> Shape:
    branches = [signature_of(site.computations[name]) for name in site.op.callees]
    if not branches or len(site.operands) != len(branches) + 1:
        raise HloError(
            f"it takes a selector and one operand a branch, but has "
            f"{counted(len(site.operands), 'operand')} and {counted(len(branches), 'computation')}"
        )
    by_predicate = "true_computation" in site.op.attributes or (
        len(branches) == 2 and site.operands[0].element_type == "pred"
    )
    site.expect(0, PRED if by_predicate else S32)
    for branch, argument in zip(branches, site.operands[1:], strict=True):
        branch.check_call([argument])
        branch.check_result(branches[0].result)
    return reduce(_dynamic_in_either, [branch.result for branch in branches])


def _dynamic_in_either(a: Shape, b: Shape) -> Shape:
    if b.is_static:
        return a
    elements = tuple(map(_dynamic_in_either, a.elements, b.elements))
    return replace(a, dynamic=a.dynamic | b.dynamic, elements=elements)


def _add_dependency(site: Site) -> Shape:
    site.expect(1, TOKEN)
    return site.operands[0]


RULES: dict[str, Rule] = {
    **each_of("domain opt-barrier", lambda site: site.operands[0]),
    "add-dependency": _add_dependency,
    "after-all": lambda site: TOKEN,
    "call": _call,
    "conditional": _conditional,
    "fusion": _fusion,
    "get-tuple-element": _get_tuple_element,
    "tuple": _tuple,
    "while": _while,
}
