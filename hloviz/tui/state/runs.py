"""Which steps belong to which run of a pass, as far as steps are made."""

from bisect import bisect_left, bisect_right

from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History


def steps_of(history: History, run: int) -> range:
    """The numbers of a run's steps. If it has none, the empty range starts where they would."""
    first = bisect_left(history.steps, run, key=_run_index)
    return range(first + 1, bisect_right(history.steps, run, lo=first, key=_run_index) + 1)


def _run_index(step: StepRecord) -> int:
    return step.run.index
