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
from hloviz_core.check.trials import Landmarks, Trial, trials
from hloviz_core.interpret.arrays import Array, literal_array, working
from hloviz_core.interpret.budget import CannotRun, OverBudget

_CHEAP = 500_000  # work that is spent on a region without thought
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


class _Attempt(NamedTuple):
    feed: Feed
    points: list[Points] | None  # None for whole arrays


class Searcher:
    """Remembers regions by their structure, since models repeat their layers."""

    def __init__(self) -> None:
        self._memo: dict[Hashable, tuple[int | None, str]] = {}

    def seeded(self, region: Region, work: int, marks: Marks = ()) -> Searched:
        """Raises `CannotRun`, or `OverBudget` where a run would take more than `work`."""
        key = region.signature, marks, work
        if region.signature is not None and key in self._memo and self._memo[key][0] is None:
            return Searched(None, self._memo[key][1])
        devices = region.machines.count_devices() if region.is_per_device else Devices()
        attempts, extent = _plan(region, devices, work, _landmarks(region, marks))
        telling = self._memo[key][0] if region.signature and key in self._memo else None
        chosen = attempts if telling is None else attempts[telling : telling + 1]
        index, finding, failed = _try(region, Executor(devices, work), chosen)
        if failed:
            extent += f", though {failed} could not be run"
        if region.signature is not None and telling is None and len(self._memo) < _MAX_MEMO:
            self._memo[key] = index, extent
        return Searched(finding, extent)


def search_given(region: Region, given: Given, work: int) -> Searched:
    _admit(region, Devices(), work)  # before any array is looked at, which may mean making it
    many = region.is_per_device or any(map(given.differs_by_device, region.inputs))
    devices = region.machines.count_devices() if many else Devices()
    _admit(region, devices, work)
    executor = Executor(devices, work)
    finding = _attempt(region, Judge(region, executor), devices, _Attempt(given, None))
    return Searched(finding, "the inputs given")


def _plan(
    region: Region, devices: Devices, work: int, landmarks: Landmarks
) -> tuple[list[_Attempt], str]:
    whole = region.work * devices.total
    count = point_count(region)
    largest = max(pair.before.shape.size for pair in region.pairs)
    sums = any(terms_read(node) > 1 for node in region.nodes)  # which read elements many times
    if not count or (whole <= work and (sums or len(region.nodes) > _MAX_TRACED)):
        _admit(region, devices, work)
        chosen = trials(landmarks, rounds=max(1, min(_MAX_ROUNDS, _CHEAP // max(whole, 1))))
        attempts = [_Attempt(TrialFeed(region, trial), None) for trial in chosen]
        on = f" on {devices.total} devices" if devices.total > 1 else ""
        return attempts, f"{len(attempts)} sets of inputs{on}"
    attempts = list(_sampled(region, trials(landmarks, rounds=1), count))
    if largest <= count:
        return attempts, f"{len(attempts) * count:,} sets of inputs"
    if whole > work:
        return attempts, f"{len(attempts) * count:,} sampled elements"
    attempts.append(_Attempt(attempts[0].feed, None))
    return attempts, f"one set of inputs and {(len(attempts) - 1) * count:,} sampled elements"


def _sampled(region: Region, chosen: Sequence[Trial], count: int) -> Iterator[_Attempt]:
    for trial in chosen:
        shapes = (pair.before.shape for pair in region.pairs)
        points = [choose_points(region, shape, count, trial.seed) for shape in shapes]
        yield _Attempt(TrialFeed(region, trial), points)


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
    region: Region, executor: Executor, attempts: Sequence[_Attempt]
) -> tuple[int | None, Finding | None, int]:
    """The first attempt that differs, else the first inexact one; and how many did not run."""
    judge = Judge(region, executor)
    first: tuple[int | None, Finding | None] = None, None
    failures: list[CannotRun] = []
    ran = 0
    for index, attempt in enumerate(attempts):
        try:
            finding = _attempt(region, judge, executor.devices, attempt)
        except CannotRun as error:
            failures.append(error)
            if sum(isinstance(each, OverBudget) for each in failures) == _MAX_FAILED_RUNS:
                break
            continue
        ran += 1
        if finding and finding.mismatch.status == "differs":
            return index, finding, 0
        first = (index, finding) if finding and not first[1] else first
    if not first[1] and ran <= len(attempts) // 3:
        raise failures[0]
    if not first[1] and not judge.saw_numbers and region.inputs:
        raise CannotRun("every input tried gave only NaN")
    return *first, len(attempts) - ran


def _attempt(region: Region, judge: Judge, devices: Devices, attempt: _Attempt) -> Finding | None:
    feed, points = attempt
    run = partial(run_dense, region, feed) if points is None else partial(_at, region, feed, points)
    if (mismatch := judge.mismatch(run, feed.is_ordinary)) is None:
        return None
    if points is None:
        return Finding(region, feed, devices, mismatch, mismatch.column)
    assert isinstance(feed, TrialFeed)
    lane, place = (
        int(x[mismatch.column]) for x in points[region.pairs.index(mismatch.output.pair)]
    )
    return Finding(region, replace(feed, lane=lane), devices, mismatch, place)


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
