"""Gives a verdict on one rewrite, or on two whole modules."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from hloviz_core.analysis.devices import Devices, device_counts
from hloviz_core.check.effort import STEP_WORK, THOROUGH, Effort
from hloviz_core.check.feeds import Given
from hloviz_core.check.findings import ComputationCheck
from hloviz_core.check.machines import Machines
from hloviz_core.check.obligations import Obligations, obligation_of, unchecked
from hloviz_core.check.repeats import SearchMemo
from hloviz_core.check.scope import CheckScope
from hloviz_core.check.stages import UNREAD, Surroundings, decide
from hloviz_core.check.verdict import Verdict
from hloviz_core.collector import reuse_freed_memory
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.interpret.signature import GlobalSignature
from hloviz_core.ir import Attributes, Module
from hloviz_core.progress import Progress, no_progress
from hloviz_core.rewrite.rewrite import Rewrite

_ALONE = Surroundings()


class Checker:
    """Checks the steps of one history, in any order. Each thread needs its own."""

    def __init__(
        self,
        inputs: Mapping[str, Array] | None = None,
        signature: GlobalSignature | None = None,
        memo: SearchMemo | None = None,
    ) -> None:
        """`signature` says how global `inputs` are cut for a partitioned module."""
        reuse_freed_memory()
        self._inputs = inputs
        self._signature = signature
        self._memo = memo or SearchMemo()
        self._devices: dict[Attributes, Devices] = {}

    def check(
        self,
        module_after: Module,
        rewrite: Rewrite,
        progress: Progress = no_progress,
        *,
        quick: bool = False,
        surroundings: Surroundings = _ALONE,
    ) -> Verdict:
        """Gives a step's verdict. With `quick`, `differs` is only a suspicion, and comes sooner."""
        scope = CheckScope.of_step(module_after, rewrite.delta)
        # XLA has passes whose job is to change the result's shape. A rule has no such excuse.
        may_retype, work = rewrite.inferred, STEP_WORK if self._inputs is None else inf
        verdict = self.check_scope(scope, progress, may_retype, quick, surroundings, work=work)
        edits = rewrite.delta.edits
        if verdict.reason == UNREAD and not any(e.before.instructions or e.added for e in edits):
            return replace(verdict, reason="no instruction changes")
        return verdict

    def check_scope(
        self,
        scope: CheckScope,
        progress: Progress,
        may_retype: bool,
        quick: bool = False,
        around: Surroundings = _ALONE,
        effort: Effort = THOROUGH,
        work: float = inf,
    ) -> Verdict:
        """Derives one verdict from those on all changed computations. `work` bounds their runs."""
        verdicts = []
        try:
            if scope.is_whole:
                scope = across_partitioning(scope, self._signature)
                if reason := _changed_signature(scope):
                    if may_retype or scope.signature:
                        return unchecked("values", reason)
                    return Verdict("differs", reason, None, "structure")
            given = None
            if self._inputs is not None:
                given = Given.of(self._inputs, scope.before.parameters, self._signature)
            # A search among modules, as by halving, must try the same arguments on each.
            machines = Machines(partial(self._devices_of, scope), progress, work, scope.is_whole)
            for name in scope.changed:
                check = ComputationCheck(scope, name, machines, self._memo, given)
                verdicts.append(verdict := decide(check, around, effort, quick))
                if verdict.status == "differs" or (check.is_whole_step and verdict.evidence):
                    break
        except HloError as error:  # an ill-formed module
            verdicts.append(unchecked(*obligation_of(error)))
        return _combined(verdicts)

    def _devices_of(self, scope: CheckScope) -> Devices:
        """Counts the devices, only once for each header, since that walks the module."""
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
    signature: GlobalSignature | None = None,
    effort: Effort = THOROUGH,
    lasting: Container[str] = (),
) -> Verdict:
    """Compares the results of two modules, of which one may be the other's partitioned form.

    `signature` gives the shardings where the global module lacks them, and `lasting` names the
    `{...}` constants that both share. Raises `HloError` where the inputs do not fit `before`.
    """
    progress("comparing two modules")
    if inputs is not None:
        parameters = before.entry.parameters
        is_cut = signature and signature.is_partitioned(before)
        wanted = signature.parameters if signature and is_cut else parameters
        given = Given.of(inputs, parameters)
        try:
            given.check_fit(wanted, _devices_for(before, after))
        except HloError:
            given.check_fit(parameters, _devices_for(before, after))
    may_retype = max(before.num_partitions, after.num_partitions) > 1
    scope = CheckScope.of_modules(before, after, lasting)
    return Checker(inputs, signature).check_scope(scope, progress, may_retype, effort=effort)


def across_partitioning(scope: CheckScope, signature: GlobalSignature | None = None) -> CheckScope:
    """If just one version is partitioned, makes the scope cut its arguments and join results."""
    versions = scope.before, scope.after
    for whole, part in (versions, versions[::-1]):
        own = GlobalSignature.of(whole.module)
        if own.is_partitioned(part.module) and _size(own) >= _size(GlobalSignature.of(part.module)):
            is_global = signature and not signature.is_partitioned(whole.module)
            is_usable = signature and is_global and len(signature.parameters) == len(own.parameters)
            return replace(scope, signature=signature if is_usable else own, partitioned=part)
    return scope


def _size(signature: GlobalSignature) -> int:
    return sum(each.shape.byte_size for each in (*signature.parameters, signature.root))


def _combined(verdicts: Sequence[Verdict]) -> Verdict:
    """The verdict on a step, from one on each computation that it changes and the result uses."""
    if len(verdicts) == 1:
        return verdicts[0]
    obligations = Obligations()
    for verdict in sorted(verdicts, key=lambda each: each.reason == UNREAD):
        obligations.include(verdict)
    if not verdicts:
        obligations.clear("structure", UNREAD)
    return obligations.verdict()


def _devices_for(before: Module, after: Module) -> Devices:
    return Devices(*map(max, device_counts(before), device_counts(after)))


def _changed_signature(scope: CheckScope) -> str | None:
    """How the result's shape changes, if it does. Raises `CannotRun` if no inputs fit both."""
    old, new = scope.before.entry, scope.after.entry
    if len(old.parameters) != len(new.parameters):
        counts = f"{len(old.parameters)} to {len(new.parameters)}"
        raise CannotRun(f"the number of parameters changes from {counts}, so no inputs fit both")
    pairs = [*zip(old.parameters, new.parameters, strict=True), (old.root, new.root)]
    for number, (was, now) in enumerate(pairs):
        types = ([leaf.element_type for leaf in each.shape.leaves()] for each in (was, now))
        if was.shape.compatible(now.shape) or (scope.signature and next(types) == next(types)):
            continue
        shapes = f"{was.shape.without_layout} to {now.shape.without_layout}"
        if number == len(old.parameters):
            return f"the result changes from {shapes}"
        raise CannotRun(f"parameter {number} changes from {shapes}, so no inputs fit both")
    return None
