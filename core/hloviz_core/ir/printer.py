"""Prints computations, laid out as XLA's dumps are, so that the two can be diffed."""

from collections.abc import Sequence

from hloviz_core.ir.computation import Computation
from hloviz_core.ir.instruction import EXTERNAL, Instruction
from hloviz_core.ir.shape import UNKNOWN, Shape


def print_computation(computation: Computation) -> str:
    """Prints a computation.

    A fragment's external operands become parameters, so that XLA can read it.
    """
    parameters = computation.parameters
    first_free = parameters[-1].parameter_number + 1 if parameters else 0
    externals = [each for each in computation if each.opcode == EXTERNAL and each.shape != UNKNOWN]
    stand_ins = {
        each.name: each._replace(opcode="parameter", literal=str(number))
        for number, each in enumerate(externals, first_free)
    }
    signature = ", ".join(
        f"{each.name}: {_shape(each.shape, layout=False)}"
        for each in (*parameters, *stand_ins.values())
    )
    root = computation.root
    lines = [f"%{computation.name} ({signature}) -> {_shape(root.shape, layout=False)} {{"]
    for each in computation:
        if each.opcode != EXTERNAL:
            lines.append(f"  {'ROOT ' if each is root else ''}{_instruction(each)}")
        elif each.name in stand_ins:
            lines.append(f"  {_instruction(stand_ins[each.name])} /*external*/")
        else:
            lines.append(f"  ... // {each.name} is external, and its shape is not known")
    lines.append(f"}}{computation.header.attributes}")
    return "\n".join(lines)


def _instruction(each: Instruction) -> str:
    inside = each.literal or _indexed([f"%{name}" for name in each.operands])
    return f"%{each.name} = {_shape(each.shape)} {each.opcode}({inside}){each.attributes}"


def _shape(shape: Shape, layout: bool = True) -> str:
    if shape.is_tuple:
        return f"({_indexed([_shape(element, layout) for element in shape.elements])})"
    return str(shape) if layout else shape.without_layout


def _indexed(items: Sequence[str]) -> str:
    if len(items) > 5:
        items = [f"/*index={i}*/{x}" if i and i % 5 == 0 else x for i, x in enumerate(items)]
    return ", ".join(items)
