"""Chooses the instructions that a picture holds, by the options of `draw`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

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
from hloviz_core.analysis.neighbourhood import in_order, nearest
from hloviz_core.errors import HloError, did_you_mean
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import HistoryCursor
from hloviz_core.ir import Module


@dataclass(frozen=True)
class Selection:
    around: str | None = None
    computation: str | None = None
    expand_fusions: bool = False
    limit: int | None = None

    def of_module(self, module: Module) -> Scene:
        limit = self.limit or MODULE_LIMIT
        if self.around is not None:
            scene = neighbourhood_scene(module, self.around, self.limit or AROUND_LIMIT)
        elif self.computation is not None:
            scene = module_scene(module, find_computation(module, self.computation), limit=limit)
        else:
            scene = module_scene(module, limit=limit)
        return self._expanded(scene, module)

    def of_steps(self, cursor: HistoryCursor, steps: Sequence[StepRecord]) -> Scene:
        """One step, or the net effect of several. The cursor is just after the last."""
        focus, limit = self._focus_on_either_side(cursor, steps[0]), self.limit or STEP_LIMIT
        if len(steps) == 1:
            scene = step_scene(cursor.module, steps[0], limit, focus=focus)
        else:
            scene = pass_scene(cursor.module, steps, limit, focus=focus)
        return self._expanded(scene, cursor.module)

    def _expanded(self, scene: Scene, module: Module) -> Scene:
        limit = max(self.limit or 0, MODULE_LIMIT)
        return with_fusions(scene, module, limit) if self.expand_fusions else scene

    def _focus_on_either_side(self, cursor: HistoryCursor, first: StepRecord) -> Focus | None:
        try:
            return self._focus(cursor.module)
        except HloError:  # it may be one that was removed
            position = cursor.position
            cursor.seek(first.number - 1)
            focus = self._focus(cursor.module)
            cursor.seek(position)
            return focus

    def _focus(self, module: Module) -> Focus | None:
        if self.around is not None:
            home, centre = module.find(self.around)
            return Focus(home.name, nearest(home, [centre.name], self.limit or AROUND_LIMIT))
        if self.computation is not None:
            home = module.computations[find_computation(module, self.computation)]
            names = in_order(home, home.instructions)
            return Focus(home.name, names[-(self.limit or MODULE_LIMIT) :])
        return None


def find_computation(module: Module, wanted: str) -> str:
    """The name of the computation that a user asks for."""
    if (name := wanted.removeprefix("%")) not in module.computations:
        hint = did_you_mean(name, module.computations)
        raise HloError(f"{module.name} has no computation {name}.{hint}")
    return name
