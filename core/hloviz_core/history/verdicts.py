"""Verdicts on the steps of a history, where other steps may bear on it."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from hloviz_core.analysis.devices import device_counts
from hloviz_core.check.checker import Checker, across_partitioning
from hloviz_core.check.feeds import Given
from hloviz_core.check.operations import is_elided_constant
from hloviz_core.check.repeats import SearchMemo
from hloviz_core.check.scope import CheckScope, Focus
from hloviz_core.check.stages import Surroundings
from hloviz_core.check.verdict import Verdict
from hloviz_core.history.parts import Part, is_large, walk_parts
from hloviz_core.history.signature import global_signature
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.interpret.arrays import Array
from hloviz_core.interpret.signature import GlobalSignature
from hloviz_core.ir import Editor, Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite

_MAX_PARTNERS = 4
_STEPS_PER_PART, _STEPS_PER_PART_WITH_INPUTS = 2000, 50
_MEMORY_TO_RUN = 2 << 30  # bytes, that a run of whole modules on the user's inputs may take


class FittedInputs(NamedTuple):
    """The user's inputs in the form that holds at every step of one history."""

    arrays: Mapping[str, Array]
    signature: GlobalSignature

    @staticmethod
    def of(history: History, inputs: Mapping[str, Array]) -> FittedInputs:
        """Raises `HloError` where they do not fit the history's first module."""
        first = history.source.initial
        given = Given.of(inputs, first.entry.parameters)
        given.check_fit(first.entry.parameters, device_counts(first))
        return FittedInputs(given.by_position(), global_signature(history))


class StepChecker:
    """Checks the steps of one history, in any order. Each thread needs its own."""

    def __init__(
        self,
        history: History,
        inputs: Mapping[str, Array] | FittedInputs | None = None,
        memo: SearchMemo | None = None,
    ) -> None:
        """Raises `HloError` where the inputs do not fit the history's first module."""
        if isinstance(inputs, Mapping):
            inputs = FittedInputs.of(history, inputs)
        arrays, signature = inputs or (None, None)
        self._history, self._checker = history, Checker(arrays, signature, memo)

    def check(
        self, module_after: Module, step: StepRecord, progress: Progress = no_progress
    ) -> Verdict:
        """Gives the verdict on a step. It does not change the module."""
        progress(f"checking step {step.number:,}, in {step.pass_name}")
        around = (
            _PassOfStep(self._history, step, module_after)
            if step.rewrite.inferred
            else Surroundings()
        )
        return self._checker.check(module_after, step.rewrite, progress, surroundings=around)


def judged_steps(
    history: History,
    steps: Iterable[StepRecord],
    inputs: Mapping[str, Array] | None = None,
    progress: Progress = no_progress,
) -> Generator[tuple[StepRecord, Verdict]]:
    """Yields each of these steps, which must come in order, with its verdict.

    Those of a large dump are checked in parts, side by side, and their witnesses have no case.
    """
    if not is_large(history):
        checker, cursor = StepChecker(history, inputs), HistoryCursor(history)
        for step in steps:
            cursor.seek(step.number)
            yield step, checker.check(cursor.module, step, progress)
        return
    fitted = None if inputs is None else FittedInputs.of(history, inputs)
    longest = _STEPS_PER_PART if inputs is None else _STEPS_PER_PART_WITH_INPUTS
    room = 0 if inputs is None else _MEMORY_TO_RUN + sum(x.nbytes for x in inputs.values())
    parts: list[Part] = []
    for step in (steps := list(steps)):
        start, stop = parts[-1] if parts else (0, -1)
        goes_on = stop == step.number - 1 and history.steps[start].run == step.run
        if goes_on and stop - start < longest:
            parts[-1] = Part(start, step.number)
        else:
            parts.append(Part(step.number - 1, step.number))
    checkers = partial(_PartChecker, fitted)
    with closing(walk_parts(history, checkers, parts, progress, room=room)) as results:
        yield from zip(steps, chain.from_iterable(results), strict=True)


def with_case(
    history: History, step: StepRecord, verdict: Verdict, inputs: Mapping[str, Array] | None
) -> Verdict:
    """Makes a verdict of `judged_steps` again, if its witness has lost its case on the way."""
    if verdict.witness is None or verdict.witness.case or not is_large(history):
        return verdict
    again = StepChecker(history, inputs).check(history.module_at(step.number), step)
    return again if again.status == verdict.status else verdict


