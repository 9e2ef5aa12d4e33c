"""Follows a value through the instructions that only give it another name or buffer."""

from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.walk import reached

VIEWS = ("bitcast", "get-tuple-element")
COPIES = ("bitcast", "copy", "copy-start", "copy-done")


def producer(home: Computation, op: Instruction, through: tuple[str, ...]) -> Instruction:
    """Goes back along first operands, for as long as the opcode is one of `through`."""
    for _ in range(len(home)):  # a cycle would never end
        if op.opcode not in through or not op.operands:
            break
        op = home[op.operands[0]]
    return op


def readers(home: Computation, op: Instruction, through: tuple[str, ...]) -> list[Instruction]:
    """The users of a value and of what the opcodes in `through` make of it, in their order."""

    def passed_on(name: str) -> list[str]:
        return [user.name for user in home.users(name) if user.opcode in through]

    names = reached([op.name], passed_on)
    users = {user.name for name in names for user in home.users(name)} - names
    return [home[name] for name in sorted(users, key=home.place)]
