"""Carries out planned changes: adds what they need, and removes what they leave unused."""

from collections import defaultdict
from collections.abc import Iterable

from hloviz_core.history.split.editing import (
    computation_ranks,
    instruction_ranks,
    needed,
    overwrite,
    spare_name,
)
from hloviz_core.history.split.plan import Move, PlannedChange
from hloviz_core.ir import Editor, Instruction, Module
from hloviz_core.match.pair import ComputationPair, same_but_for_operands


class ModulePatcher:
    """Brings whole computations from `target` into `module`, and takes old ones out."""

    def __init__(self, module: Module, target: Module, lasting: Iterable[str]) -> None:
        self._module, self._target = module, target
        self._ranks = computation_ranks(module, target)
        self.final = set(lasting)  # the computations that mean what they mean in the target

    def install(self, editor: Editor, names: Iterable[str]) -> None:
        computations = self._target.computations

        def callees(name: str) -> list[str]:
            found = (c for each in computations[name].instructions.values() for c in each.callees)
            return [callee for callee in found if callee in computations]

        for name in needed([n for n in names if n in computations], callees, self.final):
            displaced = [self._set_aside(editor, name)] if name in self._module.computations else []
            overwrite(editor, computations[name], self._ranks[name])
            self.final.add(name)
            self.sweep(editor, displaced)

    def sweep(self, editor: Editor, names: Iterable[str]) -> None:
        """Removes those of them that are old and no longer called, and so on for their callees."""
        module, waiting = self._module, list(names)
        while waiting:
            name = waiting.pop()
            if name not in self.final and name in module.computations and not module.callers(name):
                for instruction in module.computations[name].instructions.values():
                    waiting += instruction.callees
                editor.remove_computation(name)

    def _set_aside(self, editor: Editor, name: str) -> str:
        """Its callers need the old version until their own turn comes."""
        old = self._module.computations[name].copy()
        old.name = spare_name(name, self._module.computations, self._target.computations)
        editor.add_computation(old)
        for home, caller in self._module.callers(name):
            attributes = caller.attributes.with_callees_renamed(
                lambda callee: old.name if callee == name else callee
            )
            editor.put(home.name, caller._replace(attributes=attributes))
        return old.name


class ComputationPatcher:
    """Does the same for the instructions of one computation."""

    def __init__(
        self, modules: ModulePatcher, pair: ComputationPair, preserved: Iterable[str]
    ) -> None:
        self._modules = modules
        self._home, self._target = pair.before, pair.after
        self._ranks = instruction_ranks(pair.before, pair.after)
        self._final = set(preserved)  # the instructions that hold their values of the target
        self._loose: list[str] = []  # those that have lost a user in this change
        self._loose_callees: list[str] = []
        # Only old instructions need their users known, which is far cheaper than the graph.
        self._users: dict[str, dict[str, None]] = defaultdict(dict)
        if old := self._home.instructions.keys() - self._final:
            for user in self._home.instructions.values():
                for name in old.intersection(user.predecessors):
                    self._users[name][user.name] = None

    def apply(self, editor: Editor, change: PlannedChange) -> None:
        self._loose += change.remove
        for name in change.define:
            self._install(editor, [name])
            self._define(editor, name)
        for name in change.adapt:
            self._adapt(editor, name)
        for move in change.moves:
            if move.uses or move.is_root or move.old in self._home:
                self._install(editor, [move.new])
                self._move(editor, move)
        self._sweep(editor)

    def _install(self, editor: Editor, names: Iterable[str]) -> None:
        for name in needed(names, lambda name: self._target[name].predecessors, self._final):
            if name in self._home:
                self._set_aside(editor, name)
            self._final.add(name)
            self._define(editor, name)

    def _define(self, editor: Editor, name: str) -> None:
        instruction = self._target[name]
        if not self._final.issuperset(instruction.predecessors):
            self._install(editor, instruction.predecessors)
        if instruction.attributes.callees:
            self._modules.install(editor, instruction.callees)
        self._put(editor, instruction, self._home.ranks.get(name, self._ranks[name]))

    def _adapt(self, editor: Editor, name: str) -> None:
        """Gives it its new definition, and its old users a convert or a copy of that."""
        home, new = self._home, self._target[name]
        if name in self._final or name not in home:
            return
        spare, old = spare_name(name, home, self._target), home[name]
        self._install(editor, [name])
        opcode = "copy" if old.shape.compatible(new.shape) else "convert"
        self._put(editor, Instruction(spare, opcode, old.shape, (name,)))

    def _move(self, editor: Editor, move: Move) -> None:
        home = self._home
        rewired: dict[str, list[str]] = {}
        for user, place in move.uses:
            rewired.setdefault(user, list(home[user].operands))[place] = move.new
        for user, operands in rewired.items():
            moved, final = home[user]._replace(operands=tuple(operands)), self._target[user]
            is_done = moved.operands == final.operands and same_but_for_operands(moved, final)
            self._put(editor, final if is_done else moved)
        if move.takes_all:
            for user in [user for user in self._users[move.old] if user not in self._final]:
                self._put(editor, home[user].rewired({move.old: move.new}))
        if move.is_root:
            self._loose.append(home.header.root)
            editor.set_root(home.name, move.new)

    def _set_aside(self, editor: Editor, name: str) -> None:
        """Its users need the old value until their own turn comes."""
        home = self._home
        spare = spare_name(name, home, self._target)
        self._put(editor, home[name]._replace(name=spare), home.ranks[name])
        for user in list(self._users[name]):
            self._put(editor, home[user].rewired({name: spare}))
        if home.header.root == name:
            editor.set_root(home.name, spare)
        self._loose.append(spare)

    def _put(self, editor: Editor, instruction: Instruction, rank: float | None = None) -> None:
        if old := self._home.instructions.get(instruction.name):
            self._release(old)
        for name in instruction.predecessors:
            if name not in self._final:
                self._users[name][instruction.name] = None
        editor.put(self._home.name, instruction, rank)

    def _release(self, user: Instruction) -> None:
        self._loose_callees += user.attributes.callees
        for name in user.predecessors:
            if name not in self._final:
                self._users[name].pop(user.name, None)
                self._loose.append(name)

    def _sweep(self, editor: Editor) -> None:
        home = self._home
        while self._loose:
            name = self._loose.pop()
            is_needed = name in self._final or self._users[name] or name == home.header.root
            if not is_needed and name in home:
                self._release(home[name])
                editor.remove(home.name, name)
        self._modules.sweep(editor, self._loose_callees)
        self._loose_callees = []
