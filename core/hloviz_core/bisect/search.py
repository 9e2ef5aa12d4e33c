"""Finds the step of a history that changes the result.

On seeded inputs every step is checked in turn, since halving would be misled wherever a later pass
hides a change, and then the first module is compared with the last. On the user's inputs only the
final result matters, so that comparison comes first. Where the ends disagree, halving finds the
pass and then the step.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hloviz_core.bisect.execution import Execution, first_bad_step
from hloviz_core.bisect.ill_typed import lasting_type_error
from hloviz_core.bisect.last_bits import LastBits, step_changing_bits
from hloviz_core.check.checker import check_modules
from hloviz_core.check.effort import AFTER_STEPS
from hloviz_core.check.obligations import Obligations
from hloviz_core.check.verdict import (
    FINDINGS,
    FOR_EVERY_INPUT,
    Evidence,
    Status,
    Verdict,
    gravity,
)
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.signature import global_signature
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History
from hloviz_core.history.verdicts import StepChecker, judged_steps, lasting_constants, with_case
from hloviz_core.interpret.arrays import Array
from hloviz_core.ir import Module
from hloviz_core.progress import Countdown, Progress, no_progress
from hloviz_core.words import counted

Inputs = Mapping[str, Array] | None

# Once the ends have given the answer, a verdict on each step is an extra, and takes a run each.
_MAX_EXTRA_STEPS, _MAX_EXTRA_WORK = 200, 200_000_000
_MILD = ("sign of zero", "more precise")  # kinds of inexactness that any other outranks


class CheckedStep(NamedTuple):
    step: StepRecord
    verdict: Verdict

    @property
    def weight(self) -> tuple[int, bool, int]:
        """A key by which the finding that matters most is the greatest."""
        kind, is_ordinary = self.verdict.inexactness, not self.verdict.needs_extremes
        rank = _MILD.index(kind) if kind in _MILD else len(_MILD)
        return gravity(self.verdict.status), is_ordinary, rank


@dataclass
class HistorySearch:
    """The search of one history. What it has found so far outlasts an interrupt."""

    history: History
    inputs: Inputs = None
    progress: Progress = no_progress
    is_exact: bool = False  # a change in any bit is a finding
    counts: Counter[Status] = field(default_factory=Counter)
    evidence: Counter[Evidence] = field(default_factory=Counter)  # of the steps' verdicts
    flagged: list[CheckedStep] = field(default_factory=list)  # every step that is not `same`
    ends: Verdict | None = None  # of the first module against the last, if they were compared
    found: CheckedStep | None = None
    is_from_ends: bool = False  # they gave the answer, and no step was checked by itself
    last_bits: LastBits | None = None  # where it was looked for, and there is a change
    bits_unknown: str = ""  # why the bits could not be compared
    is_complete: bool = False

    def run(self) -> None:
        self._make_steps()
        # A witness may set values in mid-module, as `computation/name`, which only steps can use.
        has_pins = any("/" in name for name in self.inputs or ())
        if self.inputs is not None and not has_pins:
            self._compare_ends()
        if self.is_settled and (self.is_refuted or not self._affords_each_step):
            self.counts.update([self.found.verdict.status] if self.found else [])
            self.is_from_ends = True
        else:
            self._check_steps(self.inputs if has_pins or self.is_settled else None)
        if self.inputs is None and self.history.steps and not self.is_refuted:
            self._compare_ends()
        is_worth_a_look = self.is_settled and not self.found and self._affords_each_step
        if not self.is_refuted and (self.is_exact or is_worth_a_look):
            self._compare_bits()
        self.is_complete = True

    @property
    def is_refuted(self) -> bool:
        return self.found is not None and self.found.verdict.status == "differs"

    @property
    def is_settled(self) -> bool:
        """Whether the ends were compared on the user's inputs, so that no step's verdict counts."""
        return self.inputs is not None and self.ends is not None and self.ends.status != "unchecked"

    @property
    def changes_ordinary_results(self) -> bool:
        """Whether what was found shows in the result, on the user's inputs or on ordinary ones."""
        if self.found is None or self.is_refuted or self.is_settled:
            return self.found is not None
        if self.inputs is not None:
            return self.found.verdict.evidence == "given"
        verdicts = self.found.verdict, self.ends
        return all(x and x.status == "inexact" and not x.needs_extremes for x in verdicts)

    @cached_property
    def last_module(self) -> Module:
        return self.history.module_at(sys.maxsize)

    def settle(self, obligations: Obligations) -> None:
        """Enters what this search has established, and what it has not."""
        source, ends = self.history.source, self.ends
        for gap in source.gaps:
            obligations.owe("dump", gap)
        if not self.is_complete:
            obligations.owe("steps", "the search was interrupted")
        if self.is_exact and self.bits_unknown:
            obligations.owe("inputs", f"the bits could not be compared: {self.bits_unknown}")
        if self.found:
            obligations.find(self.found.verdict)
        if ends and self.is_settled:
            obligations.clear(
                ends.evidence or "given", "no step changes the result on these inputs"
            )
            return
        if count := self.counts["unchecked"]:
            obligations.owe("steps", f"{counted(count, 'step')} could not be checked")
        for evidence in self.evidence:
            obligations.clear(evidence, "no step changes the result")
        if isinstance(source, DumpSource) and self.is_complete and not self.history.steps:
            obligations.clear("structure", "no pass changes the module")
        if ends and ends.status == "unchecked":
            is_sampled = self.counts["inexact"] or set(self.evidence) - set(FOR_EVERY_INPUT)
            if self.inputs is not None and is_sampled:
                obligations.owe("inputs", f"the inputs given could not be run: {ends.reason}")
            elif ends.witness:
                obligations.owe("values", f"between the first module and the last, {ends.reason}")

    def _make_steps(self) -> None:
        countdown = Countdown(self.progress, len(self.history.passes))
        for step in self.history:
            countdown.report(step.run.index, f"finding the steps of {step.pass_name}")

    @cached_property
    def _affords_each_step(self) -> bool:
        if (count := len(self.history.steps)) > _MAX_EXTRA_STEPS:
            return False
        try:
            work = Execution.of(self.history, self.inputs).work(self.history.source.initial)
        except HloError:  # the ends agreed without a run
            return False
        return count * work <= _MAX_EXTRA_WORK

    def _check_steps(self, inputs: Inputs) -> None:
        """Checks each step in turn, and stops at one that differs."""
        history, total = self.history, len(self.history.steps)
        countdown = Countdown(self.progress, total)
        with closing(judged_steps(history, history.steps, inputs, countdown.continuing)) as judged:
            for step, verdict in judged:
                activity = f"checking step {step.number:,} of {total:,}, in {step.pass_name}"
                countdown.report(step.number, activity)
                self._count(CheckedStep(step, verdict))
                if self.is_refuted:
                    break
        if self.found:
            self.found = CheckedStep(self.found.step, with_case(history, *self.found, inputs))
        if ill_typed := lasting_type_error(self.history, self.last_module, self.progress):
            # A wrong value in an earlier pass is a fault of its own, and comes first.
            is_later = self.found and ill_typed[0].run.index > self.found.step.run.index
            if not (self.is_refuted and is_later):
                self._take(CheckedStep(*ill_typed))

    def _count(self, checked: CheckedStep) -> None:
        verdict = checked.verdict
        self.counts[verdict.status] += 1
        if verdict.evidence:
            self.evidence[verdict.evidence] += 1
        if verdict.status != "same":
            self.flagged.append(checked)
        is_graver = self.found is None or checked.weight > self.found.weight
        if verdict.status in FINDINGS and is_graver and not self.is_settled:
            self.found = checked

    def _compare_ends(self) -> None:
        self.progress("comparing the first module with the last")
        ends, inputs = self._against_first(self.last_module, self.inputs), self.inputs
        if inputs is None and (inputs := _arguments_of(ends)) is not None:
            # Halving judges each module on these inputs, so the last must be bad on them too.
            again = self._against_first(self.last_module, inputs)
            if (ends.status, again.status) == ("inexact", "same"):
                ends = again  # the program itself magnifies its roundings
            elif again.status != ends.status:
                inputs = None
        self.ends = ends
        is_news = self.found is None or gravity(ends.status) > gravity(self.found.verdict.status)
        if ends.status in FINDINGS and is_news and self.history.steps:
            self._take(self._narrowed(ends, inputs))

    def _compare_bits(self) -> None:
        try:
            self.last_bits = found = step_changing_bits(
                self.history, self.last_module, self.inputs or {}, self.progress
            )
        except HloError as error:
            self.bits_unknown = error.cause
            return
        if found and self.is_exact:
            self._take(CheckedStep(found.step, found.verdict))

    def _narrowed(self, ends: Verdict, inputs: Inputs) -> CheckedStep:
        """The step after which the module first disagrees as the last does, on the same inputs."""

        def is_bad(module: Module) -> bool | None:
            status = self._against_first(module, inputs).status
            return None if status == "unchecked" else gravity(status) >= gravity(ends.status)

        step, unjudged = first_bad_step(self.history, is_bad, self.progress)
        module = self.history.module_at(step.number)
        verdict = self._against_first(module, inputs)
        verdict = verdict if verdict.status == ends.status else ends
        if verdict.status == "inexact" and inputs is not None:
            # The roundings of earlier steps may have made a wrong value look like one more.
            own = StepChecker(self.history, inputs).check(module, step, self.progress)
            verdict = own if own.status == "differs" else verdict
        reason = f"from this step on the final result changes: {verdict.reason}"
        if unjudged:
            reason += f" (or from one of the {unjudged:,} before it, which cannot be checked)"
        return CheckedStep(step, replace(verdict, reason=reason, evidence=ends.evidence))

    def _against_first(self, module: Module, inputs: Inputs) -> Verdict:
        return check_modules(
            self.history.source.initial,
            module,
            inputs,
            lambda _: self.progress(""),
            signature=global_signature(self.history),
            effort=AFTER_STEPS,
            lasting=self._lasting,
        )

    @cached_property
    def _lasting(self) -> set[str]:
        return lasting_constants(self.history.source.initial, self.history.steps)

    def _take(self, found: CheckedStep) -> None:
        """Makes it the finding, in place of the verdict that its step got by itself."""
        self.found = found
        if self.counts:
            own = next((each for each in self.flagged if each.step is found.step), None)
            if found.step.number <= self.counts.total():
                self.counts[own.verdict.status if own else "same"] -= 1
            self.counts[found.verdict.status] += 1
            self.flagged = [*(each for each in self.flagged if each is not own), found]


def _arguments_of(finding: Verdict) -> Inputs:
    """The inputs that showed a finding, unless they are too large to keep."""
    with suppress(HloError):
        if finding.witness and finding.witness.case:
            return finding.witness.case.arguments()
    return None
