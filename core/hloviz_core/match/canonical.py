"""A computation as text that ignores names, order and metadata, so that two can be compared."""

from hloviz_core.ir import Computation, Instruction
from hloviz_core.match.key import Ignore, InstructionKey


def canonical_lines(computation: Computation) -> list[str]:
    """Numbered depth first from the root, then from what nothing uses. It must be valid."""
    root = computation.root
    used = {name for each in computation for name in each.predecessors}
    ends = [each for each in computation if each.name not in used and each is not root]
    ends.sort(key=lambda each: (each.opcode, str(each.shape), each.literal))
    numbers: dict[str, str] = {}
    lines, key = [], InstructionKey(Ignore.LABELS | Ignore.SPELLING)
    stack = [root, *ends][::-1]
    while stack:
        each = stack[-1]
        if waiting := [computation[name] for name in each.predecessors if name not in numbers]:
            stack += reversed(waiting)
        elif stack.pop().name not in numbers:
            numbers[each.name] = f"v{len(numbers)}"
            line = _line(each.rewired(numbers), key)
            lines.append(f"{'ROOT ' if each is root else ''}{numbers[each.name]} = {line}")
    return lines


def _line(instruction: Instruction, key: InstructionKey) -> str:
    opcode, shape, literal, attributes = key.parts(instruction)
    return ", ".join(
        [
            f"{shape} {opcode}({literal or ', '.join(instruction.operands)})",
            *(f"{name}={value}" for name, value in sorted(attributes) if value),
            *(f"calls {name}" for name in instruction.callees),
            *(f"after {name}" for name in instruction.control_predecessors),
        ]
    )
