"""Tries inputs on one region, until they show a wrong value or run out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, islice
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from hloviz_core.analysis.devices import Devices
from hloviz_core.check.arithmetic import Arithmetic, RunContext
from hloviz_core.check.comparison import Comparator, InputRanges, Mismatch, Outputs
from hloviz_core.check.dense import DenseRun
from hloviz_core.check.feeds import Feed, Given, Points, TrialFeed
from hloviz_core.check.pointwise import Pointwise, choose_points, covers, point_count
from hloviz_core.check.predicates import Predicates, may_be_forced, solutions
from hloviz_core.check.region import Region, RegionNode, pin_name
from hloviz_core.check.shrinking import shrinkers
from hloviz_core.check.trials import KINDS, ORDINARY_KINDS, SMALL_RANGE, Number, SpecialValues
from hloviz_core.check.verdict import Evidence
from hloviz_core.errors import HloError
from hloviz_core.interpret.arrays import Array, leaves, working
from hloviz_core.interpret.budget import CannotRun, OverBudget
from hloviz_core.ir.element_types import INTEGER
from hloviz_core.words import counted


class Effort(NamedTuple):
    """What a search may spend. A unit of work is about one element read or written."""

    run: int  # the work of one run on real shapes
    shrunken_run: int
    total: int  # of all runs, as far as that leaves the fewest sets of inputs
    elements: int = 20_000_000  # that a run holds; in higher precision each takes some 50 bytes
    points: int = 0  # the fewest single elements that are worth trying
    pursuit: float = inf  # the work of a run, up to which conditions that none met are pursued

    def allows(self, region: Region) -> bool:
        """Whether the region can be run on whole arrays."""
        return region.work <= self.run and region.elements <= self.elements


NEARBY = Effort(run=4_000_000, shrunken_run=250_000_000, total=6_000_000)
"""For the instructions round a change."""

CURSORY = Effort(run=500_000, shrunken_run=0, total=2_000_000, points=20 * len(KINDS))
"""For clearing a difference that is only inexact."""

THOROUGH = Effort(run=1_000_000_000, shrunken_run=1_000_000_000, total=200_000_000)
"""For whole loops and modules."""

AFTER_STEPS = Effort(5_000_000_000, THOROUGH.shrunken_run, THOROUGH.total, pursuit=THOROUGH.total)
"""For the two ends of a history, whose steps have had their rare conditions pursued."""

GIVEN = Effort(run=5_000_000_000, shrunken_run=0, total=0, elements=30_000_000)

_FEWEST_LANES, _MOST_LANES = 2, 4 * len(KINDS)
_COSTLY = 400_000_000  # work of a run that takes seconds, and so is made on one set of inputs
_CHEAP = 150_000  # work of a run on whole arrays that is added to a run on single elements
_MAX_TRACED = 100  # instructions; in a larger region, whole arrays are quicker if they fit
_MAX_FAILED_RUNS = 3  # a loop may not end on some inputs, and each such run takes its whole budget
_SPARE_WORK = 20_000_000  # beyond a few times the estimate, for loops whose trips are unknown
_WIDESPREAD = 1 / 8  # of the elements: a difference in this many shows in any sample
_MAX_SOLVED = 64  # conditions
_FEW_INDICES = 8  # this many values of an index are tried, however costly a run
_MAX_SPECIAL = 12
_EXHAUSTIVE_BITS = 16
_BITS = {"pred": 1, "s8": 8, "u8": 8, "s16": 16, "u16": 16, "f16": 16, "bf16": 16}
_ORDINARY_SIZE = 1000  # the user's floats are ordinary up to this
_NO_INPUTS = "one run, as it has no inputs"


@dataclass(frozen=True)
class Counterexample:
    """One element at which the versions part, with the inputs that show it."""

    region: Region
    feed: Feed
    mismatch: Mismatch
    device: int
    place: int  # row-major

    @property
    def is_wrong(self) -> bool:
        return self.mismatch.status == "differs"

    @property
    def needs_rare_inputs(self) -> bool:
        feed = self.feed
        is_seeded = isinstance(feed, TrialFeed) and not (feed.fixed or feed.bit_offsets)
        return not (is_seeded and feed.lane % len(KINDS) < ORDINARY_KINDS)

    def traced(self, devices: Sequence[int]) -> tuple[Outputs, Pointwise] | None:
        """This element on some devices, run by itself, where that can be done."""
        if not point_count(self.region):
            return None
        points = Points(*np.broadcast_arrays(self.feed.lane, np.array(devices), self.place))
        context = RunContext(self.region.machines, Devices(), GIVEN.run, Predicates())
        run = Pointwise(self.region, self.feed, Arithmetic(context))
        pair = self.mismatch.outputs.pair
        before, after = (run.values(node, points)[:, None] for node in pair[1:3])
        return self.mismatch.outputs._replace(before=before, after=after), run

    @cached_property
    def reads(self) -> list[tuple[RegionNode, int, Array]] | None:
        """The input elements that the element depends on, where there is one device."""
        if self.region.devices.total > 1 or not (traced := self.traced([0])):
            return None
        found = {
            (node, place): values[i : i + 1]
            for node, points, values in traced[1].reads
            for i, place in enumerate(points.places[:_MAX_SPECIAL].tolist())
        }
        return [(node, place, value) for (node, place), value in found.items()]


class SearchOutcome(NamedTuple):
    finding: Counterexample | None
    extent: str  # what was tried
    evidence: Evidence = "sampled"

    @property
    def is_wrong(self) -> bool:
        return self.finding is not None and self.finding.is_wrong


class _Attempt(NamedTuple):
    feed: Feed
    points: list[Points] | None = None  # None for whole arrays
    ranges: InputRanges | None = None  # where the lanes do not tell

    def outputs(self, region: Region, arithmetic: Arithmetic) -> list[Outputs]:
        if self.points is None:
            return DenseRun(region, self.feed, arithmetic).outputs()
        return Pointwise(region, self.feed, arithmetic).outputs(self.points)


def search(region: Region, effort: Effort, hint: Counterexample | None = None) -> SearchOutcome:
    """Tries seeded inputs. `hint` is a wrong value nearby, which chance must not clear.

    Raises `CannotRun` where the region is too large, or where the runs settle nothing.
    """
    fits = effort.allows(region)
    count = 0 if fits and len(region.nodes) > _MAX_TRACED else point_count(region)
    sampled = _on_single_elements(region, count, hint) if count > effort.points else None
    if sampled and (sampled.is_wrong or not hint or _sample_suffices(region, count, hint)):
        return sampled
    whole = _on_whole_arrays(region, effort, hint) if fits else _shrunken(region, effort, hint)
    return sampled if sampled and not whole.finding else whole


def search_given(region: Region, given: Given) -> SearchOutcome:
    """Runs the user's inputs. A wrong value that a sample shows spares the whole run."""
    is_spread = any(map(given.differs_by_device, region.inputs))
    if is_spread:
        region = replace(region, devices=region.machines.devices())
    if region.work > _COSTLY and not is_spread and (count := point_count(region)):
        points = [choose_points(region, pair.before.shape, count) for pair in region.pairs]
        attempt = _Attempt(given, points, InputRanges(False, False))
        if (finding := _Trials(region, GIVEN.run).run(attempt)) and finding.is_wrong:
            return SearchOutcome(finding, "the inputs given", "given")
    if not GIVEN.allows(region):
        raise _too_large(region)
    arrays = (x for n in region.inputs for x in leaves(tuple(given.arrays(n, region.devices))))
    sizes = [np.abs(working(x)) for x in arrays if working(x).dtype.kind in "fc" and x.size]
    is_small = all(SMALL_RANGE[0] <= x.min() and x.max() <= SMALL_RANGE[1] for x in sizes)
    ranges = InputRanges(all(x.max() <= _ORDINARY_SIZE for x in sizes), is_small)
    trials = _Trials(region, GIVEN.run)
    finding = trials.run(_Attempt(given, None, ranges))
    if trials.undefined:
        raise CannotRun(f"on the inputs given, {trials.undefined}")
    return SearchOutcome(finding, "the inputs given", "given")


