"""The table of charges: a row for each instruction that runs. Every cost is a sum of its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from hloviz_core.analysis.counters import CALLERS, Reads, trip_count
from hloviz_core.analysis.runs import Runs, calls_of
from hloviz_core.analysis.values import runs_callees_whole
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.work import (
    BY_SHAPES,
    FREE,
    NO_WORK,
    Amounts,
    Bound,
    Work,
    WorkMeter,
    bears_on_transfers,
)
from hloviz_core.ir import Computation, Delta, Instruction, Module
from hloviz_core.ir.walk import breadth_first, dependencies_first
from hloviz_core.progress import Progress, no_progress, reporting

Key = TypeVar("Key", bound=Hashable)

_NOTHING = Amounts()
_ONCE = Amounts.each(1)
_IN_A_FUSION = _ONCE._replace(read=0, written=0, padded=0, copied=0, kernels=0, time=0)
"""The factors for the instructions of a fusion: only the fusion itself touches memory."""

_FOLLOWS = {
    "float_flops": "flops",
    "float_bits": "flops",
    "padded": "written",
    "matrix": "time",
    "vector": "time",
    "network": "time",
}
"""The columns that detail another, and so are counted in the branch that is dearest by that."""

_UNKNOWN_TRIPS = Work(Amounts(unknown=1), "", "has an unknown trip count, and is counted once")


class Charge(NamedTuple):
    """One row: an instruction, the work of one run of it, and how often each column counts that.

    A dot in a fusion or a loop has its own row. The add of a reduce is part of the reduce's.
    """

    home: Computation
    op: Instruction
    work: Work
    runs: Amounts  # 0 for the bytes inside a fusion, and in a branch that is not the dearest

    @property
    def total(self) -> Amounts:
        return self.work.amounts.times(self.runs)


@dataclass
class _Sheet:
    """The rows of one computation, for one run of it."""

    instructions: dict[str, Instruction] = field(default_factory=dict)  # as they were measured
    work: dict[str, Work] = field(default_factory=dict)
    called: dict[str, Amounts] = field(default_factory=dict)  # by site, the cost of its callees
    total: Amounts = _NOTHING


class ChargeTable:
    """The costs of one run of a module on one device.

    A loop counts each trip, or one if their number is unknown. Of a conditional's branches, each
    column counts the one that is dearest by it, as XLA's cost analysis does.

    Computations are measured when first needed. After the module changes, pass each delta to
    `update`: the next question then measures only the rows that they touch.
    """

    def __init__(
        self, module: Module, progress: Progress = no_progress, timer: KernelTimer | None = None
    ) -> None:
        self.module, self.progress, self.timer = module, progress, timer
        self._counts_trips = True
        self._sheets: dict[str, _Sheet] = {}
        self._stale = defaultdict[str, set[str]](set)  # the names in each computation
        self._trips: dict[tuple[str, str], int | None] = {}
        self._loops_reading = defaultdict[tuple[str, str], set[tuple[str, str]]](set)
        self._meter = WorkMeter(module, self._flops)
        self._timed: dict[int, Work] = {}
        self._runs: Runs | None = None
        self._weights: dict[str, Amounts] | None = None

    @property
    def total(self) -> Amounts:
        return self.of_computation(self.module.header.entry)

    def of_computation(self, name: str) -> Amounts:
        """The cost of one run of a computation, with all that it calls."""
        self._settle()
        if name not in self._sheets:
            self._measure([name])
        return self._total_of(name)

    def of_instruction(self, home: Computation, op: Instruction) -> Amounts:
        """The cost of one run of an instruction, with all that it calls."""
        self._settle()
        self._measure(op.callees)
        return self._work(home, op).amounts.plus(self._called(home, op) or _NOTHING)

    def charged(self, computation: str, name: str) -> Amounts:
        """As `of_instruction`, from the rows of a computation that the entry reaches."""
        self._all_weights()
        sheet = self._sheets[computation]
        own, called = sheet.work.get(name, FREE).amounts, sheet.called.get(name)
        return own.plus(called) if called else own

    def runs_of(self, computation: str) -> Amounts:
        """How often each column counts the rows of a computation that the entry reaches."""
        return self._all_weights()[computation]

    def bound(self, home: Computation, op: Instruction) -> Bound | None:
        """What limits a kernel, or the slowest of those that an asynchronous start wraps."""
        self._all_weights()
        sheets = [self._sheets[name] for name in op.callees if name in self._sheets]
        inner = (work for sheet in sheets for work in sheet.work.values())
        own = self._sheets[home.name].work.get(op.name)
        return (own or max(inner, key=lambda work: work.amounts.time, default=FREE)).bound

    def own_amounts(self, places: Iterable[tuple[str, str]]) -> list[Amounts]:
        """What one run of each of these instructions costs in its own row, if it has one."""
        self.of_computation(self.module.header.entry)
        sheets, empty = self._sheets, _Sheet()
        rows = (sheets.get(computation, empty).work.get(name) for computation, name in places)
        return [row.amounts if row else _NOTHING for row in rows]

    def rows(self) -> Iterator[Charge]:
        """Yields the rows, callers first. What only passes a value on has none."""
        for computation, runs in self._all_weights().items():
            home, rows = self.module.computations[computation], self._sheets[computation].work
            for op in reporting(home, self.progress):
                if work := rows.get(op.name):
                    yield Charge(home, op, work, runs)

    def sums(self, key: Callable[[Instruction, Work], Key]) -> dict[Key, Amounts]:
        """Adds up the rows that have the same key."""
        groups = defaultdict[tuple[Key, Amounts], list[Amounts]](list)
        for computation, runs in self._all_weights().items():
            sheet = self._sheets[computation]
            own = defaultdict[Key, list[Amounts]](list)
            for name, work in reporting(sheet.work.items(), self.progress):
                own[key(sheet.instructions[name], work)].append(work.amounts)
            for group, amounts in own.items():
                groups[group, runs] += amounts
        found: dict[Key, Amounts] = {}
        for (group, runs), amounts in groups.items():
            found[group] = found.get(group, _NOTHING).plus(Amounts.total(amounts).times(runs))
        return found

    def unknown(self) -> Iterator[Charge]:
        """Yields the rows whose cost is known only in part, so that totals are lower bounds."""
        if not self.total.unknown:
            return
        for computation, runs in self._all_weights().items():
            home, rows = self.module.computations[computation], self._sheets[computation].work
            names = [name for name, work in rows.items() if work.why_unknown]
            for name in sorted(names, key=home.place):
                yield Charge(home, home[name], rows[name], runs)

    @property
    def runs(self) -> Runs:
        """How often each computation runs, whichever branch is the dearest."""
        if self._runs is None:
            self._runs = Runs(self.module, self.progress)
        return self._runs

    def calls(self, home: Computation) -> Iterator[tuple[Instruction, str, Amounts]]:
        """Yields each site in a computation with each callee, and how often one run counts it."""
        self.of_computation(home.name)
        for name in sorted(self._sheets[home.name].called, key=home.place):
            for callee, factors in self._factors(home, home[name]):
                yield home[name], callee, factors

    def with_one_trip(self) -> ChargeTable:
        """A table that counts each loop once, as XLA does. Neither may be updated afterwards."""
        self.of_computation(self.module.header.entry)
        if not self._trips:
            return self
        twin = copy(self)
        twin._counts_trips, twin._weights, twin._stale = False, None, defaultdict(set)
        twin._sheets = {
            name: replace(sheet, work=dict(sheet.work), called=dict(sheet.called))
            for name, sheet in self._sheets.items()
        }
        for computation, loop in self._trips:
            twin._stale[computation].add(loop)
        return twin

    def update(self, delta: Delta) -> None:
        """Takes note of a delta that was applied to the module."""
        self._runs = self._weights = None
        for edit in delta.edits:
            before, after = edit.before, edit.after
            names = {*before.instructions, *after.instructions}
            if before.header != after.header:
                names.update(header.root for header in (before.header, after.header) if header)
            if names:
                self._stale[edit.computation] |= names
            if self._trips and edit.computation not in self._sheets:  # no sheet has its old sites
                olds = before.instructions.values()
                self._forget_trips([(name, CALLERS) for op in olds for name in op.callees])

    def _forget_trips(self, changed: Iterable[tuple[str, str]]) -> None:
        """Drops the trip counts of these loops, and those that rest on these instructions."""
        for place in changed:
            self._trips.pop(place, None)
            for loop in self._loops_reading.pop(place, ()):
                self._trips.pop(loop, None)
                self._stale[loop[0]].add(loop[1])

    def _settle(self) -> None:
        """Measures the stale rows anew, and then the rows of their callers, up to the entry."""
        if not self._stale:
            return
        module, stale = self.module, self._stale
        if self._trips and self._counts_trips:
            self._forget_trips(self._changed_places())
        sites: dict[str, list[tuple[Computation, Instruction]]] = {}
        callers: dict[str, list[str]] = {}
        for name in breadth_first(stale, callers.__getitem__):
            sites[name] = module.callers(name)
            callers[name] = [home.name for home, _ in sites[name]]
        for name in reversed(dependencies_first(list(callers), callers.__getitem__)):
            if name not in stale:
                continue
            before = self._total_of(name) if name in self._sheets else None
            if name not in module.computations:
                self._sheets.pop(name, None)
            elif before is not None:
                self._revise(module.computations[name], stale[name])
            has_changed = name not in self._sheets or self._total_of(name) != before
            for home, site in sites[name]:
                if has_changed or not site.facts.control_flow:  # a fusion's bytes follow its body
                    stale[home.name].add(site.name)
        stale.clear()

    def _changed_places(self) -> list[tuple[str, str]]:
        """The stale instructions, and the lists of callers that they were or are in."""
        found = []
        for computation, names in self._stale.items():
            found += [(computation, name) for name in names]
            home, sheet = self.module.computations.get(computation), self._sheets.get(computation)
            for body in (each.instructions for each in (home, sheet) if each is not None):
                ops = filter(None, map(body.get, names))
                found += [(callee, CALLERS) for op in ops for callee in op.attributes.callees]
        return found

    def _revise(self, home: Computation, names: set[str]) -> None:
        sheet, body = self._sheets[home.name], home.instructions
        looks_around = False
        for name in list(names):
            old, new = sheet.instructions.get(name), body.get(name)
            if old and new and old.shape is not new.shape and old.shape != new.shape:
                names.update(home.successors(name))  # an untouched reduce has more to add
            looks_around |= bool(old and bears_on_transfers(old))
            looks_around |= bool(new and bears_on_transfers(new))
        if looks_around:
            names.update(name for name, op in body.items() if op.facts.family == "communication")
        gone = []
        for name in names:
            sheet.instructions.pop(name, None)
            if work := sheet.work.pop(name, None):
                gone.append(work.amounts)
            if called := sheet.called.pop(name, None):
                gone.append(called)
        ops = [body[name] for name in names if name in body]
        self._measure([callee for op in ops for callee in op.attributes.callees])
        if (come := self._enter(home, ops, sheet)) != gone:  # most steps only rewire
            sheet.total = sheet.total.minus(Amounts.total(gone)).plus(Amounts.total(come))

    def _measure(self, computations: Iterable[str]) -> None:
        """Makes the sheets that are missing for these computations and all that they call."""
        present = self.module.computations

        def missing(names: Iterable[str]) -> list[str]:
            return [name for name in names if name not in self._sheets and name in present]

        if not (starts := missing(computations)):
            return
        callees: dict[str, list[str]] = {}
        for name in breadth_first(starts, callees.__getitem__):
            body = present[name].instructions.values()
            callees[name] = missing([callee for op in body for callee in op.attributes.callees])
        for name in dependencies_first(list(callees), callees.__getitem__):
            home, sheet = present[name], _Sheet()
            sheet.total = Amounts.total(self._enter(home, home.instructions.values(), sheet))
            self._sheets[name] = sheet

    def _enter(self, home: Computation, ops: Iterable[Instruction], sheet: _Sheet) -> list[Amounts]:
        """Writes the rows of these instructions, whose callees are measured, and lists them."""
        amounts, measured, rows = [], sheet.instructions, sheet.work
        for op in reporting(ops, self.progress):
            measured[op.name] = op
            if op.opcode in NO_WORK:
                continue
            if (work := self._work(home, op)) is not FREE:
                rows[op.name] = work
                amounts.append(work.amounts)
            if op.attributes.callees and (called := self._called(home, op)):
                sheet.called[op.name] = called
                amounts.append(called)
        return amounts

    def _work(self, home: Computation, op: Instruction) -> Work:
        if op.opcode == "while" and self._counts_trips and self._trips_of(home, op) is None:
            return _UNKNOWN_TRIPS
        work = self._meter(home, op)
        if self.timer is None or not work.amounts.kernels:
            return work
        if op.opcode in BY_SHAPES and not (op.attributes.callees or self.timer.cycles):
            # The meter keeps one object for all of these that are alike, and so is their time.
            if id(work) not in self._timed:
                self._timed[id(work)] = self.timer(self.module, home, op, work, _NOTHING)
            return self._timed[id(work)]
        fused = self._called(home, op) if op.attributes.callees else None
        return self.timer(self.module, home, op, work, fused or _NOTHING)

    def _called(self, home: Computation, site: Instruction) -> Amounts | None:
        """The cost of what one run of a site runs whole. None if it is no such site."""
        if not runs_callees_whole(site):
            return None
        calls = self._factors(home, site)
        return Amounts.total([self._total_of(callee).times(factors) for callee, factors in calls])

    def _factors(self, home: Computation, site: Instruction) -> list[tuple[str, Amounts]]:
        if site.opcode.startswith("fusion"):
            return [(callee, _IN_A_FUSION) for callee in site.callees]
        if site.opcode == "conditional" and site.callees:
            totals = [self._total_of(branch) for branch in site.callees]
            return list(zip(site.callees, _dearest(totals), strict=True))
        is_loop = site.opcode == "while" and self._counts_trips
        calls = calls_of(site, self._trips_of(home, site) if is_loop else None)
        return [(callee, Amounts.each(times)) for callee, times in calls]

    def _trips_of(self, home: Computation, loop: Instruction) -> int | None:
        if (place := (home.name, loop.name)) not in self._trips:
            reads: Reads = set()
            self._trips[place] = trip_count(self.module, home, loop, reads)
            for read in reads:
                self._loops_reading[read].add(place)
        return self._trips[place]

    def _total_of(self, computation: str) -> Amounts:
        """A callee that is missing, or that calls its own caller, costs nothing."""
        return self._sheets[computation].total if computation in self._sheets else _NOTHING

    def _flops(self, computation: str) -> int:
        return self._total_of(computation).flops

    def _all_weights(self) -> dict[str, Amounts]:
        if self._weights is None:
            entry = self.module.header.entry
            self.of_computation(entry)
            weights = {home.name: _NOTHING for home in self.runs.computations()} | {entry: _ONCE}
            for name in reporting(weights, self.progress):
                home = self.module.computations[name]
                for site in self._sheets[name].called:
                    for callee, factors in self._factors(home, home[site]):
                        if callee in weights:
                            weights[callee] = weights[callee].plus(weights[name].times(factors))
            self._weights = weights
        return self._weights


def _dearest(branches: list[Amounts]) -> list[Amounts]:
    """For each branch, 1 in the columns where it is the first of the dearest, and 0 elsewhere."""
    chosen = []
    for column in Amounts._fields:
        amounts = [getattr(each, _FOLLOWS.get(column, column)) for each in branches]
        chosen.append(amounts.index(max(amounts)))
    return [Amounts._make(int(n == each) for each in chosen) for n in range(len(branches))]
