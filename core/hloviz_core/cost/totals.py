"""Instructions, bytes and FLOPs: of a module, and what a step adds to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import filterfalse

from hloviz_core.cost.work import Measure, ShapeOf, Work, bytes_written, flops
from hloviz_core.ir import EXTERNAL, Computation, Delta, Edit, Instruction, Module, Shape
from hloviz_core.ir.shape import UNKNOWN
from hloviz_core.ir.walk import breadth_first, dependencies_first
from hloviz_core.progress import Progress, no_progress, reporting

Body = Mapping[str, Instruction]
Repeat = Callable[[str, Instruction, Work], Work]
"""Multiplies the work of a loop, in the named computation, by its trip count."""


@dataclass(frozen=True, slots=True)
class Cost:
    """Counts of instructions as written, and of bytes written and FLOPs in a run of the entry."""

    instructions: int = 0
    bytes: int = 0
    flops: int = 0

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.instructions + other.instructions,
            self.bytes + other.bytes,
            self.flops + other.flops,
        )

    def __sub__(self, other: Cost) -> Cost:
        return self + Cost(-other.instructions, -other.bytes, -other.flops)


class Totals:
    """What one run of a computation costs by some measure, with all that it calls."""

    def __init__(
        self,
        module: Module,
        measure: Measure,
        repeat: Repeat | None = None,
        progress: Progress = no_progress,
        undone: Iterable[Edit] = (),
    ) -> None:
        """With `undone`, it measures the module as it was before these edits."""
        self._module, self._measure = module, measure
        self._repeat, self._progress = repeat, progress
        self._undone = {edit.computation: edit for edit in undone}
        self._totals: dict[str, int] = {}

    def of(self, computation: str) -> int:
        if computation in self._totals:
            return self._totals[computation]
        own: dict[str, int] = {}
        calls: dict[str, Counter[str]] = {}
        is_known = self._totals.__contains__
        for name in breadth_first([computation], lambda name: filterfalse(is_known, calls[name])):
            body = self._body_of(name)
            instructions = reporting(body.values(), self._progress)
            own[name], calls[name] = _summed(self._in(name), instructions, shapes_in(body))
        for name in dependencies_first(list(own), calls.__getitem__):
            called = (times * self._totals.get(callee, 0) for callee, times in calls[name].items())
            self._totals[name] = own[name] + sum(called)
        return self._totals[computation]

    def of_instruction(self, computation: str, instruction: Instruction) -> int:
        own, calls = self._in(computation)(instruction, shapes_in(self._body_of(computation)))
        return own + sum(times * self.of(callee) for callee, times in calls)

    def _body_of(self, computation: str) -> Body:
        if edit := self._undone.get(computation):
            return edit.body_before(self._module.computations.get(computation))
        return _body(self._module, computation)

    def _in(self, computation: str) -> Measure:
        measure, repeat = self._measure, self._repeat
        if repeat is None:
            return measure
        return lambda each, shape_of: repeat(computation, each, measure(each, shape_of))


def instruction_flops(module: Module, computation: Computation, instruction: Instruction) -> int:
    """The FLOPs of one run of an instruction, with each loop counted once."""
    return Totals(module, flops).of_instruction(computation.name, instruction)


def module_cost(module: Module, progress: Progress = no_progress) -> Cost:
    """The cost of a module, with each loop counted once. This walks the module."""
    totals = (Totals(module, each, progress=progress) for each in (bytes_written, flops))
    return Cost(module.instruction_count, *(each.of(module.header.entry) for each in totals))


def step_cost(module_after: Module, delta: Delta) -> Cost:
    """The cost after the step less the cost before, from the touched instructions alone."""
    instructions = sum(
        _count(edit.after.instructions) - _count(edit.before.instructions) for edit in delta.edits
    )
    return Cost(
        instructions,
        _change(bytes_written, module_after, delta),
        _change(flops, module_after, delta),
    )


def shapes_in(body: Body) -> ShapeOf:
    return lambda name: body[name].shape if name in body else UNKNOWN


def _body(module: Module, computation: str) -> Body:
    found = module.computations.get(computation)
    return {} if found is None else found.instructions


def _count(body: Body) -> int:
    return sum(each.opcode != EXTERNAL for each in body.values())


def _summed(
    measure: Measure, instructions: Iterable[Instruction], shape_of: ShapeOf
) -> tuple[int, Counter[str]]:
    total, runs = 0, Counter[str]()
    for instruction in instructions:
        own, calls = measure(instruction, shape_of)
        total += own
        for callee, times in calls:
            runs[callee] += times
    return total, runs


def _change(measure: Measure, module: Module, delta: Delta) -> int:
    """What a delta adds to the module's total.

    Totals are linear in each computation's work. So an edit's effect is the change in its own
    work, with calls priced as before the step, times the runs that it has after the step.
    """
    before = Totals(module, measure, undone=delta.edits)
    changes = {e.computation: _edit_change(measure, module, e, before) for e in delta.edits}
    runs = _runs(measure, module, [name for name, change in changes.items() if change])
    total = sum(change * runs[name] for name, change in changes.items() if change)
    if delta.header_before.entry != delta.header_after.entry:
        total += before.of(delta.header_after.entry) - before.of(delta.header_before.entry)
    return total


def _edit_change(measure: Measure, module: Module, edit: Edit, before: Totals) -> int:
    old, new = edit.before.instructions, edit.after.instructions
    shape_after = shapes_in(_body(module, edit.computation))

    def shape_before(name: str) -> Shape:
        return old[name].shape if name in old else shape_after(name)

    # An untouched reduce costs more once its operand has grown.
    resized = [name for name in edit.changed if old[name].shape.dims != new[name].shape.dims]
    users = {
        user.name: user
        for name in resized
        for user in module.computations[edit.computation].users(name)
        if user.name not in new
    }
    own_before, calls_before = _summed(measure, [*old.values(), *users.values()], shape_before)
    own, calls = _summed(measure, [*new.values(), *users.values()], shape_after)
    calls.subtract(calls_before)
    called = sum(times * before.of(callee) for callee, times in calls.items() if times)
    return own - own_before + called


def _runs(measure: Measure, module: Module, computations: list[str]) -> dict[str, int]:
    """How often these computations, and all above them, run in one run of the entry."""
    callers: dict[str, Counter[str]] = {}
    for name in breadth_first(computations, callers.__getitem__):
        callers[name] = Counter()
        for home, site in module.callers(name):
            calls = measure(site, shapes_in(home.instructions)).calls
            callers[name][home.name] += sum(times for callee, times in calls if callee == name)
    runs: dict[str, int] = {}
    for name in dependencies_first(list(callers), callers.__getitem__):
        called = (times * runs.get(home, 0) for home, times in callers[name].items())
        runs[name] = (name == module.header.entry) + sum(called)
    return runs
