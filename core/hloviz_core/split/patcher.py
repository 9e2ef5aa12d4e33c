"""Carries out planned changes: adds what they need, and removes what they leave unused."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import filterfalse

from hloviz_core.ir import Instruction, Module
from hloviz_core.match.pair import ComputationPair, same_but_for_operands
from hloviz_core.split.editing import (
    computation_ranks,
    instruction_ranks,
    needed,
    overwrite,
    spare_name,
    with_callees,
)
from hloviz_core.split.log import StepLog
from hloviz_core.split.plan import Move, PlannedChange

_WIDE_TUPLE = 8  # elements; the unused ones of a narrower tuple go in the same step


class ModulePatcher:
    """Brings whole computations from `target` into the log's module, and takes old ones out."""

    def __init__(self, log: StepLog, target: Module, lasting: Iterable[str] | None = None) -> None:
        """`lasting` computations mean the same in the target. By default, all namesakes do."""
        self._log, self._module, self.target = log, log.module, target
        self._ranks = computation_ranks(log.module, target)
        shared = log.module.computations.keys() & target.computations.keys()
        self.final = shared if lasting is None else set(lasting)  # grows as others are installed

    @cached_property
    def labels_of_calls(self) -> set[str | None]:
        """The metadata of each call that the target has."""
        calls = (each for _, each in self.target.walk() if each.opcode == "call")
        return {each.attributes.get("metadata") for each in calls}

    def install(self, names: Iterable[str]) -> None:
        computations = self.target.computations

        def callees(name: str) -> list[str]:
            found = (c for each in computations[name].instructions.values() for c in each.callees)
            return [callee for callee in found if callee in computations]

        for name in needed([n for n in names if n in computations], callees, self.final):
            displaced = [self._set_aside(name)] if name in self._module.computations else []
            overwrite(self._log.editor, computations[name], self._ranks[name])
            self.final.add(name)
            self.sweep(displaced)

    def sweep(self, names: Iterable[str]) -> None:
        """Removes those of them that are old and no longer called, and so on for their callees."""
        module, waiting = self._module, list(names)
        while waiting:
            name = waiting.pop()
            if name not in self.final and name in module.computations and not module.callers(name):
                for instruction in module.computations[name].instructions.values():
                    waiting += instruction.callees
                self._log.editor.remove_computation(name)

    def _set_aside(self, name: str) -> str:
        """Copies it to a spare name, for callers that need the old version until their own turn."""
        old = self._module.computations[name].copy()
        old.name = spare_name(name, self._module.computations, self.target.computations)
        self._log.editor.add_computation(old)
        for home, caller in self._module.callers(name):
            self._log.editor.put(home.name, with_callees(caller, {name: old.name}))
        return old.name


