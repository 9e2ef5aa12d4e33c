"""What each pass of a history did to the costs, and the steps that did the most."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

from hloviz_core.cost.durations import KernelTimer
from hloviz_core.cost.summary import COLUMNS, Costs
from hloviz_core.cost.table import ChargeTable
from hloviz_core.cost.work import Amounts
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.match.correspondence import Place
from hloviz_core.progress import Progress, no_progress
from hloviz_core.timing.schedule import timed_costs

_RANKED = ("collective_bytes", "copy_bytes", "flops")
_COLUMNS = COLUMNS | {"time": "time"}
_SLIGHT = 0.002  # of a cost's highest value


class ChargedCursor(HistoryCursor):
    """A cursor whose table of charges follows its module."""

    def __init__(
        self, history: History, progress: Progress = no_progress, timer: KernelTimer | None = None
    ) -> None:
        super().__init__(history)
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


class PassEffect(NamedTuple):
    steps: list[StepRecord]
    before: Costs
    after: Costs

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


def pass_effects(cursor: ChargedCursor, progress: Progress) -> tuple[Costs, list[PassEffect]]:
    """Moves a cursor to the end. Gives its first costs, and the effect of each pass with steps."""
    first = cursor.costs()
    effects: list[PassEffect] = []
    while step := cursor.history.step(cursor.position + 1):
        progress(f"step {step.number:,}, {step.pass_name}")
        steps = cursor.history.pass_of(step, progress)
        cursor.seek(steps[-1].number, progress)
        before = effects[-1].after if effects else first
        effects.append(PassEffect(steps, before, cursor.costs()))
    return first, effects


def top_steps(
    history: History,
    effects: Sequence[PassEffect],
    count: int,
    progress: Progress,
    timer: KernelTimer | None = None,
) -> list[StepEffect]:
    """The steps that changed a cost the most, taken from each cost in turn.

    With a timer, time has the first half of the places, and all come by their change in time.

    To estimate the peak after every step would be slow, so only the leaders have theirs estimated.
    """
    cursor = ChargedCursor(history, progress, timer)
    scores = _scores(cursor, effects, progress) if count else {}

    def costs_at(position: int) -> Costs:
        cursor.seek(position, progress)
        return cursor.costs()

    def leaders(cost: str) -> Iterator[StepEffect]:
        if cost == "peak_bytes":
            rises = lasting_rises(effects, cost)
            numbers = (step_behind(cursor, each, cost, progress) for each, _ in rises)
        else:
            ranked = sorted((-abs(score), number) for number, score in scores[cost].items())
            numbers = (number for score, number in ranked if score)
        for number in islice(numbers, 2 * count):
            progress(f"measuring step {number:,}")
            before, after = costs_at(number - 1), costs_at(number)
            if getattr(before, cost) != getattr(after, cost):
                yield StepEffect(history.steps[number - 1], cost, before, after)

    def share(effect: StepEffect) -> float:
        old, new = (getattr(costs, effect.cost) for costs in (effect.before, effect.after))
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


def step_behind(cursor: ChargedCursor, effect: PassEffect, cost: str, progress: Progress) -> int:
    """Finds the step that does most of a pass's change to a cost.

    It halves the pass, and keeps the half that moves the cost further in the pass's direction.
    """
    low, high = effect.steps[0].number - 1, effect.steps[-1].number
    at_low, at_high = getattr(effect.before, cost), getattr(effect.after, cost)
    direction = 1 if at_high >= at_low else -1
    while high - low > 1:
        cursor.seek(middle := (low + high) // 2, progress)
        amount = getattr(cursor.costs(), cost)
        if direction * (amount - at_low) >= direction * (at_high - amount):
            high, at_high = middle, amount
        else:
            low, at_low = middle, amount
    return high


def _scores(
    cursor: ChargedCursor, effects: Sequence[PassEffect], progress: Progress
) -> dict[str, Counter[int]]:
    """By cost and step, what the step adds, without what a later step takes back."""
    ranked = ("time", *_RANKED) if cursor.table.timer else _RANKED
    scores = {cost: Counter[int]() for cost in ranked}
    added_by: dict[tuple[str, Place], int] = {}  # by cost and instruction
    for effect in effects:
        if not (changed := list(filter(effect.change, ranked))):
            continue
        cursor.seek(effect.steps[0].number - 1, progress)
        for step in effect.steps:
            progress(f"ranking step {step.number:,}")
            total, rows = _step_changes(cursor, step)
            for cost in changed:
                # Half-way modules are inferred. Only a change in the pass's own direction is real.
                lowest, highest = sorted((0, effect.change(cost)))
                score = min(max(getattr(total, _COLUMNS[cost]), lowest), highest)
                for place, row in rows.items():
                    amount = getattr(row, _COLUMNS[cost])
                    if min(score, amount) > 0:
                        added_by[cost, place] = step.number
                    elif max(score, amount) < 0 and (maker := added_by.pop((cost, place), None)):
                        undone = min(-score, scores[cost][maker])
                        scores[cost][maker] -= undone
                        score += undone
                scores[cost][step.number] = score
    for cost in ranked:
        for effect, limit in zip(effects, _lasting_changes(effects, cost), strict=True):
            lowest, highest = sorted((0, limit))
            for number in (step.number for step in effect.steps if step.number in scores[cost]):
                scores[cost][number] = min(max(scores[cost][number], lowest), highest)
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


def _step_changes(cursor: ChargedCursor, step: StepRecord) -> tuple[Amounts, dict[Place, Amounts]]:
    """Makes the next step. Gives what it adds to the total, and to each row that it changes."""
    table = cursor.table
    places = [
        Place(edit.computation, name)
        for edit in step.rewrite.delta.edits
        for name in dict.fromkeys([*edit.before.instructions, *edit.after.instructions])
    ]
    total, olds = table.total, table.own_amounts(places)
    cursor.forward()
    if (change := table.total.minus(total)) == Amounts():
        return change, {}
    rows = zip(places, olds, table.own_amounts(places), strict=True)
    return change, {place: new.minus(old) for place, old, new in rows if old != new}
