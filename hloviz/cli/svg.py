"""hloviz svg"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hloviz.api.inputs import Input
from hloviz.cli import options
from hloviz.cli.drawing import CheckOption, ExpandOption, deliver, judge_for, steps_of
from hloviz.cli.output import Progress, refuse_overwriting, warn
from hloviz.cli.svg_view import View
from hloviz.render.engine import Graphviz
from hloviz.render.picture import draw, format_of
from hloviz.render.scene import (
    Scene,
)
from hloviz_core.collector import collector_paused
from hloviz_core.errors import HloError
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import Timeline
from hloviz_core.ir import Module
from hloviz_core.words import counted

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict


def svg(
    path: options.PathArgument,
    output: options.OutputOption = None,
    passes: options.PassesOption = None,
    step: Annotated[
        int | None, Option("--step", metavar="N", min=1, help="Draw this step before and after.")
    ] = None,
    whole_pass: Annotated[
        str | None,
        Option(metavar="NAME", help="Draw a pass before and after. NAME:2 is its second run."),
    ] = None,
    each_step: Annotated[
        str | None, Option(metavar="NAME", help="Draw each step of a pass, as OUT-0001.svg etc.")
    ] = None,
    around: Annotated[
        str | None, Option(metavar="NAME", help="Draw the instructions nearest to this one.")
    ] = None,
    computation: Annotated[
        str | None, Option(metavar="NAME", help="Draw this computation.")
    ] = None,
    expand_fusions: ExpandOption = False,
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help="The most instructions to draw.")
    ] = None,
    check: CheckOption = True,
    inputs: options.InputsOption = None,
    module: options.ModuleOption = None,
    rules: options.RulesOption = None,
    num_partitions: options.NumPartitionsOption = None,
    replica_count: options.ReplicaCountOption = None,
) -> None:
    """Draw a step or a pass before and after, or else the module (after --passes, if given).

    OUT's suffix chooses the format: .svg, .png or .dot.
    """
    _at_most_one({"--step": step, "--whole-pass": whole_pass, "--each-step": each_step})
    _at_most_one({"--around": around, "--computation": computation})
    if inputs and step is None and each_step is None:
        raise HloError("--inputs is for the check of a step. Add --step or --each-step")
    refuse_overwriting(output, path, inputs, *(rules or ()))
    if each_step is not None and (output is None or str(output) == "-"):
        raise HloError("--each-step writes several files. Name them with -o, as in -o step.svg")
    format = format_of(output) if output and not output.is_dir() else "svg"
    source = Input(path, module, num_partitions, replica_count, passes, rules, on_warnings=warn)
    view = View(around, computation, expand_fusions, limit)
    with Graphviz() as graphviz, Progress() as progress:

        def write(scene: Scene, verdict: Verdict | None, target: Path | None) -> None:
            picture = draw(scene, format, verdict, graphviz)
            progress.clear()
            if scene.left_out:
                warn(
                    [f"{counted(scene.left_out, 'instruction')} left out. See --limit and --around"]
                )
            deliver(picture, target)

        if step is not None:
            with collector_paused():  # nearly all that is made here lives to the end
                timeline = Timeline(source.history())
                judge = judge_for(timeline.history, check, inputs)
                reached = _reach(timeline, step, progress)
                write(view.of_step(timeline, reached), judge(timeline.module, reached), output)
        elif output and each_step is not None:
            timeline = Timeline(source.history())
            judge = judge_for(timeline.history, check, inputs)
            for each in steps_of(timeline, [each_step], progress):
                target = _numbered(output, each.number)
                write(view.of_step(timeline, each), judge(timeline.module, each), target)
        elif whole_pass is not None:
            timeline = Timeline(source.history())
            write(view.of_pass(timeline, _first_run(timeline, whole_pass, progress)), None, output)
        else:
            final = _final_module(source, progress)
            with collector_paused():
                write(view.of_module(final), None, output)


def _at_most_one(given: dict[str, object]) -> None:
    if len(clashing := [flag for flag, value in given.items() if value is not None]) > 1:
        raise HloError(f"{' and '.join(clashing)} each choose what to draw. Give one")


def _reach(timeline: Timeline, number: int, progress: Progress) -> Step:
    for step in steps_of(timeline, (), progress):
        if step.number == number:
            return step
    made = counted(timeline.position, "step")
    raise HloError(f"there is no step {number}: the passes make {made}. See hloviz steps")


def _first_run(timeline: Timeline, name: str, progress: Progress) -> list[Step]:
    """Leaves the timeline just after it."""
    steps = [next(steps_of(timeline, [name], progress))]
    while (step := timeline.history.step(timeline.position + 1)) and step.run == steps[0].run:
        progress.update(f"step {step.number:,}, {step.pass_name}")
        timeline.forward()
        steps.append(step)
    return steps


def _final_module(source: Input, progress: Progress) -> Module:
    if source.passes is None and not source.rules:
        return source.module()
    timeline = Timeline(source.history())
    for _ in steps_of(timeline, (), progress):
        pass
    return timeline.module


def _numbered(output: Path, number: int) -> Path:
    if output.is_dir():
        return output / f"step-{number:04}.svg"
    return output.with_name(f"{output.stem}-{number:04}{output.suffix or '.svg'}")