def replayed(region: Region, feed: Feed) -> Counterexample | None:
    """What the inputs of a finding show in another region of the same size."""
    if not THOROUGH.allows(region):
        raise _too_large(region)
    if isinstance(feed, Given):
        return search_given(region, feed).finding
    return _Trials(region).run(_Attempt(feed))


def _on_single_elements(region: Region, count: int, hint: Counterexample | None) -> SearchOutcome:
    feed = TrialFeed(_special_values(region, hint))
    shapes = [pair.before.shape for pair in region.pairs]
    sample = _Attempt(feed, [choose_points(region, shape, count) for shape in shapes])
    attempts = [sample]
    is_covered = all(covers(region, shape, count) for shape in shapes)
    extent = f"{count * len(shapes):,} {'tries of its' if is_covered else 'sampled'} elements"
    if hint:
        where = hint.feed.lane, hint.device % region.devices.total
        points = [Points(*(np.array([x]) for x in (*where, hint.place % s.size))) for s in shapes]
        attempts.append(_Attempt(hint.feed, points))
    if not is_covered and region.work <= _CHEAP:
        attempts.append(_Attempt(feed))
        extent = f"one set of inputs and {extent}"
    exhaustive = ""
    if not region.inputs and (is_covered or region.work <= _CHEAP):
        exhaustive = _NO_INPUTS
    elif every := _every_value(region):
        attempts.append(every)
        exhaustive = "every value of its inputs"
    return _Trials(region).conclude(attempts, sample, hint, extent, exhaustive)