class ComputationPatcher:
    """Brings the target's instructions into one computation, and takes old ones out."""

    def __init__(
        self, log: StepLog, modules: ModulePatcher, pair: ComputationPair, preserved: Iterable[str]
    ) -> None:
        self._log, self._modules = log, modules
        self._home, self._target = pair.before, pair.after
        self._ranks = instruction_ranks(pair.before, pair.after)
        self.final = set(preserved)  # the instructions that hold their values of the target
        self._loose: list[str] = []  # those that have lost a user in this change
        self._loose_callees: list[str] = []
        self._taken: set[tuple[str, str]] = set()  # each tuple and index that has lost a reader
        # Only old instructions need their users known, which is far cheaper than the graph.
        self._users: dict[str, dict[str, None]] = defaultdict(dict)
        if old := set(filterfalse(self.final.__contains__, self._home.instructions)):
            for user in pair.involved_before(old & self._target.instructions.keys()):
                for name in old.intersection(user.predecessors):
                    self._users[name][user.name] = None

    def apply(self, change: PlannedChange) -> list[str]:
        """Returns the old instructions that it leaves unused, for a step of their own."""
        self._loose += change.remove
        for name in change.define:
            self._install([name])
            self._define(name)
        for name in change.adapt:
            self._adapt(name)
        for move in change.moves:
            if move.uses or move.is_root or move.old in self._home:
                self._install([move.new])
                self._move(move)
        return self._sweep(defers=not change.remove)

    def overwrite_old(self, instruction: Instruction) -> None:
        """Gives an instruction that is yet to go another definition of the same value."""
        self._put(instruction)
        self._sweep()

    def _install(self, names: Iterable[str]) -> None:
        for name in needed(names, lambda name: self._target[name].predecessors, self.final):
            if name in self._home:
                self._set_aside(name)
            self.final.add(name)
            self._define(name)

    def _define(self, name: str) -> None:
        instruction = self._target[name]
        if not self.final.issuperset(instruction.predecessors):
            self._install(instruction.predecessors)
        if instruction.attributes.callees:
            self._modules.install(instruction.callees)
        self._put(instruction, self._home.ranks.get(name, self._ranks[name]))

    def _adapt(self, name: str) -> None:
        """Gives it its new definition, and its old users a convert or a copy of that."""
        home, new = self._home, self._target[name]
        if name in self.final or name not in home:
            return
        spare, old = spare_name(name, home, self._target), home[name]
        self._install([name])
        opcode = "copy" if old.shape.compatible(new.shape) else "convert"
        self._put(Instruction(spare, opcode, old.shape, (name,)))

    def _move(self, move: Move) -> None:
        home = self._home
        rewired: dict[str, list[str]] = {}
        for user, place in move.uses:
            rewired.setdefault(user, list(home[user].operands))[place] = move.new
        for user, operands in rewired.items():
            moved, final = home[user]._replace(operands=tuple(operands)), self._target[user]
            is_done = moved.operands == final.operands and same_but_for_operands(moved, final)
            self._put(final if is_done else moved)
        if move.takes_all:
            for user in [user for user in self._users[move.old] if user not in self.final]:
                self._put(home[user].rewired({move.old: move.new}))
        if move.is_root:
            self._loose.append(home.header.root)
            self._log.editor.set_root(home.name, move.new)

    def _set_aside(self, name: str) -> None:
        """Copies it to a spare name, for users that need the old value until their own turn."""
        home = self._home
        spare = spare_name(name, home, self._target)
        self._put(home[name]._replace(name=spare), home.ranks[name])
        for user in list(self._users[name]):
            self._put(home[user].rewired({name: spare}))
        if home.header.root == name:
            self._log.editor.set_root(home.name, spare)
        self._loose.append(spare)

    def _put(self, instruction: Instruction, rank: float | None = None) -> None:
        if old := self._home.instructions.get(instruction.name):
            self._release(old)
        for name in instruction.predecessors:
            if name not in self.final:
                self._users[name][instruction.name] = None
        self._log.editor.put(self._home.name, instruction, rank)

    def _release(self, user: Instruction) -> None:
        self._loose_callees += user.attributes.callees
        if user.opcode == "get-tuple-element" and user.operands:
            self._taken.add((user.operands[0], user.attributes.get("index", "")))
        for name in user.predecessors:
            if name not in self.final:
                self._users[name].pop(user.name, None)
                self._loose.append(name)

    def _sweep(self, defers: bool = False) -> list[str]:
        """Removes what is old and unused. Returns what it leaves, if it `defers`.

        That is the elements of a wide tuple which nothing took out of it, since they have no part
        in the rewrite that made the tuple needless.
        """
        home = self._home
        left: list[str] = []
        while self._loose:
            name = self._loose.pop()
            if not self._is_unused(name):
                continue
            old, others = home[name], len(self._loose)
            self._release(old)
            self._log.editor.remove(home.name, name)
            if defers and old.opcode == "tuple" and len(old.operands) > _WIDE_TUPLE:
                read = {n for at, n in enumerate(old.operands) if (name, str(at)) in self._taken}
                unread = [n for n in self._loose[others:] if n not in read and self._is_unused(n)]
                if read and unread:
                    left += unread
                    self._loose[others:] = [n for n in self._loose[others:] if n in read]
        self._modules.sweep(self._loose_callees)
        self._loose_callees, self._taken = [], set()
        return [name for name in left if name in home]

    def _is_unused(self, name: str) -> bool:
        is_needed = name in self.final or self._users[name] or name == self._home.header.root
        return not is_needed and name in self._home