class _PartChecker:
    """Checks the steps of one part after another, and reuses its searches among all of them."""

    def __init__(self, inputs: FittedInputs | None, history: History, progress: Progress) -> None:
        self.cursor, self._inputs, self._progress = HistoryCursor(history), inputs, progress
        self._memo = SearchMemo()

    def walk(self, stop: int) -> list[Verdict]:
        cursor = self.cursor
        # A new one counts the devices anew, whichever parts this process had before.
        checker = StepChecker(cursor.history, self._inputs, self._memo)
        steps = islice(cursor, stop - cursor.position)
        return [checker.check(cursor.module, x, self._progress).without_case() for x in steps]


@dataclass
class _PassOfStep(Surroundings):
    """Offers the checker the other steps of a pass, to consider before it blames this one.

    An inferred step may be half of what XLA did: one may take a `negate` from above a `reduce`, and
    the next put it back below.
    """

    history: History
    step: StepRecord
    module: Module  # after the step

    def partners(self) -> Iterator[tuple[CheckScope, str]]:
        step, steps, group = self.step, self.history.pass_of(self.step), [self.step]
        numbers = [step.number]
        for _ in range(_MAX_PARTNERS):
            touched = {place for each in group for place in each.touched}
            nearest = sorted(steps, key=lambda other: abs(other.number - step.number))
            others = (x for x in nearest if x.number not in numbers and touched & {*x.touched})
            if (partner := next(others, None)) is None:
                return
            group.append(partner)
            numbers = sorted(each.number for each in group)
            span = steps[numbers[0] - steps[0].number : numbers[-1] - steps[0].number + 1]
            editor = Editor(self._module_at(numbers[0] - 1))
            for each in span:
                _redo(editor, each.rewrite)
            scope = CheckScope.of_step(editor.module, editor.delta())
            if not scope.is_whole:
                listed = ", ".join(str(number) for number in numbers if number != step.number)
                yield replace(scope, focus=_focus(group, span)), listed

    def whole_pass(self) -> tuple[CheckScope, str] | None:
        if len(steps := self.history.pass_of(self.step)) == 1:
            return None
        ends = self._module_at(steps[0].number - 1), self._module_at(steps[-1].number)
        scope = CheckScope.of_modules(*ends, lasting_constants(ends[0], steps))
        return across_partitioning(scope), self.step.pass_name

    def _module_at(self, position: int) -> Module:
        cursor = HistoryCursor(self.history, self.module.copy(), self.step.number)
        cursor.seek(position)
        return cursor.module


def lasting_constants(module: Module, steps: Iterable[StepRecord]) -> set[str]:
    """Names the `{...}` constants of a module that none of these steps removes or makes anew."""
    names = {each.name for _, each in module.walk() if is_elided_constant(each)}
    for step in steps:
        if not names:
            break
        for edit in step.rewrite.delta.edits:
            names.difference_update(edit.removed, edit.added)
    return names


def _focus(group: Sequence[StepRecord], span: Sequence[StepRecord]) -> Focus:
    """What the group touches. Where a step between them replaces any of that, its part too."""
    touched = {place for step in group for place in step.touched}
    for step in span:
        edits = step.rewrite.delta.edits
        if any((edit.computation, name) in touched for edit in edits for name in edit.removed):
            touched.update(step.touched)
    homes = {home for home, _ in touched}
    return {home: frozenset(name for each, name in touched if each == home) for home in homes}


def _redo(editor: Editor, rewrite: Rewrite) -> None:
    editor.set_module_header(rewrite.delta.header_after)
    if renumbering := rewrite.delta.renumbering:
        renumbering.apply(editor.module)
    for edit in rewrite.delta.edits:
        if edit.after.header is None:
            editor.remove_computation(edit.computation)
            continue
        editor.set_computation_header(edit.computation, edit.after.header)
        for name in edit.removed:
            editor.remove(edit.computation, name)
        for name, instruction in edit.after.instructions.items():
            editor.put(edit.computation, instruction, edit.after.ranks[name])
