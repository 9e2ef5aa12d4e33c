"""What each pass of a history did to the costs, and the steps that did the most."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple

from hloviz_core.collector import building_to_keep
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.liveness import estimate_peak
from hloviz_core.cost.summary import COLUMNS, Costs, summed_costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import Amounts
from hloviz_core.history.parts import Part, remembered, walk_parts
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import FAR, History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.match.renamed import match_renamed
from hloviz_core.progress import Progress, no_progress
from hloviz_core.timing.schedule import timed_costs

_RANKED = ("collective_bytes", "copy_bytes", "flops")
_COLUMNS = COLUMNS | {"time": "time"}
_SUMMED = tuple(summed_costs(Amounts()))
_LONGEST_ROUND = 8  # passes
_SLIGHT = 0.002  # of a cost's highest value


class ChargedCursor(HistoryCursor):
    """A cursor whose table of charges follows its module."""

    def __init__(
        self,
        history: History,
        progress: Progress = no_progress,
        timer: KernelTimer | None = None,
        position: int = 0,
    ) -> None:
        super().__init__(history, history.module_at(position, progress), position)
        self.table = ChargeTable(self.module, progress, timer)

    def costs(self) -> Costs:
        return timed_costs(self.table)

    def forward(self) -> StepRecord | None:
        if step := super().forward():
            self.table.update(step.rewrite.delta)
        return step

    def back(self) -> StepRecord | None:
        if step := super().back():
            self.table.update(step.rewrite.delta.reversed())
        return step


StepCharge = tuple[int, int, list[str]]
"""A step's place in its pass, what it adds to a cost, and the rows that change the same way."""


class PassEffect(NamedTuple):
    steps: list[StepRecord]
    before: Costs
    after: Costs
    charges: Mapping[str, Sequence[StepCharge]]  # for each ranked cost that the pass changes

    def change(self, cost: str) -> int:
        return int(getattr(self.after, cost) - getattr(self.before, cost))


class StepEffect(NamedTuple):
    step: StepRecord
    cost: str  # the one that it is listed for
    before: Costs
    after: Costs

    @property
    def time(self) -> int:
        """What it adds to the predicted time, in picoseconds. 0 without a device."""
        return (self.after.time or 0) - (self.before.time or 0)


