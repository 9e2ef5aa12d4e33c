"""What each pass of a history did to the costs, and the steps that did the most."""

from collections import ChainMap, Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

from hloviz_core.analysis.asynchronous import synchronous
from hloviz_core.cost.liveness import estimate_memory
from hloviz_core.cost.model import CostModel
from hloviz_core.cost.summary import Costs, module_costs
from hloviz_core.cost.totals import shapes_in
from hloviz_core.cost.work import ShapeOf, flops_with_libraries, runs_callees_whole
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Instruction, Module
from hloviz_core.progress import Progress

_ADDITIVE = ("collective_bytes", "copy_bytes", "flops")
_SLIGHT = 0.002  # of a cost's highest value


class PassEffect(NamedTuple):
    steps: list[StepRecord]
    before: Costs
    after: Costs
    runs: Mapping[str, int]  # of each computation: after the pass, or before if the pass drops it

    def change(self, cost: str) -> int:
        return int(getattr(self.after, cost) - getattr(self.before, cost))


class StepEffect(NamedTuple):
    step: StepRecord
    cost: str  # the one that it is listed for
    before: Costs
    after: Costs


def pass_effects(cursor: HistoryCursor, progress: Progress) -> tuple[Costs, list[PassEffect]]:
    """Moves a cursor to the end. Gives its first costs, and the effect of each pass with steps."""

    def measured() -> tuple[Costs, dict[str, int]]:
        model = CostModel(cursor.module, progress=progress)
        runs = {each.name: model.runs(each.name) for each in model.computations()}
        return module_costs(model), runs

    first, runs = measured()
    effects: list[PassEffect] = []
    while step := cursor.history.step(cursor.position + 1):
        progress(f"step {step.number:,}, {step.pass_name}")
        steps = cursor.history.pass_of(step, progress)
        cursor.seek(steps[-1].number, progress)
        runs_before, (after, runs) = runs, measured()
        before = effects[-1].after if effects else first
        effects.append(PassEffect(steps, before, after, runs_before | runs))
    return first, effects


def top_steps(
    history: History, effects: Sequence[PassEffect], count: int, progress: Progress
) -> list[StepEffect]:
    """The steps that changed a cost the most, taken from each cost in turn.

    To measure the module after every step would be slow. So steps are ranked by the instructions
    that they touch, and only the leaders are measured.
    """
    cursor = HistoryCursor(history)
    scores = _scores(cursor, effects, progress) if count else {}

    def costs_at(position: int) -> Costs:
        cursor.seek(position, progress)
        return module_costs(CostModel(cursor.module, progress=progress))

    def leaders(cost: str) -> Iterator[StepEffect]:
        if cost == "peak_bytes":
            numbers = (
                _raises_peak(cursor, each, progress) for each, _ in lasting_rises(effects, cost)
            )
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
    exhausted = deque[Iterator[StepEffect]]()  # costs with only slight changes left
    while len(chosen) < count and (turns or exhausted):
        queue = turns or exhausted
        if effect := next(turn := queue.popleft(), None):
            if queue is turns and share(effect) < _SLIGHT:
                exhausted.append(chain([effect], turn))
            else:
                chosen.setdefault(effect.step.number, effect)
                queue.append(turn)
    return sorted(chosen.values(), key=lambda effect: (-share(effect), effect.step.number))


def lasting_rises(effects: Sequence[PassEffect], cost: str) -> list[tuple[PassEffect, int]]:
    """The passes that raise a cost, each with the part that no later pass undoes, most first."""
    changes = zip(effects, _lasting_changes(effects, cost), strict=True)
    return sorted((each for each in changes if each[1] > 0), key=lambda each: -each[1])


def _raises_peak(cursor: HistoryCursor, effect: PassEffect, progress: Progress) -> int:
    """Finds the step by halving the pass, and keeping the half that raises the peak more."""
    low, high = effect.steps[0].number - 1, effect.steps[-1].number
    at_low, at_high = effect.before.peak_bytes, effect.after.peak_bytes
    while high - low > 1:
        cursor.seek(middle := (low + high) // 2, progress)
        peak = estimate_memory(cursor.module, progress).peak_bytes
        if peak - at_low >= at_high - peak:
            high, at_high = middle, peak
        else:
            low, at_low = middle, peak
    return high


def _scores(
    cursor: HistoryCursor, effects: Sequence[PassEffect], progress: Progress
) -> dict[str, Counter[int]]:
    """By cost and step, roughly what the step adds, without what a later step takes back."""
    scores = {cost: Counter[int]() for cost in _ADDITIVE}
    added_by: dict[tuple[str, str], int] = {}  # by cost and instruction
    for effect in effects:
        changed = list(filter(effect.change, _ADDITIVE))
        for step in effect.steps if changed else ():
            progress(f"ranking step {step.number:,}")
            cursor.seek(step.number, progress)
            changes = _own_changes(cursor.module, step, effect.runs)
            for cost in changed:
                # Half-way modules are inferred. Only a change in the pass's own direction is real.
                lowest, highest = sorted((0, effect.change(cost)))
                score = min(max(changes[cost].total(), lowest), highest)
                for name, amount in changes[cost].items():
                    if min(score, amount) > 0:
                        added_by[cost, name] = step.number
                    elif max(score, amount) < 0 and (maker := added_by.pop((cost, name), None)):
                        undone = min(-score, -amount, scores[cost][maker])
                        scores[cost][maker] -= undone
                        score += undone
                scores[cost][step.number] = score
    for cost in _ADDITIVE:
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


def _own_changes(
    module_after: Module, step: StepRecord, runs: Mapping[str, int]
) -> Mapping[str, Counter[str]]:
    """By cost and name, the change in the instructions that a step touches."""
    changes = defaultdict[str, Counter[str]](Counter)
    for edit in step.rewrite.delta.edits:
        if not (times := runs.get(edit.computation, 0)):
            continue
        home = module_after.computations.get(edit.computation)
        for side, sign in ((edit.before, -1), (edit.after, 1)):
            shape_of = shapes_in(
                ChainMap(dict(side.instructions), home.instructions if home else {})
            )
            for name, op in side.instructions.items():
                cost, amount = _own_cost(op, shape_of)
                changes[cost][name] += sign * times * amount
    return changes


def _own_cost(op: Instruction, shape_of: ShapeOf) -> tuple[str, int]:
    plain = synchronous(op)
    if plain.facts.collective or plain.opcode == "copy":
        return "copy_bytes" if plain.opcode == "copy" else "collective_bytes", plain.shape.byte_size
    own, calls = flops_with_libraries(op, shape_of)
    return "flops", own + (sum(n for _, n in calls) if calls and not runs_callees_whole(op) else 0)
