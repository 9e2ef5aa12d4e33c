"""Finds what runs on the device, and follows each value from kernel to kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from hloviz.render.figure import Key
from hloviz.render.summaries import is_wrapper, main_operation
from hloviz_core.analysis.asynchronous import collectives_of, synchronous
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.opcodes import async_stage

_MAX_NESTING = 12  # of frames; a deeper loop or call is a card, and its body stands apart

_Value: TypeAlias = "frozenset[Key] | list[_Value]"
"""The kernels that a value comes from; for a tuple that was built here, those of each element."""

_NOTHING: frozenset[Key] = frozenset()
_SLOT = "\0slot"  # begins the name in a key that stands for a slot of a loop's state


@dataclass
class Kernel:
    """What one card stands for."""

    kind: Literal["parameter", "kernel", "scalars", "control"]
    home: Computation
    instructions: list[Instruction]  # one, but for `scalars`; a start stands for its done too
    frame: str
    inputs: dict[Key, None] = field(default_factory=dict)
    carried: dict[Key, None] = field(default_factory=dict)  # inputs from a loop's previous trip
    results: list[int] = field(default_factory=list)  # which of the module's results it makes


@dataclass(frozen=True)
class KernelFrame:
    """The body of a loop or a call, or a branch."""

    caller: Instruction
    home: str  # the caller's computation
    parent: str
    branch: int | None
    stands_apart: bool  # if so, its caller has a card


class KernelGraph:
    """The kernels of a computation and of all that its control flow runs, each of them once.

    With `nests`, a callee is a frame among its caller's kernels. Without, its caller is a card
    and the frame stands apart, which suits a large module.
    """

    def __init__(self, module: Module, start: Computation, nests: bool) -> None:
        self.kernels: dict[Key, Kernel] = {}  # each after its inputs
        self.frames: dict[str, KernelFrame] = {}
        self._module, self._nests = module, nests
        self._visited = {start.name}
        self._waiting: list[tuple[Computation, str]] = []
        self._slot_users: dict[Key, list[Kernel]] = {}
        self._started: dict[str | None, _Value] = {}  # by channel
        # A program of scalars alone has nothing else to show.
        self._groups_scalars = any(not _is_index(each) for each in start.instructions.values())
        root = self._run(start, "", None, 0)
        for number, value in enumerate(root if isinstance(root, list) else [root]):
            for key in _sources(value):
                self.kernels[key].results.append(number)
        for body, frame in self._waiting:  # it grows
            self._run(body, frame, [], 0)

    def _run(
        self, home: Computation, frame: str, arguments: Sequence[_Value] | None, depth: int
    ) -> _Value:
        values: dict[str, _Value] = {}
        for each in home:
            operands = [values.get(name, _NOTHING) for name in each.operands]
            if each.opcode != "parameter":
                values[each.name] = self._value(home, each, operands, frame, depth)
            elif arguments is None:
                values[each.name] = self._add("parameter", home, each, [], frame)
            elif each.literal.isdecimal() and each.parameter_number < len(arguments):
                values[each.name] = arguments[each.parameter_number]
        return values.get(home.header.root, _NOTHING)

    def _value(
        self, home: Computation, each: Instruction, operands: list[_Value], frame: str, depth: int
    ) -> _Value:
        if each.opcode == "tuple":
            return operands
        if each.opcode == "get-tuple-element" and operands:
            return _element(operands[0], each)
        if each.opcode == "constant":
            return _NOTHING
        stage = async_stage(each.opcode)
        if each.facts.aliases or (stage and stage.stage != "start"):
            return operands[0] if operands else _NOTHING
        if each.facts.control_flow and not self._is_one_kernel(each):
            return self._control_flow(home, each, operands, frame, depth)
        if self._groups_scalars and self._is_index_arithmetic(each, operands):
            return self._add("scalars", home, each, operands, frame)
        # A TPU starts and finishes some collectives in fusions, which share a channel.
        chained = collectives_of(self._module, home, each) if each.opcode == "fusion" else []
        stages = {x.stage: x.collective.attributes.get("channel_id") for x in chained}
        if "done" in stages:
            return self._started.get(stages["done"]) or _sources(operands)
        value = self._add("kernel", home, each, operands, frame)
        if "start" in stages:
            self._started[stages["start"]] = value
        return value

    def _is_one_kernel(self, each: Instruction) -> bool:
        if not is_wrapper(each):
            return False
        bodies = filter(None, map(self._module.computations.get, each.callees))
        return not any(x.facts.control_flow for body in bodies for x in body.instructions.values())

    def _is_index_arithmetic(self, each: Instruction, operands: list[_Value]) -> bool:
        """Whether it computes an integer or a flag from nothing but others of its kind."""
        family = (
            main_operation(self._module.computations, each).facts.family if _is_index(each) else ""
        )
        return family in ("input", "elementwise", "data movement") and all(
            key[1].startswith(_SLOT) or self.kernels[key].kind == "scalars"
            for key in _sources(operands)
        )

    def _add(
        self,
        kind: Literal["parameter", "kernel", "scalars", "control"],
        home: Computation,
        each: Instruction,
        operands: list[_Value],
        frame: str,
    ) -> _Value:
        key = (frame, "scalars " if kind == "scalars" else each.name)
        if kind != "scalars" and key in self.kernels:  # a loop's body and condition share a name
            key = (frame, f"{each.name} ")
        kernel = self.kernels.setdefault(key, Kernel(kind, home, [], frame))
        kernel.instructions.append(each)
        for source in sorted(_sources(operands) - {key}):
            if source[1].startswith(_SLOT):
                self._slot_users.setdefault(source, []).append(kernel)
            else:
                kernel.inputs[source] = None
        return frozenset([key])

    def _control_flow(
        self, home: Computation, each: Instruction, operands: list[_Value], frame: str, depth: int
    ) -> _Value:
        callees = [x for name in each.callees if (x := self._module.computations.get(name))]
        fresh = [x for x in callees if x.name not in self._visited]
        self._visited.update(x.name for x in fresh)
        is_loop = each.opcode == "while" and len(callees) == 2
        nests = self._nests and depth < _MAX_NESTING and bool(callees) and fresh == callees
        frames = {x.name: callees[-1].name if is_loop else x.name for x in fresh}
        for number, callee in enumerate(callees):
            if callee in fresh:
                branch = number if each.opcode == "conditional" else None
                found = KernelFrame(each, home.name, frame if nests else "", branch, not nests)
                self.frames.setdefault(frames[callee.name], found)
        if not nests:
            self._waiting += [(x, frames[x.name]) for x in fresh]
            return self._add("control", home, each, operands, frame)
        if is_loop:
            state = operands[0] if operands else _NOTHING
            return self._loop(callees[0], callees[1], each, state, depth + 1)
        if each.opcode != "conditional":
            return self._run(callees[0], callees[0].name, operands, depth + 1)
        choice = self._add("control", home, each, operands[:1], frame)
        results = []
        for callee, argument in zip(callees, operands[1:], strict=False):
            count = len(self.kernels)
            results.append(self._run(callee, callee.name, [argument], depth + 1))
            for kernel in list(self.kernels.values())[count : count + 1]:
                kernel.inputs.update(dict.fromkeys(_sources(choice)))
        return _merged(results)

    def _loop(
        self,
        condition: Computation,
        body: Computation,
        loop: Instruction,
        state: _Value,
        depth: int,
    ) -> _Value:
        """Runs the body once on stand-ins for the slots, and then says what fills each slot."""
        count = len(loop.shape.elements) if loop.shape.is_tuple else 1
        slots = [(body.name, f"{_SLOT}{number}") for number in range(count)]

        def split(value: _Value) -> list[frozenset[Key]]:
            is_split = isinstance(value, list) and loop.shape.is_tuple and len(value) == count
            return [_sources(x) for x in value] if is_split else [_sources(value)] * count  # type: ignore[arg-type]

        stand_ins: list[_Value] = [frozenset([slot]) for slot in slots]
        argument = stand_ins if loop.shape.is_tuple else stand_ins[0]
        result = self._run(body, body.name, [argument], depth)
        self._run(condition, body.name, [argument], depth)
        first, later = (dict(zip(slots, split(x), strict=True)) for x in (state, result))
        for slot in slots:
            for kernel in self._slot_users.pop(slot, []):
                for source in sorted(first[slot]):
                    if source[1].startswith(_SLOT):  # of a loop around this one
                        self._slot_users.setdefault(source, []).append(kernel)
                    else:
                        kernel.inputs[source] = None
                made = (x for x in sorted(later[slot]) if not x[1].startswith(_SLOT))
                kernel.carried.update(dict.fromkeys(made))
        after: list[_Value] = [
            _NOTHING.union(*(first.get(source, [source]) for source in later[slot]))
            for slot in slots
        ]
        return after if loop.shape.is_tuple else after[0]


def _is_index(instruction: Instruction) -> bool:
    """Whether its result is one integer or flag, or a tuple of them."""
    leaves = list(synchronous(instruction).shape.leaves())
    return bool(leaves) and all(x.size == 1 and x.element_type[0] in "sup" for x in leaves)


def _element(value: _Value, selection: Instruction) -> _Value:
    try:
        return value[selection.tuple_index] if isinstance(value, list) else value
    except (HloError, IndexError):  # an invalid module is drawn too
        return _sources(value)


def _sources(value: _Value) -> frozenset[Key]:
    if not isinstance(value, list):
        return value
    found: set[Key] = set()
    waiting, seen = [value], set()
    while waiting:  # tuples may nest deeply, and hold one tuple many times
        for each in waiting.pop():
            if not isinstance(each, list):
                found |= each
            elif id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)
    return frozenset(found)


def _merged(values: list[_Value]) -> _Value:
    """The value of a conditional, from those of its branches."""
    tuples = [each for each in values if isinstance(each, list)]
    if len(tuples) < len(values) or not tuples:
        return _sources(values)
    return [_sources(list(elements)) for elements in zip(*tuples, strict=False)]
