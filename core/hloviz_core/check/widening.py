"""Follows a counterexample upward, until its inputs are ones that the computation can be given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hloviz_core.check.feeds import Given, argument_place
from hloviz_core.check.machines import Machines
from hloviz_core.check.region import Node, Region
from hloviz_core.check.scope import Goal, Scope
from hloviz_core.check.search import Finding, Searched, Searcher, search_given
from hloviz_core.check.terms import Term
from hloviz_core.check.verdict import Status
from hloviz_core.interpret.budget import CannotRun, OverBudget

STEP_WORK = 20_000_000
"""Of one run of a step's own region. A unit is about one element read or written."""

CONFIRMING_WORK = 200_000_000
"""Of one run that is to confirm a finding, or to compare two modules."""

GIVEN_WORK = 5_000_000_000
"""Of a run on the user's own inputs."""

_LEVELS = (1, 1, 2, 12, 48, 1 << 30)  # taken in at each round
_MAX_OPENED = 40_000  # terms, of which an instruction has two: its leaf and its definition
_MAX_INEXACT = 128  # inexact steps are common, so each gets only its neighbourhood
_MAX_EXCERPT_NODES = 32
_PRODUCTS = ("dot", "convolution")


@dataclass(frozen=True)
class Result:
    status: Status
    reason: str = ""  # a finding speaks for itself
    finding: Finding | None = None
    excerpt: Finding | None = None  # the same in a region small enough to read
    doubt: str = ""  # why its inputs may be ones that the computation never has
    is_murky: bool = False  # inexact on all ordinary inputs, so a wrong value might hide in it

    @property
    def is_loose(self) -> bool:
        """Whether it sets a parameter that only the computation's callers can."""
        return self.finding is not None and bool(parameters_of(self.finding.region))


def parameters_of(region: Region) -> list[Node]:
    """The inputs that callers pass in."""
    return [
        node
        for node in region.inputs
        if node.term.origin()[0].opcode == "parameter" and argument_place(node.term) is None
    ]


def result_of(searched: Searched) -> Result:
    if (finding := searched.finding) is None:
        return Result("same", f"no difference beyond rounding on {searched.extent}")
    output = finding.mismatch.output
    if output.is_premise and finding.mismatch.status == "differs":
        reason = (
            f"an operand of {output.label} differs, and what that does to its result is unknown"
        )
        return Result("unchecked", reason, finding, finding)
    status = finding.mismatch.status
    return Result(
        status, "", finding, finding, is_murky=status == "inexact" and not searched.agreed
    )


@dataclass(frozen=True)
class Tester:
    """Tests goals within one computation. Raises `CannotRun` where it cannot even begin."""

    machines: Machines
    searcher: Searcher
    is_hasty: bool = False  # follows a wrong value no further than an inexact one

    def on_given(
        self, scope: Scope, goals: Sequence[Goal], given: Given, work: int = GIVEN_WORK
    ) -> Result | None:
        """None where it takes the callers to say what the parameters are."""
        region = Region(scope, self.machines, goals, lambda term: not given.is_pinned(term))
        if not all(given.is_pinned(node.term) for node in parameters_of(region)):
            return None
        return result_of(search_given(region, given, work))

    def end_to_end(self, scope: Scope, goals: Sequence[Goal]) -> Result:
        region = Region(scope, self.machines, goals, lambda _: True)
        return result_of(self.searcher.seeded(region, CONFIRMING_WORK))

    def locally(self, scope: Scope, goals: Sequence[Goal], work: int = STEP_WORK) -> Result:
        """With all that the versions share as free inputs, so `same` holds whatever they are."""
        return result_of(self.searcher.seeded(Region(scope, self.machines, goals, _never), work))

    def widened(self, scope: Scope, goals: Sequence[Goal], local: Result, work: int) -> Result:
        if local.finding is None or local.status == "unchecked":
            return local
        result = self._widen(scope, goals, local, work, lambda _: True)
        if not result.doubt or _has_lone_product(local.finding.region):
            return result
        # No rewrite knows what a product of two arrays holds, so one too large may stay an input.
        return self._widen(scope, goals, local, work, lambda term: not _is_product(term))

    def _widen(
        self,
        scope: Scope,
        goals: Sequence[Goal],
        result: Result,
        work: int,
        may_open: Callable[[Term], bool],
    ) -> Result:
        assert result.finding is not None
        marks, opened = result.finding.marks, set[Term]()
        for number, levels in enumerate(_LEVELS):
            closed = result.finding.region.closed if result.finding else []
            closed = [node for node in closed if may_open(node.term)]
            # An input of one version alone is the likeliest to be made from another input.
            lone = [node for node in closed if not node.is_shared and number == 0]
            if not (terms := [node.term for node in lone or closed]):
                break
            is_wrong = result.status == "differs" and not self.is_hasty
            try:
                _open(opened, terms, levels, may_open, _MAX_OPENED if is_wrong else _MAX_INEXACT)
                region = Region(scope, self.machines, goals, opened.__contains__)
                allowed = CONFIRMING_WORK if is_wrong else work
                wider = result_of(self.searcher.seeded(region, allowed, marks))
            except CannotRun as error:
                doubt = f"what makes {terms[0].name} could not be run ({error.cause})"
                return replace(result, doubt=doubt if is_wrong else "")
            if wider.is_murky and result.status == "differs":
                doubt = f"with what makes {terms[0].name}, rounding or overflow hides the answer"
                return replace(result, doubt=doubt if is_wrong else "")
            if wider.status == "same":
                return replace(wider, reason=f"{wider.reason}, given how {terms[0].name} is made")
            is_small = len(region.nodes) <= _MAX_EXCERPT_NODES
            result = wider if is_small else replace(wider, excerpt=result.excerpt)
        return result


def _open(
    opened: set[Term], edge: list[Term], levels: int, may_open: Callable[[Term], bool], most: int
) -> None:
    """Adds these terms, and what they are made from, to a depth of `levels`."""
    while edge and levels:
        makers: list[Term] = []
        for term in edge:
            opened.add(term)
            made = term.unfold() if term.unfold else term
            if made.unfold:  # a call, or another name for a leaf
                makers.append(made)
            else:
                opened.add(made)
                makers += made.operands
        edge = [term for term in dict.fromkeys(makers) if term not in opened and may_open(term)]
        levels -= 1
        if len(opened) > most:
            raise OverBudget(f"it takes more than {most // 2:,} instructions")


def _never(_: Term) -> bool:
    return False


def _is_product(term: Term) -> bool:
    return term.opcode in _PRODUCTS and len(set(term.instruction.operands)) == 2


def _has_lone_product(region: Region) -> bool:
    """Whether the rewrite may be about a product itself."""
    return any(node.term.opcode in _PRODUCTS and not node.is_shared for node in region.nodes)
