"""Start and done pairs. All the work happens at the start, and its result waits in the tuple."""

import numpy as np

from hloviz_core.analysis.asynchronous import synchronous
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Value, assemble
from hloviz_core.interpret.registry import OpSite, Routine, kernel, routine
from hloviz_core.ir import Attributes, Instruction, Shape
from hloviz_core.ir.opcodes import split_async

_WRAPPERS = ("async-start", "all-gather-start", "collective-permute-start")


def operation_key(instruction: Instruction) -> str:
    """An instruction's key in the registry, where `dot-start` is `async-start`."""
    if instruction.opcode == "custom-call":
        return f"custom-call:{instruction.string('custom_call_target')}"
    short = split_async(instruction.opcode)
    return f"async-{short[1]}" if short else instruction.opcode


def wrapped_instruction(start: Instruction) -> Instruction | None:
    """What a start runs, as an ordinary instruction; None for any other opcode."""
    if operation_key(start) not in _WRAPPERS:
        return None
    if start.opcode == "async-start":  # its other attributes are not those of a call
        start = start._replace(attributes=Attributes({"calls": start.attributes["calls"]}))
    return synchronous(start)


def scratch(shapes: tuple[Shape, ...]) -> list[Value]:
    """Values for the working memory that an operation returns. No program reads it."""
    return [
        assemble(shape, (np.broadcast_to(False, leaf.dims) for leaf in shape.leaves()))
        for shape in shapes
    ]


@routine(*_WRAPPERS)
def start(site: OpSite, device: int, *operands: Value) -> Routine:
    assert site.wrapped is not None
    result = yield from site.context.perform(site.wrapped, device, operands)
    held, _, *rest = site.instruction.shape.elements
    alone = len(operands) == 1 and held.compatible(site.operand_shapes[0])
    return (operands[0] if alone else operands, result, *scratch(tuple(rest)))


@kernel("copy-start")
def copy_start(site: OpSite, operand: Value) -> Value:
    return (operand, operand, *scratch(site.instruction.shape.elements[2:]))


@kernel("async-update", "all-reduce-done")
def pass_on(site: OpSite, started: Value, *late_operands: Value) -> Value:
    if late_operands:
        raise HloError("the interpreter has no async-update that binds more operands")
    return started


@kernel("async-done", "all-gather-done", "collective-permute-done", "copy-done")
def done(site: OpSite, started: tuple[Value, ...]) -> Value:
    return started[1]
