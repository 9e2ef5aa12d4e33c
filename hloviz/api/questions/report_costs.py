"""What each step and each pass of a report does to the costs, in words."""

from collections.abc import Iterable, Mapping

from hloviz.api.questions.overview import Overview
from hloviz_core.cost.summary import COST_NAMES, format_cost, summed_costs
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History
from hloviz_core.progress import Progress
from hloviz_core.provenance.costs import ChargedCursor

_NAMES = COST_NAMES | {"peak_bytes": "estimated peak memory", "time": "predicted time"}


def pass_costs(overview: Overview) -> dict[int, str]:
    """By the first step of each run."""
    befores = [overview.initial, *(each.costs for each in overview.passes)]
    return {
        each.first_step: _changes(before._asdict(), each.costs._asdict())
        for before, each in zip(befores, overview.passes, strict=False)
    }


def step_costs(
    history: History, steps: Iterable[StepRecord], overview: Overview, progress: Progress
) -> dict[int, str]:
    """By step. Peak and time are slow to find, so only steps that the overview names have them."""
    named = {each.link.step for each in overview.findings if each.link}
    cursor, texts = ChargedCursor(history, progress), {}
    for step in steps:
        progress(f"measuring step {step.number:,}")
        cursor.seek(step.number - 1, progress)
        texts[step.number] = _with_peak(cursor) if step.number in named else _without_peak(cursor)
    for each in overview.top:
        texts[each.step.number] = _changes(each.before._asdict(), each.after._asdict())
    return texts


def _with_peak(cursor: ChargedCursor) -> str:
    """Makes the next step, and says how all costs change."""
    before = cursor.costs()
    cursor.forward()
    return _changes(before._asdict(), cursor.costs()._asdict())


def _without_peak(cursor: ChargedCursor) -> str:
    """Makes the next step, and says how the table's sums change."""
    before = cursor.table.total
    cursor.forward()
    after = cursor.table.total
    return "" if before == after else _changes(summed_costs(before), summed_costs(after))


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    texts = []
    for cost, name in _NAMES.items():
        if cost != "instructions" and before.get(cost) != after.get(cost):
            change = round(after[cost] - before[cost], 1)
            is_one = cost in ("kernels", "flops") and abs(change) == 1
            texts.append(f"{format_cost(cost, change, True)} {name[:-1] if is_one else name}")
    return ", ".join(texts)
