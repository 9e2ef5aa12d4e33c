"""A computation as text that ignores names, order and metadata, so that two can be compared."""

from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.literal import format_literal, is_elided, literal_values


def canonical_lines(computation: Computation) -> list[str]:
    """Numbered depth first from the root, then from what nothing uses. It must be valid."""
    root = computation.root
    used = {name for each in computation for name in each.predecessors}
    ends = [each for each in computation if each.name not in used and each is not root]
    ends.sort(key=lambda each: (each.opcode, str(each.shape), each.literal))
    numbers: dict[str, str] = {}
    lines = []
    stack = [root, *ends][::-1]
    while stack:
        each = stack[-1]
        if waiting := [computation[name] for name in each.predecessors if name not in numbers]:
            stack += reversed(waiting)
        elif stack.pop().name not in numbers:
            numbers[each.name] = f"v{len(numbers)}"
            line = _line(each.rewired(numbers))
            lines.append(f"{'ROOT ' if each is root else ''}{numbers[each.name]} = {line}")
    return lines


def _line(instruction: Instruction) -> str:
    inside = _literal(instruction) or ", ".join(instruction.operands)
    return ", ".join(
        [
            f"{instruction.shape} {instruction.opcode}({inside})",
            *(f"{key}={value}" for key, value in sorted(instruction.attributes.essence())),
            *(f"calls {name}" for name in instruction.callees),
            *(f"after {name}" for name in instruction.control_predecessors),
        ]
    )


def _literal(instruction: Instruction) -> str:
    """The same for `2`, `2.0` and `2e0`."""
    if instruction.opcode != "constant" or is_elided(instruction.literal):
        return instruction.literal
    arrays = literal_values(instruction.literal, instruction.shape)
    return " ".join(format_literal(values, [len(values)]) for values in arrays)
