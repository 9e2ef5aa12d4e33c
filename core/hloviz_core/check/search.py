"""Tries inputs on one region, until they show a wrong value or run out."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import isfinite
from typing import NamedTuple

import numpy as np

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.arithmetic import Arithmetic
from hloviz_core.check.dense import run_dense
from hloviz_core.check.feeds import Feed, Given, TrialFeed
from hloviz_core.check.gathering import Points, terms_read
from hloviz_core.check.machines import Executor
from hloviz_core.check.outputs import Judge, Mismatch, Output
from hloviz_core.check.pointwise import Pointwise, choose_points, point_count
from hloviz_core.check.region import Node, Region
from hloviz_core.check.trials import ORDINARY, TAME, Kind, Landmarks, Trial, branch_trials, trials
from hloviz_core.interpret.arrays import Array, leaves, literal_array, working
from hloviz_core.interpret.budget import CannotRun, OverBudget

_CHEAP = 500_000  # work that is spent on a region without thought
_LARGE = 50_000_000  # work past which even the user's own inputs are sampled first
_ROUNDS_SHARE = 40  # further rounds may take this part of the work allowed for one run
_MAX_ROUNDS = 6
_MAX_TRACED = 64  # instructions; in a larger region, whole arrays are quicker if they fit
_MAX_FAILED_RUNS = 3  # a loop may not end on some inputs, and each such run takes the whole budget
_TRACING_WORK = 10**9
_MAX_MARKS = 12
_MAX_MEMO = 20_000

Marks = tuple[int | float, ...]


@dataclass(frozen=True)
class Finding:
    region: Region
    feed: Feed
    devices: Devices
    mismatch: Mismatch
    place: int  # of the element, row-major

    @cached_property
    def reads(self) -> list[tuple[Node, int, Array]] | None:
        """The input elements that the element depends on, where they can be traced."""
        if self.devices.total > 1 or not point_count(self.region):
            return None
        run = Pointwise(self.region, self.feed, Arithmetic(Executor(self.devices, _TRACING_WORK)))
        lane = self.feed.lane if isinstance(self.feed, TrialFeed) else 0
        pair = self.mismatch.output.pair
        for node in (pair.before, pair.after):
            run.values(node, Points(np.array([lane]), np.array([self.place])))
        found = {
            (node, place): values[i : i + 1]
            for node, points, values in run.reads
            for i, place in enumerate(points.places[:_MAX_MARKS].tolist())
        }
        return [(node, place, value) for (node, place), value in found.items()]

    @property
    def marks(self) -> Marks:
        """The values that showed it, for a wider region to try on its own inputs."""
        return _numbers([value for _, _, value in self.reads or []])


class Searched(NamedTuple):
    finding: Finding | None
    extent: str  # what was tried
    agreed: bool  # whether some ordinary inputs gave the same numbers


class _Attempt(NamedTuple):
    feed: Feed
    kind: Kind | None  # None for the user's inputs, unless they are as tame as the small kind
    points: list[Points] | None = None  # None for whole arrays


class Searcher:
    """Remembers regions by their structure, since models repeat their layers."""

    def __init__(self) -> None:
        self._memo: dict[Hashable, tuple[int | None, Searched]] = {}

    def seeded(self, region: Region, work: int, marks: Marks = ()) -> Searched:
        """Raises `CannotRun`, or `OverBudget` where a run would take more than `work`."""
        key = region.signature, marks, work
        telling, known = self._memo.get(key, (None, None))
        if known and telling is None:
            return known
        devices = region.machines.count_devices() if region.is_per_device else Devices()
        attempts, extent = _plan(region, devices, work, _landmarks(region, marks))
        judge = Judge(region, Executor(devices, work))
        if known and telling is not None:
            return known._replace(finding=_attempt(region, judge, attempts[telling]))
        telling, searched = _try(region, judge, attempts, extent)
        if region.signature is not None and len(self._memo) < _MAX_MEMO:
            self._memo[key] = telling, searched._replace(finding=None)
        return searched


def search_given(region: Region, given: Given, work: int) -> Searched:
    if region.work > _LARGE and given.arguments and (found := _sample_given(region, given, work)):
        return Searched(found, "the inputs given", agreed=False)
    _admit(region, Devices(), work)  # before any array is looked at, which may mean making it
    many = region.is_per_device or any(map(given.differs_by_device, region.inputs))
    devices = region.machines.count_devices() if many else Devices()
    _admit(region, devices, work)
    arrays = (
        array for node in region.inputs for array in leaves(tuple(given.arrays(node, devices)))
    )
    attempt = _Attempt(given, "small" if all(map(_is_tame, arrays)) else None)
    finding = _attempt(region, Judge(region, Executor(devices, work)), attempt)
    return Searched(
        finding, "the inputs given", agreed=not finding or finding.mismatch.is_sign_of_zero
    )


def _sample_given(region: Region, given: Given, work: int) -> Finding | None:
    """A wrong value that a sample shows spares the whole run, which may be out of reach."""
    if not (count := point_count(region)) or any(map(given.differs_by_device, region.inputs)):
        return None
    points = [choose_points(region, pair.before.shape, count, 0) for pair in region.pairs]
    judge = Judge(region, Executor(Devices(), work))
    finding = _attempt(region, judge, _Attempt(given, None, points))
    return finding if finding and finding.mismatch.status == "differs" else None


def _is_tame(array: Array) -> bool:
    sizes = np.abs(working(array).real)
    return sizes.dtype.kind != "f" or bool(((sizes >= TAME[0]) & (sizes <= TAME[1])).all())


def _plan(
    region: Region, devices: Devices, work: int, landmarks: Landmarks
) -> tuple[list[_Attempt], str]:
    whole = region.work * devices.total
    on = f" on {devices.total} devices" if devices.total > 1 else ""
    if not region.inputs and whole <= work:
        return [_Attempt(Given(None, {}), "small")], f"one run{on}, as it has no inputs"
    count = point_count(region)
    largest = max(pair.before.shape.size for pair in region.pairs)
    sums = any(terms_read(node) > 1 for node in region.nodes)  # which read elements many times
    if not count or (whole <= work and (sums or len(region.nodes) > _MAX_TRACED)):
        _admit(region, devices, work)
        rounds = work // _ROUNDS_SHARE // max(whole, 1)
        chosen = trials(landmarks, max(1, min(_MAX_ROUNDS, rounds)))
        if choices := [node for node in region.nodes if node.opcode == "conditional"]:
            chosen += branch_trials(
                landmarks, max(len(n.term.instruction.callees) for n in choices)
            )
        attempts = [_Attempt(TrialFeed(region, trial), trial.kind) for trial in chosen]
        return attempts, f"{len(attempts)} sets of inputs{on}"
    attempts = list(_sampled(region, trials(landmarks, rounds=1), count))
    if largest <= count:
        return attempts, f"{len(attempts) * (count // largest):,} tries of each element"
    if whole > work:
        return attempts, f"{len(attempts) * count:,} sampled elements"
    attempts.append(attempts[0]._replace(points=None))
    return attempts, f"one set of inputs and {(len(attempts) - 1) * count:,} sampled elements"


def _sampled(region: Region, chosen: Sequence[Trial], count: int) -> Iterator[_Attempt]:
    for trial in chosen:
        shapes = (pair.before.shape for pair in region.pairs)
        points = [choose_points(region, shape, count, trial.seed) for shape in shapes]
        yield _Attempt(TrialFeed(region, trial), trial.kind, points)


def _admit(region: Region, devices: Devices, work: int) -> None:
    if region.work * devices.total > work:
        made = [node for node in region.nodes if not node.is_input] or region.nodes
        cost = region.machines.cost
        worst = max(made, key=lambda node: node.shape.size if node.is_input else cost(node.term))
        shape = max(worst.shape.leaves(), key=lambda leaf: leaf.size, default=worst.shape)
        raise OverBudget(
            f"too large to run: {worst.name}, {worst.opcode} of {shape.without_layout}"
        )


def _try(
    region: Region, judge: Judge, attempts: Sequence[_Attempt], extent: str
) -> tuple[int | None, Searched]:
    """The first attempt that differs, else the first that is inexact, with its index."""
    findings: dict[int, Finding | None] = {}
    failures: list[CannotRun] = []
    for index, attempt in enumerate(attempts):
        try:
            finding = findings[index] = _attempt(region, judge, attempt)
        except CannotRun as error:
            failures.append(error)
            if sum(isinstance(each, OverBudget) for each in failures) == _MAX_FAILED_RUNS:
                break
            continue
        if finding and finding.mismatch.status == "differs":
            return index, Searched(finding, extent, agreed=False)
    telling = next((index for index, finding in findings.items() if finding), None)
    if telling is not None:
        ordinary = (found for i, found in findings.items() if attempts[i].kind in ORDINARY)
        agreed = any(not found or found.mismatch.is_sign_of_zero for found in ordinary)
        return telling, Searched(findings[telling], extent, agreed or judge.agreed_precisely)
    if len(findings) <= len(attempts) // 3:
        raise failures[0]
    if region.inputs and not judge.saw_numbers:
        raise CannotRun("every input tried gave only NaN")
    if missed := len(attempts) - len(findings):
        extent += f", though {missed} of them could not be run"
    return None, Searched(None, extent, agreed=True)


def _attempt(region: Region, judge: Judge, attempt: _Attempt) -> Finding | None:
    (feed, kind, points), devices = attempt, judge.executor.devices
    run = partial(run_dense, region, feed) if points is None else partial(_at, region, feed, points)
    if (mismatch := judge.mismatch(run, is_tame=kind == "small")) is None:
        return None
    if points is None:
        return Finding(region, feed, devices, mismatch, mismatch.column)
    lane, place = (
        int(x[mismatch.column]) for x in points[region.pairs.index(mismatch.output.pair)]
    )
    feed = replace(feed, lane=lane) if isinstance(feed, TrialFeed) else feed
    if mismatch.status == "inexact" and region.work <= _CHEAP:
        # Lost digits are measured against the neighbours, so ask those that a witness will have.
        return _attempt(region, judge, _Attempt(feed, kind))
    return Finding(region, feed, devices, mismatch, place)


def _at(region: Region, feed: Feed, points: list[Points], arithmetic: Arithmetic) -> list[Output]:
    return Pointwise(region, feed, arithmetic).outputs(points)


def _landmarks(region: Region, marks: Marks) -> Landmarks:
    lone_first = sorted(region.nodes, key=lambda node: node.is_shared)
    constants = [
        literal_array(node.term.instruction.literal, node.shape)
        for node in lone_first
        if node.opcode == "constant" and node.shape.is_array and node.shape.size <= 4
    ]
    sizes = {size for node in region.nodes for size in node.shape.dims if size > 1}
    return Landmarks(marks + _numbers(constants), tuple(sorted(sizes)) or (4,))


def _numbers(arrays: Sequence[Array]) -> Marks:
    flat = (working(array).real.reshape(-1).tolist() for array in arrays)
    found = dict.fromkeys(number for numbers in flat for number in numbers if isfinite(number))
    return tuple(found)[:_MAX_MARKS]
