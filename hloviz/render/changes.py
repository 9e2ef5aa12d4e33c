"""Both sides of a computation that some steps changed, read from their deltas and the result."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cached_property
from heapq import nsmallest

from hloviz_core.analysis.neighbourhood import nearest
from hloviz_core.history.step import StepRecord
from hloviz_core.ir import Computation, Edit, Instruction, Module
from hloviz_core.match.correspondence import Place
from hloviz_core.progress import Progress, reporting

_FEW = 6
"""An instruction with more operands or users than this does not bring them all into a scene."""


class Status(Enum):
    """What happened to an instruction. The value is its sign."""

    REMOVED = "-"
    ADDED = "+"
    REWIRED = "~"  # only its operands or control predecessors differ, or whether it is the root
    CHANGED = "*"
    MOVED = "↕"  # it only has another place in the order, another computation or another name
    CONTEXT = " "

    __hash__ = object.__hash__  # that of Enum is Python code, and pictures look up many


class ComputationChange:
    """The net change to one computation. Valid only until the module moves on."""

    def __init__(self, first: Edit, home: Computation | None, progress: Progress) -> None:
        self.computation = first.computation
        self.moved: set[str] = set()  # by the steps' correspondence, on either side
        self.origins: dict[str, Place] = {}  # the old instruction that a new one stems from
        self._home, self._progress = home, progress
        self._now = home.instructions if home else {}
        was = first.before.header
        self.roots = (was.root if was else None, home.header.root if home else None)
        self._was: dict[str, Instruction | None] = {}
        self._ranks: dict[str, float] = {}

    def include(self, edit: Edit) -> None:
        """Takes in the next edit. The earliest to touch a name knows what it was."""
        for name in (*edit.before.instructions, *edit.after.instructions):
            self._was.setdefault(name, edit.before.instructions.get(name))
        for name, rank in edit.before.ranks.items():
            self._ranks.setdefault(name, rank)

    def before(self, name: str) -> Instruction | None:
        return self._was[name] if name in self._was else self._now.get(name)

    def after(self, name: str) -> Instruction | None:
        return self._now.get(name)

    def knows(self, name: str) -> bool:
        return bool(self.before(name) or self.after(name))

    def status(self, name: str) -> Status:
        return self._statuses.get(name, Status.CONTEXT)

    def _find_status(self, name: str) -> Status:
        was, now = self.before(name), self.after(name)
        if name in self.moved and was != now:
            return Status.MOVED
        if was is None or now is None:
            return Status.REMOVED if was else Status.ADDED if now else Status.CONTEXT
        if was != now:
            return Status.REWIRED if _unwired(was) == _unwired(now) else Status.CHANGED
        if (name == self.roots[0]) != (name == self.roots[1]):
            return Status.REWIRED
        moved = name in self._ranks and self._ranks[name] != self.place(name)[0]
        return Status.MOVED if moved else Status.CONTEXT

    def place(self, name: str) -> tuple[float, str]:
        if self._home is not None and name in self._now:
            return self._home.place(name)
        return self._ranks.get(name, 0), name

    def moves(self, names: set[str]) -> dict[str, tuple[int, int]]:
        """For each that moved in the order, its place among `names` before and after, from 1."""
        reordered = {name for name in names - self.moved if self.status(name) is Status.MOVED}
        if not reordered:
            return {}
        was = sorted(
            filter(self.before, names), key=lambda n: (self._ranks.get(n, self.place(n)[0]), n)
        )
        now = sorted(filter(self.after, names), key=self.place)
        places = {name: place for place, name in enumerate(was, 1)}
        return {name: (places[name], at) for at, name in enumerate(now, 1) if name in reordered}

    def predecessors(self, name: str) -> list[str]:
        """The operands and control predecessors that it has before or after."""
        was, now = self.before(name), self.after(name)
        return [*(was.predecessors if was else ()), *(now.predecessors if now else ())]

    def removed_computation(self) -> Computation | None:
        """The computation before the steps, if they removed it."""
        if self._home or not self.roots[0]:
            return None
        ordered = sorted(filter(self._was.get, self._was), key=self.place)
        return Computation.of(
            self.computation, filter(None, map(self.before, ordered)), self.roots[0]
        )

    @cached_property
    def touched(self) -> list[str]:
        """The edited names, by rank. Without any, those that have another place in the order."""
        statuses = self._statuses
        edited = [name for name in statuses if statuses[name] is not Status.MOVED]
        return edited or [name for name in statuses if name not in self.moved]

    @cached_property
    def carried_over(self) -> list[str]:
        """The names that only moved between computations or were renamed, by rank."""
        return [name for name in self._statuses if name in self.moved]

    @cached_property
    def _statuses(self) -> dict[str, Status]:
        names = sorted({*self._was, *self._ranks, *filter(None, self.roots)}, key=self.place)
        return {
            n: status
            for n in reporting(names, self._progress)
            if (status := self._find_status(n)) is not Status.CONTEXT
        }

    def most_connected(self, names: list[str], count: int, anchors: Iterable[str]) -> list[str]:
        """Chooses `count` of `names`, breadth first from the anchors and the roots."""
        if count >= len(names) or count == 0:
            return names[:count]
        neighbours: dict[str, list[str]] = {name: [] for name in names}
        for name in reporting(names, self._progress):
            for operand in filter(neighbours.__contains__, self.predecessors(name)):
                neighbours[name].append(operand)
                neighbours[operand].append(name)
        waiting = deque(name for name in (*anchors, *self.roots) if name and name in neighbours)
        others = iter(names)
        found: dict[str, None] = {}
        while len(found) < count:
            if (name := waiting.popleft() if waiting else next(others)) not in found:
                found[name] = None
                waiting += neighbours[name]
        return list(found)

    def context(self, names: list[str], room: int, wanted: int) -> list[str]:
        """Untouched instructions: the direct neighbours, then the nearest up to `wanted`."""
        if (home := self._home) is None:
            return []
        touched = {*self.touched, *self.carried_over}
        direct = [
            x for name in reporting(names, self._progress) for x in self._context_operands(name)
        ]
        for name in reporting(names, self._progress):
            if name in home and self.status(name) is not Status.REWIRED:
                direct += nsmallest(_FEW, home.successors(name), key=home.place)
        found = dict.fromkeys(name for name in direct if name in home and name not in touched)
        seeds = [*names, *found]
        for name in nearest(home, seeds, len(seeds) + wanted) if len(found) < wanted else ():
            if len(found) < wanted and name not in touched:
                found[name] = None
        return list(found)[:room]

    def users_outside(self, name: str, inside: set[str]) -> tuple[int, int]:
        self._progress("")
        home = self._home
        after = home.successors(name) - inside if home and name in home else set()
        untouched = [user for user in after if user not in self._was]
        return len(untouched) + len(self._former_users[name] - inside), len(after)

    @cached_property
    def _former_users(self) -> defaultdict[str, set[str]]:
        users = defaultdict(set)
        for name, was in reporting(self._was.items(), self._progress):
            for operand in was.predecessors if was else ():
                users[operand].add(name)
        return users

    def _context_operands(self, name: str) -> list[str]:
        """The operands that it gained or lost and, unless it is only rewired, a few others."""
        was, now = (x.predecessors if x else () for x in (self.before(name), self.after(name)))
        either = list(dict.fromkeys(was + now))
        if not (was and now):
            return either[: 2 * _FEW]
        kept = set(was) & set(now)
        swapped = [each for each in either if each not in kept]
        return (
            swapped if swapped and self.status(name) is Status.REWIRED else swapped + either[:_FEW]
        )


def net_changes(
    module_after: Module, steps: Sequence[StepRecord], progress: Progress
) -> list[ComputationChange]:
    """The changes of consecutive steps, with the main computation of the first step first."""
    changes: dict[str, ComputationChange] = {}
    for step in reporting(steps, progress):
        for edit in step.rewrite.delta.edits:
            name = edit.computation
            if name not in changes:
                changes[name] = ComputationChange(
                    edit, module_after.computations.get(name), progress
                )
            changes[name].include(edit)
    for new, (old, only_moved) in _net_origins(reporting(steps, progress)).items():
        if new.computation in changes and changes[new.computation].after(new.name):
            changes[new.computation].origins[new.name] = old
            for computation, name in (old, new) if only_moved else ():
                if computation in changes:
                    changes[computation].moved.add(name)
    main = steps[0].rewrite.computation
    return sorted(changes.values(), key=lambda change: change.computation != main)


def _net_origins(steps: Iterable[StepRecord]) -> dict[Place, tuple[Place, bool]]:
    """Chains the steps' correspondences: where each place began, and whether it only moved."""
    origins: dict[Place, tuple[Place, bool]] = {}
    for step in steps:
        links, found = step.rewrite.correspondence, {}
        for edit in step.rewrite.delta.edits:
            for name in edit.after.instructions:
                place = Place(edit.computation, name)
                previous = links.origin(place) or place
                first, only_moved = origins.get(previous, (previous, True))
                found[place] = (first, only_moved and place in links.moved)
        origins |= found
    return {new: each for new, each in origins.items() if each[1] or each[0] != new}


def _unwired(instruction: Instruction) -> object:
    attributes = instruction.attributes
    if attributes.control_predecessors:
        attributes = attributes.with_control_predecessors(())
    return instruction.opcode, instruction.shape, attributes, instruction.literal
