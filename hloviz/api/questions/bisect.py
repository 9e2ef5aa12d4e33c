"""`hloviz.bisect`: the step that changes the result, or else where to look next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from os import PathLike

from hloviz.api.arrays.arguments import fitting_arguments, loaded
from hloviz.api.questions.bisect_files import BisectFiles, Destination
from hloviz.api.questions.bisection import Bisection, CulpritStep, FlaggedStep
from hloviz.api.questions.first_nan import NanSite, site_of
from hloviz.api.targets.target import Input, Passes, Target
from hloviz_core.bisect.culprit import Culprit, culprit_of
from hloviz_core.bisect.execution import Execution
from hloviz_core.bisect.ill_typed import is_ill_typed
from hloviz_core.bisect.search import HistorySearch, Inputs
from hloviz_core.check.obligations import Obligations
from hloviz_core.check.verdict import STATUSES, Evidence, Status, Verdict
from hloviz_core.dump.reports.failure import FAILURE_ENDING
from hloviz_core.errors import HloError
from hloviz_core.history.replay import DumpSource
from hloviz_core.history.timeline import History
from hloviz_core.progress import Progress, no_progress
from hloviz_core.read.jaxlib_bridge import XlaProcess
from hloviz_core.real_xla.judge import XlaComparison, XlaJudge, compare_with_xla, judge_of
from hloviz_core.real_xla.repeat import (
    MOST_REPEATED,
    Ending,
    ending_of,
    may_have_failed,
    require_cpu_compile,
)
from hloviz_core.real_xla.suspects import suspects_in
from hloviz_core.reduce.kernel_bits import KernelBits, bits_of_generated_code


class Interrupted(KeyboardInterrupt):
    """Ctrl+C during a search, with what was known by then."""

    def __init__(self, known: Bisection) -> None:
        super().__init__()
        self.known = known
        self.add_note(str(known))


def bisect(
    target: Target,
    inputs: object = None,
    *,
    exact: bool = False,
    with_xla: bool = False,
    svg: Destination = None,
    pair: Destination = None,
    witness: Destination = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    module: str | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Bisection:
    """Finds the first step that differs, or else the gravest that is inexact.

    Where XLA died, that is the finding.
    With `inputs`, or those that a capture kept, it finds the step that changes the final result.
    With `exact`, a change in any bit of that result is a finding.
    `with_xla` also compiles and runs with the installed jaxlib. `svg`, `pair` and `witness` name
    files to write about the finding.
    """
    source = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    files = BisectFiles(source, inputs, svg, pair, witness)
    with XlaProcess("--with-xla compiles with XLA", progress) if with_xla else nullcontext() as xla:
        searches, ending = _search(source, inputs, exact)
        chosen = _gravest(searches)
        culprit = culprit_of(chosen.history, *chosen.found) if chosen.found else None
        comparison, judge = _ask_xla(xla, searches, chosen, culprit) if xla else (None, None)
        is_clean = not (ending.failure or culprit or (comparison and comparison.verdict != "same"))
        code, has_run = _generated_bits(source, chosen) if exact and is_clean else (None, False)
        answer = _answer(source, searches, culprit, comparison, ending, code)
        answer = replace(answer, has_exact_code=has_run and code is None)
        if judge and comparison and comparison.failure and not answer.failure:
            answer = replace(answer, failure=comparison.failure, failed_module=judge.module.name)
        answer = _with_leads(answer, source, searches)
        files.write(answer, chosen, culprit, judge)
    warnings = source.all_warnings(*(each.history for each in searches))
    return replace(answer, notes=tuple(files.notes), warnings=warnings)


def _search(source: Input, inputs: object, exact: bool) -> tuple[list[HistorySearch], Ending]:
    """Searches the module whose compile died, or else each in turn until a step is wrong."""
    candidates = [
        HistorySearch(history, arrays, source.progress, exact)
        for history, arrays in _histories(source, inputs)
    ]
    if exact and candidates[0].inputs is None:
        raise HloError("--exact compares the bits of one result. Give its arguments with --inputs")
    died, ending = _first_death(candidates)
    if died is None:
        _refuse_dump_without_passes(source, candidates[0].history)
    searches = []
    for search in [died] if died else candidates:
        searches.append(search)
        try:
            # A death is the finding, unless a step has made the module that XLA died of.
            if not died or is_ill_typed(search.history):
                search.run()
        except KeyboardInterrupt:
            search.is_complete = False  # there may be more modules, even if it had ended
            raise Interrupted(_answer(source, searches, None, None, ending)) from None
        if search.is_refuted:
            break
    return searches, ending


def _first_death(searches: Sequence[HistorySearch]) -> tuple[HistorySearch | None, Ending]:
    """The search whose compile died, with how. Otherwise what may have cut a dump short."""
    suspects: list[tuple[HistorySearch, DumpSource]] = []
    for search in searches:
        dumped = search.history.source
        if isinstance(dumped, DumpSource) and may_have_failed(dumped.module):
            suspects.append((search, dumped))
    suspects.sort(key=lambda pair: pair[1].module.report(FAILURE_ENDING) is None)
    doubt = ""
    for search, dumped in suspects[:MOST_REPEATED]:
        try:
            ending = ending_of(dumped.dump, dumped.module, search.progress)
        except HloError as error:  # a damaged note
            ending = Ending(None, error.cause)
        if ending.failure:
            return search, ending
        doubt = doubt or (ending.doubt and f"{dumped.module.name}: {ending.doubt}")
    return None, Ending(None, doubt)


def _refuse_dump_without_passes(source: Input, history: History) -> None:
    dumped = history.source
    if not isinstance(dumped, DumpSource) or dumped.passes:
        return
    if not any(each.name.pipeline for each in dumped.module.snapshots):
        raise HloError(f"{source.path} shows no pass at work. Make the dump with hloviz record")


def _histories(source: Input, inputs: object) -> Iterator[tuple[History, Inputs]]:
    """Unless one is named, every module of a dump that the inputs fit, largest first."""
    first, dump = source.history(is_first_of_all=True), source.dump
    inputs = source.kept_inputs if inputs is None else loaded(inputs)
    others = dump.modules[1:] if dump and not (source.module_name or source.timeline) else []
    misfit, count = None, None
    for each in (None, *others):
        history = source.replay(each.name) if each else first
        if inputs is None:
            yield history, None
            continue
        try:
            arrays = fitting_arguments(inputs, history.source.initial, history)
        except HloError as error:
            misfit = misfit or error
            continue
        if len(arrays) == (count := count or len(arrays)):  # not a helper that takes a few of them
            yield history, arrays
    if misfit and count is None:
        raise misfit


def _generated_bits(source: Input, search: HistorySearch) -> tuple[KernelBits | None, bool]:
    """Runs the real XLA where the steps are its own, and also tells whether it did."""
    if not isinstance(dumped := search.history.source, DumpSource):
        return None, False
    try:
        require_cpu_compile(dumped.module)
        with XlaProcess("that takes the real XLA", search.progress) as xla:
            judge = judge_of(xla, search.history, search.inputs, search.progress)
            return bits_of_generated_code(judge, search.progress), True
    except HloError as error:
        source.warn(f"the bits of the generated code are not compared: {error.cause}")
        return None, False


def _gravest(searches: Sequence[HistorySearch]) -> HistorySearch:
    return max(
        searches,
        key=lambda each: (each.changes_ordinary_results, each.found.weight if each.found else ()),
    )


def _answer(
    source: Input,
    searches: Sequence[HistorySearch],
    culprit: Culprit | None,
    xla: XlaComparison | None,
    ending: Ending,
    code: KernelBits | None = None,
) -> Bisection:
    """Derives the verdict from all that the searches established, and all that they did not."""
    main, chosen, obligations = searches[0], _gravest(searches), Obligations()
    for search in sorted(searches, key=lambda each: each is not chosen):
        search.settle(obligations)
    if source.dump is None and main.is_complete and not main.history.steps:
        obligations.owe("steps", "no pass changes the module, so there is no step to check")
    if ending.failure:
        obligations.find(Verdict("failed", str(ending.failure)))
    elif ending.doubt:
        obligations.owe("dump", ending.doubt)
    if xla:
        xla.settle(obligations)
    if code:
        reason = f"no step changes a bit, but the generated code does: {code.change}"
        obligations.find(Verdict("inexact", reason, code.change.witness, "given"))
    finding = None
    if culprit:
        is_news = chosen.changes_ordinary_results
        frames, flag = tuple(culprit.sources), culprit.flag if is_news else None
        module = culprit.module_after.name
        finding = CulpritStep(culprit.step, culprit.verdict, module, frames, flag, is_news)
    counts = sum((each.counts for each in searches), Counter["Status"]())
    flagged = (checked for each in searches for checked in each.flagged)
    return Bisection(
        obligations.verdict(),
        finding,
        {status: counts[status] for status in STATUSES},
        sum((each.evidence for each in searches), Counter["Evidence"]()),
        tuple(FlaggedStep(step.number, step.pass_name, own) for step, own in flagged),
        ends=main.ends,
        has_inputs=main.inputs is not None,
        own_passes=source.dump is None,
        is_from_ends=all(each.is_from_ends for each in searches),
        xla=xla,
        is_exact=main.is_exact,
        last_bits=chosen.last_bits,
        kernel_bits=code,
        failure=ending.failure,
        failed_module=main.history.source.initial.name if ending.failure else None,
    )


def _with_leads(answer: Bisection, source: Input, searches: Sequence[HistorySearch]) -> Bisection:
    """Adds where else to look, unless a step is wrong."""
    if answer.status == "failed" or any(each.is_refuted for each in searches):
        return answer
    loses_nan = answer.xla is not None and answer.xla.loses_nan
    modules = (each.last_module for each in searches if source.dump)
    suspects = tuple(each for module in modules for each in suspects_in(module, loses_nan))
    first_nan = None if answer.status == "differs" else _nan_throughout(searches[0])
    return replace(answer, suspects=suspects, first_nan=first_nan)


def _nan_throughout(search: HistorySearch) -> NanSite | None:
    """Where the user's inputs make a NaN, if they do so in the first module and in the last."""
    if not search.is_settled:
        return None
    first = search.history.source.initial
    with suppress(HloError):  # the comparison may have got by without a run
        execution = Execution.of(search.history, search.inputs, progress=search.progress)
        origin = execution.non_finite(first).first
        if origin and execution.non_finite(search.last_module).first:
            return site_of(origin, first)
    return None


def _ask_xla(
    xla: XlaProcess, searches: list[HistorySearch], chosen: HistorySearch, culprit: Culprit | None
) -> tuple[XlaComparison, XlaJudge | None]:
    """Tries the culprit's module, or else each module in turn until XLA gets one wrong."""
    is_wrong = culprit is not None and culprit.verdict.status == "differs"
    answers = []
    for search in [chosen] if is_wrong else [chosen, *(s for s in searches if s is not chosen)]:
        own = culprit if search is chosen else None
        answers.append(compare_with_xla(xla, search.history, search.inputs, own, search.progress))
        if answers[-1][0].verdict in ("differs", "failed"):
            return answers[-1]
    return answers[0]
