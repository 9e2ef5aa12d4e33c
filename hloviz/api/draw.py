"""Draws a module, a step or a pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from hloviz.api.inputs import Input, Passes, Target, expect
from hloviz.api.pass_steps import seek_pass, seek_step, steps_of
from hloviz.render.engine import Graphviz
from hloviz.render.picture import Picture, draw_scene, format_of
from hloviz.render.scene import module_scene, pass_scene, step_scene, with_fusions
from hloviz.render.selection import Selection
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.progress import Progress, no_progress

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict
    from hloviz_core.history.timeline import History

__all__ = ["Picture", "draw", "draw_scene", "format_of"]


def draw(
    target: Target | None = None,
    around: str | None = None,
    *,
    view: str = "full",
    depth: int | None = None,
    step: int | None = None,
    whole_pass: str | None = None,
    computation: str | None = None,
    expand_fusions: bool = False,
    limit: int | None = None,
    check: bool = True,
    inputs: object = None,
    module: str | Module | None = None,
    passes: Passes = None,
    rules: Sequence[str | PathLike[str]] | None = None,
    num_partitions: int | None = None,
    replica_count: int | None = None,
    progress: Progress = no_progress,
) -> Picture:
    """Draws a module, or a step or a pass before and after, as SVG text that a notebook shows."""
    if isinstance(module, Module):  # in `draw(module=…)`, the keyword names the target
        target, module = module, None
    if target is None:
        raise HloError("draw needs a path, a Module or a Timeline")
    selection = select(around, computation, expand_fusions, limit)
    at_most_one({"--step": step, "--whole-pass": whole_pass})
    if inputs is not None and step is None:
        raise HloError("--inputs is for the check of a step. Add --step or --each-step")
    given = Input(target, module, num_partitions, replica_count, passes, rules)
    with Graphviz() as graphviz:
        if step is not None:
            cursor = HistoryCursor(given.history())
            verdict_of = step_checker(given, cursor.history, check, inputs)
            reached = seek_step(cursor, expect(step, int, "a step's number"), progress)
            verdict = verdict_of(cursor.module, reached)
            picture = draw_scene(selection.of_steps(cursor, [reached]), verdict, graphviz)
        elif whole_pass is not None:
            cursor = HistoryCursor(given.history())
            steps = seek_pass(cursor, expect(whole_pass, str, "a pass's name"), progress)
            picture = draw_scene(selection.of_steps(cursor, steps), None, graphviz)
        else:
            scene = selection.of_module(_last_module(given, progress))
            picture = draw_scene(scene, None, graphviz)
    picture.warnings = (*given.warnings, *picture.warnings)
    return picture


def draw_each_step(
    given: Input, name: str, selection: Selection, check: bool, inputs: object, progress: Progress
) -> Iterator[tuple[int, Picture]]:
    """Yields the number and the picture of every step of a pass."""
    with Graphviz() as graphviz:
        cursor = HistoryCursor(given.history())
        verdict_of = step_checker(given, cursor.history, check, inputs)
        for step in steps_of(cursor, [name], progress):
            scene = selection.of_steps(cursor, [step])
            yield step.number, draw_scene(scene, verdict_of(cursor.module, step), graphviz)


def draw_step(module_after: Module, step: StepRecord, verdict: Verdict | None) -> Picture:
    """Draws a step before and after. It only reads the module."""
    return draw_scene(step_scene(module_after, step), verdict)


def draw_steps(
    module_after: Module, steps: Sequence[StepRecord], verdict: Verdict | None = None
) -> Picture:
    """Draws one step, or the net effect of consecutive ones. It only reads the module."""
    if len(steps) == 1:
        return draw_step(module_after, steps[0], verdict)
    return draw_scene(pass_scene(module_after, steps), verdict)


def draw_instructions(
    module: Module,
    computation: str,
    names: Collection[str] | None = None,
    expand_fusions: bool = False,
) -> Picture:
    """Draws a computation, or some of its instructions."""
    scene = module_scene(module, computation, names)
    return draw_scene(with_fusions(scene, module) if expand_fusions else scene)


def select(
    around: str | None, computation: str | None, expand_fusions: bool, limit: int | None
) -> Selection:
    """Checks the options that choose a picture's instructions."""
    at_most_one({"--around": around, "--computation": computation})
    expect("" if around is None else around, str, "an instruction's name")
    expect("" if computation is None else computation, str, "a computation's name")
    return Selection(around, computation, expand_fusions, positive(limit, "--limit"))


def positive(number: int | None, option: str) -> int | None:
    """Returns an optional count, or raises `HloError` if it is not 1 or more."""
    if number is not None and expect(number, int, f"a whole number for {option}") < 1:
        raise HloError(f"{option} must be at least 1, but is {number}")
    return number


def at_most_one(given: dict[str, object]) -> None:
    """Raises `HloError` if several of these options have a value."""
    if len(clashing := [flag for flag, value in given.items() if value is not None]) > 1:
        raise HloError(f"{' and '.join(clashing)} each choose what to draw. Give one")


def step_checker(
    given: Input, history: History, check: bool, inputs: object
) -> Callable[[Module, StepRecord], Verdict | None]:
    """A function from a step and the module after it to its verdict; to None without `check`."""
    if not check:
        if inputs is not None:
            raise HloError("--inputs is for the check, which --no-check turns off. Drop one")
        return lambda module, step: None
    from pathlib import Path

    from hloviz_core.history.verdicts import StepChecker  # imports numpy
    from hloviz_core.interpret.npz import read_npz

    return StepChecker(history, read_npz(inputs) if isinstance(inputs, Path) else None).check


def _last_module(given: Input, progress: Progress) -> Module:
    """The module as it is given, or after the passes if any are named."""
    if given.passes is None and not given.rules:
        return given.module()
    cursor = HistoryCursor(given.history())
    for _ in steps_of(cursor, (), progress):
        pass
    return cursor.module
