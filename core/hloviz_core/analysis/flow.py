"""Carries something in place of each array forward through tuples, calls and loops."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Generic, TypeAlias, TypeVar

from hloviz_core.analysis.values import shares_memory
from hloviz_core.ir import Computation, Instruction
from hloviz_core.ir.dimensions import Ints
from hloviz_core.ir.opcodes import OPCODES

Leaf = TypeVar("Leaf")
Nested: TypeAlias = "Leaf | tuple[Nested[Leaf], ...]"
"""What stands for a value: a leaf, which is no tuple, or one for each element of a tuple."""

Calls: TypeAlias = (
    "Generator[tuple[Computation, Sequence[Nested[Leaf]]], Nested[Leaf], Nested[Leaf]]"
)
"""Work that calls computations: it yields each with its arguments, and is sent the result."""

_CONTROL_FLOW = {name for name, facts in OPCODES.items() if facts.control_flow}
_MAY_SHARE = {name for name, facts in OPCODES.items() if facts.aliases} | {"custom-call"}
_MAY_BE_OWN = {"get-tuple-element", "parameter", "tuple"} | _CONTROL_FLOW | _MAY_SHARE
_MISSING = repeat(())


class Flow(Generic[Leaf]):
    """Runs a computation on leaves that a subclass chooses, such as buffers.

    It does itself what only packs, unpacks or renames a value, and asks the subclass for the rest.
    """

    def operation(
        self, home: Computation, op: Instruction, inputs: list[Nested[Leaf]]
    ) -> Nested[Leaf]:
        """Gives the result of an instruction that makes a value."""
        raise NotImplementedError

    def control_flow(
        self, home: Computation, op: Instruction, inputs: list[Nested[Leaf]]
    ) -> Calls[Leaf]:
        """Gives the result of a call, a loop, a conditional or an asynchronous start."""
        raise NotImplementedError

    def instructions(self, home: Computation) -> Iterable[Instruction]:
        """Gives the instructions in the order in which they run."""
        return home

    def run(self, start: Computation, arguments: Sequence[Nested[Leaf]]) -> Nested[Leaf]:
        """Runs a computation. The calls are kept in a list, as they nest deeper than Python's."""
        stack = [self._computation(start, arguments)]
        result: Nested[Leaf] | None = None
        while True:
            try:
                call = next(stack[-1]) if result is None else stack[-1].send(result)
            except StopIteration as finished:
                returned: Nested[Leaf] = finished.value
                stack.pop()
                if not stack:
                    return returned
                result = returned
            else:
                result = None
                stack.append(self._computation(*call))

    def _computation(self, home: Computation, arguments: Sequence[Nested[Leaf]]) -> Calls[Leaf]:
        values: dict[str, Nested[Leaf]] = {}
        for op in self.instructions(home):
            inputs = list(map(values.get, op.operands, _MISSING))
            if (opcode := op.opcode) not in _MAY_BE_OWN:
                value = self.operation(home, op, inputs)
            elif opcode == "get-tuple-element" and inputs:
                value = element_of(inputs[0], (op.tuple_index,))
            elif opcode == "parameter" and op.parameter_number < len(arguments):
                value = arguments[op.parameter_number]
            elif opcode == "tuple":
                value = tuple(inputs)
            elif opcode in _CONTROL_FLOW:
                value = yield from self.control_flow(home, op, inputs)
            elif opcode in _MAY_SHARE and shares_memory(op):
                is_packed = op.shape.is_tuple and opcode == "custom-call" and len(inputs) > 1
                value = tuple(inputs) if is_packed else inputs[0]
            else:
                value = self.operation(home, op, inputs)
            values[op.name] = value
        return values.get(home.header.root, ())


def element_of(value: Nested[Leaf], element: Ints) -> Nested[Leaf]:
    """One element of a tuple. A leaf stands for all its elements, and a missing one is empty."""
    for index in element:
        if isinstance(value, tuple):
            value = value[index] if 0 <= index < len(value) else ()
    return value


def leaves_in(value: Nested[Leaf]) -> Iterator[Leaf]:
    """Yields the leaves in order. Those of a tuple that is held several times come once."""
    waiting, seen = [value], set()
    while waiting:
        each = waiting.pop()
        if not isinstance(each, tuple):
            yield each
        elif id(each) not in seen:
            seen.add(id(each))
            waiting += reversed(each)
