"""hloviz svg"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Option

from hloviz.cli import options
from hloviz.cli.drawing import CheckOption, ExpandOption, deliver, judge_for, steps_of
from hloviz.cli.inputs import Input
from hloviz.cli.output import Progress, refuse_overwriting, warn
from hloviz.render.engine import Graphviz
from hloviz.render.picture import draw, format_of
from hloviz.render.scene import (
    AROUND_LIMIT,
    MODULE_LIMIT,
    STEP_LIMIT,
    Focus,
    Scene,
    module_scene,
    neighbourhood_scene,
    pass_scene,
    step_scene,
    with_fusions,
)
from hloviz.render.text import counted
from hloviz_core.analysis.neighbourhood import in_order, nearest
from hloviz_core.collector import collector_paused
from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import Timeline
from hloviz_core.ir import Module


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
    source = Input(path, module, num_partitions, replica_count, passes, rules)
    view = _View(around, computation, expand_fusions, limit)
    with Graphviz() as graphviz, Progress() as progress:
        if output and each_step is not None:
            timeline, judge = Timeline(source.history()), judge_for(check, inputs)
            for each in steps_of(timeline, [each_step], progress):
                verdict = judge(timeline.module, each)
                picture = draw(view.of_step(timeline, each), format, verdict, graphviz)
                progress.clear()
                deliver(picture, _numbered(output, each.number))
            return
        verdict = None
        if step is not None:
            with collector_paused():  # nearly all that is made here lives to the end
                timeline, judge = Timeline(source.history()), judge_for(check, inputs)
                reached = _reach(timeline, step, progress)
                scene, verdict = view.of_step(timeline, reached), judge(timeline.module, reached)
        elif whole_pass is not None:
            timeline = Timeline(source.history())
            scene = view.of_pass(timeline, _first_run(timeline, whole_pass, progress))
        else:
            scene = view.of_module(_final_module(source, progress))
        picture = draw(scene, format, verdict, graphviz)
    if scene.left_out:
        warn([f"{counted(scene.left_out, 'instruction')} left out. See --limit and --around"])
    deliver(picture, output)


@dataclass(frozen=True)
class _View:
    """The options that choose what a scene holds."""

    around: str | None
    computation: str | None
    expand_fusions: bool
    limit: int | None

    def of_module(self, module: Module) -> Scene:
        limit = self.limit or MODULE_LIMIT
        if self.around is not None:
            scene = neighbourhood_scene(module, self.around, self.limit or AROUND_LIMIT)
        elif self.computation is not None:
            scene = module_scene(module, _computation(module, self.computation), limit=limit)
        else:
            scene = module_scene(module, limit=limit)
        return self._expanded(scene, module)

    def of_step(self, timeline: Timeline, step: Step) -> Scene:
        focus = self._focus_on_either_side(timeline, step)
        scene = step_scene(timeline.module, step, self.limit or STEP_LIMIT, focus=focus)
        return self._expanded(scene, timeline.module)

    def of_pass(self, timeline: Timeline, steps: list[Step]) -> Scene:
        focus = self._focus_on_either_side(timeline, steps[0])
        scene = pass_scene(timeline.module, steps, self.limit or STEP_LIMIT, focus=focus)
        return self._expanded(scene, timeline.module)

    def _expanded(self, scene: Scene, module: Module) -> Scene:
        limit = max(self.limit or 0, MODULE_LIMIT)
        return with_fusions(scene, module, limit) if self.expand_fusions else scene

    def _focus_on_either_side(self, timeline: Timeline, first: Step) -> Focus | None:
        try:
            return self._focus(timeline.module)
        except HloError:  # it may be one that was removed
            position = timeline.position
            timeline.seek(first.number - 1)
            focus = self._focus(timeline.module)
            timeline.seek(position)
            return focus

    def _focus(self, module: Module) -> Focus | None:
        if self.around is not None:
            home, centre = module.find(self.around)
            return Focus(home.name, nearest(home, [centre.name], self.limit or AROUND_LIMIT))
        if self.computation is not None:
            home = module.computations[_computation(module, self.computation)]
            names = in_order(home, home.instructions)
            return Focus(home.name, names[-(self.limit or MODULE_LIMIT) :])
        return None


def _at_most_one(given: dict[str, object]) -> None:
    if len(clashing := [flag for flag, value in given.items() if value is not None]) > 1:
        raise HloError(f"{' and '.join(clashing)} each choose what to draw. Give one")


def _computation(module: Module, wanted: str) -> str:
    if (name := wanted.removeprefix("%")) not in module.computations:
        hint = did_you_mean(name, module.computations)
        raise HloError(f"{module.name} has no computation {name}.{hint}")
    return name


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