class HistoryCosts:
    """Measures a history: each pass side by side, and then single steps on demand."""

    def __init__(self, history: History, progress: Progress, timer: KernelTimer | None) -> None:
        self.history, self._progress, self.timer = history, progress, timer
        self.effects: list[PassEffect] = []  # of each pass that has steps
        self._key = f"costs for {timer and timer.hardware}"
        self._cursors: list[ChargedCursor] = []  # the one from the end, and the latest other
        self._known: dict[int, Costs] = {}
        self._sums: list[Sequence[Any]] = []  # by position

    @contextmanager
    def measuring(self) -> Iterator[ChargeTable]:
        """Makes all steps, and has other processes measure them while the block runs.

        The block gets the table of the last module, which moves on once the block has ended.
        """
        history, progress = self.history, self._progress
        passes: list[list[StepRecord]] = []
        while step := history.step(passes[-1][-1].number + 1 if passes else 1):
            progress(f"step {step.number:,}, {step.pass_name}")
            passes.append(history.pass_of(step, progress))
        parts = [Part(steps[0].number - 1, steps[-1].number) for steps in passes]
        meter = partial(_PassMeter, self.timer)
        with closing(walk_parts(history, meter, parts, progress, self._key)) as results:
            first = list(islice(results, 1))  # which sets them to work
            self._cursors = [ChargedCursor(history, progress, self.timer, len(history.steps))]
            yield self._cursors[0].table
            for steps, result in zip(passes, chain(first, results), strict=True):
                progress(f"measuring pass {len(self.effects) + 1:,} of {len(passes):,}")
                self._enter(steps, *result)

    def _enter(
        self,
        steps: list[StepRecord],
        costs: Sequence[Any],
        sums: Sequence[Sequence[Any]],
        charges: Mapping[str, Sequence[StepCharge]],
    ) -> None:
        for each in sums[bool(self._sums) :]:
            self._sums.append(each or self._sums[-1])
        before, after = self.at(steps[0].number - 1), Costs(*costs)
        self._known[steps[-1].number] = after
        changed = {x: charges[x] for x in charges if getattr(before, x) != getattr(after, x)}
        self.effects.append(PassEffect(steps, before, after, changed))

    def sums_at(self, position: int) -> dict[str, Any]:
        """The `summed_costs` after so many steps, which take no more work."""
        return dict(zip(_SUMMED, self._sums[position], strict=False))

    def at(self, position: int) -> Costs:
        """All the costs after so many steps."""
        if not self.history.steps:
            return self._cursors[0].costs()
        if position not in self._known:
            part = Part(start := max(position - 1, 0), start + 1)
            key = f"{self._key} {'after' if position else 'before'}"
            found = remembered(self.history, part, key, partial(self._measure, position))
            self._known[position] = Costs(*found)
        return self._known[position]

    @building_to_keep()
    def _measure(self, position: int) -> Costs:
        cursor = min(self._cursors, key=lambda each: abs(each.position - position))
        if abs(cursor.position - position) > min(position, FAR):
            cursor = ChargedCursor(self.history, self._progress, self.timer, position)
            self._cursors[1:] = [cursor]
        cursor.seek(position, self._progress)
        if self.timer and cursor.module.is_scheduled:
            return cursor.costs()  # only its table can follow a schedule
        module, time = cursor.module, self._sums[position][-1] if self.timer else None
        count, peak = module.instruction_count, estimate_peak(module, self._progress)
        return Costs(count, peak_bytes=peak, time=time, **self.sums_at(position))

    def step_behind(self, effect: PassEffect, cost: str) -> int:
        """Finds the step that does most of a pass's change to a cost.

        It halves the pass, and keeps the half that moves the cost further in the pass's direction.
        """
        low, high = effect.steps[0].number - 1, effect.steps[-1].number
        at_low, at_high = getattr(effect.before, cost), getattr(effect.after, cost)
        direction = 1 if at_high >= at_low else -1
        while high - low > 1:
            amount = getattr(self.at(middle := (low + high) // 2), cost)
            if direction * (amount - at_low) >= direction * (at_high - amount):
                high, at_high = middle, amount
            else:
                low, at_low = middle, amount
        return high


class _PassMeter:
    """Gives the costs after a pass, the sums at each position, and what each step adds to them.

    Where a step leaves the sums as they are, they are empty.
    """

    def __init__(self, timer: KernelTimer | None, history: History, progress: Progress) -> None:
        self.cursor, self._progress = ChargedCursor(history, progress, timer), progress
        self._columns = {cost: Amounts._fields.index(_COLUMNS[cost]) for cost in _ranked(timer)}
        # By their sums. A module is kept only from the second time that those come up.
        self._recent: dict[Hashable, tuple[Module | None, Costs]] = {}

    @building_to_keep()
    def walk(self, stop: int) -> tuple[Costs, list[list[Any]], dict[str, list[StepCharge]]]:
        cursor, table = self.cursor, self.cursor.table
        charges: dict[str, list[StepCharge]] = {cost: [] for cost in self._columns}
        sums = [_sums(table.total)]
        for place in range(stop - cursor.position):
            self._progress("")
            step = cursor.history.step(cursor.position + 1)
            assert step is not None
            touched, total = list(dict.fromkeys(step.touched)), table.total
            olds = table.own_amounts(touched)
            cursor.forward()
            sums.append([] if (new_total := table.total) == total else _sums(new_total))
            if new_total == total:
                continue
            rows = [x for x in zip(touched, olds, table.own_amounts(touched)) if x[1] != x[2]]  # noqa: B905
            for cost, at in self._columns.items():
                if change := new_total[at] - total[at]:
                    alike = [
                        "/".join(x) for x, old, new in rows if (new[at] - old[at]) * change > 0
                    ]
                    charges[cost].append((place, change, alike))
        return self._costs(), sums, charges

    def _costs(self) -> Costs:
        """Passes that undo one another may go round dozens of times, and change only names."""
        module = self.cursor.module
        key = self.cursor.table.total, module.instruction_count, module.header.attributes
        twin, costs = self._recent.pop(key, (None, None))
        if not (twin and costs and match_renamed(twin, module)):
            twin = module.copy() if costs else None
            costs = self.cursor.costs()
        self._recent[key] = twin, costs
        if len(self._recent) > _LONGEST_ROUND:
            del self._recent[next(iter(self._recent))]
        return costs


def _sums(total: Amounts) -> list[Any]:
    return [*summed_costs(total).values(), total.time]


def _ranked(timer: KernelTimer | None) -> tuple[str, ...]:
    return ("time", *_RANKED) if timer else _RANKED


def top_steps(costs: HistoryCosts, count: int, progress: Progress) -> list[StepEffect]:
    """The steps that changed a cost the most, taken from each cost in turn.

    With a timer, time has the first half of the places, and all come by their change in time.

    To estimate the peak after every step would be slow, so only the leaders have theirs estimated.
    """
    history, effects = costs.history, costs.effects
    scores = {cost: _scores(effects, cost) for cost in _ranked(costs.timer)} if count else {}

    def leaders(cost: str) -> Iterator[StepEffect]:
        if cost == "peak_bytes":
            rises = lasting_rises(effects, cost)
            numbers = (costs.step_behind(each, cost) for each, _ in rises)
        else:
            ranked = sorted((-abs(score), number) for number, score in scores[cost].items())
            numbers = (number for score, number in ranked if score)
        for number in islice(numbers, 2 * count):
            progress(f"measuring step {number:,}")
            before, after = costs.at(number - 1), costs.at(number)
            if getattr(before, cost) != getattr(after, cost):
                yield StepEffect(history.steps[number - 1], cost, before, after)

    def share(effect: StepEffect) -> float:
        old, new = (getattr(side, effect.cost) for side in (effect.before, effect.after))
        most = max(old, new, *(getattr(each.after, effect.cost) for each in effects))
        return float(abs(new - old) / most)

    chosen: dict[int, StepEffect] = {}
    turns = deque(map(leaders, (*scores, "peak_bytes")))
    if "time" in scores:
        chosen = {each.step.number: each for each in islice(turns[0], (count + 1) // 2)}
        turns.rotate(-1)
    exhausted = deque[Iterator[StepEffect]]()  # costs with only slight changes left
    while len(chosen) < count and (turns or exhausted):
        queue = turns or exhausted
        if effect := next(turn := queue.popleft(), None):
            if queue is turns and share(effect) < _SLIGHT:
                exhausted.append(chain([effect], turn))
            else:
                chosen.setdefault(effect.step.number, effect)
                queue.append(turn)
    return sorted(chosen.values(), key=lambda x: (-abs(x.time), -share(x), x.step.number))


def lasting_rises(effects: Sequence[PassEffect], cost: str) -> list[tuple[PassEffect, int]]:
    """The passes that raise a cost, each with the part that no later pass undoes, most first."""
    changes = zip(effects, _lasting_changes(effects, cost), strict=True)
    return sorted((each for each in changes if each[1] > 0), key=lambda each: -each[1])


def _scores(effects: Sequence[PassEffect], cost: str) -> Counter[int]:
    """By step, what it adds to a cost, without what a later step takes back."""
    scores = Counter[int]()
    added_by: dict[str, int] = {}  # by row
    for effect in effects:
        # Half-way modules are inferred. Only a change in the pass's own direction is real.
        lowest, highest = sorted((0, effect.change(cost)))
        for place, change, rows in effect.charges.get(cost, ()):
            number, score = effect.steps[place].number, min(max(change, lowest), highest)
            for row in rows:
                if score > 0:
                    added_by[row] = number
                elif score < 0 and (maker := added_by.pop(row, None)):
                    undone = min(-score, scores[maker])
                    scores[maker] -= undone
                    score += undone
            scores[number] = score
    for effect, limit in zip(effects, _lasting_changes(effects, cost), strict=True):
        lowest, highest = sorted((0, limit))
        for number in (effect.steps[place].number for place, *_ in effect.charges.get(cost, ())):
            scores[number] = min(max(scores[number], lowest), highest)
    return scores


def _lasting_changes(effects: Sequence[PassEffect], cost: str) -> Iterator[int]:
    """Yields each pass's change, without a rise that is undone or a fall that only undoes one."""
    totals = [getattr(each.before, cost) for each in effects[:1]]
    totals += [getattr(each.after, cost) for each in effects]
    least_before = accumulate(totals, min)
    least_after = list(accumulate(totals[:0:-1], min))[::-1]
    for (old, new), earlier, later in zip(
        pairwise(totals), least_before, least_after, strict=False
    ):
        yield max(later - old, 0) if new > old else min(new - earlier, 0)
