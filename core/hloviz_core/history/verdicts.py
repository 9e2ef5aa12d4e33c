"""Verdicts on the steps of a history, where a step's neighbours may bear on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

from hloviz_core.analysis.devices import device_counts
from hloviz_core.check.checker import Checker, check_modules
from hloviz_core.check.feeds import Given
from hloviz_core.check.verdict import Verdict
from hloviz_core.errors import HloError
from hloviz_core.history.step import PassRun, Step
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.interpret.arrays import Array
from hloviz_core.ir import Editor, Module
from hloviz_core.rewrite.rewrite import Rewrite

_WINDOWS = ((0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (0, 4), (4, 0), (3, 3), (0, 16), (16, 0))
"""How many steps before and after a suspect one are taken together with it, in turn."""


class StepChecker:
    """Checks the steps of one history, in any order. Each thread needs its own.

    An inferred step may be half of what XLA did, such as taking a `negate` from above a `reduce`
    while the next step puts it back below. So it is not blamed before its neighbours are heard.
    """

    def __init__(self, history: History, inputs: Mapping[str, Array] | None = None) -> None:
        """Raises `HloError` where the inputs do not fit the history's first module."""
        self._history = history
        self._inputs = None if inputs is None else _by_position(inputs, history.source.initial)
        self._checker = Checker(self._inputs)
        self._scratch: Timeline | None = None
        self._passes: dict[int, Verdict] = {}

    def check(self, module_after: Module, step: Step) -> Verdict:
        """Only reads the module."""
        if not step.rewrite.inferred:
            return self._checker.check(module_after, step.rewrite)
        if (verdict := self._checker.glance(module_after, step.rewrite)).status != "differs":
            return verdict
        steps = self._steps_of(step.run, step.number)
        if together := self._with_neighbours(step, steps):
            return together
        verdict = self._checker.check(module_after, step.rewrite)
        if verdict.status != "differs" or len(steps) == 1:
            return verdict
        return self._within_pass(verdict, steps)

    def _with_neighbours(self, step: Step, steps: Sequence[Step]) -> Verdict | None:
        place = step.number - steps[0].number
        spans = (
            (max(place - back, 0), min(place + ahead + 1, len(steps))) for back, ahead in _WINDOWS
        )
        for start, stop in dict.fromkeys(spans):
            if stop - start > 1:
                verdict = self._checker.glance(*self._merged(steps[start:stop]))
                if verdict.status in ("same", "inexact"):
                    numbers = f"{steps[start].number} to {steps[stop - 1].number}"
                    return replace(verdict, reason=f"over steps {numbers}, {verdict.reason}")
        return None

    def _within_pass(self, verdict: Verdict, steps: Sequence[Step]) -> Verdict:
        """XLA's snapshots are the only modules that it vouches for."""
        run = steps[0].run
        if run.index not in self._passes:
            before = self._at(steps[0].number - 1).copy()
            try:
                whole = check_modules(before, self._at(steps[-1].number), self._inputs)
            except HloError as error:
                whole = Verdict("unchecked", error.cause)
            if whole.status == "unchecked":  # too large to run from end to end
                whole = self._checker.check(*self._merged(steps))
            self._passes[run.index] = whole
        whole = self._passes[run.index]
        if whole.status in ("same", "inexact"):
            return Verdict("same", f"other steps of {run.name} make up for what this one changes")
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


def _by_position(inputs: Mapping[str, Array], module: Module) -> dict[str, Array]:
    given = Given.of(inputs, module.entry.parameters)
    given.check_fit(module.entry.parameters, device_counts(module))
    return given.by_position()
