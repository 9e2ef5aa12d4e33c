"""Writes a timeline as one HTML page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from pathlib import Path

from hloviz.api.expect import expect, one_or_many, optional_count
from hloviz.api.pictures import mesh_of
from hloviz.api.questions.collectives import collectives
from hloviz.api.questions.draw import draw, inputs_to_check
from hloviz.api.questions.memory import memory
from hloviz.api.questions.overview import USUAL_TOP, overview_of
from hloviz.api.questions.report_costs import pass_costs, step_costs
from hloviz.api.questions.time import time
from hloviz.api.result import Result
from hloviz.api.targets.device import Device, hardware_for
from hloviz.api.targets.pass_steps import steps_named
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.api.targets.timeline import Timeline
from hloviz.render.document.parts import (
    DocumentPart,
    Sentence,
)
from hloviz.render.engine import RememberingGraphviz
from hloviz.render.report.page import AnswerPage, Outline, ReportPage, needs_picture
from hloviz.render.scene import CONTEXT, STEP_LIMIT, step_scene, with_fusions
from hloviz_core.check.verdict import FINDINGS, STATUSES, Verdict
from hloviz_core.errors import HloError, unless_damaged
from hloviz_core.files import write_whole
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.progress import Progress, no_progress
from hloviz_core.words import counted

_NAMED_PASSES = 5
_DRAWN_KERNELS = 16
_MOST_IN_FULL = 2_000  # steps. In a larger report, all but the findings are brief
_MOST_INSTRUCTIONS = 30_000  # each makes a step or more, and a step takes nearly 1 kB


@dataclass(frozen=True, repr=False)
class Report(Result):
    """A report's page, and a count of what it holds."""

    html: str
    steps: int
    verdicts: Mapping[str, int]  # the number of steps with each verdict
    total_steps: int  # with those that it leaves out
    path: Path | None = None  # where it was written

    def to_json(self) -> dict[str, object]:
        return {
            "steps": self.steps,
            "total_steps": self.total_steps,
            "verdicts": dict(self.verdicts),
        }

    def document(self) -> Iterator[DocumentPart]:
        tally = ", ".join(f"{count:,} {status}" for status, count in self.verdicts.items())
        held = f"{self.steps:,} of " if self.steps < self.total_steps else ""
        yield Sentence(held + counted(self.total_steps, "step") + (f": {tally}" if tally else ""))

    def _repr_html_(self) -> str:
        """The page itself, unless it is in a file already."""
        if self.path:
            return super()._repr_html_()
        style = "width:100%;height:720px;border:1px solid #c8d1da"
        page = escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def report(
    target: Target,
    output: str | PathLike[str] | None = None,
    *,
    only_pass: str | Iterable[str] | None = None,
    only_findings: bool = False,
    max_steps: int | None = None,
    expand_fusions: bool = False,
    check: bool = True,
    inputs: object = None,
    device: Device = None,
    profile: str | PathLike[str] | None = None,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Makes one offline HTML page of the steps, and writes it to `output` if that is given."""
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    file = given.destination(output, inputs, device, profile)
    if only_findings and not check:
        raise HloError("--only-findings needs the check, which --no-check turns off. Drop one")
    optional_count(max_steps, "--max-steps")
    chosen = _pass_names(only_pass)
    history = given.history()
    if not (chosen or only_findings or max_steps):
        _refuse_huge(given)
    judged = _judge(given, history, check, inputs)
    timeline = given.timeline or Timeline(history)
    time_page = _time_page(given, timeline, device, profile)  # a bad option is told at once
    candidates = list(steps_named(history, chosen, progress))
    is_large = len(candidates[:max_steps]) > _MOST_IN_FULL
    measured = candidates if only_findings else candidates[:max_steps]
    outline, costs = _overview(timeline, measured, device, progress)
    cursor, shown, passed_over = HistoryCursor(history), Counter[str](), Counter[str]()
    stop = next(iter(candidates[len(measured) :]), None)
    with RememberingGraphviz() as graphviz, closing(judged(measured)) as verdicts_in_order:
        page = ReportPage(history, graphviz, mesh_of(history))
        for step, verdict in verdicts_in_order:
            progress(f"writing step {step.number:,}, {step.pass_name}")
            status = verdict.status if verdict else ""
            if only_findings and status not in FINDINGS:
                passed_over[status] += 1
                continue
            if shown.total() == max_steps:
                stop = step
                break
            cursor.seek(step.number)
            is_brief = is_large and status not in FINDINGS
            scene = None
            if not is_brief or needs_picture(step):
                scene = step_scene(cursor.module, step, context=0 if is_brief else CONTEXT)
            if scene and expand_fusions:
                scene = with_fusions(scene, cursor.module, 2 * STEP_LIMIT)
            page.add(step, scene, verdict, costs.get(step.number, ""), is_brief)
            shown[status] += 1
    cut = [f"Only the steps of {', '.join(chosen)}."] if chosen else []
    if only_findings:
        same, unchecked = counted(passed_over["same"], "step"), passed_over["unchecked"]
        cut.append(f"Only findings. Not shown: {same} found the same, {unchecked:,} unchecked.")
    if stop:
        cut.append(_stop_note(stop, shown.total(), history))
        given.warn(cut[-1])
    notes = [*given.choice_warnings, *history.source.warnings, *outline.notes]
    pages = {
        "memory": _page(memory, timeline, notes, progress),
        "collectives": _page(collectives, timeline, notes, progress),
        "time": time_page,
    }
    html = page.html(outline._replace(cut=" ".join(cut), notes=notes, pages=pages), progress)
    if file:
        write_whole(file, html)
    verdicts: dict[str, int] = {status: shown[status] for status in STATUSES if shown[status]}
    warnings = given.all_warnings(history)
    return Report(html, shown.total(), verdicts, len(history.steps), file, warnings=warnings)


def _judge(
    given: Input, history: History, check: bool, inputs: object
) -> Callable[[Sequence[StepRecord]], Generator[tuple[StepRecord, Verdict | None]]]:
    """A function that yields steps with their verdicts. Inputs that do not fit are told at once."""
    inputs = inputs_to_check(given, check, inputs)
    if not check:
        return lambda steps: ((step, None) for step in steps)
    from hloviz.api.verdicts import step_inputs  # imports numpy
    from hloviz_core.history.verdicts import judged_steps

    arrays = step_inputs(history, inputs)
    return lambda steps: judged_steps(history, steps, arrays, given.progress)


def _refuse_huge(given: Input) -> None:
    """Judges by a dump's largest snapshot, since it would take minutes to count the steps."""
    if given.dumped is None:
        return
    from hloviz_core.dump.snapshots import read_snapshot

    largest = None
    with unless_damaged():  # the replay tells of it
        largest = read_snapshot(max(given.dumped.snapshots, key=lambda each: each.file.size))
    if largest and (size := largest.instruction_count) > _MOST_INSTRUCTIONS:
        raise HloError(
            f"{largest.name} has up to {size:,} instructions, and so too many steps for one page. "
            "Narrow the report with --only-pass, --only-findings or --max-steps"
        )


def _overview(
    timeline: Timeline, steps: Sequence[StepRecord], device: Device, progress: Progress
) -> tuple[Outline, dict[int, str]]:
    """The overview, and what each of these steps does to the costs."""
    errors: list[HloError] = []
    with unless_damaged(errors.append):
        found, costs = overview_of(Input(timeline, progress=progress), USUAL_TOP, device, all=True)
        by_step = step_costs(costs, steps, found)
    if errors:
        return Outline(notes=[f"There is no overview of costs: {errors[0]}"]), {}
    return Outline(overview=list(found.document()), pass_costs=pass_costs(found)), by_step


def _page(
    ask: Callable[..., Result], timeline: Timeline, told: Sequence[str], progress: Progress
) -> AnswerPage:
    """An answer with the warnings that are not `told` elsewhere, or the reason for none."""
    errors: list[HloError] = []
    with unless_damaged(errors.append):
        result = ask(timeline, all=True, progress=progress)
    if errors:
        return AnswerPage([Sentence(f"There is no answer: {errors[0]}")])
    fresh = replace(result, warnings=tuple(x for x in result.warnings if x not in told))
    return AnswerPage([*fresh.warning_sentences(), *result.document()])


def _time_page(
    given: Input, timeline: Timeline, device: Device, profile: str | PathLike[str] | None
) -> AnswerPage | None:
    """The last module's time, and a picture around its slowest kernel. None without a device."""
    has_device, progress = hardware_for(given, device) is not None, given.progress
    if profile is not None or given.profile:  # a file's own module ran, and not what passes leave
        step, profile = None if given.dumped else 0, profile or given.path
        timing = time(
            timeline, device=device, profile=profile, step=step, all=True, progress=progress
        )
        return AnswerPage([*timing.document(), *timing.warning_sentences()])
    if not has_device:
        return None
    timing, picture = time(timeline, device=device, all=True, progress=progress), ""
    for slowest in timing.kernels[:1]:
        around = f"{slowest.computation}/{slowest.name}"
        with unless_damaged():  # not every kernel has a card
            picture = draw(timeline, around, view="kernels", limit=_DRAWN_KERNELS, device=device)
    return AnswerPage(list(timing.document()), picture)


def _stop_note(stop: StepRecord, cap: int, history: History) -> str:
    later = list(dict.fromkeys(step.run.label for step in history.steps[stop.number - 1 :]))
    more = f" and {len(later) - _NAMED_PASSES:,} more" if later[_NAMED_PASSES:] else ""
    return (
        f"The report stops before step {stop.number:,}, at its cap of {counted(cap, 'step')}. "
        f"From there on, it lacks {', '.join(later[:_NAMED_PASSES])}{more}."
    )


def _pass_names(given: str | Iterable[str] | None) -> list[str]:
    texts = [expect(each, str, "a pass's name") for each in one_or_many(given) if each is not None]
    return [name.strip() for text in texts for name in text.split(",")]
