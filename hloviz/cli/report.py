"""hloviz report"""

from collections import Counter
from typing import Annotated

from typer import Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.drawing import CheckOption, ExpandOption, deliver, judge_for, steps_of
from hloviz.cli.output import Progress, refuse_overwriting, warn
from hloviz.render.engine import Graphviz
from hloviz.render.report.page import Report
from hloviz.render.scene import STEP_LIMIT, step_scene, with_fusions
from hloviz_core.check.verdict import FINDINGS
from hloviz_core.errors import HloError
from hloviz_core.history.timeline import History, Timeline
from hloviz_core.words import counted

MAX_STEPS = 500
MAX_MEGABYTES = 100


def report(
    path: options.PathArgument,
    output: options.OutputOption = None,
    passes: options.PassesOption = None,
    only_pass: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Show only these passes. NAME:2 is the second run of one."),
    ] = None,
    only_findings: Annotated[
        bool, Option("--only-findings", help="Show only steps that are differs or inexact.")
    ] = False,
    max_steps: Annotated[int, Option(metavar="N", min=1, help="The most to show.")] = MAX_STEPS,
    expand_fusions: ExpandOption = False,
    check: CheckOption = True,
    inputs: options.InputsOption = None,
    module: options.ModuleOption = None,
    rules: options.RulesOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Write the timeline as one offline HTML page: each step with its picture, diff and verdict."""
    refuse_overwriting(output, path, inputs, *(rules or ()))
    if only_findings and not check:
        raise HloError("--only-findings needs the check, which --no-check turns off. Drop one")
    chosen = [name.strip() for names in only_pass or () for name in names.split(",")]
    notes = [f"Only the steps of {', '.join(chosen)}."] if chosen else []
    with Graphviz() as graphviz, Progress() as progress:
        given = Input(path, module, num_partitions, replica_count, passes, rules, on_warnings=warn)
        history = given.history()
        timeline, page = Timeline(history), Report(history.source.initial.name, graphviz)
        judge = judge_for(history, check, inputs)
        passed_over = Counter[str]()
        for step in steps_of(timeline, chosen, progress):
            verdict = judge(timeline.module, step)
            if only_findings and verdict and verdict.status not in FINDINGS:
                passed_over[verdict.status] += 1
                continue
            if page.step_count == max_steps or page.size > MAX_MEGABYTES * 1e6:
                notes.append(_cap_note(step.number, max_steps))
                progress.clear()
                warn(notes[-1:])
                break
            scene = step_scene(timeline.module, step)
            if expand_fusions:
                scene = with_fusions(scene, timeline.module, 2 * STEP_LIMIT)
            page.add(step, scene, verdict)
    if only_findings:
        same, unchecked = counted(passed_over["same"], "step"), passed_over["unchecked"]
        notes.append(f"Only findings. Not shown: {same} found the same, {unchecked:,} unchecked.")
    html = page.html(
        [*notes, *given.choice_warnings, *history.source.warnings], _idle_passes(history)
    )
    deliver(html.encode(), output, f" ({page.summary})")


def _cap_note(number: int, max_steps: int) -> str:
    return (
        f"This report stops before step {number:,}, at its cap of {counted(max_steps, 'step')} "
        f"or {MAX_MEGABYTES} MB. To see more, use --only-pass, --only-findings or --max-steps."
    )


def _idle_passes(history: History) -> list[str]:
    """Those that never made a step. That is not known of a history that was cut short."""
    busy = {step.pass_name for step in history.steps}
    return [run.name for run in history.passes if history.complete and run.name not in busy]
