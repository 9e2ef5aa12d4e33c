"""A computation as text that ignores names, order and metadata, so that two can be compared."""

from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.walk import dependencies_first
from hloviz_core.match.key import Ignore, InstructionKey


def canonical_lines(computation: Computation) -> list[str]:
    """Prints a valid computation, numbered depth first from the root and then from unused ends."""
    root = computation.root
    used = {name for each in computation for name in each.predecessors}
    ends = [each for each in computation if each.name not in used and each is not root]
    ends.sort(key=lambda each: (each.opcode, str(each.shape), each.literal))
    starts = [each.name for each in (root, *ends, *computation)]  # the ends reach all the rest
    order = dependencies_first(starts, lambda name: computation[name].predecessors)
    numbers = {name: f"v{number}" for number, name in enumerate(order)}
    lines, key = [], InstructionKey(Ignore.SPELLING)
    for name in order:
        line = _line(computation[name].rewired(numbers), key)
        lines.append(f"{'ROOT ' if name == root.name else ''}{numbers[name]} = {line}")
    return lines


def _line(instruction: Instruction, key: InstructionKey) -> str:
    opcode, shape, literal, attributes = key(instruction)
    return ", ".join(
        [
            f"{shape} {opcode}({literal or ', '.join(instruction.operands)})",
            *(f"{name}={value}" for name, value in sorted(attributes) if value),
            *(f"calls {name}" for name in instruction.callees),
            *(f"after {name}" for name in instruction.control_predecessors),
        ]
    )
