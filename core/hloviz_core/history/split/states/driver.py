"""Finds the loops and conditionals that a pass has rebuilt, and makes their steps."""

from hloviz_core.history.split.log import StepLog
from hloviz_core.history.split.patcher import ModulePatcher
from hloviz_core.history.split.states.callers import AlignedComputation
from hloviz_core.history.split.states.conditionals import ConditionalSteps
from hloviz_core.history.split.states.counters import CounterSteps
from hloviz_core.history.split.states.invariants import InvariantSteps
from hloviz_core.history.split.states.loops import LoopSteps
from hloviz_core.ir import Computation, Instruction, Module
from hloviz_core.match.loops import NESTING, AlignedValues, LoopMatcher, LoopPair
from hloviz_core.match.values import MAX_DEPTH


def change_states(log: StepLog, target: Module) -> None:
    """Makes the steps for every loop and conditional that `target` has with another state."""
    module, homes = log.module, []
    for name, after in target.computations.items():
        before = module.entry if after is target.entry else module.computations.get(name)
        if before is not None and before.instructions != after.instructions:
            olds = before.instructions
            nesting = (each for each in after.instructions.values() if each.opcode in NESTING)
            if any(_is_rebuilt(module, olds.get(each.name), target, each) for each in nesting):
                homes.append((before, after))
    if homes and not (module.is_fragment or target.is_fragment):
        changer = _StateChanger(log, target)
        for before, after in homes:
            if module.computations.get(before.name) is before:
                changer.visit(before, after, changer.matcher.align(before, after), depth=0)


def _is_rebuilt(module: Module, old: Instruction | None, target: Module, new: Instruction) -> bool:
    if old is None or old.callees != new.callees or not old.shape.compatible(new.shape):
        return True
    ends = (
        [(p.name, p.shape.without_layout) for p in each.computations[name].parameters]
        for name in new.callees
        if name in module.computations and name in target.computations
        for each in (module, target)
    )
    return any(was != now for was, now in zip(ends, ends, strict=True))


class _StateChanger:
    def __init__(self, log: StepLog, target: Module) -> None:
        self._log, self._target = log, target
        self.matcher = LoopMatcher(log.module, target, log.table)
        self._patcher = ModulePatcher(log, target)

    def visit(
        self, home: Computation, after: Computation, values: AlignedValues, depth: int
    ) -> None:
        """Makes the steps of the loops in one computation, the inner ones first."""
        for pair in values.pairs if depth < MAX_DEPTH else ():
            if pair.old.name not in home or not self._can_change(pair):
                continue
            callees = zip(
                pair.old.callees, pair.new.callees, self._arguments(pair, values), strict=True
            )
            inside = [self._enter(old, new, arguments, depth) for old, new, arguments in callees]
            site = self._log, self._patcher, AlignedComputation(home, after, values), inside, pair
            if pair.old.opcode == "conditional":
                ConditionalSteps(*site).run()
            elif not (
                LoopSteps(*site).flatten()
                or LoopSteps(*site).retype()
                or CounterSteps(*site).merge()
            ):
                InvariantSteps(*site).run()

    def _can_change(self, pair: LoopPair) -> bool:
        """Whether it is rebuilt, and no other instruction shares its callees."""
        module, callees = self._log.module, pair.old.callees
        is_own = len(set(callees)) == len(callees) and all(
            len(module.callers(name)) == 1 for name in callees
        )
        return is_own and _is_rebuilt(module, pair.old, self._target, pair.new)

    def _arguments(self, pair: LoopPair, values: AlignedValues) -> list[tuple[int, int]]:
        """For each callee, the value of its parameter before and after."""
        if pair.old.opcode == "while":
            tuple_of = self._log.table.tuple_of
            return [(tuple_of(tuple(pair.old_state)), tuple_of(tuple(pair.new_state)))] * 2
        operands = zip(pair.old.operands[1:], pair.new.operands[1:], strict=True)
        return [(values.old[was], values.new[now]) for was, now in operands]

    def _enter(
        self, old: str, new: str, arguments: tuple[int, int], depth: int
    ) -> AlignedComputation:
        """A callee, once the loops inside it have had their steps."""
        home, after = self._log.module.computations[old], self._target.computations[new]
        values, steps = self.matcher.align(home, after, *arguments), len(self._log.rewrites)
        if old != new:  # under its own name, it has had its visit
            self.visit(home, after, values, depth + 1)
        if len(self._log.rewrites) > steps:
            values = self.matcher.align(home, after, *arguments)
        return AlignedComputation(home, after, values)
