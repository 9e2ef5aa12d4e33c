"""Draws a module, a step or a pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike

from hloviz.api.expect import expect, optional_count
from hloviz.api.pictures import mesh_of
from hloviz.api.questions.predicted_time import timed_table
from hloviz.api.targets.device import Device, hardware_for
from hloviz.api.targets.module_at_step import ModuleAtStep
from hloviz.api.targets.pass_steps import seek_pass, steps_of
from hloviz.api.targets.target import Input, Passes, Target
from hloviz.render.engine import Graphviz
from hloviz.render.picture import Picture, draw_layout
from hloviz.render.selection import VIEWS, Selection
from hloviz_core.analysis.mesh import program_mesh
from hloviz_core.check.verdict import Verdict
from hloviz_core.cost.durations import KernelTimer
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress


def draw(
    target: Target,
    around: str | None = None,
    *,
    view: str = "full",
    depth: int | None = None,
    device: Device = None,
    step: int | None = None,
    whole_pass: str | None = None,
    computation: str | None = None,
    expand_fusions: bool = False,
    limit: int | None = None,
    check: bool = True,
    inputs: object = None,
    module: str | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> Picture:
    """Draws a module, or a step or a pass before and after, as SVG text that a notebook shows.

    `view` is `full` for every instruction, `kernels` for what runs on the device, or `layers` for
    the model's own scopes, down to `depth` levels. The last two show the module after a step.
    Kernels are shaded by their time on `device`, or else on the device that a dump describes.
    """
    selection = select(around, computation, expand_fusions, limit, view, depth)
    given = Input(target, module, num_partitions, replica_count, passes, rules, progress, jobs)
    at = ModuleAtStep(given, optional_count(step, "the step"))
    ((_, picture),) = draw_selection(at, selection, check, inputs, whole_pass, device=device)
    picture.warnings = (*at.warnings, *picture.warnings)
    return picture


def draw_selection(
    at: ModuleAtStep,
    selection: Selection,
    check: bool,
    inputs: object,
    whole_pass: str | None = None,
    each_step: str | None = None,
    device: Device = None,
) -> Iterator[tuple[int, Picture]]:
    """Yields the picture of the step, of a pass or else of the module, or one for each step.

    With each comes the number of the last step that it shows, or 0 for the module.
    """
    _at_most_one({"--step": at.step, "--whole-pass": whole_pass, "--each-step": each_step})
    is_by_step = at.step is not None or each_step is not None
    if inputs is not None and not is_by_step:
        raise HloError("--inputs is for the check of a step. Add --step or --each-step")
    is_of_module = not is_by_step and whole_pass is None
    if selection.view == "kernels" and (hardware := hardware_for(at.given, device)):
        timer = timed_table(at, hardware).timer if is_of_module else KernelTimer(hardware)
        selection = replace(selection, timer=timer)
    elif device is not None:
        raise HloError("--device is for the time of kernels. Drop it, or use --view kernels")
    with Graphviz() as graphviz:
        if is_of_module:
            last, mesh = at.module, None
            if selection.view != "layers" and last.num_partitions * last.replica_count > 1:
                mesh = program_mesh(last) or program_mesh(at.first_module)
            yield 0, draw_layout(selection.module_layout(last, mesh, graphviz), None)
            return
        cursor, mesh = HistoryCursor(at.history), mesh_of(at.history)
        is_checked = check and is_by_step and selection.view == "full"
        verdict_of = _verdict_function(at.given, at.history, is_checked, inputs)
        groups: Iterable[list[StepRecord]]
        if whole_pass is not None:
            groups = [seek_pass(cursor, expect(whole_pass, str, "a pass's name"), at.progress)]
        elif each_step is not None:
            groups = ([step] for step in steps_of(cursor, [each_step], at.progress))
        else:
            cursor.seek(at.position, at.progress)
            groups = [at.steps[-1:]]
        for steps in groups:
            layout = selection.steps_layout(cursor, steps, mesh, graphviz)
            verdict = verdict_of(cursor.module, steps[-1])
            yield steps[-1].number, draw_layout(layout, verdict)


def select(
    around: str | None,
    computation: str | None,
    expand_fusions: bool,
    limit: int | None,
    view: str,
    depth: int | None,
) -> Selection:
    """Checks the options that choose a picture's view and instructions."""
    _at_most_one({"--around": around, "--computation": computation})
    expect(around, str | None, "an instruction's name")
    expect(computation, str | None, "a computation's name")
    if expect(view, str, "a view's name") not in VIEWS:
        raise HloError(f"there is no view {view}. The views are {', '.join(VIEWS)}")
    unusable = {
        "--depth": depth is not None and view != "layers",
        "--expand-fusions": expand_fusions and view != "full",
        "--around": around is not None and view == "layers",
        "--computation": computation is not None and view == "layers",
    }
    for option, is_unusable in unusable.items():
        if is_unusable:
            other = "layers" if option == "--depth" else "full"
            raise HloError(
                f"{option} does not apply to the {view} view. Drop it, or use --view {other}"
            )
    limit, depth = optional_count(limit, "--limit"), optional_count(depth, "--depth")
    return Selection(around, computation, expand_fusions, limit, view, depth)


def _at_most_one(given: dict[str, object]) -> None:
    """Raises `HloError` if several of these options have a value."""
    if len(clashing := [flag for flag, value in given.items() if value is not None]) > 1:
        raise HloError(f"{' and '.join(clashing)} each choose what to draw. Give one")


def inputs_to_check(given: Input, check: bool, inputs: object) -> object:
    """The inputs for the check of a picture or a report, which are refused without `check`."""
    if inputs is not None and not check:
        raise HloError("--inputs is for the check, which --no-check and --view turn off. Drop one")
    return given.kept_inputs if inputs is None else inputs


def _verdict_function(
    given: Input, history: History, check: bool, inputs: object
) -> Callable[[Module, StepRecord], Verdict | None]:
    """A function from a step and the module after it to its verdict; to None without `check`."""
    inputs = inputs_to_check(given, check, inputs)
    if not check:
        return lambda module, step: None
    from hloviz.api.verdicts import step_checker  # imports numpy

    return step_checker(history, inputs).check
