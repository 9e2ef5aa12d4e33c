"""The record of every instruction on a timeline, and whom it descends from."""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Instruction
from hloviz_core.ir.source import Frame, StackFrames
from hloviz_core.match.correspondence import Place, as_place
from hloviz_core.match.key import Ignore, InstructionKey
from hloviz_core.match.pair import same_but_for_operands
from hloviz_core.progress import Progress, no_progress
from hloviz_core.split.renaming import Renaming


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
    added_by: StepRecord | None = None  # None in the initial module
    removed_by: StepRecord | None = None
    changes: list[StepRecord] = field(default_factory=list)  # but for those that only rewire it
    parent: InstructionRecord | None = None
    is_clone: bool = False  # of its parent, as opposed to a replacement
    children: list[InstructionRecord] = field(default_factory=list)
    merges: tuple[Merge, ...] = ()
    source: SourceLocation | None = None
    owns_source: bool = False

    @property
    def first_position(self) -> int:
        return self.added_by.number if self.added_by else 0

    @property
    def last_position(self) -> int:
        return self.removed_by.number - 1 if self.removed_by else sys.maxsize


class Merge(NamedTuple):
    step: StepRecord
    into: InstructionRecord
    is_duplicate: bool


class _UnorderedCursor(HistoryCursor):
    """Goes forward without the renumbering between passes, so its module's order is of no use."""

    def forward(self) -> StepRecord | None:
        if step := self.history.step(self.position + 1):
            step.rewrite.delta.apply_edits(self.module)
            self.position += 1
        return step


class ProvenanceIndex:
    """Follows a history as far as it is asked to. Where `progress` cancels that, it resumes."""

    def __init__(self, history: History) -> None:
        self.timeline = _UnorderedCursor(history)
        self.by_name: dict[str, list[InstructionRecord]] = defaultdict(list)  # oldest first
        self._key = InstructionKey(Ignore.PLACEMENT)
        self.alive: dict[Place, InstructionRecord] = {}
        homes = self.timeline.module.computations.values()
        self._unread = (InstructionRecord(Place(h.name, x.name), x) for h in homes for x in h)
        self._spreading: deque[InstructionRecord] = deque()  # their operands are to get a source

    def advance(self, position: int | None, progress: Progress) -> None:
        for record in self._unread:
            self._add(record)
            if record.source:
                self._spreading.append(record)
            progress("")
        self._spread_sources(progress)
        timeline = self.timeline
        while (position is None or timeline.position < position) and (step := timeline.forward()):
            self._record(step)
            progress("")

    def _record(self, step: StepRecord) -> None:
        edits, links = step.rewrite.delta.edits, step.rewrite.correspondence
        computations = self.timeline.module.computations
        added, removed, changed = list[Place](), list[Place](), list[Place]()
        for home, (_, olds, _), (_, news, _) in edits:
            for name in news:
                (changed if name in olds else added).append(as_place((home, name)))
            removed += [as_place((home, name)) for name in olds if name not in news]
        if isinstance(step.rewrite, Renaming):  # a name may pass to another instruction
            added = list(dict.fromkeys([*links.moved, *added]))
            removed = list(dict.fromkeys([*links.moved.values(), *removed]))
            changed = [place for place in changed if place not in links.moved]
        records = [InstructionRecord(at, computations[at[0]][at[1]], step) for at in added]
        for record in records:
            if (origin := links.origin(record.place)) and (parent := self.alive.get(origin)):
                record.parent = parent
                record.is_clone = record.place not in links.rewritten or self._alike(record, parent)
                parent.children.append(record)
        merged = [(self.alive.get(old), new) for old, new in links.merged.items()]
        for place in removed:
            self.alive.pop(place).removed_by = step
        for record in records:
            self._add(record)
        for gone, new in merged:
            if gone and (into := self.alive.get(new)):
                gone.merges += (Merge(step, into, self._alike(gone, into)),)
        self._inherit_sources(records, [self._change(step, place) for place in changed])

    def _alike(self, a: InstructionRecord, b: InstructionRecord) -> bool:
        """Whether they are one operation, whatever their operands and layouts."""
        return self._key(a.instruction) == self._key(b.instruction)

    def _add(self, record: InstructionRecord) -> None:
        self.alive[record.place] = record
        self.by_name[record.place.name].append(record)
        self._read_source(record)

    def _read_source(self, record: InstructionRecord) -> None:
        metadata = record.instruction.attributes.get("metadata", "")
        if "stack_frame_id=" in metadata or "source_file=" in metadata:
            tables = self.timeline.module.header.stack_frames
            record.source = SourceLocation(record.instruction, tables)
            record.owns_source = True

    def _change(self, step: StepRecord, place: Place) -> InstructionRecord:
        record, rewrite = self.alive[place], step.rewrite
        old = record.instruction
        new = record.instruction = self.timeline.module.computations[place.computation][place.name]
        self._read_source(record)
        is_subject = place == (rewrite.computation, rewrite.subject)
        if is_subject or not (isinstance(rewrite, Renaming) or same_but_for_operands(old, new)):
            record.changes.append(step)
        return record

    def _inherit_sources(
        self, records: list[InstructionRecord], changed: list[InstructionRecord]
    ) -> None:
        """Gives a new record the source of its parent, else of an operand, else of a user."""
        for record in records:
            if record.source is None and record.parent:
                record.source = record.parent.source
        for record in records:
            if record.source is None:
                record.source = next((o.source for o in self._operands(record) if o.source), None)
        if any(record.source is None for record in records):
            self._spreading.extend(user for user in (*records, *changed) if user.source)
            self._spread_sources(no_progress)

    def _spread_sources(self, progress: Progress) -> None:
        """Gives operands without a source, such as constants, their user's. Arguments get none."""
        entry = self.timeline.module.header.entry
        while self._spreading:
            progress("")
            user = self._spreading.popleft()
            for record in self._operands(user):
                is_argument = record.instruction.opcode == "parameter" and record.place[0] == entry
                if record.source is None and not is_argument:
                    record.source = user.source
                    self._spreading.appendleft(record)

    def _operands(self, record: InstructionRecord) -> list[InstructionRecord]:
        """Lists its operands, and the roots of its callees, whose work is done for it as well."""
        computations, home = self.timeline.module.computations, record.place.computation
        callees = filter(None, map(computations.get, record.instruction.callees))
        places = [(each.name, each.header.root) for each in callees]
        places += [(home, name) for name in record.instruction.operands]
        return list(filter(None, map(self.alive.get, places)))  # type: ignore[arg-type]
