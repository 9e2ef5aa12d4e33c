"""`hloviz.collectives`: what moves between devices, how often, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Literal

from hloviz.api.questions.advice import Advice, advice_list
from hloviz.api.questions.predicted_time import timed_table
from hloviz.api.questions.sharding import sharding_advice
from hloviz.api.questions.stack_tree import is_by_stack, stack_json, stack_tree
from hloviz.api.questions.stats import refuse_uncountable
from hloviz.api.result import Result
from hloviz.api.targets.device import Device, hardware_for
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.document.parts import (
    DocumentPart,
    Gap,
    Heading,
    RowLink,
    Sentence,
    Table,
    Tree,
    TreeItem,
)
from hloviz.render.text import clipped
from hloviz_core.analysis.devices import is_global
from hloviz_core.analysis.mesh import collective_axes, program_mesh
from hloviz_core.cost.calls import CallNamer, Stack, frame_title
from hloviz_core.cost.collectives import (
    CollectivePart,
    collective_parts,
    collective_runs,
    describe_effect,
    repeats,
)
from hloviz_core.cost.durations import in_seconds
from hloviz_core.cost.source import SourceFinder, SourceLine, line_of
from hloviz_core.cost.table import ChargeTable
from hloviz_core.match.correspondence import Place
from hloviz_core.progress import Progress, no_progress, reporting
from hloviz_core.provenance.collectives import collective_origins
from hloviz_core.timing.run import TimedRun
from hloviz_core.timing.schedule import predicted_run
from hloviz_core.words import counted, duration, scaled

_LISTED_KINDS = 6
_LISTED_ROWS = 12
_LISTED_REASONS = 4
_LISTED_REPEATS = 2
_LONGEST_REASON = 180  # three lines


@dataclass(frozen=True)
class Collective:
    """One operation between devices, whether it is plain, started and done, or wrapped."""

    name: str
    computation: str
    kind: str
    bytes: int  # of its result, without padding
    trips: int | None  # None inside a loop whose trip count is unknown
    total_bytes: int  # such a loop counts once
    axes: tuple[str, ...] | None
    source: SourceLine | None
    pass_name: str | None  # that introduced it; None if the program did, or without a dump
    pass_deduced: bool  # whether no file of the dump names that pass
    step: int | None
    reason: str  # deduced, and never XLA's own words
    repeat: str | None  # how it repeats other work, if it does
    parts: tuple[CollectivePart, ...]  # the largest first; several if XLA combined it from several
    seconds: float | None = None  # predicted, over all trips; None without a device
    exposed_seconds: float | None = None  # the part that no computation hides

    @property
    def stack(self) -> Stack:
        return self.parts[0].stack

    def shares(self) -> Iterator[tuple[Stack, int]]:
        """Yields each part's stack and its bytes over all trips."""
        runs = self.total_bytes // (self.bytes or 1)
        return ((stack, size * runs) for size, stack in self.parts)

    @property
    def pass_label(self) -> str:
        return f"{self.pass_name} (deduced)" if self.pass_deduced else self.pass_name or ""


