"""Finds what runs on the device, and follows each value from kernel to kernel."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from hloviz.render.figure import Key
from hloviz.render.summaries import is_wrapper, main_operation
from hloviz_core.analysis.asynchronous import collectives_of, synchronous
from hloviz_core.errors import HloError
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.ir.opcodes import async_stage

_MAX_NESTING = 12  # of frames; a deeper loop or call is a card, and its body stands apart

_Kind = Literal["parameter", "kernel", "scalars", "control"]
_Value: TypeAlias = "frozenset[Key] | list[_Value]"
"""The kernels that a value comes from; for a tuple that was built here, those of each element."""

_NOTHING: frozenset[Key] = frozenset()
_SLOT = "\0slot"  # begins the name in a key that stands for a slot of a loop's state


@dataclass
class Kernel:
    """What one card stands for. The first part of its key names its frame."""

    kind: _Kind
    home: Computation
    instructions: list[Instruction]  # one, but for `scalars`; a start stands for its done too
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


class _Body(NamedTuple):
    """A computation that is being followed."""

    home: Computation
    frame: str  # that its kernels lie in
    depth: int = 0  # of that frame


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
        self._waiting: list[_Body] = []
        self._slot_users: dict[Key, list[Kernel]] = {}
        self._started: dict[str | None, _Value] = {}  # by channel
        # A program of scalars alone has nothing else to show.
        self._groups_scalars = any(not _is_index(each) for each in start.instructions.values())
        root = self._run(_Body(start, ""), None)
        for number, value in enumerate(root if isinstance(root, list) else [root]):
            for key in _sources(value):
                self.kernels[key].results.append(number)
        for body in self._waiting:  # it grows
            self._run(body, [])

    def _run(self, body: _Body, arguments: Sequence[_Value] | None) -> _Value:
        """Adds a body's kernels, and returns its value. Without arguments, parameters get cards."""
        values: dict[str, _Value] = {}
        for each in body.home:
            operands = [values.get(name, _NOTHING) for name in each.operands]
            if each.opcode != "parameter":
                values[each.name] = self._value(body, each, operands)
            elif arguments is None:
                values[each.name] = self._add("parameter", body, each, [])
            elif each.literal.isdecimal() and each.parameter_number < len(arguments):
                values[each.name] = arguments[each.parameter_number]
        return values.get(body.home.header.root, _NOTHING)

    def _value(self, body: _Body, each: Instruction, operands: list[_Value]) -> _Value:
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
            return self._control_flow(body, each, operands)
        if self._groups_scalars and self._is_index_arithmetic(each, operands):
            return self._add("scalars", body, each, operands)
        # A TPU starts and finishes some collectives in fusions, which share a channel.
        chained = collectives_of(self._module, body.home, each) if each.opcode == "fusion" else []
        stages = {x.stage: x.collective.attributes.get("channel_id") for x in chained}
        if "done" in stages:
            return self._started.get(stages["done"]) or _sources(operands)
        value = self._add("kernel", body, each, operands)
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

    def _add(self, kind: _Kind, body: _Body, each: Instruction, operands: list[_Value]) -> _Value:
        key = (body.frame, "scalars " if kind == "scalars" else each.name)
        if kind != "scalars" and key in self.kernels:  # a loop's body and condition share a name
            key = (body.frame, f"{each.name} ")
        kernel = self.kernels.setdefault(key, Kernel(kind, body.home, []))
        kernel.instructions.append(each)
        self._connect(kernel, _sources(operands) - {key})
        return frozenset([key])

    def _connect(self, kernel: Kernel, sources: Iterable[Key]) -> None:
        """Adds inputs. The slot of a loop waits until it is known what fills it."""
        for source in sorted(sources):
            if source[1].startswith(_SLOT):
                self._slot_users.setdefault(source, []).append(kernel)
            else:
                kernel.inputs[source] = None

    def _control_flow(self, body: _Body, each: Instruction, operands: list[_Value]) -> _Value:
        callees = [x for name in each.callees if (x := self._module.computations.get(name))]
        fresh = [x for x in callees if x.name not in self._visited]
        self._visited.update(x.name for x in fresh)
        is_loop = each.opcode == "while" and len(callees) == 2
        nests = self._nests and body.depth < _MAX_NESTING and bool(callees) and fresh == callees
        parent, depth = (body.frame, body.depth + 1) if nests else ("", 0)
        inner = [_Body(x, callees[-1].name if is_loop else x.name, depth) for x in fresh]
        for callee in inner:
            branch = callees.index(callee.home) if each.opcode == "conditional" else None
            frame = KernelFrame(each, body.home.name, parent, branch, not nests)
            self.frames.setdefault(callee.frame, frame)
        if not nests:
            self._waiting += inner
            return self._add("control", body, each, operands)
        if is_loop:
            return self._loop(inner[0], inner[1], each, operands[0] if operands else _NOTHING)
        if each.opcode != "conditional":
            return self._run(inner[0], operands)
        choice = self._add("control", body, each, operands[:1])
        results = []
        for callee, argument in zip(inner, operands[1:], strict=False):
            count = len(self.kernels)
            results.append(self._run(callee, [argument]))
            for kernel in list(self.kernels.values())[count : count + 1]:
                kernel.inputs.update(dict.fromkeys(_sources(choice)))
        return _merged(results)

    def _loop(self, condition: _Body, body: _Body, loop: Instruction, state: _Value) -> _Value:
        """Runs the body once on placeholders for the slots, and then says what fills each slot."""
        count = len(loop.shape.elements) if loop.shape.is_tuple else 1
        slots = [(body.frame, f"{_SLOT}{number}") for number in range(count)]

        def split(value: _Value) -> list[frozenset[Key]]:
            if isinstance(value, list) and loop.shape.is_tuple and len(value) == count:
                return [_sources(element) for element in value]
            return [_sources(value)] * count

        placeholders: list[_Value] = [frozenset([slot]) for slot in slots]
        argument = placeholders if loop.shape.is_tuple else placeholders[0]
        result = self._run(body, [argument])
        self._run(condition, [argument])
        first, later = (dict(zip(slots, split(x), strict=True)) for x in (state, result))
        for slot in slots:
            for kernel in self._slot_users.pop(slot, []):
                self._connect(kernel, first[slot])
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
