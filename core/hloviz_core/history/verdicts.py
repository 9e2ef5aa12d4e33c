"""Verdicts on the steps of a history, where other steps may bear on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from hloviz_core.analysis.devices import device_counts
from hloviz_core.check.checker import Checker
from hloviz_core.check.feeds import Given
from hloviz_core.check.scope import Focus
from hloviz_core.check.verdict import Verdict
from hloviz_core.history.step import PassRun, Step
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.interpret.arrays import Array
from hloviz_core.ir import Editor, Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite

_MAX_PARTNERS = 4


class StepChecker:
    """Checks the steps of one history, in any order. Each thread needs its own.

    An inferred step may be half of what XLA did, such as taking a `negate` from above a `reduce`
    while the next step puts it back below. So it is not blamed before its partners are heard.
    """

    def __init__(self, history: History, inputs: Mapping[str, Array] | None = None) -> None:
        """Raises `HloError` where the inputs do not fit the history's first module."""
        self._history = history
        self._inputs = None if inputs is None else by_position(inputs, history.source.initial)
        self._checker = Checker(self._inputs)
        self._scratch: Timeline | None = None
        self._passes: dict[int, Verdict] = {}

    def check(self, module_after: Module, step: Step, progress: Progress = no_progress) -> Verdict:
        """Only reads the module."""
        progress(f"checking step {step.number}")
        if not step.rewrite.inferred:
            return self._checker.check(module_after, step.rewrite)
        if (verdict := self._checker.glance(module_after, step.rewrite)).status != "differs":
            return verdict
        steps = self._steps_of(step.run, step.number)
        if together := self._with_partners(step, steps):
            return together
        verdict = self._checker.check(module_after, step.rewrite)
        if verdict.status != "differs" or len(steps) == 1:
            return verdict
        return self._within_pass(verdict, steps)

    def _with_partners(self, step: Step, steps: Sequence[Step]) -> Verdict | None:
        """Takes in the nearest steps that touch the same instructions, one by one."""
        group, numbers, first = [step], [step.number], steps[0].number
        for _ in range(_MAX_PARTNERS):
            touched = _touched(group)
            others = [
                s
                for s in steps
                if s.number not in numbers and not touched.isdisjoint(_touched([s]))
            ]
            if not others:
                break
            group.append(min(others, key=lambda other: abs(other.number - step.number)))
            numbers = sorted(each.number for each in group)
            span = steps[numbers[0] - first : numbers[-1] - first + 1]
            verdict = self._checker.glance(*self._merged(span), _focus(group, span))
            if verdict.status in ("same", "inexact"):
                listed = ", ".join(str(number) for number in numbers if number != step.number)
                return replace(verdict, reason=f"together with step {listed}, {verdict.reason}")
        return None

    def _within_pass(self, verdict: Verdict, steps: Sequence[Step]) -> Verdict:
        """XLA's snapshots are the only modules that it vouches for."""
        run = steps[0].run
        if run.index not in self._passes:
            self._passes[run.index] = self._checker.check(*self._merged(steps))
        whole = self._passes[run.index]
        if whole.status in ("same", "inexact"):
            return Verdict(
                "same",
                f"other steps of {run.name} make up for what this one changes",
                None,
                whole.evidence,
            )
        if whole.status == "unchecked":
            reason = f"{verdict.reason}, but other steps of {run.name} may make up for it"
            return Verdict("unchecked", f"{reason} ({whole.reason})", verdict.witness)
        return verdict

    def _steps_of(self, run: PassRun, number: int) -> list[Step]:
        history = self._history
        while (earlier := history.step(number - 1)) and earlier.run == run:
            number -= 1
        later = map(history.step, range(number, 1 << 62))
        return [step for step in takewhile(lambda s: s and s.run == run, later) if step]

    def _at(self, position: int) -> Module:
        self._scratch = self._scratch or Timeline(self._history)
        self._scratch.seek(position)
        return self._scratch.module

    def _merged(self, steps: Sequence[Step]) -> tuple[Module, Rewrite]:
        """The module after these steps, and one rewrite that does what they do."""
        editor = Editor(self._at(steps[0].number - 1))
        for step in steps:
            _redo(editor, step.rewrite)
        delta = editor.delta()
        editor.roll_back()
        return self._at(steps[-1].number), Rewrite("", "", "", delta, inferred=True)


def _touched(steps: Iterable[Step]) -> set[tuple[str, str]]:
    edits = (edit for step in steps for edit in step.rewrite.delta.edits)
    return {(e.computation, name) for e in edits for name in (*e.before.instructions, *e.added)}


def _focus(group: Sequence[Step], span: Sequence[Step]) -> Focus:
    """What the group touches. Where a step between them replaces any of that, its part too."""
    touched = _touched(group)
    for step in span:
        edits = step.rewrite.delta.edits
        if any((edit.computation, name) in touched for edit in edits for name in edit.removed):
            touched |= _touched([step])
    homes = {home for home, _ in touched}
    return {home: frozenset(name for each, name in touched if each == home) for home in homes}


def _redo(editor: Editor, rewrite: Rewrite) -> None:
    editor.set_module_header(rewrite.delta.header_after)
    for edit in rewrite.delta.edits:
        if edit.after.header is None:
            editor.remove_computation(edit.computation)
            continue
        editor.set_computation_header(edit.computation, edit.after.header)
        for name in edit.removed:
            editor.remove(edit.computation, name)
        for name, instruction in edit.after.instructions.items():
            editor.put(edit.computation, instruction, edit.after.ranks[name])


def by_position(inputs: Mapping[str, Array], module: Module) -> dict[str, Array]:
    """Raises `HloError` where they do not fit its parameters."""
    given = Given.of(inputs, module.entry.parameters)
    given.check_fit(module.entry.parameters, device_counts(module))
    return given.by_position()
