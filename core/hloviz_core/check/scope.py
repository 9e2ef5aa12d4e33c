"""Which values a comparison takes to be equal, and which it must therefore compare."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hloviz_core.check.terms import Frame, Term, Terms
from hloviz_core.check.versions import Version
from hloviz_core.interpret.budget import CannotRun
from hloviz_core.ir import Delta, Edit, Instruction, Module

Focus = Mapping[str, frozenset[str]]
"""Names of instructions, by their computation."""


class Goal(NamedTuple):
    """Two terms that must have the same value."""

    label: str
    before: Term
    after: Term


@dataclass(frozen=True)
class Scope:
    """By induction, nothing differs if no changed value does where unchanged code reads it."""

    before: Version
    after: Version
    module: Module  # after the step
    changed: Mapping[str, frozenset[str]]  # by computation, for those compared in place
    distinct: frozenset[str]  # callees that are compared through their callers
    new_entry: bool = False  # the two entries have nothing in common
    first_trips: Mapping[str, tuple[str, Instruction]] = field(default_factory=dict)
    focus: Focus | None = None  # of all that changed, the part to compare

    @staticmethod
    def of_step(module: Module, delta: Delta) -> Scope:
        before, after = Version(module, delta), Version(module)
        kept = [e for e in delta.edits if e.before.header and e.after.header]
        distinct = {edit.computation for edit in delta.edits} - {e.computation for e in kept}
        changed = {edit.computation: _changed_by(module, edit) for edit in kept}
        new_entry = before.header.entry != after.header.entry
        if new_entry:
            changed[after.header.entry] = frozenset()
        scope = Scope(before, after, module, changed, frozenset(distinct), new_entry)
        retyped = [edit.computation for edit in kept if scope._is_retyped(edit)]
        return scope.lifted([name for name in retyped if name != scope.entry])

    @staticmethod
    def of_modules(before: Module, after: Module) -> Scope:
        distinct = frozenset((*before.computations, *after.computations))
        changed = {after.header.entry: frozenset[str]()}
        return Scope(Version(before), Version(after), after, changed, distinct, new_entry=True)

    @property
    def entry(self) -> str:
        return self.after.header.entry

    @cached_property
    def terms(self) -> Terms:
        by_content = any(n not in self.before or n not in self.after for n in self.distinct)
        return Terms(self.before, self.changed, self.distinct, by_content, self.first_trips)

    def goals(self, computation: str) -> list[Goal]:
        terms, whole = self.terms, self.new_entry and computation == self.entry
        old = terms.frame(self.before, self.before.header.entry if whole else computation, whole)
        new = terms.frame(self.after, computation, whole)
        if whole:
            listed = ([each.name for each in f.version[f.computation]] for f in (old, new))
            return [
                Goal("result", terms.root(old), terms.root(new)),
                *self._effects(old, new, *listed),
            ]
        changed = (self.focus or self.changed).get(computation, frozenset())
        names = sorted(changed)
        goals = [
            Goal(name, terms.value(old, name), terms.value(new, name))
            for name in names
            if not changed.issuperset(_users(self.module, computation, name))
        ]
        roots = self.before.root(computation), self.after.root(computation)
        if roots[0] != roots[1] or roots[0] in changed:
            goals.append(Goal(roots[0], terms.root(old), terms.root(new)))
        return goals + self._effects(old, new, names, names)

    def grown(self, computation: str, levels: int) -> Scope:
        """With the users of what changed, and theirs in turn, no longer taken to be equal."""
        changed = set(self.changed[computation])
        edge = set(changed)
        while edge and levels:
            edge = {u for name in edge for u in _users(self.module, computation, name)} - changed
            changed |= edge
            levels -= 1
        return replace(self, changed={**self.changed, computation: frozenset(changed)}, focus=None)

    def lifted(self, computations: Iterable[str]) -> Scope:
        """With these compared through their callers, not in place."""
        lifted = frozenset(computations)
        distinct = self.distinct | lifted
        changed = {name: names for name, names in self.changed.items() if name not in lifted}
        for callee in lifted:
            for home, caller in self.module.callers(callee):
                if home.name not in distinct or (self.new_entry and home.name == self.entry):
                    changed[home.name] = changed.get(home.name, frozenset()) | {caller.name}
        return replace(self, changed=changed, distinct=distinct, focus=None)

    def homes_of_calls(self, callee: str) -> list[str]:
        """The nearest computations that lead to a lifted one, and are compared in place."""
        homes: list[str] = []
        seen, waiting = {callee}, [callee]
        while waiting:
            for name in sorted(
                {home.name for home, _ in self.module.callers(waiting.pop())} - seen
            ):
                seen.add(name)
                (homes if name in self.changed else waiting).append(name)
        return homes

    def on_first_trip(self, body: str) -> Scope | None:
        """With loops as they start, and branches taken. None unless one chain leads here."""
        sites: dict[str, tuple[str, Instruction]] = {}
        while body != self.entry:
            callers = self.module.callers(body)
            if len(callers) != 1 or body in sites:
                return None
            home, caller = callers[0]
            if self.before.find(home.name, caller.name) != caller:
                return None
            if caller.opcode == "conditional" and home[caller.operands[0]].opcode != "constant":
                caller = caller._replace(operands=caller.operands[1 + caller.callees.index(body) :])
            elif caller.opcode not in ("while", "call", "fusion") or caller.callees[-1] != body:
                return None
            sites[body], body = (home.name, caller), home.name
        return replace(self, first_trips=sites)

    @property
    def assumed_branch(self) -> str | None:
        """One that `on_first_trip` takes, though no inputs may choose it."""
        sites = self.first_trips.items()
        return next((name for name, (_, caller) in sites if caller.opcode == "conditional"), None)

    def _effects(self, old: Frame, new: Frame, *names: Iterable[str]) -> list[Goal]:
        befores, afters = map(self.terms.effects, (old, new), names)
        goals = []
        for term in befores:
            alike = [other for other in afters if other.opcode == term.opcode]
            if not alike:
                raise CannotRun(f"it removes {term.name}, whose side effect no value shows")
            twin = max(alike, key=lambda other: (other is term, other.name == term.name))
            afters.remove(twin)
            goals.append(Goal(term.name, term, twin))
        if afters:
            raise CannotRun(f"it adds {afters[0].name}, whose side effect no value shows")
        return goals

    def _is_retyped(self, edit: Edit) -> bool:
        home = edit.computation
        roots = [side.find(home, side.root(home)) for side in (self.before, self.after)]
        results = {root and root.shape.without_layout for root in roots}
        return len(results) > 1 or changes_parameters(edit)


def changes_parameters(edit: Edit) -> bool:
    before, after = (
        {
            each.literal: each.shape.without_layout
            for each in side.instructions.values()
            if each.opcode == "parameter"
        }
        for side in (edit.before, edit.after)
    )
    return before != after


def _changed_by(module: Module, edit: Edit) -> frozenset[str]:
    """What the edit names, and the users whose meaning follows an operand's type or layout."""
    changed = {*edit.before.instructions, *edit.after.instructions}
    home = module.computations[edit.computation]
    for name in edit.changed:
        was, now = edit.before.instructions[name].shape, edit.after.instructions[name].shape
        if was != now:
            users = home.users(name)
            changed.update(
                u.name for u in users if u.opcode == "bitcast" or not was.compatible(now)
            )
    return frozenset(changed)


def _users(module: Module, computation: str, name: str) -> list[str]:
    """Also of a name that is gone, if something still refers to it."""
    return [user.name for user in module.computations[computation].users(name)]
