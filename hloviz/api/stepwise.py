"""Questions about one step or instruction at a time, for a caller that asks many of them.

The engine's parts are imported when first needed, so that opening a history waits for none.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hloviz.api.timeline import Timeline
from hloviz_core.cost.totals import Cost, instruction_flops, module_cost, step_cost
from hloviz_core.errors import HloError
from hloviz_core.history.step import StepRecord
from hloviz_core.history.timeline import History, HistoryCursor
from hloviz_core.ir import Module
from hloviz_core.match.correspondence import Place
from hloviz_core.progress import Progress

if TYPE_CHECKING:
    from hloviz_core.check.verdict import Verdict
    from hloviz_core.history.provenance import Provenance
    from hloviz_core.history.verdicts import StepChecker
    from hloviz_core.interpret.arrays import Array

__all__ = ["Cost", "HistoryQueries", "cost_at", "instruction_flops", "save_inputs"]


class HistoryQueries:
    """Keeps what one answer about a history learnt, for the next."""

    def __init__(self, history: History, inputs: Mapping[str, Array] | None = None) -> None:
        self.history, self.inputs = history, inputs

    def timeline(self) -> Timeline:
        """A new timeline at the input, for the API's other functions."""
        return Timeline(self.history, self.inputs)

    @cached_property
    def provenance(self) -> Provenance:
        from hloviz_core.history.provenance import Provenance

        return Provenance(self.history)

    def problems(self) -> dict[Place, list[str]]:
        """What the verifier finds wrong with each instruction of the input."""
        from hloviz.api.read import verify

        found: dict[Place, list[str]] = {}
        for each in verify(self.history.source.initial.copy()):
            found.setdefault(Place(each.computation, each.instruction), []).append(each.message)
        return found

    def verdict(self, module_after: Module, step: StepRecord, progress: Progress) -> Verdict:
        """Checks a step. Only one thread may call this."""
        return self._checker.check(module_after, step, progress)

    def witness_inputs(
        self, module_after: Module, step: StepRecord, progress: Progress
    ) -> Mapping[str, Array]:
        """Checks a step again, and returns the inputs that show its finding."""
        anew = HistoryQueries(self.history, self.inputs)
        witness = anew.verdict(module_after, step, progress).witness
        if witness is None or witness.case is None:
            raise HloError("This witness has no inputs to save.")
        return witness.case.arguments()

    @cached_property
    def _checker(self) -> StepChecker:
        from hloviz_core.history.verdicts import StepChecker

        return StepChecker(self.history, self.inputs)


def save_inputs(path: Path, arrays: Mapping[str, Array]) -> None:
    """Writes arrays as an .npz file for `--inputs`."""
    from hloviz_core.interpret.npz import write_npz

    write_npz(path, arrays)


def cost_at(cursor: HistoryCursor, before: Cost) -> Cost:
    """The cost of the cursor's module, given that before its last step."""
    if (step := cursor.last_step) is None:
        return module_cost(cursor.module)
    return before + step_cost(cursor.module, step.rewrite.delta)
