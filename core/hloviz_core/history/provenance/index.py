"""The record of every instruction on a timeline, and whom it descends from."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from hloviz_core.history.split.renaming import Renaming
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Instruction
from hloviz_core.ir.source import Frame, StackFrames
from hloviz_core.match.correspondence import Place
from hloviz_core.match.key import Ignore, InstructionKey
from hloviz_core.match.pair import same_but_for_operands
from hloviz_core.progress import Progress, no_progress, reporting


class SourceLocation(NamedTuple):
    """An instruction that says where it came from, and the tables to read that with."""

    instruction: Instruction
    tables: StackFrames

    def stack(self) -> list[Frame]:
        return self.tables.stack(self.instruction.metadata)


@dataclass(eq=False, slots=True)
class InstructionRecord:
    """An instruction under one name, from the step that adds it to the one that removes it."""

    place: Place
    instruction: Instruction  # its latest form
    born: StepRecord | None = None  # None in the initial module
    ended: StepRecord | None = None
    changes: list[StepRecord] = field(default_factory=list)  # but for those that only rewire it
    parent: InstructionRecord | None = None
    is_clone: bool = False  # of its parent, as opposed to a replacement
    children: list[InstructionRecord] = field(default_factory=list)
    merges: list[Merge] = field(default_factory=list)
    stamp: SourceLocation | None = None
    owns_stamp: bool = False

    def is_alive_at(self, position: int) -> bool:
        is_born = self.born is None or self.born.number <= position
        return is_born and (self.ended is None or position < self.ended.number)


class Merge(NamedTuple):
    step: StepRecord
    into: InstructionRecord
    is_duplicate: bool


class ProvenanceIndex:
    """Follows a history as far as it is asked to."""

    def __init__(self, history: History, progress: Progress) -> None:
        self.timeline = HistoryCursor(history)
        self.by_name: dict[str, list[InstructionRecord]] = defaultdict(list)  # oldest first
        self._key = InstructionKey(Ignore.PLACEMENT)
        self.alive: dict[Place, InstructionRecord] = {}
        homes = self.timeline.module.computations.values()
        records = (InstructionRecord(Place(h.name, each.name), each) for h in homes for each in h)
        self._lend_stamps(list(map(self._add, reporting(records, progress))), progress)

    def advance(self, position: int | None, progress: Progress) -> None:
        timeline = self.timeline
        while (position is None or timeline.position < position) and (step := timeline.forward()):
            self._record(step)
            progress("")

    def _record(self, step: StepRecord) -> None:
        edits, links = step.rewrite.delta.edits, step.rewrite.correspondence
        computations = self.timeline.module.computations
        born = [Place(edit.computation, name) for edit in edits for name in edit.added]
        ended = [Place(edit.computation, name) for edit in edits for name in edit.removed]
        changed = [Place(edit.computation, name) for edit in edits for name in edit.changed]
        if isinstance(step.rewrite, Renaming):  # where names are swapped, a place changes hands
            born = list(dict.fromkeys([*links.moved, *born]))
            ended = list(dict.fromkeys([*links.moved.values(), *ended]))
            changed = [place for place in changed if place not in links.moved]
        records = [InstructionRecord(at, computations[at[0]][at[1]], step) for at in born]
        for record in records:
            if (origin := links.origin(record.place)) and (parent := self.alive.get(origin)):
                record.parent = parent
                record.is_clone = record.place not in links.rewritten or self._alike(record, parent)
                parent.children.append(record)
        merged = [(self.alive.get(old), new) for old, new in links.merged.items()]
        for place in ended:
            self.alive.pop(place).ended = step
        for record in records:
            self._add(record)
        for gone, new in merged:
            if gone and (heir := self.alive.get(new)):
                gone.merges.append(Merge(step, heir, self._alike(gone, heir)))
        self._inherit_stamps(records, [self._change(step, place) for place in changed])

    def _alike(self, a: InstructionRecord, b: InstructionRecord) -> bool:
        """Whether they are one operation, whatever their operands and layouts."""
        return self._key(a.instruction) == self._key(b.instruction)

    def _add(self, record: InstructionRecord) -> InstructionRecord:
        self.alive[record.place] = record
        self.by_name[record.place.name].append(record)
        self._stamp(record)
        return record

    def _stamp(self, record: InstructionRecord) -> None:
        metadata = record.instruction.attributes.get("metadata", "")
        if "stack_frame_id=" in metadata or "source_file=" in metadata:
            record.stamp = SourceLocation(
                record.instruction, self.timeline.module.header.stack_frames
            )
            record.owns_stamp = True

    def _change(self, step: StepRecord, place: Place) -> InstructionRecord:
        record, rewrite = self.alive[place], step.rewrite
        old = record.instruction
        new = record.instruction = self.timeline.module.computations[place.computation][place.name]
        self._stamp(record)
        is_subject = place == (rewrite.computation, rewrite.subject)
        if is_subject or not (isinstance(rewrite, Renaming) or same_but_for_operands(old, new)):
            record.changes.append(step)
        return record

    def _inherit_stamps(
        self, records: list[InstructionRecord], changed: list[InstructionRecord]
    ) -> None:
        """From its parent; for what has none, from its operands, and then from its users."""
        for record in records:
            if record.stamp is None and record.parent:
                record.stamp = record.parent.stamp
        for record in records:
            if record.stamp is None:
                record.stamp = next((o.stamp for o in self._operands(record) if o.stamp), None)
        if any(record.stamp is None for record in records):
            self._lend_stamps([*records, *changed])

    def _lend_stamps(
        self, users: list[InstructionRecord], progress: Progress = no_progress
    ) -> None:
        """A constant, for one, belongs to the line that uses it. An argument belongs to none."""
        entry = self.timeline.module.header.entry
        waiting = [user for user in reversed(users) if user.stamp]
        while waiting:
            progress("")
            user = waiting.pop()
            for record in self._operands(user):
                is_argument = record.instruction.opcode == "parameter" and record.place[0] == entry
                if record.stamp is None and not is_argument:
                    record.stamp = user.stamp
                    waiting.append(record)

    def _operands(self, record: InstructionRecord) -> list[InstructionRecord]:
        """With the roots of its callees, whose work is done for it as well."""
        computations = self.timeline.module.computations
        places = [Place(record.place.computation, name) for name in record.instruction.operands]
        roots = [
            Place(name, computations[name].header.root)
            for name in record.instruction.callees
            if name in computations
        ]
        return [self.alive[place] for place in roots + places if place in self.alive]
