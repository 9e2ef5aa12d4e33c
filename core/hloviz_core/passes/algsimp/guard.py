"""The preconditions that all algebraic rules share, checked in one place.

The driver guards the instruction that is replaced. These guard the ones that a rule looks through.
"""

from dataclasses import replace

from hloviz_core.ir.element_types import COMPLEX, FLOAT
from hloviz_core.rewrite.build import New, Value, unfold
from hloviz_core.rewrite.faults import flaw_in
from hloviz_core.rewrite.guards import against_shapes
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Replace

_DEPTH = 3
"""The most levels of operands that a rule matches, as in (x + broadcast(c)) + d."""

_MAY_CHANGE_TYPE = ("bitcast", "bitcast-convert", "convert", "convolution", "dot")
_KEEP_LAYOUT = ("concatenate", "dynamic-update-slice", "pad", "reverse", "slice")


def guarded(node: Node, proposal: Replace, is_exact: bool) -> Outcome:
    """Declines a proposal that is unsafe. Where one can change a float, its reason says so."""
    if reason := _why_unsafe(node, proposal.value):
        return Decline(reason)
    if is_exact or node.shape.element_type not in FLOAT | COMPLEX:
        return proposal
    return replace(proposal, because=f"{proposal.because} (exact only on real numbers)")


def _why_unsafe(node: Node, value: Value) -> str | None:
    made, kept = unfold(value)
    context, home, _ = site_of(node)
    for each in _bypassed(node, set(kept)):
        if reason := against_shapes(each) or _against_bypassing(each):
            return reason
        # The driver verifies the node itself.
        if each is not node and (flaw := flaw_in(context.module, home, home[each.name])):
            return flaw
    for new in made:
        if _mixes_layouts(new) and node.has_layouts:
            return f"layouts are assigned, and the new {new.opcode} would mix them"
    return None


def _bypassed(node: Node, kept: set[Node]) -> list[Node]:
    """The node, and what lies between it and the values that its replacement is built on."""
    found, level = [node], [node]
    for _ in range(_DEPTH - 1):
        above = dict.fromkeys(operand for each in level for operand in each.operands)
        level = [each for each in above if each not in kept]
        found += level
    return found


def _against_bypassing(node: Node) -> str | None:
    if node.control_predecessors:
        return f"{node.name} has control dependencies"
    floats = {each.shape.element_type for each in (node, *node.operands)} & FLOAT.keys()
    if len(floats) > 1 and not node.callees and node.opcode not in _MAY_CHANGE_TYPE:
        return f"{node.name} mixes {' and '.join(sorted(floats))}"
    if node.opcode == "negate" and "f8e8m0fnu" in floats:
        return f"{node.name} negates a type that has no sign"
    return None


def _mixes_layouts(new: New) -> bool:
    return new.opcode in _KEEP_LAYOUT and any(
        each.shape.dims and each.shape.minor_to_major != new.shape.minor_to_major
        for each in new.operands
    )
