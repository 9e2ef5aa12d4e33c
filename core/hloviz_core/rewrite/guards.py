"""What the driver refuses, whatever a rule proposes. Each guard gives its reason, or None."""

from hloviz_core.ir import EXTERNAL, Computation, Instruction
from hloviz_core.ir.opcodes import async_stage
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.rewrite.build import Value, unfold
from hloviz_core.rewrite.context import Context, mixes_layouts
from hloviz_core.rewrite.node import Node, site_of
from hloviz_core.rewrite.rule import Inline, Pass, Remove, Replace

INPUTS = ("parameter", EXTERNAL)


def why_closed(context: Context, pass_: Pass, computation: Computation) -> str | None:
    """Why the pass stays out of a whole computation."""
    if not pass_.enters_fusions:
        for _, caller in context.module.callers(computation.name):
            if "calls" in caller.attributes:
                body = f"{computation.name} is the body of {caller.opcode} {caller.name}"
                return f"{body}, which {pass_.name} leaves alone"
    if computation.has_cycle:
        return f"{computation.name} has a cycle"
    return None


def why_pinned(context: Context, home: Computation, instruction: Instruction) -> str | None:
    """Why an instruction must stay even where nothing uses its value."""
    name = instruction.name
    if instruction.opcode in INPUTS:
        return f"{name} is an input of {home.name}"
    if context.effects.has_effect(instruction):
        return f"{name} may have a side effect"
    if _annotates_live_value(home, instruction):
        return f"{name} gives {instruction.operands[0]} its sharding"
    return instruction.why_unknown or why_ordered(context, home, instruction)


def why_ordered(context: Context, home: Computation, instruction: Instruction) -> str | None:
    if instruction.control_predecessors or (
        context.has_control_edges and home.control_successors(instruction.name)
    ):
        return f"{instruction.name} has control dependencies"
    return None


def _annotates_live_value(home: Computation, instruction: Instruction) -> bool:
    if (
        instruction.attributes.get("custom_call_target") != '"Sharding"'
        or len(instruction.operands) != 1
    ):
        return False
    operand = home[instruction.operands[0]]
    return operand is home.root or operand.opcode in INPUTS or len(home.users(operand.name)) > 1


def objection(pass_: Pass, node: Node, outcome: Replace | Remove | Inline) -> str | None:
    if isinstance(outcome, Remove):
        return _against_removing(node)
    if reason := against_shapes(node, pass_.takes_dynamic_shapes):
        return reason
    if isinstance(outcome, Inline):
        return _against_inlining(node)
    return _against_replacing(node, outcome.value) or _against_annotations(node, outcome.value)


def _against_removing(node: Node) -> str | None:
    context, home, instruction = site_of(node)
    if node.is_root:
        is_needed = home is context.module.entry or context.module.callers(home.name)
        return f"{node.name} is the root of {home.name}" if is_needed else None
    if node.user_count:
        return f"{node.name} is used by {node.users[0].name}"
    return why_pinned(context, home, instruction)


def _against_inlining(call: Node) -> str | None:
    root = call.called("to_apply")
    if root and root.opcode == "parameter":
        passed_on = call.operand(site_of(root)[2].parameter_number)
        if reason := _against_annotations(call, passed_on):
            return reason
    return why_ordered(*site_of(call))


def against_shapes(node: Node, may_be_dynamic: bool = False) -> str | None:
    for each in (node, *node.operands):
        if each.shape.element_type == UNKNOWN.element_type:
            return f"the shape of {each.name} is not known"
        if not may_be_dynamic and not each.shape.is_static:
            return f"{each.name} has a dynamic shape"
    return None


def _against_replacing(node: Node, value: Value) -> str | None:
    if value == node:
        return f"the result is {node.name} itself"
    if (parts := async_stage(node.opcode)) and parts.stage != "done":
        return f"{node.name} must feed the other half of its asynchronous pair directly"
    context, home, instruction = site_of(node)
    made, used = unfold(value)
    if node in used or node.opcode in INPUTS:
        if not node.is_root and not node.user_count:
            return f"nothing uses {node.name}"
    elif reason := why_pinned(context, home, instruction):
        return reason
    is_result = node.is_root and home is context.module.entry
    if value.shape != node.shape and (is_result or context.has_layouts):
        return f"the result would be laid out as {value.shape}, and {node.name} is {node.shape}"
    for new in made:
        operands = [each.shape for each in new.operands]
        if mixes_layouts(new.opcode, new.shape, operands) and context.has_layouts:
            return f"layouts are assigned, and the new {new.opcode} would mix them"
    return None


def _against_annotations(node: Node, value: Value) -> str | None:
    """Objects to an existing replacement that lacks the node's sharding or attributes.

    A new instruction takes these over, but an existing one has other users.
    """
    if isinstance(value, Node):
        if "sharding" in node.attributes and node.sharding != value.sharding:
            return f"{value.name} does not have the sharding of {node.name}"
        wanted = node.attributes.get("frontend_attributes")
        if wanted and wanted != value.attributes.get("frontend_attributes"):
            return f"{value.name} does not have the frontend attributes of {node.name}"
    return None
