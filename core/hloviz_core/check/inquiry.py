"""Decides one computation: in place if it can, else further down, else through its callers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hloviz_core.check.feeds import Given
from hloviz_core.check.matching import Matcher
from hloviz_core.check.reproduction import replay_of
from hloviz_core.check.scope import Goal, Scope
from hloviz_core.check.verdict import gravity
from hloviz_core.check.widening import CONFIRMING_WORK, STEP_WORK, Result, Tester
from hloviz_core.interpret.budget import CannotRun

UNREAD = Result("same", "nothing that can reach a result reads what it changes")
IDENTICAL = Result("same", "both versions apply the same operations to the same values")

_SMALL = 200  # instructions, in a computation through which even an inexact value is followed
_MAX_FOLLOWED = 10_000  # instructions, in one through which a wrong value is followed to the end
_MAX_SEPARATE_GOALS = 200


def worst(results: Iterable[Result]) -> Result:
    """Stops at the first that differs. Of those that are the same, one that was run says most."""
    chosen = UNREAD
    for result in results:
        chosen = max(chosen, result, key=_weight)
        if chosen.status == "differs" and not chosen.doubt:
            break
    return chosen


def _weight(result: Result) -> tuple[int, bool, bool, bool]:
    return gravity(result.status), not result.doubt, result is not UNREAD, result is not IDENTICAL


@dataclass(frozen=True)
class Inquiry:
    tester: Tester
    given: Given | None = None
    work: int = STEP_WORK

    def decide(self, scope: Scope, computation: str) -> Result:
        try:
            result = self._in_place(scope, computation)
        except CannotRun as error:
            result = Result("unchecked", error.cause)
        if result is None:
            result = self._through_callers(scope, computation)
            is_stuck = result.status == "unchecked"
            return (self._on_first_trip(scope, computation) if is_stuck else None) or result
        if not self._is_worth_following(scope, computation, result):
            return result
        result = self._downstream(scope, computation, result)
        if result.status == "same" or computation == scope.entry:
            return result
        return self._beyond(scope, computation, result)

    def test(self, scope: Scope, goals: Sequence[Goal]) -> Result | None:
        """None where the inputs given reach the goals only through the callers."""
        if not goals:
            return IDENTICAL
        for label, before, after in goals:
            if not before.shape.compatible(after.shape):
                was, now = before.shape.without_layout, after.shape.without_layout
                raise CannotRun(f"{label} was {was} and is now {now}, which cannot be compared")
        if self.given:
            return self.tester.on_given(scope, goals, self.given)
        local = self.tester.locally(scope, goals, self.work)
        return self.tester.widened(scope, goals, local, self.work)

    def test_each(self, scope: Scope, goals: Sequence[Goal]) -> Result | None:
        """Together where that runs, else one by one, so that one obstacle hides no finding."""
        try:
            return self.test(scope, goals)
        except CannotRun as error:
            if not 1 < len(goals) <= _MAX_SEPARATE_GOALS:
                return Result("unchecked", error.cause)
        results = [self.test_each(scope, [goal]) for goal in goals]
        return None if None in results else worst(filter(None, results))

    def _in_place(self, scope: Scope, computation: str) -> Result | None:
        if not (goals := scope.goals(computation)):
            return UNREAD
        matcher = Matcher(scope.terms)
        if not (sources := matcher.sources(goals)):
            return IDENTICAL
        if (exits := matcher.unsettled(goals)) != sources:
            # The user of a changed value often makes up for it, as in abs(-x) to abs(x).
            for each in (sources, exits):
                result = self._hasty().test_each(scope, each)
                if result and result.status in ("same", "inexact"):
                    return result
        return self.test_each(scope, sources)

    def _is_worth_following(self, scope: Scope, computation: str, result: Result) -> bool:
        if result.status in ("same", "unchecked") or (self.given and self.given.pins):
            return False
        if result.status == "differs":
            return not self.tester.is_hasty
        return self.given is not None or len(scope.after[computation]) <= _SMALL

    def _downstream(self, scope: Scope, computation: str, result: Result) -> Result:
        """A changed value may be cut off or cancelled before it leaves the computation."""
        if scope.new_entry and computation == scope.entry:
            return result
        assert result.finding is not None
        label = result.finding.mismatch.output.label
        whole = len(scope.after[computation])
        for levels in (whole if whole <= _MAX_FOLLOWED else 64, 8, 1, 0):
            try:
                outer = self._further(scope.grown(computation, levels), computation, result)
            except CannotRun:
                continue
            if outer.status == "same":
                return replace(outer, reason=f"it changes {label}, but past that, {outer.reason}")
            if outer.status != "unchecked":
                return (
                    replace(outer, excerpt=result.excerpt) if _outranks(outer, result) else result
                )
        return result

    def _further(self, grown: Scope, computation: str, result: Result) -> Result:
        assert result.finding is not None
        if not (goals := Matcher(grown.terms).unsettled(grown.goals(computation))):
            return UNREAD
        if self.given:
            outer = self.test(grown, goals) or result
            return result if outer.status == result.status else outer
        try:  # the witness at hand names the rewritten value, and is the better one if it carries
            again = self.tester.on_given(grown, goals, replay_of(result.finding), CONFIRMING_WORK)
        except CannotRun:
            again = None
        if again and again.status == result.status:
            return result
        return self._thorough(result).test(grown, goals) or result

    def _beyond(self, scope: Scope, computation: str, result: Result) -> Result:
        outer = self._thorough(result)._through_callers(scope, computation)
        if outer.status == "same":
            missed = result.status == "differs" and self._in_branch(scope, computation)
            return missed or replace(outer, reason=f"as {computation} is called, {outer.reason}")
        if _outranks(outer, result) or (outer.doubt and result.is_loose):
            return replace(outer, excerpt=result.excerpt)
        if not result.is_loose or result.status == "inexact":
            return result
        doubt = f"the callers of {computation} settle nothing ({outer.reason or 'inexact'})"
        return self._on_first_trip(scope, computation) or replace(result, doubt=doubt)

    def _through_callers(self, scope: Scope, computation: str) -> Result:
        lifted = scope.lifted([computation])
        return worst(self.decide(lifted, home) for home in lifted.homes_of_calls(computation))

    def _on_first_trip(self, scope: Scope, body: str) -> Result | None:
        """Of a loop that is too long or too large to run, the first trip may still be wrong."""
        if (entered := scope.on_first_trip(body)) is None:
            return None
        try:
            result = self.test_each(entered, Matcher(entered.terms).sources(entered.goals(body)))
        except CannotRun:
            return None
        if not result or result.status != "differs" or result.doubt:
            return None
        if branch := entered.assumed_branch:
            return replace(result, doubt=f"none was found that also takes the branch {branch}")
        return result

    def _in_branch(self, scope: Scope, computation: str) -> Result | None:
        """Runs that all took another branch say nothing about this one."""
        entered = scope.on_first_trip(computation)
        return (
            self._on_first_trip(scope, computation) if entered and entered.assumed_branch else None
        )

    def _thorough(self, result: Result) -> Inquiry:
        return replace(self, work=CONFIRMING_WORK) if result.status == "differs" else self

    def _hasty(self) -> Inquiry:
        return replace(self, tester=replace(self.tester, is_hasty=True))


def _outranks(outer: Result, inner: Result) -> bool:
    """Whether a finding further on settles more than the one that led to it."""
    is_open = outer.doubt or (outer.is_murky and inner.status == "differs")
    return outer.status != "unchecked" and not is_open
