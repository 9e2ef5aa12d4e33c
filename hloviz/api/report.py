"""Writes a timeline as one HTML page."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from hloviz.api.draw import positive, step_checker
from hloviz.api.inputs import Input, Passes, Target, expect
from hloviz.api.pass_steps import steps_of
from hloviz.api.result import Result
from hloviz.render.engine import Graphviz
from hloviz.render.report.page import ReportPage
from hloviz.render.scene import STEP_LIMIT, step_scene, with_fusions
from hloviz_core.check.verdict import FINDINGS, STATUSES
from hloviz_core.errors import HloError
from hloviz_core.files import check_destination, write_whole
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.progress import Progress, no_progress
from hloviz_core.words import counted


@dataclass(frozen=True, repr=False)
class Report(Result):
    """A report's page, and a count of what it holds."""

    html: str
    steps: int
    verdicts: Mapping[str, int]  # the number of steps with each verdict

    def to_json(self) -> dict[str, object]:
        return {"steps": self.steps, "verdicts": dict(self.verdicts)}

    def _parts(self) -> Iterator[str]:
        tally = ", ".join(f"{count:,} {status}" for status, count in self.verdicts.items())
        yield counted(self.steps, "step") + (f": {tally}" if tally else "")


def report(
    target: Target,
    output: str | PathLike[str] | None = None,
    *,
    only_pass: str | Iterable[str] | None = None,
    only_findings: bool = False,
    max_steps: int | None = 500,
    expand_fusions: bool = False,
    check: bool = True,
    inputs: object = None,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Makes one offline HTML page of the steps, and writes it to `output` if that is given."""
    expect(output or "", (str, PathLike), "a path to write")
    file = None if output is None else Path(output)
    check_destination(file, target, inputs, *(rules or ()))
    if only_findings and not check:
        raise HloError("--only-findings needs the check, which --no-check turns off. Drop one")
    positive(max_steps, "--max-steps")
    chosen = _pass_names(only_pass)
    notes = [f"Only the steps of {', '.join(chosen)}."] if chosen else []
    given = Input(target, module, num_partitions, replica_count, passes, rules)
    with Graphviz() as graphviz:
        history = given.history()
        cursor, page = HistoryCursor(history), ReportPage(history.source.initial.name, graphviz)
        verdict_of = step_checker(given, history, check, inputs)
        shown, passed_over = Counter[str](), Counter[str]()
        for step in steps_of(cursor, chosen, progress):
            verdict = verdict_of(cursor.module, step)
            if only_findings and verdict and verdict.status not in FINDINGS:
                passed_over[verdict.status] += 1
                continue
            if page.step_count == max_steps:
                notes.append(
                    f"This report stops before step {step.number:,}, "
                    f"at its cap of {counted(max_steps, 'step')}."
                )
                given.warnings.append(notes[-1])
                break
            scene = step_scene(cursor.module, step)
            if expand_fusions:
                scene = with_fusions(scene, cursor.module, 2 * STEP_LIMIT)
            page.add(step, scene, verdict)
            shown.update([verdict.status] if verdict else [])
    if only_findings:
        same, unchecked = counted(passed_over["same"], "step"), passed_over["unchecked"]
        notes.append(f"Only findings. Not shown: {same} found the same, {unchecked:,} unchecked.")
    html = page.html(
        [*notes, *given.choice_warnings, *history.source.warnings], _idle_passes(history)
    )
    if file:
        write_whole(file, html)
    verdicts: dict[str, int] = {status: shown[status] for status in STATUSES if shown[status]}
    return Report(html, page.step_count, verdicts, warnings=tuple(given.warnings))


def _pass_names(given: str | Iterable[str] | None) -> list[str]:
    lists = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    texts = [expect(each, str, "a pass's name") for each in lists if each is not None]
    return [name.strip() for text in texts for name in text.split(",")]


def _idle_passes(history: History) -> list[str]:
    """Those that never made a step. That is not known of a history that was cut short."""
    busy = {step.pass_name for step in history.steps}
    return [run.name for run in history.passes if history.complete and run.name not in busy]
