"""What of an instruction bears on its value."""

from collections.abc import Hashable, Mapping

from hloviz_core.analysis.effects import has_own_effect
from hloviz_core.interpret.ops import OPERATIONS
from hloviz_core.interpret.ops.asynchronous import operation_key
from hloviz_core.ir import EXTERNAL, Computation, Instruction, Shape
from hloviz_core.ir.literal import is_elided

CALLS = frozenset(("call", "fusion"))

_IDENTITIES = frozenset(("copy", "opt-barrier", "domain", "add-dependency"))
_HINTS = frozenset(("sharding", "frontend_attributes"))
_HINTS_WHERE_KNOWN = _HINTS | {"backend_config", "channel_id"}


def is_identity(instruction: Instruction) -> bool:
    return instruction.opcode in _IDENTITIES


def is_elided_constant(instruction: Instruction) -> bool:
    return instruction.opcode == "constant" and is_elided(instruction.literal)


def head_of(instruction: Instruction, operand_shapes: tuple[Shape, ...]) -> Hashable:
    """All but its operands and callees. Layouts bear only on a bitcast."""
    opcode, shape = instruction.opcode, instruction.shape
    if opcode == "tuple":
        return opcode
    if opcode == EXTERNAL or is_elided_constant(instruction):
        return opcode, shape.without_layout, instruction.name  # nothing else tells two apart
    hints = _HINTS_WHERE_KNOWN if opcode in OPERATIONS else _HINTS
    attributes = instruction.attributes
    essence = frozenset(each for each in attributes.essence() if each[0] not in hints)
    layouts = (shape, operand_shapes) if opcode == "bitcast" else None
    has_channel = "channel_id" in attributes
    return opcode, shape.without_layout, instruction.literal, essence, has_channel, layouts


def has_effect(instruction: Instruction, computations: Mapping[str, Computation] | None) -> bool:
    """Whether it acts outside its value; with `computations`, also through what it calls."""
    if _acts_outside(instruction):
        return True
    seen = set(instruction.callees)
    waiting = list(seen)
    while waiting and computations is not None:
        callee = computations.get(waiting.pop())
        for each in () if callee is None else callee.instructions.values():
            if _acts_outside(each):
                return True
            waiting += (name for name in each.callees if name not in seen)
            seen.update(each.callees)
    return False


def _acts_outside(instruction: Instruction) -> bool:
    """An asynchronous collective may not be dropped either, but its value shows all it does."""
    if instruction.opcode == EXTERNAL or not has_own_effect(instruction):
        return False
    return operation_key(instruction) not in OPERATIONS
