"""Compares the new compile of `hloviz.recompile` with what it would have been."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from itertools import starmap

from hloviz.api.questions.diff import diff
from hloviz.api.questions.recompilation import CheckedRewrite, Recompilation
from hloviz.api.targets.timeline import Timeline
from hloviz_core.bisect.execution import Execution
from hloviz_core.bisect.search import HistorySearch
from hloviz_core.check.checker import check_modules
from hloviz_core.check.obligations import Obligations
from hloviz_core.history.signature import global_signature
from hloviz_core.history.timeline import History
from hloviz_core.history.verdicts import judged_steps
from hloviz_core.interpret.arrays import Array
from hloviz_core.ir import Module
from hloviz_core.progress import Progress
from hloviz_core.read.saving import elided_constant
from hloviz_core.real_xla.failures import needs_its_program
from hloviz_core.real_xla.repeat import (
    backend_of,
)
from hloviz_core.real_xla.results import compare_runs
from hloviz_core.real_xla.variants import Variant


def checked_rewrites(
    history: History, progress: Progress, passes: Container[str] | None = None
) -> tuple[CheckedRewrite, ...]:
    steps = (step for step in history if passes is None or step.pass_name in passes)
    return tuple(starmap(CheckedRewrite, judged_steps(history, steps, None, progress)))


def against_input(
    answer: Recompilation, inputs: Mapping[str, Array] | None, progress: Progress
) -> Recompilation:
    """Checks the steps of the chosen passes. Without the others, XLA's code is not to be run."""
    history = answer.timeline._history
    answer = replace(answer, rewrites=checked_rewrites(history, progress, answer.change.only))
    if answer.failure:
        return answer
    search, obligations = HistorySearch(history, inputs, progress), Obligations()
    search.run()
    search.settle(obligations)
    last = history.module_at(max((x.step.number for x in answer.rewrites), default=0), progress)
    costs = diff(history.source.initial, last, all=answer._is_whole, progress=progress)
    return replace(answer, verdict=obligations.verdict(), diff=costs)


def against_baseline(
    answer: Recompilation,
    baseline: Variant,
    changed: Variant,
    first: Module,
    execution: Execution,
    inputs: Mapping[str, Array] | None,
) -> Recompilation:
    """Compares XLA's own two results if it has them, and else the two compiled modules."""
    before = Timeline(History(baseline.source), inputs, answer.timeline._donated)
    is_excused = baseline.failure and needs_its_program(first, baseline.failure)
    answer = replace(
        answer,
        baseline=before,
        baseline_failure=None if is_excused else baseline.failure,
        times=(baseline.times, changed.times),
    )
    has_both = all(backend_of(each.source.module) for each in (baseline, changed))
    if has_both:
        answer = replace(
            answer,
            diff=diff(before, answer.timeline, all=answer._is_whole, progress=execution.progress),
        )
    if answer.failure:
        return answer
    obligations = Obligations()
    for each in answer.rewrites:
        if each.verdict.status == "differs":
            obligations.find(each.verdict)
    if name := elided_constant(first):
        obligations.owe(
            "constant", f"XLA invents the values of {name}, which is printed as {{...}}"
        )
    elif changed.results is not None and (baseline.results is not None or baseline.failure):
        bits = compare_runs(first, execution, baseline.results, changed.results, obligations)
        answer = replace(answer, ulps=bits and bits.ulps)
    elif answer.change.flags and answer.diff is not None and answer.diff.equal:
        obligations.owe("xla", "the flag can change only the generated code, which was not run")
    else:
        old = baseline.source.dump.final(baseline.source.module.name) if has_both else first
        new = changed.source.dump.final(changed.source.module.name)
        signature = global_signature(answer.timeline._history)
        obligations.include(
            check_modules(old, new, inputs, execution.progress, signature=signature)
        )
    return replace(answer, verdict=obligations.verdict())