def _on_whole_arrays(region: Region, effort: Effort, hint: Counterexample | None) -> SearchOutcome:
    fewest = 1 if region.work > _COSTLY else _FEWEST_LANES
    count = min(_MOST_LANES, max(fewest, effort.total // max(region.work, 1)))
    # Deep models need small floats to say anything, so few runs leave the first kind out.
    lanes = range(count if region.inputs else 1) if count >= ORDINARY_KINDS else range(1, count + 1)
    feed = TrialFeed(_special_values(region, hint), lane=lanes[0])
    attempts = [_Attempt(replace(feed, lane=lane)) for lane in lanes]
    if hint:
        by_index = _every_index(region, feed, max(count, _FEW_INDICES))
        attempts = [_Attempt(hint.feed), *attempts, *by_index]
    extent = f"{counted(len(attempts), 'set')} of inputs" if region.inputs else _NO_INPUTS
    exhaustive = "" if region.inputs or region.is_shrunken else _NO_INPUTS
    pursues = region.work <= effort.pursuit
    outcome = _Trials(region).conclude(attempts, _Attempt(feed), hint, extent, exhaustive, pursues)
    is_rare = hint and hint.needs_rare_inputs and region.inputs and count < len(KINDS)
    if is_rare and not outcome.is_wrong:
        raise CannotRun("it takes extreme inputs, of which too few can be run here")
    return outcome


def _every_index(region: Region, feed: TrialFeed, most: int) -> list[_Attempt]:
    """A run for each place that a scalar input, such as a loop's counter, may slice at.

    A seeded scalar is nearly always out of range, and clamping would hide a wrong value.
    """
    seeds = [n.seed for n in region.inputs if n.shape.size == 1 and n.shape.element_type in INTEGER]
    places = max(map(_places_sliced, region.nodes))
    if not (seeds and places):
        return []
    if places > most and not region.scope.is_whole:
        raise CannotRun(f"an index can take {places:,} values, and too few can be run here")
    indices = np.unique(np.linspace(0, places, min(places, most) + 1).astype(int)).tolist()
    return [_Attempt(replace(feed, fixed=dict.fromkeys(seeds, index))) for index in indices]


def _places_sliced(node: RegionNode) -> int:
    """The most starts that a dynamic slice or update can have, along an axis where it may vary."""
    if node.is_input or node.opcode not in ("dynamic-slice", "dynamic-update-slice"):
        return 0
    whole = node.operands[0].shape
    part = node.shape if node.opcode == "dynamic-slice" else node.operands[1].shape
    axes = zip(whole.dims, part.dims, node.operands[-whole.rank :], strict=False)
    return max((size - width + 1 for size, width, at in axes if not at.is_constant), default=0)


def _shrunken(region: Region, effort: Effort, hint: Counterexample | None) -> SearchOutcome:
    """Searches on shrunken shapes, under a map of sizes that leaves the hint wrong."""
    real = hint.region if hint and not hint.region.is_shrunken else None
    for shrinker in shrinkers(region) if effort.shrunken_run else ():
        try:
            small = shrinker.region(region)
            if small.work > effort.shrunken_run or small.elements > effort.elements:
                continue
            if real and not search(shrinker.region(real), effort._replace(shrunken_run=0)).is_wrong:
                continue
        except HloError:
            continue
        outcome = _on_whole_arrays(small, effort, hint)
        if outcome.finding and outcome.is_wrong and not real and shrinker.may_mislead(region):
            label = outcome.finding.mismatch.outputs.label
            raise CannotRun(f"{label} differs on shrunken shapes, but may rely on the real sizes")
        return outcome._replace(extent=f"{outcome.extent}, on shrunken shapes")
    raise _too_large(region)


def _sample_suffices(region: Region, count: int, hint: Counterexample) -> bool:
    """Whether single elements would show the hint's difference, if it came this far."""
    shapes = [pair.before.shape for pair in region.pairs]
    labels = {pair.label for pair in hint.region.pairs}
    if all(pair.label in labels for pair in region.pairs):
        return True  # the hint's own element is tried
    size = hint.mismatch.outputs.shape.size
    is_common = hint.mismatch.share >= _WIDESPREAD and all(
        x.size * _WIDESPREAD <= size for x in shapes
    )
    return is_common or all(covers(region, shape, count) for shape in shapes)


def _every_value(region: Region) -> _Attempt | None:
    """Where each element depends on a few bits, and not on its place, a lane for each value."""
    widths = [
        _BITS.get(n.shape.element_type, 8 if n.shape.element_type[:2] == "f8" else 64)
        for n in region.inputs
    ]
    if sum(widths) > _EXHAUSTIVE_BITS or region.devices.total > 1:
        return None
    for node in region.nodes:
        is_scalar = not any(x.size > 1 for x in node.operand_shapes or [node.shape])
        is_uniform = is_scalar and node.opcode in ("broadcast", "constant")
        if not (node.is_input or is_uniform or node.instruction.facts.elementwise):
            return None
    offsets = zip(region.inputs, accumulate(widths, initial=0), strict=False)
    lanes = np.arange(1 << sum(widths))
    feed = TrialFeed(bit_offsets={node.seed: offset for node, offset in offsets})
    points = [Points(lanes, lanes * 0, lanes * 0)] * len(region.pairs)
    return _Attempt(feed, points, InputRanges(False, False))


class _Trials:
    """Runs attempts on one region, and remembers what they showed."""

    def __init__(self, region: Region, work: int = 0) -> None:
        self.undefined = ""  # why some attempt that parted the versions proves nothing
        self._region = region
        self._work = work or 4 * region.work + _SPARE_WORK
        self._predicates = Predicates()
        self._comparator = Comparator(region)
        self._inexact: Counterexample | None = None
        self._completed = self._defined = 0  # attempts; and those with a defined result

    def conclude(
        self,
        attempts: Sequence[_Attempt],
        plain: _Attempt,
        hint: Counterexample | None,
        extent: str,
        exhaustive: str,
        pursues: bool = True,
    ) -> SearchOutcome:
        """Runs the attempts, then pursues the conditions that they did not meet, like `plain`.

        Where the attempts cover all inputs, `exhaustive` says how. That holds only if all are run.
        """
        region, failures = self._region, list[CannotRun]()
        for attempt in attempts:
            try:
                if (finding := self.run(attempt)) and finding.is_wrong:
                    return SearchOutcome(finding, extent)
            except CannotRun as error:
                failures.append(error)
                if sum(isinstance(each, OverBudget) for each in failures) == _MAX_FAILED_RUNS:
                    break
        missed = len(attempts) - self._completed
        if self._completed <= len(attempts) // 3:
            raise failures[0]
        if self.undefined and not self._defined:
            raise CannotRun(f"on all inputs tried, {self.undefined}")
        for attempt in islice(self._solved(plain, hint), 3 * _MAX_SOLVED * pursues):
            with suppress(CannotRun):
                if (finding := self.run(attempt)) and finding.is_wrong:
                    return SearchOutcome(finding, extent)
        if pursues:
            self._force(plain)
        for pair in region.pairs if hint or not self._inexact else ():
            has_values = pair.before.shape.byte_size and not pair.before.is_constant
            if has_values and pair not in self._comparator.agreed:
                raise CannotRun(f"NaN or overflow hides {pair.label} on every input tried")
        on = f" on {region.devices.total} devices" if region.devices.total > 1 else ""
        if exhaustive and not missed:
            return SearchOutcome(self._inexact, exhaustive + on, "exhaustive")
        though = f", though {missed} could not be run" if missed else ""
        return SearchOutcome(self._inexact, extent + on + though)

    def run(self, attempt: _Attempt) -> Counterexample | None:
        (feed, points, ranges), region = attempt, self._region
        kinds = (points[0].lanes if points else np.array(feed.lane)) % len(KINDS)
        ranges = ranges or InputRanges(kinds < ORDINARY_KINDS, kinds == KINDS.index("small"))
        devices, work = (Devices(), GIVEN.run) if points else (region.devices, self._work)
        declared = Arithmetic(RunContext(region.machines, devices, work, self._predicates))
        self._predicates.begin_run()
        with np.errstate(all="ignore"):
            mismatch = self._comparator.mismatch(partial(attempt.outputs, region), declared, ranges)
        self._completed += 1
        self._defined += not declared.undefined
        if mismatch is None:
            return None
        if declared.undefined:
            self.undefined = declared.undefined
            return None
        device, place = mismatch.row, mismatch.column
        if points:
            at = points[region.pairs.index(mismatch.outputs.pair)]
            lane, device, place = (int(each[mismatch.column]) for each in at)
            feed = replace(feed, lane=lane) if isinstance(feed, TrialFeed) else feed
        finding = Counterexample(region, feed, mismatch, device, place)
        is_first = not self._inexact or self._inexact.mismatch.inexactness == "sign of zero"
        if not finding.is_wrong and is_first:
            self._inexact = finding
        return finding

    def _solved(self, plain: _Attempt, hint: Counterexample | None) -> Iterator[_Attempt]:
        """Yields inputs that should give the hint's own inputs again, or meet a rare condition."""
        region, predicates = self._region, self._predicates
        feed = plain.feed
        assert isinstance(feed, TrialFeed)

        def filled(fixed: dict[int, Number]) -> _Attempt:
            return _Attempt(replace(feed, fixed=fixed), plain.points, InputRanges(False, False))

        wanted = {
            pin_name(n.term): working(x).real.item() for n, _, x in (hint and hint.reads) or []
        }
        made = [n for n in region.nodes if wanted and pin_name(n.term) in wanted]
        guesses = [x for n in made for x in solutions(region, n, wanted[pin_name(n.term)])]
        if fixed := {seed: value for each in guesses for seed, value in each.items()}:
            yield filled(fixed)
        for node, target in predicates.unmet(region).items():
            for fixed in filter(None, solutions(region, node, target)):
                if node in predicates.unmet(region):
                    yield filled(fixed)

    def _force(self, plain: _Attempt) -> None:
        """Raises `CannotRun` if the versions part once the unmet conditions are made to hold."""
        predicates = self._predicates
        unmet = {n: x for n, x in predicates.unmet(self._region).items() if may_be_forced(n)}
        if not unmet:
            return
        shared = [{node: value} for node, value in unmet.items() if node.is_shared]
        inexact = self._inexact
        for predicates.forced in [unmet, *shared[: _MAX_SOLVED * (len(unmet) > 1)]]:
            if (finding := self.run(plain)) and finding.is_wrong:
                node, value = next(iter(predicates.forced.items()))
                raise CannotRun(
                    f"{finding.mismatch.outputs.label} differs if {node.name} is "
                    f"{str(value).lower()}, and no input was found that makes it so"
                )
        self._inexact = inexact


def _too_large(region: Region) -> OverBudget:
    largest = max(region.all_nodes, key=lambda node: (node.shape.size, not node.is_input))
    shape = largest.shape.without_layout
    return OverBudget(f"too large to run: {largest.name}, {largest.opcode} of {shape}")


def _special_values(region: Region, hint: Counterexample | None) -> SpecialValues:
    """The values that showed the hint, then the region's constants, its own ones first."""
    arrays = [value for _, _, value in (hint and hint.reads) or []]
    arrays += [
        node.literal
        for node in sorted(region.all_nodes, key=lambda node: node.is_shared)
        if node.opcode == "constant" and node.shape.is_array and node.shape.size <= 4
    ]
    numbers = (number for each in arrays for number in working(each).real.reshape(-1).tolist())
    values = tuple(islice(dict.fromkeys(filter(isfinite, numbers)), _MAX_SPECIAL))
    sizes = {size for node in region.all_nodes for size in node.shape.dims if size > 1}
    has_integers = any(node.shape.element_type[0] in "su" for node in region.inputs)
    return SpecialValues(values, tuple(sorted(sizes) if has_integers else ()) or (4,))