@dataclass(frozen=True, repr=False)
class Collectives(Result):
    """The collectives of a module, those that move the most bytes first."""

    title: str
    collectives: tuple[Collective, ...]
    is_partitioned: bool  # false where partitioning may yet add more
    advice: tuple[Advice, ...] = ()
    _namer: CallNamer = field(default_factory=lambda: CallNamer(()))
    _by_stack: bool = False
    _is_whole: bool = False

    @property
    def total_bytes(self) -> int:
        return sum(each.total_bytes for each in self.collectives)

    def to_json(self) -> dict[str, Any]:
        refuse_uncountable(self.title, self.total_bytes)
        listed = [
            {"pass" if key == "pass_name" else key: value for key, value in vars(each).items()}
            | {
                "axes": None if each.axes is None else list(each.axes),
                "source": each.source and each.source._asdict(),
                "stack": stack_json(each.stack),
                "parts": [_part_json(part) for part in each.parts],
            }
            for each in self.collectives
        ]
        advice = [each.as_json() for each in self.advice]
        return {"total_bytes": self.total_bytes, "collectives": listed, "advice": advice}

    def document(self) -> Iterator[DocumentPart]:
        yield from map(Sentence, self._totals())
        if not self.collectives:
            return
        if self.advice:
            yield Heading("Where the sharding went wrong, as hloviz deduces it")
            yield advice_list(self.advice)
        if self._by_stack:
            yield Heading("By call")
            charges = (share for each in self.collectives for share in each.shares())
            yield stack_tree(charges, lambda size: scaled(int(size), "B"), self._is_whole)
            return
        yield Gap()
        yield self._table_of_kinds()
        yield Gap()
        if self._is_whole:
            yield self._table()
            explained = list(self.collectives)
        else:
            rows = self._merged_rows()
            yield from self._merged_table(rows)
            explained = list(dict.fromkeys(row.members[0] for row in rows))[:_LISTED_REASONS]
        yield Heading(
            f"Why {'each is' if self._is_whole else 'the largest are'} there, as hloviz deduces it"
        )
        reasons = [TreeItem(_reason(each, self._is_whole), each.name) for each in explained]
        yield Tree(reasons, is_prose=True)
        if repeated := [each for each in self.collectives if each.repeat]:
            shown = repeated if self._is_whole else repeated[:_LISTED_REPEATS]
            yield Heading(
                "Repeats" if shown == repeated else f"The largest of {len(repeated):,} repeats"
            )
            yield Tree([TreeItem(Sentence(x.repeat or "", link=_link(x)), x.name) for x in shown])

    def _totals(self) -> Iterator[str]:
        """Says how much moves, and how that is counted."""
        found = self.collectives
        is_open = any(each.trips is None for each in found)
        moved = ("at least " if is_open else "") + scaled(self.total_bytes, "B")
        if found:
            yield f"{self.title} moves {moved} a device, in {counted(len(found), 'collective')}."
        else:
            yield f"{self.title} has no collectives."
        if any(each.seconds for each in found):
            taken = duration(sum(each.seconds or 0 for each in found))
            exposed = duration(sum(each.exposed_seconds or 0 for each in found))
            yield f"That is predicted to take {taken}, with {exposed} exposed."
        if not self.is_partitioned:
            yield "It is not partitioned yet. XLA adds most collectives when it partitions."
        if is_open:
            yield "A ? marks a loop whose trip count is unknown, and which is counted once."
        if any(each.trips == 0 for each in found):
            yield "Of a conditional, only the branch that moves the most counts. The rest run × 0."

    def _table_of_kinds(self) -> Table:
        groups = Counter[tuple[str, str]]()
        for each in self.collectives:
            groups[each.kind, _axes(each)] += each.total_bytes
        ranked = groups.most_common()
        if not self._is_whole and len(ranked) > _LISTED_KINDS:
            rest = sum(size for _, size in ranked[_LISTED_KINDS - 1 :])
            ranked[_LISTED_KINDS - 1 :] = [(("others", ""), rest)]
        rows = [(scaled(size, "B"), *group) for group, size in ranked]
        return Table(("total", "kind", "axes"), rows, "><<")

    def _table(self) -> Table:
        headings = ["total", "bytes × trips", "kind", "axes", "instruction", "source"]
        if any(each.pass_name for each in self.collectives):
            headings.append("pass")
        labels = self._namer.labels(x.stack for each in self.collectives for x in each.parts)
        rows, links = [], []
        for each in self.collectives:
            trips = "?" if each.trips is None else f"{each.trips:,}"
            for (stack, total), (size, _) in zip(each.shares(), each.parts, strict=True):
                sizes = scaled(total, "B"), f"{scaled(size, 'B')} × {trips}"
                row = *sizes, each.kind, _axes(each), each.name, labels[stack], each.pass_label
                rows.append(row[: len(headings)])
                links.append(_link(each))
        return Table(headings, rows, ">><<<<<", links)

    def _merged_rows(self) -> list[_MergedRow]:
        """One for all collectives of one kind, over the same axes, from one line of the model."""
        rows: dict[object, _MergedRow] = {}
        for each in self.collectives:
            for stack, total in each.shares():
                source = frame_title(self._namer.anchor(stack)) if stack else ""
                row = rows.setdefault((each.kind, each.axes, source), _MergedRow(source))
                row.total_bytes += total
                if not row.members or row.members[-1] is not each:
                    row.members.append(each)
        return sorted(rows.values(), key=lambda row: -row.total_bytes)

    def _merged_table(self, rows: list[_MergedRow]) -> Iterator[DocumentPart]:
        cells = []
        for row in (shown := rows[:_LISTED_ROWS]):
            first, *others = row.members
            runs = f"{sum(1 if x.trips is None else x.trips for x in row.members):,}"
            runs = "?" if any(each.trips is None for each in row.members) else runs
            name = f"{first.name}, …" if others else first.name
            cells.append(
                (scaled(row.total_bytes, "B"), runs, first.kind, _axes(first), name, row.source)
            )
        headings = "total", "runs", "kind", "axes", "instruction", "source"
        yield Table(headings, cells, ">><<<<", [_link(row.members[0]) for row in shown])
        if rest := rows[_LISTED_ROWS:]:
            size = scaled(sum(row.total_bytes for row in rest), "B")
            yield Sentence(
                f"and {counted(len(rest), 'more row')}, of {size} together. --all lists each"
            )


