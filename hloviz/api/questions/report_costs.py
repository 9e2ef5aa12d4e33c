"""What each step and each pass of a report does to the costs, in words."""

from collections.abc import Iterable, Mapping

from hloviz.api.questions.overview import Overview
from hloviz_core.cost.summary import COST_NAMES, format_cost
from hloviz_core.history.step import StepRecord
from hloviz_core.provenance.costs import HistoryCosts

_NAMES = COST_NAMES | {"peak_bytes": "estimated peak memory", "time": "predicted time"}


def pass_costs(overview: Overview) -> dict[int, str]:
    """By the first step of each run."""
    befores = [overview.initial, *(each.costs for each in overview.passes)]
    return {
        each.first_step: _changes(before._asdict(), each.costs._asdict())
        for before, each in zip(befores, overview.passes, strict=False)
    }


def step_costs(
    costs: HistoryCosts, steps: Iterable[StepRecord], overview: Overview
) -> dict[int, str]:
    """By step. Peak and time are slow to find, so only steps that the overview names have them."""
    named = {each.link.step for each in overview.findings if each.link}
    named.update(each.step.number for each in overview.top)
    texts = {}
    for number in (step.number for step in steps):
        ends = number - 1, number
        before, after = (
            costs.at(x)._asdict() if number in named else costs.sums_at(x) for x in ends
        )
        texts[number] = "" if before == after else _changes(before, after)
    return texts


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    texts = []
    for cost, name in _NAMES.items():
        if cost != "instructions" and before.get(cost) != after.get(cost):
            change = round(after[cost] - before[cost], 1)
            is_one = cost in ("kernels", "flops") and abs(change) == 1
            texts.append(f"{format_cost(cost, change, True)} {name[:-1] if is_one else name}")
    return ", ".join(texts)
