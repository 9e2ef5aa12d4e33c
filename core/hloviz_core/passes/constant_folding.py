"""Works out, with the interpreter, the instructions whose operands are all known."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hloviz_core.analysis.effects import reachable
from hloviz_core.errors import HloError
from hloviz_core.ir import Instruction, Shape
from hloviz_core.ir.element_types import COMPLEX
from hloviz_core.ir.literal import is_elided
from hloviz_core.limits import MAX_COMPUTED_RANK
from hloviz_core.rewrite.build import New, op
from hloviz_core.rewrite.faults import flaw_in
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Decline, Outcome, Pass, Replace, rule

if TYPE_CHECKING:
    from hloviz_core.interpret.arrays import Value
    from hloviz_core.interpret.machine import Machine

FREE_ELEMENTS = 1024
"""A result may always be this large. A larger one must not outgrow the constants it comes from."""

MAX_ELEMENTS = 1 << 16
"""No result may be larger, whatever it comes from."""

MAX_WORK = 1 << 22
"""The budget of one fold: about one unit for each element that is read or written."""

_SIMPLEST = ("broadcast", "constant", "iota", "parameter", "tuple")
_NEVER_FOLDED = {
    **dict.fromkeys(("partition-id", "replica-id"), "differs from device to device"),
    **dict.fromkeys(("custom-call", "rng-bit-generator"), "means what the backend makes of it"),
    **dict.fromkeys(("domain", "opt-barrier"), "is there to stop optimizations"),
    **dict.fromkeys(("async-start", "copy-start"), "is one half of an asynchronous pair"),
    "while": "may run for any length of time",
}


@rule()
def fold_constants(node: Node) -> Outcome:
    """f(constant, ...) -> constant

    Beside a constant, an operand may also be an iota or a broadcast of a constant.
    """
    if node.opcode in _SIMPLEST:
        return Decline(f"{node.opcode} is already the simplest form of its value")
    if reason := _against_operands(node) or _against_operation(node) or _against_size(node):
        return Decline(reason)

    from hloviz_core.interpret.machine import Budget, Machine  # imports numpy

    machine = Machine(site_of(node)[0].module.computations, budget=Budget(work=MAX_WORK))
    try:
        folded = _as_constant(_evaluate(machine, node), node.shape)
    except HloError as error:
        return Decline(error.cause)
    result = folded.literal if 0 < len(folded.literal) <= 40 else "the same on every run"
    return Replace(folded, because=f"its operands are all known, so it is {result}")


def _against_operands(node: Node) -> str | None:
    _, home, instruction = site_of(node)
    for name in instruction.operands:
        source = home[name]
        if source.opcode == "broadcast" and source.operands:
            source = home[source.operands[0]]
        if source.opcode not in ("constant", "iota"):
            return f"its operand {name} is not a constant"
        if is_elided(source.literal):
            return f"the values of {source.name} are printed as {{...}}"
        if "nan(" in source.literal:
            return f"{source.name} holds a NaN with a payload, which would be lost"
        if source.control_predecessors or home[name].control_predecessors:
            return f"{name} has control dependencies"
    if not any(home[name].opcode == "constant" for name in instruction.operands):
        return "no operand is a constant itself, and broadcasts and iotas are not expanded"
    return None


def _against_operation(node: Node) -> str | None:
    context, home, instruction = site_of(node)
    module = context.module
    if context.effects.has_effect(instruction):
        return f"{node.name} may have a side effect"
    callees = (module.computations[name] for name in sorted(reachable(module, node.callees)))
    for each in (instruction, *(each for callee in callees for each in callee)):
        if reason := _why_never_folded(each):
            return f"{each.opcode} {reason}"
        if reason := each.why_unknown:
            return reason
    return flaw_in(module, home, instruction)


def _why_never_folded(instruction: Instruction) -> str | None:
    if instruction.facts.collective:
        return "takes values from other devices"
    return _NEVER_FOLDED.get(instruction.opcode)


def _against_size(node: Node) -> str | None:
    if not all(leaf.is_array and leaf.is_static for leaf in node.shape.leaves()):
        return f"no constant has the shape {node.shape.without_layout}"
    shapes = (leaf for each in (node, *node.operands) for leaf in each.shape.leaves())
    if any(leaf.rank > MAX_COMPUTED_RANK for leaf in shapes):
        return f"it has an array of more than {MAX_COMPUTED_RANK} dimensions"
    size = _elements(node.shape)
    given = sum(_elements(each.shape) for each in set(node.operands) if each.opcode == "constant")
    limit = min(max(FREE_ELEMENTS, given), MAX_ELEMENTS)
    return f"its {size:,} elements are past the budget of {limit:,}" if size > limit else None


def _elements(shape: Shape) -> int:
    return sum(leaf.size for leaf in shape.leaves())


def _evaluate(machine: Machine, node: Node) -> Value:
    """Computes a node's value.

    The guards leave at most a broadcast and its constant above the node.
    """
    operands = node.operands
    values = [[_evaluate(machine, each)] for each in operands]
    return machine.execute(site_of(node)[2], [each.shape for each in operands], values)[0]


def _as_constant(value: Value, shape: Shape) -> New:
    """Describes a value as a constant.

    A tuple becomes a tuple of constants, since no backend takes a constant tuple.
    """
    from hloviz_core.interpret.arrays import literal_array, literal_text

    if isinstance(value, tuple):
        return op("tuple", shape, *map(_as_constant, value, shape.elements))
    literal = literal_text(value)
    if shape.element_type in COMPLEX and ("inf" in literal or "nan" in literal):
        raise HloError("the result is complex and not finite, where backends disagree")
    if literal_array(literal, shape).tobytes() != value.tobytes():
        raise HloError("the result has a NaN whose payload would be lost in text")
    return New("constant", shape, literal=literal)


CONSTANT_FOLDING = Pass(
    "constant_folding",
    "Replaces instructions whose operands are all known with their values",
    (fold_constants,),
)
