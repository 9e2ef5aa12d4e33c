"""A dump's compiled module, which is known long before the steps that lead to it."""

from __future__ import annotations

from collections.abc import Mapping
from threading import Lock
from typing import TYPE_CHECKING

from hloviz.api.targets.timeline import Timeline
from hloviz_core.errors import unless_damaged
from hloviz_core.history.timeline import History
from hloviz_core.ir import Module
from hloviz_core.progress import Progress

if TYPE_CHECKING:
    from hloviz_core.interpret.arrays import Array

END = 1 << 62
"""The position after the last step, where its number is not known or does not matter."""


class CompiledModule:
    """Reads the last snapshot once, for any thread."""

    def __init__(self, history: History, inputs: Mapping[str, Array] | None) -> None:
        self.history, self.inputs = history, inputs
        self._module: Module | None = None
        self._lock = Lock()

    def read(self, progress: Progress) -> Module:
        """A copy for the caller alone. If the snapshot is damaged, this waits for the steps."""
        with self._lock:
            if self._module is None:
                self._module = self._read(progress)
            return self._module.copy()

    def target(self, offers_steps: bool) -> Timeline:
        """For the API's questions. Without the steps, an answer leaves out what needs them."""
        return _CompiledTimeline(self, offers_steps)

    def _read(self, progress: Progress) -> Module:
        with unless_damaged():  # making the steps warns of it
            return Timeline(self.history)._final_module(progress)
        return self.history.module_at(END, progress)


class _CompiledTimeline(Timeline):
    def __init__(self, compiled: CompiledModule, offers_steps: bool) -> None:
        super().__init__(compiled.history, compiled.inputs)
        self._compiled, self._offers_steps = compiled, offers_steps

    def _final_module(self, progress: Progress) -> Module:
        return self._compiled.read(progress)
