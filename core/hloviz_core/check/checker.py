"""Gives a verdict on one rewrite, or on two whole modules."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from hloviz_core.analysis.devices import Devices, device_counts
from hloviz_core.check.feeds import Given
from hloviz_core.check.inquiry import IDENTICAL, UNREAD, Inquiry, worst
from hloviz_core.check.machines import Machines
from hloviz_core.check.matching import Matcher
from hloviz_core.check.scope import Focus, Scope, changes_parameters
from hloviz_core.check.search import Searcher
from hloviz_core.check.verdict import Verdict
from hloviz_core.check.widening import Result, Tester
from hloviz_core.check.witness import verdict_of
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.interpret.signature import GlobalSignature
from hloviz_core.ir import Attributes, Module, Shape
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite


class Checker:
    """Checks the steps of one history, in any order. Each thread needs its own."""

    def __init__(self, inputs: Mapping[str, Array] | None = None) -> None:
        self._inputs = inputs
        self._searcher = Searcher()
        self._devices: dict[Attributes, Devices] = {}

    def check(
        self, module_after: Module, rewrite: Rewrite, progress: Progress = no_progress
    ) -> Verdict:
        """Only reads the module."""
        progress("checking")
        return _guarded(lambda: self._decide(module_after, rewrite, is_hasty=False), self._inputs)

    def glance(self, module_after: Module, rewrite: Rewrite, focus: Focus | None = None) -> Verdict:
        """Like `check`, except that `differs` is only a suspicion, which is much quicker.

        With `focus`, only those of the changed instructions are compared.
        """
        return _guarded(lambda: self._decide(module_after, rewrite, True, focus), self._inputs)

    def _decide(
        self, module: Module, rewrite: Rewrite, is_hasty: bool, focus: Focus | None = None
    ) -> Result:
        delta = rewrite.delta
        scope = replace(Scope.of_step(module, delta), focus=focus)
        edit = delta.edit_in(scope.entry)
        if scope.new_entry or (edit and changes_parameters(edit)):
            _compare_parameters(scope)
        if reason := _changed_result(scope):
            # XLA has passes whose job is to change the result's shape. A rule has no such excuse.
            return Result("unchecked" if rewrite.inferred else "differs", reason)
        given = None
        if self._inputs is not None:
            given = Given.of(self._inputs, scope.before.parameters(scope.before.header.entry))
        machines = Machines(lambda: self._count_devices(scope))
        inquiry = Inquiry(Tester(machines, self._searcher, is_hasty), given)
        result = worst(inquiry.decide(scope, computation) for computation in scope.changed)
        if result is UNREAD and not any(e.before.instructions or e.added for e in delta.edits):
            return Result("same", "no instruction changes")
        return result

    def _count_devices(self, scope: Scope) -> Devices:
        """Counted once, since it walks the module."""
        key = scope.after.header.attributes
        if key not in self._devices:
            self._devices[key] = _devices_for(scope.before.module, scope.module)
        return self._devices[key]


def check_modules(
    before: Module,
    after: Module,
    inputs: Mapping[str, Array] | None = None,
    progress: Progress = no_progress,
    *,
    quick: bool = False,
    signature: GlobalSignature | None = None,
) -> Verdict:
    """Raises `HloError` where the inputs do not fit `before`."""
    progress("comparing two modules")
    count_devices = cache(lambda: _devices_for(before, after))
    given = None
    if inputs is not None:
        given = Given.of(inputs, before.entry.parameters)
        given.check_fit(before.entry.parameters, count_devices())
    inquiry = Inquiry(Tester(Machines(count_devices), Searcher(), quick), given)
    return _guarded(lambda: _decide_modules(Scope.of_modules(before, after), inquiry), inputs)


def _decide_modules(scope: Scope, inquiry: Inquiry) -> Result:
    _compare_parameters(scope)
    if reason := _changed_result(scope):
        partitioned = max(scope.before.module.num_partitions, scope.module.num_partitions) > 1
        return Result("unchecked" if partitioned else "differs", reason)
    matcher, goals = Matcher(scope.terms), scope.goals(scope.entry)
    if not (outputs := matcher.unsettled(goals)):
        return IDENTICAL
    if inquiry.given:
        return inquiry.test_each(scope, outputs) or UNREAD
    try:
        return inquiry.tester.end_to_end(scope, outputs)
    except CannotRun as error:
        obstacle = error.cause
    # The modules may still be alike, but for places small enough to run.
    result = inquiry.test_each(scope, matcher.sources(goals, by_name=False)) or UNREAD
    if result.status == "differs" and result.finding:
        pair = result.finding.mismatch.output.pair
        if not any(goal.label == pair.label for goal in outputs):
            reason = f"{pair.label} differs, but what follows it could not be run ({obstacle})"
            return replace(result, status="unchecked", reason=reason, doubt="")
    return Result("unchecked", obstacle) if result.status == "unchecked" else result


def _guarded(decide: Callable[[], Result], inputs: Mapping[str, Array] | None) -> Verdict:
    try:
        result = decide()
        verdict = verdict_of(result)
    except HloError as error:
        return Verdict("unchecked", error.cause)
    if verdict.status == "unchecked":
        return verdict
    if result.finding is None and "beyond rounding" not in result.reason:
        return replace(verdict, evidence="structure")
    return replace(verdict, evidence="sampled" if inputs is None else "given")


def _devices_for(before: Module, after: Module) -> Devices:
    return Devices(*map(max, device_counts(before), device_counts(after)))


def _compare_parameters(scope: Scope) -> None:
    before, after = (
        Shape.tuple_of(each.shape for each in version.parameters(version.header.entry))
        for version in (scope.before, scope.after)
    )
    if len(before.elements) != len(after.elements):
        counts = f"{len(before.elements)} to {len(after.elements)}"
        raise CannotRun(f"the number of parameters changes from {counts}, so no inputs fit both")
    for number, (was, now) in enumerate(zip(before.elements, after.elements, strict=True)):
        if not was.compatible(now):
            shapes = f"{was.without_layout} to {now.without_layout}"
            raise CannotRun(f"parameter {number} changes from {shapes}, so no inputs fit both")


def _changed_result(scope: Scope) -> str | None:
    was, now = (
        version.instruction(version.header.entry, version.root(version.header.entry)).shape
        for version in (scope.before, scope.after)
    )
    if was.compatible(now):
        return None
    return f"the result changes from {was.without_layout} to {now.without_layout}"
