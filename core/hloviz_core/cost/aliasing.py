"""Which results may share a buffer with an operand or an argument."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from hloviz_core.analysis.values import VIEWS
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.dimensions import Ints, integers_in
from hloviz_core.ir.shape import element_name
from hloviz_core.ir.walk import reached

UPDATES = ("dynamic-update-slice", "scatter")

_ALIAS = re.compile(r"(?:\{([\d,\s]*)\}\s*:\s*)?\(\s*(\d{1,9})\s*,\s*\{([\d,\s]*)\}")
_ONE_FOR_ONE = ("all-reduce-start", "tuple")


class Alias(NamedTuple):
    """An element of a result, and the element of an operand or parameter whose buffer it takes."""

    result: Ints
    operand: int
    element: Ints


@dataclass(frozen=True)
class Argument:
    """One array that the entry is given, and what became of its buffer."""

    number: int
    name: str  # its pytree path, or else its parameter's name
    bytes: int
    donated: bool
    aliased: bool  # whether a result is written over it
    fate: str  # both in words
    computation: str
    parameter: str
    element: Ints  # its index in a parameter that is a tuple


def arguments_of(module: Module, first: Module, offered: Iterable[int] = ()) -> list[Argument]:
    """Lists the entry's arrays.

    A pass may drop a donor, so `first` is the compile's input. JAX drops one that no result fits
    before XLA sees it, so `offered` has the numbers that the user donated, where they are known.
    """
    entry = module.entry
    aliased = {(each.operand, each.element) for each in aliased_arguments(module)}
    if len(first.entry.parameters) != len(entry.parameters):
        first = module
    donated = donated_arguments(module) | donated_arguments(first) | {(n, ()) for n in offered}
    unused = "donated in vain" if module.is_scheduled else "donated"  # a pass may still alias it
    found = []
    for number, (op, was) in enumerate(zip(entry.parameters, first.entry.parameters, strict=True)):
        path = argument_path(op if "op_name" in op.metadata else was)
        for element, shape in op.shape.leaf_paths().items():
            name = element_name(path, element)
            gives, takes = (number, element) in donated, (number, element) in aliased
            fate = "donated and aliased" if takes else unused if gives else "not donated"
            size = shape.padded_byte_size
            found.append(
                Argument(number, name, size, gives, takes, fate, entry.name, op.name, element)
            )
    return found


def argument_path(parameter: Instruction) -> str:
    """The pytree path that JAX gives a parameter of the entry, or else the parameter's name."""
    path = parameter.metadata.get("op_name", "")
    return parameter.name if path in ("", "XLA_Args") else path  # TensorFlow's name for them all


@lru_cache(maxsize=64)  # a model has thousands, and they stay the same from pass to pass
def aliases_in(text: str | None) -> tuple[Alias, ...]:
    """Reads `input_output_alias`, `output_to_operand_aliasing` or `buffer_donor`."""
    return tuple(
        Alias(integers_in(result), int(number), integers_in(element))
        for result, number, element in _ALIAS.findall(text or "")
    )


def aliased_arguments(module: Module) -> tuple[Alias, ...]:
    """The arguments whose buffers hold a result in the end."""
    return aliases_in(module.header.attributes.get("input_output_alias"))


def donated_arguments(module: Module) -> set[tuple[int, Ints]]:
    """The number and element of each argument that the module may overwrite."""
    donors = aliases_in(module.header.attributes.get("buffer_donor"))
    return {(each.operand, each.element) for each in donors + aliased_arguments(module)}


def updated_operand(module: Module, op: Instruction, element: Ints) -> int | None:
    """The operand that an element of the result is an update in place of, if there is one."""
    if op.opcode in (*UPDATES, "sort"):
        return element[0] if element else 0
    if (fused := module.fused(op)) is None:
        return None
    updates, target = updates_in(fused, element)
    return target.parameter_number if updates and target.opcode == "parameter" else None


def updates_in(fused: Computation, element: Ints) -> tuple[list[Instruction], Instruction]:
    """The chain of updates that an element of a fusion's result is, and what they update."""
    op, updates = fused.root, []
    if op.opcode == "tuple" and element and element[0] < len(op.operands):
        op, element = fused[op.operands[element[0]]], element[1:]
    for _ in range(len(fused)):  # a cycle would never end
        if not op.operands or op.opcode not in (*UPDATES, *VIEWS):
            break
        number = 0
        if op.opcode == "get-tuple-element":
            element = (op.tuple_index,)
        elif op.opcode in UPDATES:
            updates.append(op)
            number, element = min(element[0], len(op.operands) - 1) if element else 0, ()
        op = fused[op.operands[number]]
    return updates, op


def reads_elementwise(module: Module, op: Instruction, operand: int, may_reshape: bool) -> bool:
    """Whether each element of an operand is read only to compute its own place in the result."""

    def is_elementwise(each: Instruction) -> bool:
        if each.opcode in ("all-reduce", "bitcast", "reshape"):
            return may_reshape
        return each.opcode != "copy" if each.facts.elementwise else each.opcode in _ONE_FOR_ONE

    if op.opcode != "fusion":
        return is_elementwise(op)
    if (fused := module.fused(op)) is None or operand >= len(fused.parameters):
        return False
    users = reached(fused.successors(fused.parameters[operand].name), fused.successors)
    return all(is_elementwise(fused[name]) for name in users)
