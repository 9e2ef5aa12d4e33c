"""Draws a module or a step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hloviz.render.scene import module_scene, step_scene
from hloviz_core.history.step import Step
from hloviz_core.ir import Module

if TYPE_CHECKING:
    from hloviz.render.scene import Scene
    from hloviz_core.check.verdict import Verdict


class Picture(str):
    """SVG text, which a notebook shows as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw(module: Module, around: str | None = None) -> str:
    """The module, or the neighbourhood of one instruction, as SVG that a notebook shows."""
    from hloviz.render.scene import neighbourhood_scene

    return _picture(module_scene(module) if around is None else neighbourhood_scene(module, around))


def _picture(scene: Scene, verdict: Verdict | None = None) -> Picture:
    from hloviz.render import picture

    return Picture(picture.draw(scene, "svg", verdict).decode())


def draw_step(module_after: Module, step: Step, verdict: Verdict | None) -> Picture:
    """A step's before and after, as SVG."""
    return _picture(step_scene(module_after, step), verdict)
