"""The stages of a check. `STAGES` lists them in order, each with the verdicts that it may give.

A stage that gives none leaves what it learned in the `ComputationCheck`, for the later ones. A
wrong value in mid-module is only a suspicion: wider regions may clear it, and only a result
confirms it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from hloviz_core.check.feeds import Given
from hloviz_core.check.machines import Machines
from hloviz_core.check.matching import TermMatcher
from hloviz_core.check.region import Region, argument_place, region_of
from hloviz_core.check.replication import assign_owners
from hloviz_core.check.reproduction import case_of
from hloviz_core.check.scope import CheckScope, Goal
from hloviz_core.check.search import (
    CURSORY,
    NEARBY,
    THOROUGH,
    Counterexample,
    Effort,
    SearchOutcome,
    replayed,
    search,
    search_given,
)
from hloviz_core.check.terms import Term
from hloviz_core.check.verdict import Status, Verdict
from hloviz_core.check.widening import opened_terms
from hloviz_core.check.witness import verdict_of
from hloviz_core.errors import HloError
from hloviz_core.interpret.budget import CannotRun

UNREAD = Verdict("same", "nothing that can reach a result reads what it changes", None, "structure")
IDENTICAL = replace(UNREAD, reason="both versions apply the same operations to the same values")

_LEVELS_UP, _LEVELS_FAR_UP = (1, 3), (12,)  # of operands, taken in at each try
_LEVELS_DOWN = (1, 3, 12)  # of users
_LEVELS_IF_INEXACT = 2  # inexact steps are common, so each gets only its neighbourhood
_MAX_SEPARATE_GOALS = 200
_MAX_EXCERPT = 32  # instructions, in the pair of small modules that a finding comes with
_MAX_MEMO = 20_000


class Surroundings:
    """The other steps of a pass, for a step that was inferred and may be half of a rewrite."""

    def partners(self) -> Iterator[tuple[CheckScope, str]]:
        """The step together with ever more steps that touch the same instructions, named."""
        return iter(())

    def whole_pass(self) -> tuple[CheckScope, str] | None:
        """The modules round the pass, and its name. None if the step is all of it."""
        return None


@dataclass
class ComputationCheck:
    """What is known so far about one changed computation."""

    scope: CheckScope
    computation: str
    machines: Machines
    memo: dict[Hashable, SearchOutcome]  # regions without a finding, since models repeat layers
    surroundings: Surroundings
    given: Given | None
    is_quick: bool  # a suspicion is enough for `differs`
    effort: Effort  # for whole modules

    sources: list[Goal] = field(default_factory=list)  # where the versions first part
    exits: list[Goal] = field(default_factory=list)  # where unchanged code reads a changed value
    finding: Counterexample | None = None  # the latest: inexact, or a suspicion
    first: Counterexample | None = None  # the first suspicion, which names the rewritten value
    excerpt: Counterexample | None = None  # the latest in a region small enough to read
    reached: Counterexample | None = None  # a wrong value in a result of the module
    is_whole_step: bool = False  # the verdict holds for all the computations that changed
    obstacle: str = ""  # why the latest run was not made
    caveat: str = ""  # a side effect that could not be compared
    assumptions: set[str] = field(default_factory=set)  # about undocumented custom-calls

    @property
    def is_inexact(self) -> bool:
        return self.finding is not None and not self.finding.is_wrong

    def goals(self, scope: CheckScope, computations: Iterable[str]) -> list[Goal]:
        """What must agree in these computations: values, and the operands of side effects."""
        found = []
        for name in computations:
            acting, caveat = TermMatcher(scope.terms).effect_goals(*scope.effects(name))
            found += scope.goals(name) + acting
            self.caveat = self.caveat or caveat
        return found

    def test(
        self,
        scope: CheckScope,
        goals: Sequence[Goal],
        is_open: Callable[[Term], bool],
        effort: Effort,
    ) -> Verdict | None:
        """`same` if every goal holds. Else it notes a finding or an obstacle, and gives None.

        Where the goals cannot be run together, each is tried alone, so no obstacle hides a finding.
        """
        self.assumptions |= scope.terms.assumptions
        outcomes: list[SearchOutcome]
        if not goals:
            self.obstacle = ""
            return IDENTICAL
        groups: dict[Hashable, list[Goal]] = {}
        for goal in goals:  # the slots of one loop stay together
            groups.setdefault(goal.before.origin()[0], []).append(goal)
        is_split = 1 < len(groups) <= _MAX_SEPARATE_GOALS and not self.is_inexact
        for batches in ([goals], groups.values())[: 1 + is_split]:
            self.obstacle, outcomes = "", []
            for batch in batches:
                try:
                    outcomes.append(self._search(scope, batch, is_open, effort))
                except CannotRun as error:
                    self.obstacle = self.obstacle or error.cause
                    if scope.is_whole and effort is NEARBY:  # the whole module's run is to come
                        break
            if not self.obstacle:
                break
        findings = [each.finding for each in outcomes if each.finding]
        worst = max(findings, key=lambda each: each.is_wrong, default=None)
        if worst and (worst.is_wrong or not self.obstacle):
            self._note(worst)
        if worst or self.obstacle:
            return None
        _, extent, evidence = max(outcomes, key=lambda x: (x.evidence == "sampled", len(x.extent)))
        return Verdict("same", f"no difference beyond rounding on {extent}", None, evidence)

    def _note(self, found: Counterexample) -> None:
        """Records a finding. Of two of a kind, that on the rewritten value itself says more."""
        label = found.mismatch.outputs.label
        is_new_kind = self.excerpt is None or self.excerpt.is_wrong != found.is_wrong
        is_same = self.excerpt is not None and self.excerpt.mismatch.outputs.label == label
        if is_new_kind or (is_same and len(found.region.nodes) <= _MAX_EXCERPT):
            self.excerpt = found
        if found.is_wrong or is_new_kind or is_same or found.region.scope.is_whole:
            self.finding = found
        self.first = self.first or (found if found.is_wrong else None)

    def verdict(self, finding: Counterexample, reason: str = "") -> Verdict:
        is_same_kind = self.excerpt and self.excerpt.is_wrong == finding.is_wrong
        excerpt = self.excerpt if self.excerpt and is_same_kind else finding
        saved = self.reached if self.reached and not self.reached.region.is_shrunken else finding
        return verdict_of(finding, case_of(saved, excerpt), bool(self.given), reason)

    def region(
        self, scope: CheckScope, goals: Sequence[Goal], is_open: Callable[[Term], bool]
    ) -> Region:
        return assign_owners(region_of(scope, self.machines, goals, is_open))

    def is_unpinned(self, term: Term) -> bool:
        return not (self.given and self.given.is_pinned(term))

    def _search(
        self,
        scope: CheckScope,
        goals: Sequence[Goal],
        is_open: Callable[[Term], bool],
        effort: Effort,
    ) -> SearchOutcome:
        region = self.region(scope, goals, is_open)
        calls = (n for n in region.all_nodes if n.opcode == "custom-call" and not n.is_shared)
        self.assumptions.update(*(region.site(node).assumptions for node in calls))
        if self.given:
            loose = (n for n in region.inputs if n.term.origin()[0].opcode == "parameter")
            if any(not argument_place(n.term) and self.is_unpinned(n.term) for n in loose):
                raise CannotRun("the inputs given reach it only through a loop or a call")
            return search_given(region, self.given)
        hint = None if self.is_inexact else self.finding
        key = None if hint else region.signature
        if key in self.memo:
            return self.memo[key]
        outcome = search(region, effort, hint)
        if key and not outcome.finding and len(self.memo) < _MAX_MEMO:
            self.memo[key] = outcome
        return outcome


def _by_structure(check: ComputationCheck) -> Verdict | None:
    """Proves that both versions apply the same operations to the same values."""
    scope = check.scope
    if not (goals := check.goals(scope, [check.computation])):
        return UNREAD
    matcher = TermMatcher(scope.terms)
    check.sources = matcher.sources(goals, by_name=not scope.is_whole)
    check.exits = check.sources and matcher.unsettled(goals)
    check.assumptions |= scope.terms.assumptions
    return None if check.exits else IDENTICAL


def _on_given_inputs(check: ComputationCheck) -> Verdict | None:
    """Runs all that the changed values depend on. Pins from a witness decide there and then."""
    if check.given is None or check.scope.is_whole:
        return None
    verdict = check.test(check.scope, check.exits, check.is_unpinned, THOROUGH)
    if check.finding and check.given.pins and not check.finding.mismatch.outputs.pair.is_premise:
        return check.verdict(check.finding)
    return verdict


def _on_own_region(check: ComputationCheck) -> Verdict | None:
    """Runs what changed, with all that the versions share as free inputs.

    An input that is made from another one, as a shard's all-gather is, is not free.
    """
    for goals in () if check.given else _own_goals(check):
        try:
            opened = _opened(check, check.scope, goals, 0)
        except CannotRun:  # `test` will say why, for each goal by itself
            opened = set()
        if verdict := check.test(check.scope, goals, opened.__contains__, NEARBY):
            return verdict
    return None


def _with_operands(check: ComputationCheck, all_levels: Sequence[int]) -> Verdict | None:
    """Takes in what makes the inputs: abs(x * x) is x * x, though abs(y) is not y."""
    scope, tried = check.scope, set[tuple[int, int]]()
    for levels in _levels(check, all_levels) if check.finding else ():
        for number, goals in enumerate(_own_goals(check)):
            opened = _opened(check, scope, goals, levels)
            if opened and (number, len(opened)) not in tried:
                tried.add((number, len(opened)))
                if verdict := check.test(scope, goals, opened.__contains__, _effort(check)):
                    reason = f"{verdict.reason}, given how its operands are made"
                    return replace(verdict, reason=reason)
    return None


def _with_partners(check: ComputationCheck) -> Verdict | None:
    """Tries an inferred step together with the steps that touch the same instructions."""
    if check.given or check.is_inexact or not check.finding:
        return None
    for scope, steps in check.surroundings.partners():
        home = check.computation
        for levels in (0, _LEVELS_DOWN[1]) if home in scope.changed else ():
            joint = replace(check, scope=scope.grown(home, levels))
            if verdict := _in_wider_scope(joint, joint.scope, [home]) or _as_inexact(joint):
                return _prefixed(f"together with step {steps}", verdict)
    return None


def _with_users(check: ComputationCheck) -> Verdict | None:
    """Takes in the users, which may cut a changed value off or cancel it."""
    home, names = check.computation, check.scope.names(check.computation)
    for levels in () if check.scope.is_whole else _levels(check, _LEVELS_DOWN):
        scope = check.scope.grown(home, levels)
        if names == (names := scope.names(home)):
            break
        if check.is_inexact and _has_large_loop(scope, home):
            break  # planning its run would take long, only to find it too large
        if verdict := _in_wider_scope(check, scope, [home]):
            return _prefixed("past the users of what it changes", verdict)
    return None


def _as_inexact(check: ComputationCheck) -> Verdict | None:
    """Ends the check at an inexact value, unless the whole module is run in any case."""
    if check.finding and check.is_inexact and not (check.scope.is_whole or check.given):
        return check.verdict(check.finding)
    return None


def _as_suspected(check: ComputationCheck) -> Verdict | None:
    """Takes a suspicion for the verdict, for a caller that confirms it, as the reducer does."""
    if check.is_quick and check.finding and not check.scope.is_whole:
        return check.verdict(check.finding)
    return None


def _through_callers(check: ComputationCheck) -> Verdict | None:
    """Compares the calls and loops that lead to the computation, the nearest first."""
    scope, homes = check.scope, [check.computation]
    while check.given is None and (callees := [each for each in homes if each != scope.entry]):
        scope = scope.lifted(callees)
        homes = sorted(scope.homes_of_calls(callees).union(homes).difference(callees))
        if verdict := _in_wider_scope(check, scope, homes) or _as_inexact(check):
            return _prefixed(f"as {check.computation} is called", verdict)
    return None


def _on_whole_module(check: ComputationCheck) -> Verdict | None:
    """Runs both modules from their arguments to their results."""
    scope, local = check.scope.whole(), check.finding
    check.is_whole_step = True
    goals = TermMatcher(scope.terms).unsettled(check.goals(scope, [scope.entry]))
    if verdict := check.test(scope, goals, check.is_unpinned, check.effort):
        is_local = local and not check.scope.is_whole
        return _prefixed("in the module's results", verdict) if is_local else verdict
    finding = check.finding
    if finding and not finding.is_wrong:
        return check.verdict(finding)
    if finding and finding is not local:
        outputs = finding.mismatch.outputs
        check.reached = None if outputs.pair.is_premise else finding
        check.obstacle = f"it is an operand of {outputs.pair.label}; {outputs.pair.obstacle}"
    return None


def _on_whole_pass(check: ComputationCheck) -> Verdict | None:
    """Clears an inferred step if its pass is right, since XLA vouches only for its snapshots."""
    if not (check.finding and (whole := check.surroundings.whole_pass())):
        return None
    scope, name = whole
    joint = replace(check, scope=scope, finding=check.reached or check.finding, reached=None)
    if (verdict := _on_whole_module(joint)) and not joint.obstacle and not joint.caveat:
        reason = f"other steps of {name} make up for what this one changes"
        return Verdict("same", reason, None, verdict.evidence)
    if check.reached and not joint.reached:
        check.reached = None
        check.obstacle = (
            f"other steps of {name} may make up for it ({joint.obstacle or joint.caveat})"
        )
    return None


def _as_wrong(check: ComputationCheck) -> Verdict | None:
    """Shows the rewritten value itself, where the inputs that changed a result lead to it."""
    if (reached := check.reached) is None:
        return None
    result, first = reached.mismatch.outputs.label, check.first
    if check.scope.is_whole or first is None or first is reached:
        return check.verdict(reached)
    shown = reached
    with suppress(CannotRun):
        region = check.region(check.scope, check.sources, check.is_unpinned)
        is_direct = all(argument_place(node.term) for node in region.inputs)
        if reached.region.is_shrunken:
            shown = first
        elif is_direct and (local := replayed(region, reached.feed)) and local.is_wrong:
            shown = local
    label = (first if shown is reached else shown).mismatch.outputs.label
    where = " on shrunken shapes" * reached.region.is_shrunken
    return check.verdict(shown, f"{label} has a wrong value, which reaches {result}{where}")


def _as_unchecked(check: ComputationCheck) -> Verdict:
    if (first := check.first) is None:
        return Verdict("unchecked", check.caveat or check.obstacle)
    label = first.mismatch.outputs.label
    reason = f"{label} differs, but that was not shown to reach a result: {check.obstacle}"
    return Verdict("unchecked", reason, check.verdict(first).witness)


class Stage(NamedTuple):
    run: Callable[[ComputationCheck], Verdict | None]
    may_conclude: tuple[Status, ...]


STAGES = (
    Stage(_by_structure, ("same",)),
    Stage(_on_given_inputs, ("same", "inexact", "differs")),
    Stage(_on_own_region, ("same",)),
    Stage(partial(_with_operands, all_levels=_LEVELS_UP), ("same",)),
    Stage(_with_partners, ("same", "inexact")),
    Stage(_as_suspected, ("inexact", "differs")),
    Stage(_with_users, ("same",)),
    Stage(partial(_with_operands, all_levels=_LEVELS_FAR_UP), ("same",)),
    Stage(_as_inexact, ("inexact",)),
    Stage(_through_callers, ("same", "inexact")),
    Stage(_on_whole_module, ("same", "inexact")),
    Stage(_on_whole_pass, ("same",)),
    Stage(_as_wrong, ("differs",)),
    Stage(_as_unchecked, ("unchecked",)),
)


def decide(check: ComputationCheck) -> Verdict:
    """Goes through the stages until one gives a verdict."""
    for run, may_conclude in STAGES:
        check.machines.progress("")
        try:
            verdict = run(check)
        except HloError as error:
            if run is _by_structure:
                return Verdict("unchecked", error.cause)
            check.obstacle, verdict = error.cause, None
        if verdict is None:
            continue
        assert verdict.status in may_conclude, f"{run} may not say {verdict.status}"
        if check.caveat and verdict.status in ("same", "inexact"):
            return Verdict("unchecked", check.caveat)
        assumed = "".join(f"; assuming that {each}" for each in sorted(check.assumptions))
        return replace(verdict, reason=verdict.reason + assumed) if assumed else verdict
    raise AssertionError("the last stage always gives a verdict")


def _prefixed(words: str, verdict: Verdict) -> Verdict:
    return replace(verdict, reason=f"{words}, {verdict.reason}")


def _own_goals(check: ComputationCheck) -> Iterator[list[Goal]]:
    """The sources; then the exits, since a user may make up for a change: abs(-x) is abs(x)."""
    if check.sources != check.exits or not check.scope.is_whole:
        yield check.sources
    if check.sources != check.exits and not (check.scope.is_whole or check.is_inexact):
        yield check.exits


def _levels(check: ComputationCheck, all_levels: Sequence[int]) -> Iterator[int]:
    for levels in () if check.given else all_levels:
        if not check.is_inexact:
            yield levels
        elif levels == 1:
            yield _LEVELS_IF_INEXACT


def _effort(check: ComputationCheck) -> Effort:
    return CURSORY if check.is_inexact else NEARBY


def _in_wider_scope(
    check: ComputationCheck, scope: CheckScope, homes: Sequence[str]
) -> Verdict | None:
    try:
        goals = TermMatcher(scope.terms).unsettled(check.goals(scope, homes))
        opened = _opened(check, scope, goals, _LEVELS_UP[-1]) if goals else set()
    except CannotRun as error:
        check.obstacle = error.cause
        return None
    return check.test(scope, goals, opened.__contains__, _effort(check))


def _has_large_loop(scope: CheckScope, computation: str) -> bool:
    found = (scope.after.find(computation, name) for name in scope.names(computation))
    states = (each.shape.leaves() for each in found if each and each.opcode == "while")
    return any(sum(leaf.size for leaf in state) > CURSORY.elements for state in states)


def _opened(
    check: ComputationCheck, scope: CheckScope, goals: Sequence[Goal], levels: int
) -> Set[Term]:
    return opened_terms(region_of(scope, check.machines, goals, lambda _: False), levels)