@dataclass
class _MergedRow:
    source: str
    total_bytes: int = 0
    members: list[Collective] = field(default_factory=list)  # the largest first


def collectives(
    target: Target,
    *,
    step: int | None = None,
    device: Device = None,
    by: Literal["collective", "stack"] = "collective",
    all: bool = False,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Collectives:
    """Lists what moves between devices: how much, how often, over which mesh axes, and why.

    Of a dump, it also says where the sharding went wrong. `by` and `all` only choose what the
    text shows.
    """
    by_stack = is_by_stack(by, "collective")
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    at = ModuleAtStep(given, step)
    found = [each for _, each in collectives_at(at)]
    if hardware := hardware_for(given, device):
        found = list(_with_times(found, predicted_run(timed_table(at, hardware))))
    found.sort(key=lambda each: -each.total_bytes)
    return Collectives(
        at.title,
        tuple(found),
        not is_global(at.module),
        sharding_advice(at) if found else (),
        SourceFinder(at.module).namer,
        by_stack,
        all,
        warnings=at.warnings,
    )


def collectives_at(at: ModuleAtStep) -> Iterator[tuple[Place, Collective]]:
    """Yields each collective, with the place where it is written inside any wrappers."""
    module = at.module
    table, sources = ChargeTable(module, at.progress), SourceFinder(module)
    if not (runs := collective_runs(table)):
        return
    origins = {}
    if at.has_history:
        origins = collective_origins(at.history.source.initial, reporting(at.steps, at.progress))
    mesh = program_mesh(at.first_module) or program_mesh(module)
    repeated = {id(run): sentence for run, sentence in repeats(table, runs)}
    for run in reporting(runs, at.progress):
        op, place = run.collective, Place(run.home.name, run.collective.name)
        axes, origin = collective_axes(op, mesh), origins.get(place)
        reason = describe_effect(op, axes)
        if origin:
            reason = origin.reason(axes, reason)
        elif place in origins:
            reason = f"the program asks for it: {reason}"
        parts = collective_parts(sources, run.home, op)
        yield (
            place,
            Collective(
                run.instruction.name,
                run.computation.name,
                op.opcode,
                op.shape.byte_size,
                run.runs if table.runs.is_known(run.home.name) else None,
                run.total_bytes,
                axes,
                line_of(parts[0].stack),
                origin.step.pass_name if origin else None,
                bool(origin and origin.step.run.deduced),
                origin.step.number if origin else None,
                reason,
                repeated.get(id(run)),
                tuple(parts),
            ),
        )


def _with_times(found: Sequence[Collective], run: TimedRun) -> Iterator[Collective]:
    """The collectives of one kernel share its time by their bytes."""
    kernels = {(each.home.name, each.op.name): each for each in run.kernels}
    sizes = Counter[tuple[str, str]]()
    for each in found:
        sizes[each.computation, each.name] += each.bytes or 1
    for each in found:
        place = each.computation, each.name
        times = (kernels[place].time, kernels[place].exposed) if place in kernels else (0, 0)
        seconds, exposed = (in_seconds(x * (each.bytes or 1) // sizes[place]) for x in times)
        yield replace(each, seconds=seconds, exposed_seconds=exposed)


def _link(collective: Collective) -> RowLink:
    return RowLink(None, collective.computation, collective.name)


def _part_json(part: CollectivePart) -> dict[str, object]:
    source = line_of(part.stack)
    return {
        "bytes": part.bytes,
        "source": source and source._asdict(),
        "stack": stack_json(part.stack),
    }


def _reason(collective: Collective, is_whole: bool) -> Sentence:
    reason = collective.reason
    if not is_whole and len(reason) > _LONGEST_REASON:
        reason = clipped("; ".join(reason.split("; ")[:2]), _LONGEST_REASON)
    if step := collective.step:
        return Sentence(f"step {step}: {reason}", link=RowLink(step))
    return Sentence(reason, link=_link(collective))


def _axes(collective: Collective) -> str:
    return "?" if collective.axes is None else "+".join(collective.axes) or "none"
