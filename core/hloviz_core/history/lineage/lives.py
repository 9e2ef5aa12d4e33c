"""The life of every instruction on a timeline, and whom it descends from."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from hloviz_core.history.lineage.links import Links, Place, alike, find_links
from hloviz_core.history.split.pair import same_but_for_operands
from hloviz_core.history.split.renaming import Renaming
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.ir import Instruction
from hloviz_core.ir.source import Frame, StackFrames


class Stamp(NamedTuple):
    """An instruction that says where it came from, and the tables to read that with."""

    instruction: Instruction
    tables: StackFrames

    def stack(self) -> list[Frame]:
        return self.tables.stack(self.instruction.metadata)


@dataclass(eq=False, slots=True)
class Life:
    """An instruction under one name, from the step that adds it to the one that removes it."""

    place: Place
    instruction: Instruction  # its latest form
    born: Step | None = None  # None in the initial module
    ended: Step | None = None
    changes: list[Step] = field(default_factory=list)  # but for those that only rewire it
    parent: Life | None = None
    is_clone: bool = False  # of its parent, as opposed to a replacement
    children: list[Life] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    stamp: Stamp | None = None
    owns_stamp: bool = False

    def is_alive_at(self, position: int) -> bool:
        is_born = self.born is None or self.born.number <= position
        return is_born and (self.ended is None or position < self.ended.number)


class Merge(NamedTuple):
    step: Step
    into: Life
    is_duplicate: bool


class Register:
    """Follows a history as far as it is asked to."""

    def __init__(self, history: History) -> None:
        self.timeline = Timeline(history)
        self.by_name: dict[str, list[Life]] = defaultdict(list)  # oldest first
        self.alive: dict[Place, Life] = {}
        computations = self.timeline.module.computations.values()
        self._lend_stamps(
            [self._add(Life(Place(c.name, i.name), i)) for c in computations for i in c]
        )

    def advance(self, position: int | None = None) -> None:
        timeline = self.timeline
        while (position is None or timeline.position < position) and (step := timeline.forward()):
            self._record(step, find_links(timeline.module, step.rewrite))

    def _record(self, step: Step, links: Links) -> None:
        edits = step.rewrite.delta.edits
        computations = self.timeline.module.computations
        born = [Place(edit.computation, name) for edit in edits for name in edit.added]
        ended = [Place(edit.computation, name) for edit in edits for name in edit.removed]
        if isinstance(step.rewrite, Renaming):  # where names are swapped, a place changes hands
            born, ended = list(links.clones), list(links.clones.values())
        lives = [Life(place, computations[place.computation][place.name], step) for place in born]
        for life in lives:
            life.is_clone = life.place in links.clones
            if origin := links.clones.get(life.place) or links.rewrites.get(life.place):
                life.parent = self.alive[origin]
                life.parent.children.append(life)
        merged = [(self.alive.get(old), new) for old, new in links.merges.items()]
        for place in ended:
            self.alive.pop(place).ended = step
        for life in lives:
            self._add(life)
        for gone, new in merged:
            if gone and (heir := self.alive.get(new)):
                gone.merges.append(Merge(step, heir, alike(gone.instruction, heir.instruction)))
        changed = [self._change(step, Place(e.computation, n)) for e in edits for n in e.changed]
        self._inherit_stamps(lives, changed)

    def _add(self, life: Life) -> Life:
        self.alive[life.place] = life
        self.by_name[life.place.name].append(life)
        self._stamp(life)
        return life

    def _stamp(self, life: Life) -> None:
        metadata = life.instruction.attributes.get("metadata", "")
        if "stack_frame_id=" in metadata or "source_file=" in metadata:
            life.stamp = Stamp(life.instruction, self.timeline.module.header.stack_frames)
            life.owns_stamp = True

    def _change(self, step: Step, place: Place) -> Life:
        life, rewrite = self.alive[place], step.rewrite
        old = life.instruction
        new = life.instruction = self.timeline.module.computations[place.computation][place.name]
        self._stamp(life)
        is_subject = place == (rewrite.computation, rewrite.subject)
        if is_subject or not (isinstance(rewrite, Renaming) or same_but_for_operands(old, new)):
            life.changes.append(step)
        return life

    def _inherit_stamps(self, lives: list[Life], changed: list[Life]) -> None:
        """From its parent; for what has none, from its operands, and then from its users."""
        for life in lives:
            if life.stamp is None and life.parent:
                life.stamp = life.parent.stamp
        for life in lives:
            if life.stamp is None:
                life.stamp = next((o.stamp for o in self._operands(life) if o.stamp), None)
        if any(life.stamp is None for life in lives):
            self._lend_stamps([*lives, *changed])

    def _lend_stamps(self, users: list[Life]) -> None:
        """A constant, for one, belongs to the line that uses it. An argument belongs to none."""
        entry = self.timeline.module.header.entry
        waiting = [user for user in reversed(users) if user.stamp]
        while waiting:
            user = waiting.pop()
            for life in self._operands(user):
                is_argument = life.instruction.opcode == "parameter" and life.place[0] == entry
                if life.stamp is None and not is_argument:
                    life.stamp = user.stamp
                    waiting.append(life)

    def _operands(self, life: Life) -> list[Life]:
        """With the roots of its callees, whose work is done for it as well."""
        computations = self.timeline.module.computations
        places = [Place(life.place.computation, name) for name in life.instruction.operands]
        roots = [
            Place(name, computations[name].header.root)
            for name in life.instruction.callees
            if name in computations
        ]
        return [self.alive[place] for place in roots + places if place in self.alive]
