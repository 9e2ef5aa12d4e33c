"""Estimates a module's memory from liveness, aliasing and updates in place.

Instructions run in the order of the text, with each callee run where it is called. A buffer is
alive from the instruction that writes it to the last one that reads it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from hloviz_core.analysis.flow import Calls, Flow, Nested, element_of, leaves_in
from hloviz_core.collector import collector_paused
from hloviz_core.cost.aliasing import (
    aliased_arguments,
    aliases_in,
    donated_arguments,
    updated_operand,
)
from hloviz_core.cost.memory import HOST_MEMORY, Buffer, MemoryProfile
from hloviz_core.cost.sharing import BufferSharing
from hloviz_core.ir import EXTERNAL, Computation, Instruction, Module, Shape
from hloviz_core.ir.dimensions import Ints
from hloviz_core.ir.opcodes import OPCODES, async_stage
from hloviz_core.ir.targets import placement
from hloviz_core.progress import Progress, no_progress, reporting

MAX_REPEATED = 200_000
"""Instructions that are scheduled again, for further calls of a computation already seen."""

_PLAIN = frozenset(
    {name for name, facts in OPCODES.items() if facts.elementwise}
    | {"broadcast", "concatenate", "convolution", "dot", "dynamic-slice", "gather", "iota", "pad"}
    | {"reduce", "reshape", "slice", "transpose"}
    | {"all-gather", "all-reduce", "all-to-all", "reduce-scatter"}
)
"""Operations that read their operands and write one new array."""

_STAY_ON_HOST = ("broadcast", "copy", "dynamic-slice", "reshape", "slice", "transpose")
"""What XLA lets a value go through between its move to the host and its move back."""

_POINTER_BYTES = 8  # of each entry in the table that XLA allocates for a tuple

_Value: TypeAlias = "Nested[Buffer]"


def estimate_memory(module: Module, progress: Progress = no_progress) -> MemoryProfile:
    """Simulates one run of the entry, with one trip of each loop."""
    with collector_paused():
        return _Simulation(module, progress).profile()


def estimate_peak(module: Module, progress: Progress = no_progress) -> int:
    """The peak of `estimate_memory`, which is quicker to find than all of the curve."""
    with collector_paused():
        return _Simulation(module, progress).peak()


class _Simulation(Flow[Buffer]):
    """Runs a module with buffers in place of values, and notes when each is written and read."""

    def __init__(self, module: Module, progress: Progress) -> None:
        self._module = module
        self._progress = progress
        self._schedule: list[tuple[str, str]] = []
        self._buffers: list[Buffer] = []
        self._on_host: set[Buffer] = set()
        self._sharing = BufferSharing(module, self._on_host)
        self._seen: set[str] = set()
        self._repeated = 0

    def profile(self) -> MemoryProfile:
        self._run_entry()
        return self._shared()

    def peak(self) -> int:
        self._run_entry()
        if self._on_host or self._sharing.merges:  # these change buffers at any place
            return self._shared().peak_bytes
        return self._sharing.peak(MemoryProfile(self._schedule, self._buffers).curve)

    def _run_entry(self) -> None:
        entry, donated = self._module.entry, donated_arguments(self._module)
        arguments = [self._allocate(entry, each, each.shape) for each in entry.parameters]
        kept = [
            buffer
            for number, argument in enumerate(arguments)
            for buffer in leaves_in(argument)
            if (number, buffer.element) not in donated
        ]
        self._sharing.read_only.update(kept)
        result = self.run(entry, arguments)
        self._note_ends(tuple(arguments), result)
        self._use((result, *kept), len(self._schedule) - 1)
        if self._module.is_fragment:  # it does not show who reads its last values
            for buffer in (each for each in self._buffers if each.start == each.end):
                buffer.end = len(self._schedule) - 1

    def _shared(self) -> MemoryProfile:
        self._sharing.share(self._progress)
        for buffer in self._on_host:
            buffer.size = 0
        return MemoryProfile(self._schedule, self._buffers, self._repeated <= MAX_REPEATED)

    def _note_ends(self, arguments: _Value, result: _Value) -> None:
        self._sharing.results.update(leaves_in(result))
        for alias in aliased_arguments(self._module):
            new = element_of(result, alias.result)
            old = element_of(arguments, (alias.operand, *alias.element))
            self._sharing.donations.update(zip(leaves_in(old), leaves_in(new), strict=False))

    def instructions(self, home: Computation) -> Iterator[Instruction]:
        name, schedule = home.name, self._schedule
        self._repeated += len(home) * (name in self._seen)
        self._seen.add(name)
        for op in reporting(home, self._progress, "estimating memory"):
            yield op
            schedule.append((name, op.name))

    def control_flow(
        self, home: Computation, op: Instruction, inputs: list[_Value]
    ) -> Calls[Buffer]:
        if op.opcode == "async-start" or not (callees := self._callees(op)):
            return self.operation(home, op, inputs)
        if op.opcode == "call":
            return (yield callees[0], inputs)
        start = len(self._schedule)
        if op.opcode == "while":
            result = yield from self._loop(home, op, element_of(tuple(inputs), (0,)), callees)
        else:
            result = yield from self._branches(inputs, callees)
        if op.shape.is_tuple and self._module.is_scheduled:
            size = _POINTER_BYTES * len(op.shape.elements)
            end = len(self._schedule)
            self._buffers.append(Buffer(home.name, op, (), op.shape, size, start, end))
        return result

    def _callees(self, op: Instruction) -> list[Computation]:
        """The computations to run; none if some are missing, or too many calls were followed."""
        computations = self._module.computations
        if any(name not in computations for name in op.callees):
            return []
        if self._repeated > MAX_REPEATED and self._seen.intersection(op.callees):
            return []
        return [computations[name] for name in op.callees]

    def _branches(self, inputs: list[_Value], branches: list[Computation]) -> Calls[Buffer]:
        results: list[_Value] = []
        for branch, argument in zip(branches, inputs[1:], strict=False):
            results.append((yield branch, [argument]))
            self._use(results[-1], len(self._schedule) - 1)
            self._sharing.last_reads.update((each, each.end) for each in leaves_in(argument))
        result = results[-1] if results else ()
        # XLA keeps a conditional's operands until it ends, whichever branch reads them.
        end = len(self._schedule)
        operands: _Value = tuple(inputs)
        self._use((operands, result), end)
        for operand in leaves_in(operands):
            self._sharing.branched[operand] = end
        for other in results:
            self._sharing.merges += zip(leaves_in(other), leaves_in(result), strict=False)
        return result

    def _loop(
        self, home: Computation, op: Instruction, first: _Value, callees: list[Computation]
    ) -> Calls[Buffer]:
        state = self._allocate(home, op, op.shape)
        slots = {buffer: element_of(first, buffer.element) for buffer in leaves_in(state)}
        self._on_host.update(slot for slot, was in slots.items() if self._is_on_host(was))
        self._use(first, len(self._schedule))
        result: _Value = ()
        for callee in callees:
            result = yield callee, [state]
        # A slot that the body hands on in its own buffer stays in the one that it came in.
        unchanged = {s: was for s, was in slots.items() if element_of(result, s.element) is s}
        for slot, was in slots.items():
            if slot in unchanged:
                slot.size = 0
            elif isinstance(was, Buffer):
                last = element_of(result, slot.element)
                self._sharing.updates.append((slot, was))
                self._sharing.trips.update((slot, each) for each in leaves_in(last))
                if self._is_on_host(last):
                    self._on_host.update((slot, was))
        result = _replaced(result, unchanged)
        self._use(result, len(self._schedule))
        return result

    def operation(self, home: Computation, op: Instruction, inputs: list[_Value]) -> _Value:
        if op.opcode == "custom-call" and len(inputs) == 1 and (place := placement(op)):
            return self._moved(home, op, inputs[0], place == "host")
        now = len(self._schedule)
        for each in inputs:
            if isinstance(each, Buffer):
                each.end = now
            else:
                self._use(each, now)
        shape = op.shape
        if op.opcode in _PLAIN and not (shape.elements or shape.layout_details or self._on_host):
            # Most are so, and this is much quicker.
            self._buffers.append(
                buffer := Buffer(home.name, op, (), shape, shape.byte_size, now, now)
            )
            self._sharing.inputs.append((buffer, inputs))
            return buffer
        stage = async_stage(op.opcode)
        if inputs and stage and stage.stage == "done" and stage.operation not in ("send", "recv"):
            return element_of(inputs[0], (0 if stage.operation == "copy" else 1,))
        if inputs and (op.facts.aliases or (stage and stage.stage == "update")):
            return (inputs[0],) if op.opcode == "send" else inputs[0]
        value = self._allocate(home, op, op.shape)
        if op.opcode in ("constant", EXTERNAL):
            self._sharing.read_only.update(leaves_in(value))
            return value
        if stage and op.opcode != "all-reduce-start" and isinstance(value, tuple) and value[1:]:
            # A start holds on to its operands, which are read until it is done.
            held = 1 if stage.operation == "copy" else 0
            for buffer in leaves_in(value[held]):
                buffer.size = 0
            return (*value[:held], tuple(inputs), *value[held + 1 :])
        self._note_updates(op, value, inputs)
        if self._on_host and not self._module.is_scheduled:
            self._follow_to_host(op, value, inputs)
        return (tuple(inputs), value) if op.opcode == "all-reduce-start" else value

    def _note_updates(self, op: Instruction, value: _Value, inputs: list[_Value]) -> None:
        operands: _Value = tuple(inputs)
        aliasing = op.attributes.get("output_to_operand_aliasing")
        for alias in aliases_in(aliasing) if aliasing else ():
            new = element_of(value, alias.result)
            old = element_of(operands, (alias.operand, *alias.element))
            self._sharing.updates += zip(leaves_in(new), leaves_in(old), strict=False)
        for buffer in leaves_in(value):
            self._sharing.inputs.append((buffer, inputs))
            if (number := updated_operand(self._module, op, buffer.element)) is not None:
                olds = leaves_in(element_of(operands, (number,)))
                self._sharing.updates += [(buffer, old) for old in olds]

    def _moved(self, home: Computation, op: Instruction, value: _Value, to_host: bool) -> _Value:
        """Moves a value between the device and the host, unless it is there already.

        That is no use of the value: XLA sends it off when it is made, wherever the text says so.
        """
        if to_host == self._is_on_host(value):
            return value
        moved = self._allocate(home, op, op.shape)
        if to_host:
            self._on_host.update(leaves_in(moved))
        return moved

    def _follow_to_host(self, op: Instruction, value: _Value, inputs: list[_Value]) -> None:
        """Puts on the host what XLA's offloading will, before a layout says so."""
        if op.opcode in _STAY_ON_HOST and any(map(self._is_on_host, inputs[:1])):
            self._on_host.update(leaves_in(value))
        elif op.opcode == "dynamic-update-slice" and any(map(self._is_on_host, inputs[:2])):
            self._on_host.update(leaves_in((value, inputs[0])))

    def _is_on_host(self, value: _Value) -> bool:
        return isinstance(value, Buffer) and value in self._on_host

    def _allocate(
        self, home: Computation, op: Instruction, shape: Shape, element: Ints = ()
    ) -> _Value:
        if not shape.is_tuple:
            return self._buffer(home, op, element, shape)
        parts = enumerate(shape.elements)
        return tuple([self._allocate(home, op, each, (*element, i)) for i, each in parts])

    def _buffer(self, home: Computation, op: Instruction, element: Ints, shape: Shape) -> Buffer:
        now = len(self._schedule)
        buffer = Buffer(home.name, op, element, shape, shape.padded_byte_size, now, now)
        if shape.layout_details and shape.memory_space == HOST_MEMORY:
            self._on_host.add(buffer)
        self._buffers.append(buffer)
        return buffer

    def _use(self, value: _Value, time: int) -> None:
        for buffer in leaves_in(value):
            buffer.end = max(buffer.end, time)


def _replaced(value: _Value, replacements: dict[Buffer, _Value]) -> _Value:
    if isinstance(value, Buffer):
        return replacements.get(value, value)
    return tuple([_replaced(each, replacements) for each in value])
