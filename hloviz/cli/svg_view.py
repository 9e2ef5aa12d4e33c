"""The options of `hloviz svg` that choose what a picture holds."""

from __future__ import annotations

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
from hloviz_core.history.step import Step
from hloviz_core.history.timeline import Timeline
from hloviz_core.ir import Module


@dataclass(frozen=True)
class View:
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


def _computation(module: Module, wanted: str) -> str:
    if (name := wanted.removeprefix("%")) not in module.computations:
        hint = did_you_mean(name, module.computations)
        raise HloError(f"{module.name} has no computation {name}.{hint}")
    return name
