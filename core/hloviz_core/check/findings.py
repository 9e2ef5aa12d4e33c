"""Makes one comparison for the check of a computation, and keeps what it shows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hloviz_core.check.attempts import Counterexample
from hloviz_core.check.effort import Effort
from hloviz_core.check.feeds import Given
from hloviz_core.check.machines import Machines
from hloviz_core.check.matching import TermMatcher
from hloviz_core.check.obligations import Obligations, Unaccounted, obligation_of
from hloviz_core.check.region import Region, argument_place, region_of, unknown_value
from hloviz_core.check.repeats import SearchMemo
from hloviz_core.check.replication import assign_owners
from hloviz_core.check.reproduction import case_of
from hloviz_core.check.scope import CheckScope, Goal
from hloviz_core.check.search import SearchOutcome, replayed, search_given
from hloviz_core.check.terms import Term
from hloviz_core.check.verdict import EVIDENCE, Evidence, Obligation, Verdict
from hloviz_core.check.widening import related_region
from hloviz_core.check.witness import verdict_of
from hloviz_core.errors import HloError
from hloviz_core.interpret.budget import CannotRun, OverBudget

IDENTICAL = "both versions apply the same operations to the same values"

_MAX_SEPARATE_GOALS = 200
_MAX_OBSTACLES = 4  # among separate goals, after which the rest are unlikely to run either
_MAX_EXCERPT = 32  # instructions, in the pair of small modules that a finding comes with


class Comparison(NamedTuple):
    """One way to compare the versions. If they agree in it, the step keeps the result."""

    scope: CheckScope
    homes: Sequence[str]  # the computations whose changed values and side effects are compared
    levels: int | None  # of shared operands that it takes in; None for all, up to the arguments
    effort: Effort
    context: str = ""  # for the verdict's reason, such as "past the users of what it changes"
    goals: Sequence[Goal] = ()  # where these are compared in place of all in `homes`
    is_joint: bool = False  # its scope holds other steps too


@dataclass
class ComputationCheck:
    """What is known so far about one changed computation."""

    scope: CheckScope
    computation: str
    machines: Machines
    memo: SearchMemo
    given: Given | None

    obligations: Obligations = field(default_factory=Obligations)
    finding: Counterexample | None = None  # the latest: inexact, or a suspicion
    first: Counterexample | None = None  # the first suspicion, which names the rewritten value
    excerpt: Counterexample | None = None  # the latest in a region small enough to read
    reached: Counterexample | None = None  # a wrong value in a result of the module
    obstacle: HloError | None = None  # why the latest comparison was not made
    is_whole_step: bool = False  # the verdict holds for all the computations that changed
    _assumptions: set[str] = field(default_factory=set)  # about undocumented custom-calls
    _tried: set[Hashable] = field(default_factory=set)

    @property
    def is_inexact(self) -> bool:
        return self.finding is not None and not self.finding.is_wrong

    @property
    def is_suspect(self) -> bool:
        return self.finding is not None and self.finding.is_wrong

    @property
    def is_too_large(self) -> bool:
        return self.finding is None and isinstance(self.obstacle, OverBudget)

    def goals(self, scope: CheckScope, computations: Iterable[str]) -> list[Goal]:
        """What must agree in these computations: values, and the operands of side effects."""
        found = []
        for name in computations:
            acting, unpaired = TermMatcher(scope.terms).effect_goals(*scope.effects(name))
            found += scope.goals(name) + acting
            if unpaired:
                self.obligations.owe("effect", unpaired)
        return found

    def clear(self, scope: CheckScope, evidence: Evidence, reason: str) -> None:
        """Records that the versions agree, whatever narrower comparisons suggested."""
        self.finding = self.first = self.reached = self.obstacle = None
        assumed = sorted(self._assumptions | scope.terms.assumptions)
        self.obligations.clear(evidence, reason + "".join(f"; assuming that {x}" for x in assumed))

    def compare(self, comparison: Comparison) -> bool:
        """Returns whether the versions agree. If not, it notes a finding or an obstacle."""
        self.machines.progress("")
        scope = comparison.scope
        try:
            goals = comparison.goals or TermMatcher(scope.terms).unsettled(
                self.goals(scope, comparison.homes)
            )
            outcomes = self._outcomes(comparison, goals) if goals else []
        except HloError as error:
            self.obstacle = error
            return False
        if outcomes is None:
            return False
        if findings := [each.finding for each in outcomes if each.finding]:
            self._note(max(findings, key=lambda each: each.is_wrong), comparison)
            return False
        evidence: Evidence = "structure"
        reason = IDENTICAL
        if outcomes:
            _, extent, evidence = max(outcomes, key=lambda each: EVIDENCE.index(each.evidence))
            beyond = "" if evidence == "proved" else " beyond rounding"
            reason = f"no difference{beyond} on {extent}"
        self.clear(scope, evidence, ", ".join(filter(None, (comparison.context, reason))))
        return True

    def _outcomes(
        self, comparison: Comparison, goals: Sequence[Goal]
    ) -> list[SearchOutcome] | None:
        """Searches all goals at once or else each by itself, so that no obstacle hides a finding.

        It returns None for a comparison that was made before, and raises if an obstacle remains.
        """
        try:
            region = self._region(comparison, goals)
            key = comparison.effort, *(node.term for node in region.nodes)
            if key in self._tried:
                return None
            self._tried.add(key)
            self.obstacle = None
            return [self._search(region, comparison.effort)]
        except (CannotRun, Unaccounted) as error:
            obstacle: HloError = error
        groups: dict[Hashable, list[Goal]] = {}
        for goal in goals:  # the slots of one loop stay together
            groups.setdefault(goal.before.origin()[0], []).append(goal)
        # What has no meaning stays so in a wider scope, where the other goals only grow.
        is_hopeless = isinstance(obstacle, Unaccounted) and self._tried and not self.is_suspect
        is_optional = self.is_inexact or (comparison.effort.is_second_look and not self.given)
        if is_optional or is_hopeless or not 1 < len(groups) <= _MAX_SEPARATE_GOALS:
            raise obstacle
        self._tried.add(tuple(goals))
        outcomes, obstacles = [], []
        for group in groups.values():
            try:
                outcomes.append(self._search(self._region(comparison, group), comparison.effort))
            except (CannotRun, Unaccounted) as error:
                obstacles.append(error)
                if len(obstacles) == _MAX_OBSTACLES:
                    break
                continue
            if outcomes[-1].is_wrong:
                return outcomes
        if obstacles:
            raise obstacles[0]
        return outcomes

    def _region(self, comparison: Comparison, goals: Sequence[Goal]) -> Region:
        scope, levels = comparison.scope, comparison.levels
        if self.finding is None and self.reached is None:  # no values are worth trying again
            self.machines.forget_seeds()
        if levels is None:
            return assign_owners(region_of(scope, self.machines, goals, self._is_unpinned))
        return assign_owners(related_region(scope, self.machines, goals, levels))

    def _is_unpinned(self, term: Term) -> bool:
        return not (self.given and self.given.is_pinned(term))

    def _search(self, region: Region, effort: Effort) -> SearchOutcome:
        calls = (n for n in region.all_nodes if n.opcode == "custom-call" and not n.is_shared)
        self._assumptions.update(*(region.site(node).assumptions for node in calls))
        if self.given:
            outcome = self._search_given(region, self.given)
        else:
            outcome = self.memo.search(region, effort, self.finding if self.is_suspect else None)
        if outcome.is_wrong and (choices := region.choices_of_one_version):
            raise Unaccounted("kernel", f"the versions part, but XLA may choose {min(choices)}")
        return outcome

    def _search_given(self, region: Region, given: Given) -> SearchOutcome:
        """Runs the user's inputs. Where other values must be seeded, only a finding counts."""
        unknown = next(self._seeded_terms(region, given), None)
        if unknown and unknown.opcode == "parameter" and not argument_place(unknown):
            raise Unaccounted("inputs", "the inputs given reach it only through a loop or a call")
        outcome = search_given(region, given)
        if unknown is None or outcome.finding:
            return outcome
        if unknown.opcode == "parameter":
            extent = f"the inputs given, and seeded values for {unknown.name}, which they lack"
            return SearchOutcome(None, extent, "sampled")
        cause = unknown_value(unknown, self.machines)
        reason = f"the inputs given were not followed past {unknown.name}: {cause.cause}"
        raise Unaccounted(cause.subject, reason)

    def _seeded_terms(self, region: Region, given: Given) -> Iterator[Term]:
        """What makes the inputs of a region that the user's arrays leave out, arguments last."""
        nodes = (n for n in region.inputs if n.shape.byte_size and not given.holds(n.term))
        terms = (node.term.origin()[0] for node in nodes)
        yield from sorted(terms, key=lambda term: argument_place(term) is not None)

    def _note(self, found: Counterexample, comparison: Comparison) -> None:
        """Records a finding. Of two of a kind, that on the rewritten value itself says more."""
        pair, is_whole = found.mismatch.outputs.pair, comparison.scope.is_whole
        if found.is_wrong and is_whole and comparison.levels is None:
            if pair.is_premise:
                reason = f"it is an operand of {pair.label}; {pair.obstacle}"
                self.obstacle, self.reached = Unaccounted("kernel", reason), None
            elif not (comparison.is_joint and self.reached):
                self.reached = found
        if comparison.is_joint and (found.is_wrong or self._shows_again(found)):
            return
        label = found.mismatch.outputs.label
        is_new_kind = self.excerpt is None or self.excerpt.is_wrong != found.is_wrong
        is_same = self.excerpt is not None and self.excerpt.mismatch.outputs.label == label
        if is_new_kind or (is_same and len(found.region.nodes) <= _MAX_EXCERPT):
            self.excerpt = found
        if found.is_wrong or is_new_kind or is_same or is_whole:
            self.finding = found
        if not found.is_wrong:
            self.reached = None
        elif self.first is None:
            self.first = found

    def _shows_again(self, found: Counterexample) -> bool:
        """Whether the wrong result is still there, so that other steps have not made up for it.

        Among their roundings, it may look like one more.
        """
        if self.reached is None or not self.given:
            return False
        _, wrong, row, column, *_ = self.reached.mismatch
        again = found.mismatch.outputs
        if (again.label, again.after.shape) != (wrong.label, wrong.after.shape):
            return False
        return bool(again.after[row, column] == wrong.after[row, column])

    def verdict_on(self, finding: Counterexample, reason: str = "") -> Verdict:
        """Puts a finding into words, with all that it takes to see it again."""
        is_same_kind = self.excerpt and self.excerpt.is_wrong == finding.is_wrong
        excerpt = self.excerpt if self.excerpt and is_same_kind else finding
        saved = self.reached if self.reached and not self.reached.region.is_shrunken else finding
        seeded = self.given and next(self._seeded_terms(finding.region, self.given), None)
        evidence: Evidence = "given" if self.given and not seeded else "sampled"
        verdict = verdict_of(finding, case_of(saved, excerpt), evidence, reason)
        if seeded:
            return replace(
                verdict, reason=f"{verdict.reason}, with seeded values for {seeded.name}"
            )
        return verdict

    def verdict_on_result(self, reached: Counterexample, sources: Sequence[Goal]) -> Verdict:
        """Shows the rewritten value itself, where the inputs that changed a result lead to it."""
        result, first = reached.mismatch.outputs.label, self.first
        if self.scope.is_whole or first is None or first is reached:
            return self.verdict_on(reached)
        shown = first if reached.region.is_shrunken else reached
        with suppress(HloError):
            region = assign_owners(region_of(self.scope, self.machines, sources, self._is_unpinned))
            if shown is reached and all(argument_place(node.term) for node in region.inputs):
                local = replayed(region, reached.feed)
                shown = local if local and local.is_wrong else reached
        label = (first if shown is reached else shown).mismatch.outputs.label
        where = " on shrunken shapes" * reached.region.is_shrunken
        return self.verdict_on(shown, f"{label} has a wrong value, which reaches {result}{where}")

    @property
    def open_obligation(self) -> Obligation:
        """What is missing, where no comparison gave an answer."""
        subject, cause = obligation_of(self.obstacle or HloError("nothing was compared"))
        if self.first is None:
            return Obligation(subject, cause)
        label = self.first.mismatch.outputs.label
        return Obligation(
            subject, f"{label} differs, but that was not shown to reach a result: {cause}"
        )
